// A folder of files that processes share, bounded in bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace proa {

/// Whatever is wrong with the folder or a file, a read gives exactly what was written or nothing,
/// and no error is raised. The files hold code, so a folder that others could write to is not used.
class DiskCache {
 public:
  DiskCache(std::string folder, int64_t byte_limit)
      : folder_(std::move(folder)), byte_limit_(byte_limit) {}

  std::optional<std::string> read(const std::string& key) const;
  void write(const std::string& key, std::string_view value) const;

 private:
  std::string folder_;
  int64_t byte_limit_;
};

/// A short name for a key, made of hexadecimal digits.
std::string digest(std::string_view key);

}  // namespace proa

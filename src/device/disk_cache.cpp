// A file is named after the digest of its key. It holds the digest of the rest of the file, then
// the whole key, so that keys with equal digests cannot be confused, and then the value.
#include "device/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <memory>
#include <vector>

#include "core/text.h"

namespace proa {
namespace {

constexpr size_t kDigestLength = 16;
constexpr std::string_view kSuffix = ".kernel";
constexpr int64_t kBlockBytes = 4096;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int operator*() const { return number_; }

  /// The size, if this is open and only this user or root could have written to it.
  std::optional<int64_t> trusted_size() const {
    struct stat status{};
    if (fstat(number_, &status) != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0 ||
        (status.st_uid != geteuid() && status.st_uid != 0)) {
      return std::nullopt;
    }
    return status.st_size;
  }

 private:
  int number_;
};

/// Files are reached through the descriptor, so the folder that was checked is the one in use.
Descriptor open_folder(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

std::string file_name(const std::string& key) { return digest(key).append(kSuffix); }
std::string header(const std::string& key) { return format("{}:{}", key.size(), key); }
int64_t room_for(int64_t bytes) { return (bytes / kBlockBytes + 1) * kBlockBytes; }

/// Removes the least recently used files, half-written ones too, until `kept_bytes` are left.
void sweep(const Descriptor& folder, int64_t kept_bytes) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(fdopendir(dup(*folder)), closedir);
  if (!listing) return;
  std::vector<std::tuple<std::pair<int64_t, int64_t>, int64_t, std::string>> files;
  while (const dirent* entry = readdir(listing.get())) {
    struct stat status{};
    if (std::string_view(entry->d_name).find(kSuffix) == kDigestLength &&
        fstatat(*folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      files.emplace_back(std::pair(status.st_atim.tv_sec, status.st_atim.tv_nsec),
                         room_for(status.st_size), entry->d_name);
    }
  }
  std::ranges::sort(files, std::greater());
  for (const auto& [last_read, bytes, name] : files) {
    kept_bytes -= bytes;
    if (kept_bytes < 0) unlinkat(*folder, name.c_str(), 0);
  }
}

}  // namespace

std::string digest(std::string_view key) {
  uint64_t hash = std::hash<std::string_view>()(key);
  std::string digits(kDigestLength, '0');
  for (char& digit : digits) {
    digit = "0123456789abcdef"[hash % 16];
    hash /= 16;
  }
  return digits;
}

std::optional<std::string> DiskCache::read(const std::string& key) const {
  const Descriptor folder = open_folder(folder_);
  if (!folder.trusted_size()) return std::nullopt;
  const Descriptor file(
      openat(*folder, file_name(key).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const std::optional<int64_t> size = file.trusted_size();
  if (!size || *size < int64_t{kDigestLength} || *size > byte_limit_) return std::nullopt;
  std::string contents(*size, '\0');
  if (::read(*file, contents.data(), contents.size()) != *size) return std::nullopt;
  const std::string_view rest = std::string_view(contents).substr(kDigestLength);
  const std::string expected = header(key);
  if (!contents.starts_with(digest(rest)) || !rest.starts_with(expected)) return std::nullopt;
  return std::string(rest.substr(expected.size()));
}

void DiskCache::write(const std::string& key, std::string_view value) const {
  std::string contents = header(key).append(value);
  contents.insert(0, digest(contents));
  const int64_t room = room_for(std::ssize(contents));
  if (folder_.empty() || room > byte_limit_ / 2) return;
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(folder_).parent_path(), ignored);
  mkdir(folder_.c_str(), S_IRWXU);
  const Descriptor folder = open_folder(folder_);
  if (!folder.trusted_size()) return;

  // Processes share no count of the bytes. Instead each write sweeps with a chance that comes to
  // 16 sweeps for each limit's worth of bytes, and a sweep leaves room for 8 times the usual gap.
  if (std::hash<std::string>()(key) % byte_limit_ < static_cast<uint64_t>(16 * room)) {
    sweep(folder, byte_limit_ / 2);
  }

  const std::string name = file_name(key);
  const std::string draft = format("{}.{}.{}", name, gettid(),
                                   std::chrono::system_clock::now().time_since_epoch().count());
  const Descriptor file(
      openat(*folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (::write(*file, contents.data(), contents.size()) != std::ssize(contents) ||
      renameat(*folder, draft.c_str(), *folder, name.c_str()) != 0) {
    unlinkat(*folder, draft.c_str(), 0);
  }
}

}  // namespace proa

// A tensor that a program's plans share, and that is held once in whichever form they read.
#pragma once

#include <map>
#include <mutex>

#include "device/weight.h"
#include "run/packed.h"

namespace proa {

class StoredWeight final : public Weight {
 public:
  /// The elements are in the host's memory, and the forms will be in the device's.
  StoredWeight(Buffer elements, Device& device)
      : device_(device), bytes_(elements.bytes()), elements_(std::move(elements)) {}

  int64_t bytes() const override { return bytes_; }
  const std::byte* in_form(const Form& form) override;
  bool passes(const Test& test) override;
  /// As they were given. A caller that keeps them keeps a second copy, if there is a form too.
  Buffer elements();

 private:
  Buffer restored() const;

  Device& device_;
  const int64_t bytes_;
  std::mutex mutex_;
  /// Empty once `restore_` can make them again.
  Buffer elements_;
  std::function<void(std::byte*)> restore_;
  std::map<std::string, Buffer> forms_;
  std::map<std::string, bool> answers_;
};

}  // namespace proa

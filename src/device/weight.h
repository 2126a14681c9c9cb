// An operand that is the same at every run, and so is packed once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace proa {

class Weight {
 public:
  /// The elements in the arrangement that some kernel reads fastest.
  struct Form {
    /// Says all that `make` depends on.
    std::string name;
    int64_t bytes;
    /// Fills `form` from the buffer that the call's view of the operand refers to.
    std::function<void(const std::byte* buffer, std::byte* form)> make;
    /// The reverse, if the form holds each element of the buffer unchanged. The buffer is then
    /// freed, and made again from the form whenever another is wanted.
    std::function<void(const std::byte* form, std::byte* buffer)> undo;
  };

  /// A question about the buffer's elements, such as whether fewer bits would hold them.
  struct Test {
    std::string name;
    std::function<bool(const std::byte* buffer)> passes;
  };

  virtual ~Weight() = default;
  /// The size of the buffer.
  virtual int64_t bytes() const = 0;
  /// Made at the first call, from any thread. It is aligned to 64 bytes, and lasts with the weight.
  virtual const std::byte* in_form(const Form& form) = 0;
  /// The answer lasts with the weight. It is no wherever the elements are not known ahead.
  virtual bool passes(const Test& /*test*/) { return false; }
  /// For a weight that is the same only through one run of a loop, in place of `in_form`: where the
  /// form will be at each run, in bytes from the address of the operand's buffer.
  virtual std::optional<int64_t> offset_of(const Form& /*form*/) { return std::nullopt; }
};

}  // namespace proa

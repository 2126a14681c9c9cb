// Text in the dialect of proa/device_plugin.h. A bool is a u8 that is 0 or 1, and a half is a u16.
#pragma once

#include <functional>

#include "core/text.h"
#include "graph/element_op.h"

namespace proa::grid {

std::string type_name(DType dtype);
std::string literal(const Scalar& number, DType dtype);

// Each gives an expression that can be an operand. Theirs may be evaluated more than once.

/// As Scalar::to.
std::string converted(const std::string& x, DType from, DType to);
/// The `dtype` whose bits are the low ones of the integer `x`.
std::string from_bits(const std::string& x, DType dtype);
/// As `evaluate`: `from` is the last operand's dtype, and a half only for casts and Select.
std::string applied(ElementOp op, DType from, DType to, const std::vector<std::string>& operands);
std::string combined(Combine combine, DType dtype, const std::string& a, const std::string& b);

/// The name of a struct whose member `at` is `count` elements, which are moved in one access. It is
/// aligned to its size, a power of two up to 16 bytes.
std::string pack_name(DType dtype, int count);

/// The body of a kernel, line by line.
class Source {
 public:
  template <class... Values>
  void line(std::string_view pattern, const Values&... values) {
    body_.append(2 * depth_, ' ').append(format(pattern, values...)) += '\n';
  }
  /// `head { ... }`.
  void block(const std::string& head, const std::function<void()>& body);

  /// The whole text, with the functions and packs that the body names. The buffers are called b0,
  /// b1 and so on, and the numbers n0, n1. `shared` declares the SHARED arrays.
  std::string kernel(int group_size, size_t buffers, size_t numbers,
                     const std::string& shared = "") const;

 private:
  std::string body_;
  size_t depth_ = 1;
};

}  // namespace proa::grid

// What a contraction does to each finished sum before it stores it.
#pragma once

#include "compile/loop_nest.h"

namespace proa {

/// An elementwise expression of the sum and of some operands. Those and the result have the sum's
/// dtype, or with a float32 sum any half dtype. It holds no size and no weight, so equal epilogues
/// share their machine code.
struct Epilogue {
  enum class Access : uint8_t {
    Scalar,   ///< One number.
    Column,   ///< One number for each column, or channel, with a stride of 1.
    Element,  ///< One number for each of the result's, with the result's strides.
  };

  std::vector<Access> operands;
  /// Of the kinds Constant, Apply and Load. A Load has no operands: slot 0 is the sum, and slot
  /// i + 1 is operands[i]. The last is what is stored. If there are none, the sum is.
  std::vector<Expr> exprs;

  bool empty() const { return exprs.empty(); }
};

/// The code, as text. Epilogues with equal text do the same.
std::string to_text(const Epilogue& epilogue);

}  // namespace proa

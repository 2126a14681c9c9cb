// Writes explicitly vectorised code in SSA form, so that it needs no IR pass. This is all that a
// kernel's generator sees of LLVM.
#pragma once

#include <functional>
#include <vector>

#include "graph/element_op.h"

namespace llvm {
class Value;
}

namespace proa::cpu {

/// A scalar or a vector in the function that is being generated on this thread. A bool is a mask.
/// Half dtypes can only be loaded, stored, cast, shuffled and selected.
class Reg {
 public:
  Reg() = default;
  Reg(llvm::Value* value, DType dtype, int lanes) : value_(value), dtype_(dtype), lanes_(lanes) {}
  /// A scalar constant that takes the dtype of the register it meets; alone, an int64 or a float64.
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  Reg(T number) : Reg(literal(number)) {}

  bool defined() const { return value_ != nullptr; }
  llvm::Value* value() const { return value_; }
  DType dtype() const { return dtype_; }
  int lanes() const { return lanes_; }
  bool is_literal() const { return is_literal_; }
  /// The value of a scalar integer or bool constant.
  std::optional<int64_t> known() const;

 private:
  static Reg literal(Scalar number);

  llvm::Value* value_ = nullptr;
  DType dtype_ = DType::Int64;
  int lanes_ = 1;
  bool is_literal_ = false;
};
using Regs = std::vector<Reg>;

/// The address of an element.
struct Pointer {
  llvm::Value* value = nullptr;
  DType dtype = DType::UInt8;

  /// Moves by a scalar number of elements.
  Pointer operator+(const Reg& elements) const;
};

// The arguments of the function: void(std::byte* const* pointers, const int64_t* integers).
Pointer pointer_argument(int slot, DType dtype);
Reg integer_argument(int slot);

Reg constant(Scalar number, DType dtype, int lanes = 1);
Reg constants(std::span<const Scalar> numbers, DType dtype);
/// 0, 1, ... lanes - 1.
Reg lane_numbers(DType dtype, int lanes);
/// Repeats a scalar; a vector of that many lanes stays as it is.
Reg splat(const Reg& x, int lanes);

/// `op` as graph/element_op.h defines it, but for Cast, Bitcast and the transcendental functions
/// (see device/cpu/math.h). A scalar beside a vector is repeated.
Reg apply(ElementOp op, Regs operands);
Reg cast(const Reg& x, DType dtype);
Reg bitcast(const Reg& x, DType dtype);
/// The magnitude of the float `x`, with the sign bit of `sign`.
Reg with_sign_of(const Reg& sign, const Reg& x);

inline Reg operator-(const Reg& x) { return apply(ElementOp::Neg, {x}); }
inline Reg operator~(const Reg& x) { return apply(ElementOp::Not, {x}); }
inline Reg operator+(const Reg& a, const Reg& b) { return apply(ElementOp::Add, {a, b}); }
inline Reg operator-(const Reg& a, const Reg& b) { return apply(ElementOp::Sub, {a, b}); }
inline Reg operator*(const Reg& a, const Reg& b) { return apply(ElementOp::Mul, {a, b}); }
inline Reg operator/(const Reg& a, const Reg& b) { return apply(ElementOp::Div, {a, b}); }
inline Reg operator%(const Reg& a, const Reg& b) { return apply(ElementOp::Mod, {a, b}); }
inline Reg operator&(const Reg& a, const Reg& b) { return apply(ElementOp::And, {a, b}); }
inline Reg operator|(const Reg& a, const Reg& b) { return apply(ElementOp::Or, {a, b}); }
inline Reg operator^(const Reg& a, const Reg& b) { return apply(ElementOp::Xor, {a, b}); }
inline Reg operator<<(const Reg& a, const Reg& b) { return apply(ElementOp::ShiftLeft, {a, b}); }
inline Reg operator>>(const Reg& a, const Reg& b) { return apply(ElementOp::ShiftRight, {a, b}); }
inline Reg operator==(const Reg& a, const Reg& b) { return apply(ElementOp::Equal, {a, b}); }
inline Reg operator!=(const Reg& a, const Reg& b) { return ~(a == b); }
inline Reg operator<(const Reg& a, const Reg& b) { return apply(ElementOp::Less, {a, b}); }
inline Reg operator<=(const Reg& a, const Reg& b) { return apply(ElementOp::LessEqual, {a, b}); }
inline Reg operator>(const Reg& a, const Reg& b) { return b < a; }
inline Reg operator>=(const Reg& a, const Reg& b) { return b <= a; }
inline Reg fma(const Reg& a, const Reg& b, const Reg& c) {
  return apply(ElementOp::Fma, {a, b, c});
}
inline Reg select(const Reg& condition, const Reg& if_true, const Reg& if_false) {
  return apply(ElementOp::Select, {condition, if_true, if_false});
}
/// One instruction each: they give `b` if either operand is NaN.
inline Reg larger(const Reg& a, const Reg& b) { return select(a > b, a, b); }
inline Reg smaller(const Reg& a, const Reg& b) { return select(a < b, a, b); }
Pointer select(const Reg& condition, const Pointer& if_true, const Pointer& if_false);

/// Lane i of the result is lane picks[i] of `a` followed by `b`, which may be undefined.
/// (With `picks` a reference, lookup would prefer std::shuffle.)
Reg shuffled(const Reg& a, const Reg& b, const std::vector<int>& picks);
Reg lane(const Reg& x, int index);
/// Whether any lane of a mask is set.
Reg any(const Reg& mask);
/// A mask of up to 64 lanes as the bits of an int64, lane 0 lowest.
Reg lane_bits(const Reg& mask);
/// The mask of the first `count` lanes. The count is any scalar int64.
Reg first_lanes(const Reg& count, int lanes);
/// Transposes a square of vectors. With more lanes than rows, neighbouring lanes move together.
Regs transposed(Regs rows);

// Memory. Where a mask is given, other lanes are not touched, and load as zero.
Reg load(const Pointer& from, int lanes = 1, const Reg& mask = {});
void store(const Pointer& to, const Reg& x, const Reg& mask = {});
/// Past the caches. The address is a multiple of the vector's size, and a `fence` must follow.
void stream(const Pointer& to, const Reg& x);
void fence();
Reg gather(const Pointer& base, const Reg& offsets, const Reg& mask = {});
/// Lanes are written in order.
void scatter(const Pointer& base, const Reg& offsets, const Reg& x, const Reg& mask = {});
void prefetch(const Pointer& address);
/// The address, as an int64.
Reg address_of(const Pointer& pointer);
/// Room on the stack, aligned for any vector.
Pointer stack_array(DType dtype, int64_t count);

// Control flow.

/// for (i = begin; i < end; i += step) body(i, carried), and then the carried registers.
/// A `hot` loop is weighted so that its registers are the last to be spilled.
Regs loop(const Reg& begin, const Reg& end, const Reg& step, Regs carried,
          const std::function<void(const Reg&, Regs&)>& body, bool hot = false);
void loop(const Reg& begin, const Reg& end, const Reg& step,
          const std::function<void(const Reg&)>& body);
/// The registers of whichever side the scalar `condition` picks.
Regs branch(const Reg& condition, const std::function<Regs()>& if_true,
            const std::function<Regs()>& if_false);
void when(const Reg& condition, const std::function<void()>& body);
/// A branch that is seldom taken, and so stays out of the way of the code around it.
Regs rarely(const Reg& condition, const std::function<Regs()>& if_true, const Regs& otherwise);
/// A branch that is nearly always taken, and so has as much claim to registers as the code around.
Regs usually(const Reg& condition, const std::function<Regs()>& if_true, const Regs& otherwise);

/// Calls a function of the C library on each lane.
Reg call_libm(std::string_view name, const Regs& operands);

}  // namespace proa::cpu

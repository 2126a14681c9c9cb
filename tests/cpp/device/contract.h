// Runs a contraction as a plan would: with an epilogue, and perhaps with a weight.
#pragma once

#include <cmath>
#include <map>
#include <utility>

#include "device/cpu/threads.h"
#include "device/device.h"
#include "graph/primitives.h"
#include "guarded_array.h"

namespace proa::cpu {

/// Expects each form that can be undone to give back the array.
class CheckedWeight final : public Weight {
 public:
  explicit CheckedWeight(GuardedArray array) : array_(std::move(array)) {}

  int64_t bytes() const override { return std::ssize(array_.bytes()); }
  const std::byte* in_form(const Form& form) override {
    if (const auto found = forms_.find(form.name); found != forms_.end()) {
      return found->second.buffer();
    }
    Dice dice(forms_.size());
    const GuardedArray made(0, DType::UInt8, {(form.bytes + 63) / 64 * 64}, {1}, dice);
    form.make(array_.buffer(), made.buffer());
    if (form.undo) {
      std::vector<std::byte> undone(bytes());
      form.undo(made.buffer(), undone.data());
      EXPECT_TRUE(undone == array_.bytes()) << form.name;
    }
    keeps_buffer_ |= !form.undo;
    return forms_.emplace(form.name, made).first->second.buffer();
  }

  size_t copies() const { return forms_.size() + keeps_buffer_; }

 private:
  GuardedArray array_;
  std::map<std::string, GuardedArray> forms_;
  bool keeps_buffer_ = false;
};

/// The first two arrays are the operands, the third is the result, and the rest the epilogue's.
template <class Contraction>
Call call_of(const Contraction& primitive, const std::vector<GuardedArray>& arrays) {
  std::vector<View> views;
  for (const GuardedArray& array : arrays) {
    const auto& [buffer, dtype, shape, strides, offset] = array.view();
    views.push_back(
        {buffer, dtype, {shape.begin(), shape.end()}, {strides.begin(), strides.end()}, offset});
  }
  return {.primitive = std::make_shared<Contraction>(primitive),
          .operands = {views[0], views[1]},
          .result = views[2],
          .epilogue_operands = {views.begin() + 3, views.end()}};
}

template <class Contraction>
void contract(const Contraction& primitive, const std::vector<GuardedArray>& arrays,
              const Epilogue& epilogue = {}, Weight* weight = nullptr) {
  Call call = call_of(primitive, arrays);
  call.epilogue = epilogue;
  call.has_weight = weight != nullptr;
  std::vector<std::byte*> buffers;
  for (const GuardedArray& array : arrays) buffers.push_back(array.buffer());
  if (weight) buffers[1] = nullptr;
  arrays[2].poison();
  cpu_device().compile(call, weight)->bind({})->run(buffers.data());
  EXPECT_TRUE(arrays[2].surroundings_intact());
}

/// Takes each operand in turn, adding and multiplying by turns. A long one does so again and again.
inline Epilogue chain(DType dtype, std::vector<Epilogue::Access> operands, int rounds) {
  Epilogue epilogue{std::move(operands), {{Expr::Kind::Load, dtype}}};
  const int count = static_cast<int>(epilogue.operands.size());
  for (int step = 0; step < rounds * count; ++step) {
    epilogue.exprs.push_back({Expr::Kind::Load, dtype, {}, 1 + step % count});
    epilogue.exprs.push_back({Expr::Kind::Apply,
                              dtype,
                              {2 * step, 2 * step + 1},
                              0,
                              step % 2 == 0 ? ElementOp::Add : ElementOp::Mul});
  }
  return epilogue;
}

inline Epilogue random_epilogue(DType dtype, Dice& dice) {
  using Access = Epilogue::Access;
  if (dice.one_in(3)) return {};
  return chain(dtype, {Access::Column, Access::Scalar, Access::Element}, dice.pick({1, 1, 7}));
}

/// Expects the same bits from any number of threads, and from a separate pass of the epilogue,
/// which is a `chain`. The result is left without that. Its columns are its axis `column_axis`.
template <class Contraction>
void contract_reproducibly(const Contraction& primitive, const std::vector<GuardedArray>& arrays,
                           size_t column_axis, const Epilogue& epilogue, Weight* weight,
                           Dice& dice) {
  const GuardedArray& result = arrays[2];
  const auto& [buffer, dtype, shape, strides, offset] = result.view();
  std::vector<GuardedArray> all = arrays;
  for (const Epilogue::Access access : epilogue.operands) {
    Ints steps = access == Epilogue::Access::Element ? strides : Ints(shape.size());
    if (access == Epilogue::Access::Column) steps[column_axis] = 1;
    all.emplace_back(all.size(), dtype, shape, steps, dice).randomize(dice);
  }

  const int threads = thread_count();
  std::vector<std::byte> first;
  for (int count : {1, 2, 5}) {
    set_thread_count(count);
    contract(primitive, all, epilogue, weight);
    if (count == 1) first = result.bytes();
    EXPECT_TRUE(result.bytes() == first) << "with " << count << " threads";
  }
  set_thread_count(threads);
  if (epilogue.empty()) return;

  std::vector<std::vector<Scalar>> slots(1, result.elements());
  for (size_t i = 3; i < all.size(); ++i) slots.push_back(all[i].elements());
  contract(primitive, arrays, {}, weight);
  const std::vector<Scalar> finished = std::exchange(slots[0], result.elements());
  for (size_t at = 0; at < finished.size(); ++at) {
    Scalar x = slots[0][at];
    for (size_t i = 1; i < epilogue.exprs.size(); i += 2) {
      const Scalar y = slots[epilogue.exprs[i].slot][at];
      const auto step = [&](auto a, auto b) {
        return Scalar(epilogue.exprs[i + 1].op == ElementOp::Add ? a + b : a * b).to(dtype);
      };
      x = is_float(dtype) ? step(x.real(), y.real())
                          : step(uint64_t(x.integer()), uint64_t(y.integer()));
    }
    const bool same = is_float(dtype)
                          ? x.real() == finished[at].real() ||
                                (std::isnan(x.real()) && std::isnan(finished[at].real()))
                          : x.integer() == finished[at].integer();
    ASSERT_TRUE(same) << "result " << at << " differs from a separate pass of the epilogue";
  }
}

}  // namespace proa::cpu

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

  bool passes(const Test& test) override {
    return tries_fewer_bits && test.passes(array_.buffer());
  }

  size_t copies() const { return forms_.size() + keeps_buffer_; }
  /// Of the first form.
  int64_t packed_bytes() const { return std::ssize(forms_.begin()->second.bytes()); }

  bool tries_fewer_bits = true;

 private:
  GuardedArray array_;
  std::map<std::string, GuardedArray> forms_;
  bool keeps_buffer_ = false;
};

/// What a call has that is narrower than its sums, beside its arrays' own dtypes.
struct Narrowing {
  std::array<std::optional<DType>, 2> rounded;
  std::optional<GuardedArray> scales;

  /// Either operand of a float32 sum: in a half dtype, rounded to one, or plain. Gives its dtype.
  DType draw(int operand, Dice& dice) {
    const DType dtype = dice.pick({DType::BFloat16, DType::BFloat16, DType::BFloat16,
                                   DType::BFloat16, DType::Float16, DType::Float32});
    if (!is_half(dtype) || !dice.one_in(3)) return dtype;
    rounded[operand] = dtype;
    return DType::Float32;
  }
  void round(int operand, const GuardedArray& array) const {
    if (!rounded[operand]) return;
    array.each_offset([&](int64_t at) { array.set(at, array.get(at).to(*rounded[operand])); });
  }
};

inline View view_of(const GuardedArray& array) {
  const auto& [buffer, dtype, shape, strides, offset] = array.view();
  return {buffer, dtype, {shape.begin(), shape.end()}, {strides.begin(), strides.end()}, offset};
}

/// The first two arrays are the operands, the third is the result, and the rest the epilogue's.
template <class Contraction>
Call call_of(const Contraction& primitive, const std::vector<GuardedArray>& arrays) {
  std::vector<View> views;
  for (const GuardedArray& array : arrays) views.push_back(view_of(array));
  return {.primitive = std::make_shared<Contraction>(primitive),
          .operands = {views[0], views[1]},
          .result = views[2],
          .epilogue_operands = {views.begin() + 3, views.end()}};
}

template <class Contraction>
void contract(const Contraction& primitive, const std::vector<GuardedArray>& arrays,
              const Epilogue& epilogue = {}, Weight* weight = nullptr,
              const Narrowing& narrowing = {}) {
  Call call = call_of(primitive, arrays);
  call.epilogue = epilogue;
  call.has_weight = weight != nullptr;
  std::vector<std::byte*> buffers;
  for (const GuardedArray& array : arrays) buffers.push_back(array.buffer());
  if (weight) buffers[1] = nullptr;
  call.rounded = narrowing.rounded;
  if (narrowing.scales) {
    call.operands.emplace_back(view_of(*narrowing.scales)).buffer =
        static_cast<int>(buffers.size());
    buffers.push_back(narrowing.scales->buffer());
  }
  call.room = static_cast<int>(buffers.size());
  arrays[2].poison();
  const std::unique_ptr<Kernel> kernel = cpu_device().compile(call, weight);
  const std::unique_ptr<Launch> launch = kernel->bind({});
  std::optional<GuardedArray> room;
  if (Dice dice(arrays.size()); launch->room_bytes() > 0) {
    buffers.push_back(
        room.emplace(0, DType::Int64, Ints{launch->room_bytes() / 8}, Ints{1}, dice).buffer());
  }
  launch->run(buffers.data());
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

/// Expects an epilogue that loads, computes and stores in a half dtype to round as each step would.
template <class Contraction>
void contract_to_half(const Contraction& primitive, std::vector<GuardedArray> arrays,
                      size_t column_axis, Weight* weight, const Narrowing& narrowing, Dice& dice) {
  const DType half = dice.pick({DType::BFloat16, DType::Float16});
  contract(primitive, arrays, {}, weight, narrowing);
  const std::vector<Scalar> sums = arrays[2].elements();
  const Ints shape = arrays[2].view().shape, strides = arrays[2].view().strides;
  Ints along_columns(shape.size());
  along_columns[column_axis] = 1;
  arrays[2] = {2, half, shape, strides, dice};
  arrays.emplace_back(3, half, shape, along_columns, dice).randomize(dice);
  arrays.emplace_back(4, half, shape, strides, dice).randomize(dice);
  Epilogue epilogue{
      {Epilogue::Access::Column, Epilogue::Access::Element},
      {{Expr::Kind::Load, DType::Float32}, {Expr::Kind::Apply, half, {0}, 0, ElementOp::Cast}}};
  const int steps = dice.pick({0, 1, 2, 6});
  for (int step = 0; step < steps; ++step) {
    epilogue.exprs.push_back({Expr::Kind::Load, half, {}, 1 + step % 2});
    epilogue.exprs.push_back(
        {Expr::Kind::Apply, half, {2 * step + 1, 2 * step + 2}, 0, ElementOp::Add});
  }
  const std::array addends{arrays[3].elements(), arrays[4].elements()};
  if (steps == 0) epilogue = {{}, epilogue.exprs}, arrays.erase(arrays.begin() + 3, arrays.end());
  contract(primitive, arrays, epilogue, weight, narrowing);
  const std::vector<Scalar> finished = arrays[2].elements();
  for (size_t at = 0; at < sums.size(); ++at) {
    Scalar x = sums[at].to(half);
    for (int step = 0; step < steps; ++step) {
      x = Scalar(x.real() + addends[step % 2][at].real()).to(DType::Float32).to(half);
    }
    ASSERT_EQ(finished[at].real(), x.real()) << at;
  }
}

/// Expects the same bits from any number of threads, and from a separate pass of the epilogue,
/// which is a `chain`. The result is left without that. Its columns are its axis `column_axis`.
template <class Contraction>
void contract_reproducibly(const Contraction& primitive, const std::vector<GuardedArray>& arrays,
                           size_t column_axis, const Epilogue& epilogue, Weight* weight, Dice& dice,
                           const Narrowing& narrowing = {}) {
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
    contract(primitive, all, epilogue, weight, narrowing);
    if (count == 1) first = result.bytes();
    EXPECT_TRUE(result.bytes() == first) << "with " << count << " threads";
  }
  set_thread_count(threads);
  if (epilogue.empty()) return;

  std::vector<std::vector<Scalar>> slots(1, result.elements());
  for (size_t i = 3; i < all.size(); ++i) slots.push_back(all[i].elements());
  contract(primitive, arrays, {}, weight, narrowing);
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

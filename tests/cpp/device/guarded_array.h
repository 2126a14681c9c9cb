// Arrays for the tests of contractions, placed so that a stray access shows.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <random>

#include "core/scalar.h"
#include "device/cpu/calls.h"
#include "device/cpu/threads.h"

namespace proa::cpu {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t between(int64_t least, int64_t most) { return least + engine_() % (most - least + 1); }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, choices.size() - 1)];
  }
  Scalar element(DType dtype) {
    return is_float(dtype) ? Scalar(between(-1e9, 1e9) * 1e-9) : Scalar(engine_());
  }

 private:
  std::mt19937_64 engine_;
};

/// A strided array that starts or ends at a page which cannot be touched. All other bytes round
/// and between its elements have every bit set, which is a NaN.
class GuardedArray {
 public:
  GuardedArray(int buffer, DType dtype, Ints shape, Ints strides, Dice& dice)
      : view_{buffer, dtype, std::move(shape), std::move(strides)} {
    int64_t least = 0, most = -1;
    each_offset([&](int64_t at) { least = std::min(least, at), most = std::max(most, at); });
    view_.offset = -least;
    const int64_t page = getpagesize(), bytes = (most - least + 1) * size_of(dtype);
    const int64_t room = (bytes / page + 1) * page;
    const auto unmap = [=](std::byte* start) { munmap(start, room + 2 * page); };
    mapping_.reset(static_cast<std::byte*>(mmap(nullptr, room + 2 * page, PROT_NONE,
                                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                   unmap);
    room_ = {mapping_.get() + page, static_cast<size_t>(room)};
    mprotect(room_.data(), room, PROT_READ | PROT_WRITE);
    data_ = room_.data() + (dice.one_in(3) ? 0 : room - bytes);
    end_ = data_ + bytes;
    poison();
  }

  const BoundView& view() const { return view_; }
  std::byte* buffer() const { return data_; }
  std::vector<std::byte> bytes() const { return {data_, end_}; }
  Scalar get(int64_t offset) const { return Scalar::load(view_.dtype, address(offset)); }
  void set(int64_t offset, Scalar number) const { number.store(view_.dtype, address(offset)); }

  void poison() const { std::memset(room_.data(), 0xff, room_.size()); }
  void randomize(Dice& dice) const {
    each_offset([&](int64_t at) { set(at, dice.element(view_.dtype)); });
  }
  bool surroundings_intact() const {
    const auto poisoned = [](std::byte byte) { return byte == std::byte{0xff}; };
    return std::all_of(room_.data(), data_, poisoned) &&
           std::all_of(end_, room_.data() + room_.size(), poisoned);
  }

  /// In row-major order of the view's axes.
  void each_offset(const std::function<void(int64_t)>& visit, size_t axis = 0,
                   int64_t start = 0) const {
    if (axis == view_.shape.size()) return visit(start);
    for (int64_t i = 0; i < view_.shape[axis]; ++i) {
      each_offset(visit, axis + 1, start + i * view_.strides[axis]);
    }
  }

 private:
  std::byte* address(int64_t offset) const {
    return data_ + (view_.offset + offset) * size_of(view_.dtype);
  }

  BoundView view_;
  std::shared_ptr<std::byte> mapping_;
  std::span<std::byte> room_;
  std::byte *data_, *end_;
};

/// Binds and runs a contraction of the first two arrays, whose result is the third and whose bias,
/// if there is one, is the fourth.
template <class Contraction>
void contract(const Contraction& primitive, const std::vector<GuardedArray>& arrays) {
  Call call{std::make_shared<Contraction>(primitive)};
  std::vector<std::byte*> buffers;
  for (const GuardedArray& array : arrays) {
    const auto& [buffer, dtype, shape, strides, offset] = array.view();
    const View view{
        buffer, dtype, {shape.begin(), shape.end()}, {strides.begin(), strides.end()}, offset};
    if (buffers.size() == 2)
      call.result = view;
    else
      call.operands.push_back(view);
    buffers.push_back(array.buffer());
  }
  arrays[2].poison();
  cpu_device().compile(call, nullptr)->bind({})->run(buffers.data());
  EXPECT_TRUE(arrays[2].surroundings_intact());
}

/// Contracts without the bias, and expects the same bits from any number of threads, and from a
/// separate addition of the bias. The result is left without the bias.
template <class Contraction>
void contract_reproducibly(const Contraction& primitive, std::vector<GuardedArray> arrays) {
  const GuardedArray result = arrays[2];
  const int threads = thread_count();
  std::vector<std::byte> first;
  for (int count : {1, 2, 5}) {
    set_thread_count(count);
    contract(primitive, arrays);
    if (count == 1) first = result.bytes();
    EXPECT_TRUE(result.bytes() == first) << "with " << count << " threads";
  }
  set_thread_count(threads);
  if (arrays.size() < 4) return;

  const GuardedArray bias = arrays[3];
  arrays.pop_back();
  contract(primitive, arrays);
  const DType dtype = result.view().dtype;
  int64_t different = 0;
  result.each_offset([&](int64_t at) {
    const Scalar sum = result.get(at), term = bias.get(at % bias.view().shape[0]);
    const Scalar total = is_float(dtype) ? Scalar(sum.real() + term.real())
                                         : Scalar(uint64_t(sum.integer()) + term.integer());
    std::byte expected[8];
    total.store(dtype, expected);
    different += std::memcmp(expected, &first[at * size_of(dtype)], size_of(dtype)) != 0;
  });
  EXPECT_EQ(different, 0) << "results differ from a separate addition of the bias";
}

}  // namespace proa::cpu

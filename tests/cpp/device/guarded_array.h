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

  /// In row-major order of the view's axes.
  std::vector<Scalar> elements() const {
    std::vector<Scalar> all;
    each_offset([&](int64_t at) { all.push_back(get(at)); });
    return all;
  }

  void poison() const { std::memset(room_.data(), 0xff, room_.size()); }
  void randomize(Dice& dice) const {
    each_offset([&](int64_t at) { set(at, dice.element(view_.dtype)); });
  }
  bool surroundings_intact() const {
    std::vector<std::byte> copy(room_.begin(), room_.end());
    each_offset([&](int64_t at) {
      std::memset(&copy[address(at) - room_.data()], 0xff, size_of(view_.dtype));
    });
    return std::ranges::all_of(copy, [](std::byte byte) { return byte == std::byte{0xff}; });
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

}  // namespace proa::cpu

// Memory, shuffles and control flow in generated code.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "device/cpu/pages.h"
#include "kernels.h"

namespace proa::cpu {
namespace {

using enum DType;

TEST(Builder, MaskedLanesAreNotTouched) {
  const int64_t page = getpagesize();
  const Pages pages(2 * page);
  ASSERT_EQ(mprotect(pages.data() + page, page, PROT_NONE), 0);
  for (const DType dtype : {Bool, Int8, Float16, Int32, Float32, Float64}) {
    for (const int lanes : {1, 4, 16}) {
      for (int64_t count = -1; count <= lanes + 1; ++count) {
        const int64_t active = std::clamp<int64_t>(count, 0, lanes);
        std::byte* edge = pages.data() + page - active * size_of(dtype);
        for (int i = 0; i < active; ++i) Scalar(i + 1).store(dtype, edge + i * size_of(dtype));
        std::vector<std::byte> loaded(8 * lanes), gathered(8 * lanes);
        run_kernel(format("masks {} {}", dtype, lanes), {edge, loaded.data(), gathered.data()},
                   {count}, [&] {
                     const Reg mask = first_lanes(integer_argument(0), lanes);
                     const Reg offsets = lane_numbers(Int64, lanes);
                     const Pointer from = pointer_argument(0, dtype);
                     const Reg x = load(from, lanes, mask);
                     store(pointer_argument(1, dtype), x);
                     store(pointer_argument(2, dtype), gather(from, offsets, mask));
                     scatter(from, offsets, x, mask);
                     store(from, 0, mask);
                   });
        EXPECT_EQ(loaded, gathered);
        for (int i = 0; i < lanes; ++i) {
          const Scalar expected = Scalar(i < active ? i + 1 : 0).to(dtype);
          EXPECT_TRUE(Scalar::load(dtype, &loaded[i * size_of(dtype)]).same(expected));
          EXPECT_FALSE(i < active && Scalar::load(dtype, edge + i * size_of(dtype)).truth());
        }
      }
    }
  }
}

TEST(Builder, ScatterKeepsTheLastLane) {
  std::vector<int32_t> out(2);
  run_kernel("scatter order", {out.data()}, {2}, [] {
    const Reg numbers = lane_numbers(Int32, 16);
    scatter(pointer_argument(0, Int32), numbers % cast(integer_argument(0), Int32), numbers);
  });
  EXPECT_EQ(out, (std::vector{14, 15}));
}

TEST(Builder, Transposes) {
  for (const DType dtype : {UInt8, Int16, Float32, Float64}) {
    for (const int size : {1, 2, 4, 8, 16}) {
      std::vector<std::byte> square(8 * size * size);
      const auto at = [&](int i) { return &square[i * size_of(dtype)]; };
      for (int i = 0; i < size * size; ++i) Scalar(i).store(dtype, at(i));
      run_kernel(format("transpose {} {}", dtype, size), {square.data()}, {}, [&] {
        const Pointer data = pointer_argument(0, dtype);
        Regs rows;
        for (int i = 0; i < size; ++i) rows.push_back(load(data + i * size, size));
        rows = transposed(rows);
        for (int i = 0; i < size; ++i) store(data + i * size, rows[i]);
      });
      for (int i = 0; i < size * size; ++i) {
        ASSERT_EQ(Scalar::load(dtype, at(i)).integer(), i % size * size + i / size);
      }
    }
  }
}

TEST(Builder, LoopsCarryRegistersThroughBranches) {
  for (const int64_t count : {-3, 0, 1, 10}) {
    std::vector<int64_t> out(2);
    run_kernel("carry", {out.data()}, {count}, [] {
      const Regs sums = loop(0, integer_argument(0), 1, {0, 100}, [](const Reg& i, Regs& carried) {
        carried = branch(
            i % 2 == 0, [&] { return Regs{carried[0] + i, carried[1]}; },
            [&] { return Regs{carried[0], 7}; });
      });
      store(pointer_argument(0, Int64), shuffled(sums[0], sums[1], {0, 1}));
    });
    EXPECT_EQ(out, (std::vector<int64_t>{count == 10 ? 20 : 0, count == 10 ? 7 : 100}));
  }
}

TEST(Builder, StreamsAndReadsMasks) {
  alignas(64) std::array<float, 16> streamed{};
  std::vector<int64_t> out(3);
  run_kernel("stream", {streamed.data(), out.data()}, {5}, [] {
    const Pointer stack = stack_array(Float32, 16);
    store(stack, lane_numbers(Float32, 16));
    prefetch(stack);
    stream(pointer_argument(0, Float32), load(stack, 16));
    fence();
    const Reg mask = first_lanes(integer_argument(0), 16);
    const Pointer results = pointer_argument(1, Int64);
    store(results, lane_bits(mask));
    store(results + 1, cast(any(mask), Int64) + 2 * cast(any(mask & ~mask), Int64));
    store(results + 2, address_of(stack) % 64);
  });
  EXPECT_EQ(std::accumulate(streamed.begin(), streamed.end(), 0.0), 120);
  EXPECT_EQ(out, (std::vector<int64_t>{31, 1, 0}));
}

TEST(Builder, FoldsTrivialIntegers) {
  run_kernel("fold", {}, {3}, [] {
    const Reg x = integer_argument(0);
    EXPECT_EQ(((x + 0) * 1 / 1 - 0).value(), x.value());
    EXPECT_EQ((x * 0 + 7).known(), 7);
    EXPECT_EQ((x % 1).known(), 0);
    EXPECT_EQ((Reg(-7) / 2).known(), -4);
    EXPECT_EQ((Reg(-7) % 3).known(), 2);
    EXPECT_TRUE((Reg(2) * 3).is_literal());
  });
}

TEST(Builder, AFaultyGeneratorIsAnInternalError) {
  const auto mixes_dtypes = [] { constant(1, Int32) + constant(1, Float32); };
  const auto escapes_its_branch = [] {
    Reg inner;
    when(integer_argument(0) > 0, [&] { inner = integer_argument(0) * 3; });
    store(pointer_argument(0, Int64), inner);
  };
  EXPECT_THROW(code_for("test mixed", mixes_dtypes), Error);
  EXPECT_THROW(code_for("test escape", escapes_its_branch), Error);
}

}  // namespace
}  // namespace proa::cpu

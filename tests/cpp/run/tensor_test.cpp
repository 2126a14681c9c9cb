// The runtime without Python: calls, the tape, caches and threads.
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "ops/signature.h"
#include "run/backward.h"
#include "run/cache.h"
#include "run/dispatch.h"
#include "run/history.h"
#include "run/host.h"
#include "run/lock.h"
#include "run/own_ops.h"

namespace proa {
namespace {

Tensor filled(const Ints& shape, double value) {
  OpCall call(ops::find_op("Tensor.fill_"));
  return dispatch_one(call.tensor(empty_tensor(DType::Float64, shape)).number(value));
}

TEST(Tensor, ThreadsShareALeaf) {
  Tensor weight;
  {
    const RuntimeLock lock;
    weight = filled({100'000}, 1);
    set_needs_gradient(weight, true);
  }
  const auto work = [&] {
    for (int step = 0; step < 10; ++step) {
      const RuntimeLock lock;
      backward({added(weight, weight)});
    }
  };
  {
    const std::array threads{std::jthread(work), std::jthread(work), std::jthread(work)};
  }
  const RuntimeLock lock;
  EXPECT_EQ(element_at(gradient_of(std::exchange(weight, {})), 99'999).real(), 60);
}

TEST(Tensor, SnapshotSharesUntilAWrite) {
  const RuntimeLock lock;
  const Tensor x = filled({3}, 1);
  const Tensor before = snapshot(x);
  EXPECT_EQ(x->storage->data(), before->storage->data());
  accumulate(x, before);
  EXPECT_EQ(element_at(x).real(), 2);
  EXPECT_EQ(element_at(before).real(), 1);
}

TEST(Permutation, LocatesWhatStridesCanExpress) {
  const RuntimeLock lock;
  const Geometry whole = Geometry::row_major(DType::Int8, Ints{2, 3, 4, 5});
  const auto channels_last = Permutation::of(whole.packed(Ints{0, 2, 3, 1}));
  const auto locate = [&](const Ints& shape, const Ints& strides, int64_t offset) {
    return channels_last->locate(Geometry::strided(DType::Int8, shape, strides), offset);
  };
  const auto pixels = locate({3, 20}, {20, -1}, 79);
  ASSERT_TRUE(pixels);
  EXPECT_TRUE(std::ranges::equal(pixels->geometry.strides(), Ints{1, -3}));
  EXPECT_EQ(pixels->offset, 60 + 19 * 3);
  EXPECT_FALSE(locate({2, 60}, {60, 1}, 0));
  EXPECT_FALSE(locate({2}, {1}, 19));
}

TEST(Cache, KeepsWhatIsUsedAndStaysBounded) {
  Cache<std::shared_ptr<int>> cache(16);
  const auto shared = std::make_shared<int>();
  cache.insert(Ints{-1}, shared);
  for (int64_t key = 0; key < 1000; ++key) {
    ASSERT_TRUE(cache.find(Ints{-1}));
    cache.insert(Ints{key}, shared);
  }
  EXPECT_LE(shared.use_count(), 17);
}

}  // namespace
}  // namespace proa

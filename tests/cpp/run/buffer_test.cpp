// The buffer pool: reuse, bounds and failure.
#include "run/buffer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>

#include "../device/process.h"
#include "core/error.h"

namespace proa {
namespace {

TEST(Buffer, IsAlignedAndAsLargeAsAsked) {
  for (const int64_t bytes : {0, 1, 64, 65, 513, 65535, 65537, (2 << 20) + 1}) {
    const Buffer buffer = Buffer::allocate(bytes);
    EXPECT_EQ(buffer.bytes(), bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 64, 0);
    std::fill_n(buffer.data(), bytes, std::byte{1});
  }
}

TEST(Buffer, TheLastFreedIsUsedFirst) {
  Buffer first = Buffer::allocate(1000), second = Buffer::allocate(1000);
  std::byte* warmest = first.data();
  second = {};
  first = {};
  const int64_t fresh = pool_counts(cpu_device()).fresh_allocations;
  EXPECT_EQ(Buffer::allocate(990).data(), warmest);
  EXPECT_EQ(pool_counts(cpu_device()).fresh_allocations, fresh);
}

TEST(Buffer, ArenasOfAllSizesShareOneBlock) {
  empty_pool(cpu_device());
  for (const int64_t megabytes : {3, 9, 1, 40, 2, 17}) Buffer::allocate(megabytes << 20, true);
  EXPECT_EQ(pool_counts(cpu_device()).idle_bytes, 40 << 20);
  trim_pool();
  EXPECT_EQ(pool_counts(cpu_device()).idle_bytes, 40 << 20);
  for (int run = 0; run < 2000; ++run) Buffer::allocate(1 << 20, true);
  trim_pool();
  EXPECT_EQ(pool_counts(cpu_device()).idle_bytes, 0);
}

TEST(Buffer, TheLastHandleReleasesBorrowedMemory) {
  std::byte memory{};
  int releases = 0;
  Buffer owner = Buffer::borrow(&memory, 1, [&] { ++releases; });
  Buffer copy = owner;
  EXPECT_FALSE(owner.unique());
  owner = {};
  EXPECT_TRUE(copy.unique() && releases == 0);
  copy = {};
  EXPECT_EQ(releases, 1);
}

TEST(Buffer, MemoryStaysFlatAsSizesChange) {
  const PoolCounts before = pool_counts(cpu_device());
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    const auto bytes = static_cast<int64_t>(random() % (int64_t{64} << random() % 20));
    const std::array buffers{Buffer::allocate(bytes), Buffer::allocate(bytes / 3)};
    const PoolCounts now = pool_counts(cpu_device());
    ASSERT_LE(now.live_bytes + now.idle_bytes, 2 * now.peak_live_bytes + (32 << 20));
  }
  EXPECT_EQ(pool_counts(cpu_device()).live_bytes, before.live_bytes);
  empty_pool(cpu_device());
  EXPECT_EQ(pool_counts(cpu_device()).idle_bytes, 0);
}

TEST(Buffer, ARepeatedStepSoonNeedsNoFreshMemory) {
  const auto step = [] {
    std::mt19937_64 random(2);
    std::vector<Buffer> held(20);
    for (int i = 0; i < 200; ++i) {
      held[random() % held.size()] = Buffer::allocate(int64_t{1000} << random() % 16);
    }
  };
  for (int i = 0; i < 3; ++i) step();
  const int64_t fresh = pool_counts(cpu_device()).fresh_allocations;
  step();
  EXPECT_EQ(pool_counts(cpu_device()).fresh_allocations, fresh);
}

TEST(Buffer, TooMuchIsAMemoryError) {
  for (const int64_t bytes : {int64_t{1} << 48, INT64_MAX}) {
    try {
      Buffer::allocate(bytes);
      ADD_FAILURE() << bytes;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::Memory);
    }
  }
}

TEST(Buffer, ThreadsAndForksShareThePool) {
  std::vector<std::jthread> threads;
  for (const auto mark : {std::byte{1}, std::byte{2}}) {
    threads.emplace_back([mark](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const Buffer buffer = Buffer::allocate(100);
        std::fill_n(buffer.data(), 100, mark);
        Buffer::allocate(100).data()[0] = std::byte{0};
        ASSERT_EQ(std::count(buffer.data(), buffer.data() + 100, mark), 100);
      }
    });
  }
  for (int i = 0; i < 20; ++i)
    EXPECT_TRUE(holds_in_child([] { return Buffer::allocate(100).unique(); }));
}

}  // namespace
}  // namespace proa

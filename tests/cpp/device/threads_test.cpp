// The thread pool, and the scratch memory of its threads.
#include "device/cpu/threads.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <thread>

#include "core/error.h"
#include "device/cpu/scratch.h"
#include "process.h"

namespace proa::cpu {
namespace {

bool runs_each_task_once(int64_t count) {
  std::vector<int> runs(count);
  parallel_for(count, [&](int64_t i) { ++runs[i]; });
  return std::ranges::count(runs, 1) == count;
}

/// Returns only if this many tasks run at the same time.
void meet(int threads) {
  set_thread_count(threads);
  std::latch all(threads);
  parallel_for(threads, [&](int64_t) { all.arrive_and_wait(); });
}

TEST(Threads, RunEachTaskOnceAsTheirNumberChanges) {
  for (int round = 0; round < 20000; ++round) {
    set_thread_count(1 + round % 5);
    ASSERT_TRUE(runs_each_task_once(round % 37));
  }
  EXPECT_THROW(set_thread_count(0), Error);
}

TEST(Threads, ReadAheadOfMemoryThatIsGone) {
  constexpr int64_t kBytes = 1 << 20;
  for (int round = 0; round < 2000; ++round) {
    set_thread_count(1 + round % 5);
    const Pages pages(kBytes >> round % 7);
    std::vector<int> runs(round % 37);
    parallel_for(std::ssize(runs), [&](int64_t i) { ++runs[i]; },
                 {pages.data(), static_cast<size_t>(pages.bytes())});
    ASSERT_EQ(std::ranges::count(runs, 1), std::ssize(runs));
  }
}

TEST(Threads, EachStartsOnItsOwnShareInBackToBackCalls) {
  for (int round = 0; round < 300; ++round) meet(4);
}

TEST(Threads, WakeFromSleepAndWakeTheCaller) {
  meet(4);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const std::thread::id caller = std::this_thread::get_id();
  std::latch all(4);
  std::atomic<int> finished = 0;
  parallel_for(4, [&](int64_t) {
    all.arrive_and_wait();
    if (std::this_thread::get_id() != caller)
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ++finished;
  });
  EXPECT_EQ(finished, 4);
}

TEST(Threads, AllowNestedAndConcurrentCalls) {
  set_thread_count(3);
  std::vector<std::jthread> callers;
  for (int i = 0; i < 3; ++i) {
    callers.emplace_back([] {
      for (int round = 0; round < 500; ++round) {
        parallel_for(4, [](int64_t) { EXPECT_TRUE(runs_each_task_once(5)); });
      }
    });
  }
}

TEST(Threads, PassAnExceptionToTheCaller) {
  set_thread_count(3);
  std::latch all(3);
  const auto fails = [&](int64_t i) {
    all.arrive_and_wait();
    if (i > 0) fail(ErrorKind::Value, "task {}", i);
  };
  EXPECT_THROW(parallel_for(3, fails), Error);
  EXPECT_TRUE(runs_each_task_once(100));
}

TEST(Threads, StartAgainInTheChildOfABusyProcess) {
  set_thread_count(3);
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(runs_each_task_once(1000));
  });
  for (int i = 0; i < 10; ++i) {
    EXPECT_TRUE(holds_in_child([] {
      meet(3);
      return runs_each_task_once(50);
    }));
  }
}

TEST(Scratch, NestsAndIsReused) {
  std::array<std::byte*, 2> first{};
  for (int round = 0; round < 2; ++round) {
    const Scratch outer(1000 - round);
    const Scratch inner(3 << 20);
    std::fill_n(outer.data(), 999, std::byte{1});
    std::fill_n(inner.data(), 3 << 20, std::byte{2});
    EXPECT_EQ(std::count(outer.data(), outer.data() + 999, std::byte{1}), 999);
    if (round == 0) first = {outer.data(), inner.data()};
    EXPECT_EQ(first, (std::array{outer.data(), inner.data()}));
  }
  EXPECT_THROW(Scratch(int64_t{1} << 60), Error);
}

}  // namespace
}  // namespace proa::cpu

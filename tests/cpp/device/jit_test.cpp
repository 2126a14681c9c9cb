// The kernel caches: what they keep, what they refuse, and how they meet threads and forks.
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/error.h"
#include "device/disk_cache.h"
#include "device/kernel_cache.h"
#include "device/shared_cache.h"
#include "kernels.h"
#include "process.h"

namespace proa::cpu {
namespace {

namespace fs = std::filesystem;

/// Whether the kernel that adds `number` does so.
bool adds(int64_t number) {
  int64_t sum = 0;
  run_kernel(format("add {}", number), {&sum}, {1},
             [&] { store(pointer_argument(0, DType::Int64), integer_argument(0) + number); });
  return sum == number + 1;
}

class Cache : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "proa-XXXXXX";
    root = mkdtemp(pattern.data());
    kernels = root / "kernels";
  }
  void TearDown() override { fs::remove_all(root); }

  /// Whether a new process that uses this cache gets the kernel by this many compiles.
  bool new_process_compiles(int64_t expected) const {
    return holds_in_child([&] {
      setenv("PROA_CACHE_DIR", root.c_str(), 1);
      const int64_t before = kernel_counts().compiled;
      return adds(-1) && adds(-1) && kernel_counts().compiled - before == expected;
    });
  }
  std::vector<fs::path> files() const { return {fs::directory_iterator(kernels), {}}; }

  fs::path root, kernels;
};

TEST_F(Cache, ASecondProcessCompilesNothing) {
  EXPECT_TRUE(new_process_compiles(1));
  EXPECT_TRUE(new_process_compiles(0));
  EXPECT_EQ(files().size(), 1);
}

TEST_F(Cache, ADamagedFileCostsOneCompile) {
  ASSERT_TRUE(new_process_compiles(1));
  const fs::path file = files()[0];
  const std::vector<std::function<void()>> damages{
      [&] { fs::resize_file(file, 0); },
      [&] { fs::resize_file(file, fs::file_size(file) - 1); },
      [&] { fs::resize_file(file, fs::file_size(file) + 1); },
      [&] { std::fstream(file).seekp(300) << "damage"; },
      [&] { fs::permissions(file, fs::perms::others_write, fs::perm_options::add); },
      [&] { ASSERT_TRUE(fs::remove(file) && mkfifo(file.c_str(), 0600) == 0); },
  };
  for (const auto& damage : damages) {
    damage();
    EXPECT_TRUE(new_process_compiles(1));
    EXPECT_TRUE(new_process_compiles(0));
  }
}

TEST_F(Cache, AFolderThatOthersMayWriteIsNotUsed) {
  ASSERT_TRUE(new_process_compiles(1));
  fs::permissions(kernels, fs::perms::all);
  EXPECT_TRUE(new_process_compiles(1));
  fs::remove(files()[0]);
  EXPECT_TRUE(new_process_compiles(1));
  EXPECT_TRUE(files().empty());
}

TEST_F(Cache, AFolderThatCannotBeMadeOnlyCostsCompiles) {
  std::ofstream(kernels) << "in the way";
  EXPECT_TRUE(new_process_compiles(1));
  EXPECT_TRUE(new_process_compiles(1));
}

TEST_F(Cache, AFileUnderAnotherKeysNameIsNotRead) {
  const DiskCache cache(kernels, 1 << 20);
  cache.write("one", "1");
  EXPECT_EQ(cache.read("one"), "1");
  fs::rename(files()[0], kernels / (digest("two") + ".kernel"));
  EXPECT_EQ(cache.read("two"), std::nullopt);
}

TEST_F(Cache, TheFolderStaysWithinItsLimit) {
  constexpr int64_t kLimit = 1 << 20;
  const DiskCache cache(kernels, kLimit);
  cache.write("first", "");
  std::ofstream(kernels / "notes.txt") << "not a kernel";
  for (int i = 0; i < 500; ++i) {
    cache.write(to_text(i), std::string(8000, 'x'));
    ASSERT_TRUE(cache.read(to_text(i)));
    ASSERT_LE(std::ssize(files()) * 8000, kLimit);
  }
  EXPECT_TRUE(fs::exists(kernels / "notes.txt"));
}

TEST_F(Cache, WritersOfOneKeyNeverShowAMixture) {
  const DiskCache cache(kernels, 1 << 30);
  std::vector<std::jthread> writers;
  for (const char letter : {'a', 'b', 'c'}) {
    writers.emplace_back([&, letter] {
      for (int i = 0; i < 100; ++i) {
        cache.write("key", std::string(20000, letter));
        const std::string value = cache.read("key").value_or("?");
        EXPECT_TRUE(value == std::string(20000, value[0]));
      }
    });
  }
  writers.clear();
  EXPECT_EQ(files().size(), 1);
}

TEST_F(Cache, DumpsAndBadSettingsAreReported) {
  EXPECT_TRUE(holds_in_child([&] {
    setenv("PROA_DUMP_KERNELS", kernels.c_str(), 1);
    return adds(-2);
  }));
  for (const char* suffix : {".txt", ".ll", ".s"}) {
    EXPECT_GT(fs::file_size(kernels / (digest("test add -2") + suffix)), 0);
  }
  EXPECT_TRUE(holds_in_child([&] {
    setenv("PROA_CACHE_MB", "lots", 1);
    try {
      return !adds(-3);
    } catch (const Error& error) {
      return std::string(error.what()).starts_with("PROA_CACHE_MB must be an integer");
    }
  }));
}

TEST(MemoryCache, ForgetsTheLeastRecentlyUsed) {
  using Numbers = SharedCache<std::shared_ptr<int>, 3500>;
  auto held = std::make_shared<int>(0);
  const std::weak_ptr<int> watched = held;
  Numbers::insert("a", std::make_shared<int>(1), 1000);
  Numbers::insert("b", held, 1000);
  Numbers::insert("c", std::make_shared<int>(3), 1000);
  EXPECT_TRUE(Numbers::find("a"));
  Numbers::insert("d", std::make_shared<int>(4), 1000);
  Numbers::insert("too large", std::make_shared<int>(5), 4000);
  EXPECT_TRUE(Numbers::find("a") && Numbers::find("c") && Numbers::find("d"));
  EXPECT_FALSE(Numbers::find("b") || Numbers::find("too large"));
  held.reset();
  EXPECT_TRUE(watched.expired());
}

TEST(Jit, AForkMayComeWhileThreadsCompile) {
  std::atomic<int64_t> next = 0;
  std::vector<std::jthread> compilers;
  for (int i = 0; i < 3; ++i) {
    compilers.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) EXPECT_TRUE(adds(next++ / 2));
    });
  }
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(holds_in_child([&] { return adds(-10 - i); }));
}

}  // namespace
}  // namespace proa::cpu

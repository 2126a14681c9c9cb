// Keeps these tests out of the user's kernel cache, so that each run compiles what it checks.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

namespace {

class OwnCache final : public testing::Environment {
  void SetUp() override { setenv("PROA_CACHE_DIR", mkdtemp(folder_.data()), 1); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string folder_ = testing::TempDir() + "proa-XXXXXX";
};

[[maybe_unused]] const auto* const own_cache = testing::AddGlobalTestEnvironment(new OwnCache);

}  // namespace

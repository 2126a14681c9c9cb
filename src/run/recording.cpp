#include "run/recording.h"

#include <cstring>

#include "run/cache.h"
#include "run/small_vector.h"

namespace proa {
namespace {

constexpr size_t kMostRecordings = 32;
/// Recording costs as much as some tens of runs.
constexpr int kRunsBeforeRecording = 4;

class ReplayedLaunch final : public Launch {
 public:
  ReplayedLaunch(const Accelerator& device, std::vector<std::unique_ptr<Launch>> launches,
                 std::vector<UsedBuffer> used)
      : device_(device),
        launches_(std::move(launches)),
        used_(std::move(used)),
        seen_(kMostRecordings * (1 + used_.size() / 64)) {}

  void run(std::byte* const* buffers) const override {
    const auto run_each = [&] {
      for (const auto& launch : launches_) launch->run(buffers);
    };
    SmallVector<int64_t, 64> key;
    for (const auto& [buffer, number_bytes] : used_) {
      if (number_bytes == 0) {
        key.emplace_back(static_cast<int64_t>(address_of(buffers[buffer])));
        continue;
      }
      int64_t* words = key.extend(2);
      words[0] = words[1] = 0;
      std::memcpy(words, buffers[buffer], number_bytes);
    }
    std::unique_lock guard(mutex_);
    Seen* seen = seen_.find(key);
    if (!seen) seen = &seen_.insert(key, {});
    if (!seen->recording && ++seen->runs > kRunsBeforeRecording)
      seen->recording = device_.record(run_each);
    // A plugin need not let two threads replay one recording at once.
    if (ProaRecording* recording = seen->recording.get()) {
      return void(
          device_.call("replay its work", device_.plugin().replay, device_.stream(), recording));
    }
    guard.unlock();
    run_each();
  }

  int64_t work() const override {
    int64_t total = 0;
    for (const auto& launch : launches_) total += launch->work();
    return total;
  }

 private:
  struct Seen {
    int runs = 0;
    std::shared_ptr<ProaRecording> recording;
  };

  const Accelerator& device_;
  std::vector<std::unique_ptr<Launch>> launches_;
  std::vector<UsedBuffer> used_;
  mutable std::mutex mutex_;
  mutable Cache<Seen> seen_;
};

}  // namespace

std::unique_ptr<Launch> replayed(const Accelerator& device,
                                 std::vector<std::unique_ptr<Launch>> launches,
                                 std::vector<UsedBuffer> used) {
  return std::make_unique<ReplayedLaunch>(device, std::move(launches), std::move(used));
}

}  // namespace proa

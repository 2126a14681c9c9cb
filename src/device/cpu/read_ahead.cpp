#include "device/cpu/read_ahead.h"

#include <algorithm>

#include "device/cpu/target.h"

namespace proa::cpu {
namespace {

constexpr size_t kMostRuns = 4096;
constexpr int kMostRunsAhead = 8;
/// A processor drops the prefetches that come faster than it can serve them.
constexpr int64_t kBytesPerPause = 1024, kLine = 64;

}  // namespace

void ReadAhead::note(Bytes read) {
  if (runs_.size() == kMostRuns) *this = {};
  const bool was_guessed = last_ && last_->next && last_->next->bytes.data() == read.data();
  Run* run = was_guessed ? last_->next : &runs_[read.data()];
  if (last_) last_->next = run;
  run->bytes = read;
  run->fetched = 0;
  last_ = run;
}

bool ReadAhead::fetch_some() {
  // What overflows the second cache is still at hand in the third.
  int64_t room = 2 * target().l2_bytes;
  Run* run = last_;
  for (int count = 0; run && (run = run->next) && count < kMostRunsAhead; ++count) {
    room -= run->fetched;
    if (room <= 0) break;
    const int64_t end = std::min(run->fetched + kBytesPerPause, std::ssize(run->bytes));
    if (run->fetched >= end) continue;
    for (; run->fetched < end; run->fetched += kLine)
      __builtin_prefetch(run->bytes.data() + run->fetched);
    return true;
  }
  return false;
}

}  // namespace proa::cpu

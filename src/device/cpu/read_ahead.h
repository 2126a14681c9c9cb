// Lets a worker fetch the weights of its next tasks while the program does something else.
//
// One core cannot read faster than a fraction of what memory delivers, so a product of one row is
// bound by the time that cores spend reading. Between products, all but one have nothing to do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>

namespace proa::cpu {

using Bytes = std::span<const std::byte>;

/// Guesses that runs of bytes come in the order in which they came last time. It only ever
/// prefetches, so a wrong guess, or memory that has since been freed, does no harm.
class ReadAhead {
 public:
  /// The thread has just read these, from the front.
  void note(Bytes read);
  /// Prefetches about as much as memory delivers during one pause of a waiting thread. False if it
  /// is far enough ahead.
  bool fetch_some();

 private:
  struct Run {
    Bytes bytes;
    int64_t fetched = 0;
    Run* next = nullptr;
  };

  std::unordered_map<const std::byte*, Run> runs_;
  Run* last_ = nullptr;
};

}  // namespace proa::cpu

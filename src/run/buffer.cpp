// Fresh pages cost more than most kernels, so freed blocks wait in size classes to be used again.
#include "run/buffer.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "core/error.h"
#include "core/rounding.h"
#include "device/accelerator.h"
#include "device/cpu/pages.h"
#include "device/cpu/quota.h"
#include "device/cpu/threads.h"
#include "device/environment.h"
#include "run/ref.h"

namespace proa {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kLargestBytes = int64_t{1} << 48;
/// Blocks this large have pages of their own, which the system gets back when they are evicted.
constexpr int64_t kPagedBytes = 64 << 10;
/// The pool may always hold this much, however little has been live.
constexpr int64_t kSpareBytes = 32 << 20;
/// In allocations. A run of a model makes a few, and reading a page of text some hundreds.
constexpr int64_t kStaleAge = 1024;
constexpr int kBorrowed = -1, kPromised = -2;

// The classes are 1 to 8 units of alignment, and then four for each doubling.
constexpr int class_of(int64_t bytes) {
  const uint64_t last_unit = std::max<int64_t>(bytes - 1, 0) / kAlignment;
  const int shift = std::max(static_cast<int>(std::bit_width(last_unit)) - 3, 0);
  return 4 * shift + static_cast<int>(last_unit >> shift);
}
constexpr int64_t capacity_of(int size_class) {
  const int shift = std::max(size_class / 4 - 1, 0);
  return (size_class - 4 * shift + 1) * kAlignment << shift;
}
constexpr int kClassCount = class_of(kLargestBytes) + 1;
static_assert(capacity_of(class_of(0)) == 64 && capacity_of(class_of(513)) == 640 &&
              capacity_of(class_of(1 << 20)) == 1 << 20);

struct Classed : Buffer::Block {
  int size_class = kBorrowed;
};

struct Borrowed : Classed {
  ~Borrowed() {
    if (release) release();
  }

  std::function<void()> release;
  Borrowed* next_dead = nullptr;
};

struct Promised : Classed {
  Buffer::Maker* maker;
  Buffer made;
};

struct Pooled : Classed {
  Pooled(int its_class, const Accelerator* its_accelerator) : accelerator(its_accelerator) {
    size_class = its_class;
    const int64_t capacity = capacity_of(size_class);
    if (accelerator) {
      data = accelerator->allocate(capacity);
    } else if (capacity >= kPagedBytes) {
      pages = cpu::Pages(capacity);
      data = pages.data();
    } else {
      heap.reset(std::aligned_alloc(kAlignment, capacity));
      if (!heap) cpu::fail_to_allocate(capacity);
      data = static_cast<std::byte*>(heap.get());
    }
  }
  ~Pooled() {
    if (accelerator) accelerator->release(data);
  }

  /// Null for the host's memory.
  const Accelerator* accelerator;
  Pooled* next = nullptr;
  cpu::Pages pages;
  std::unique_ptr<void, decltype([](void* memory) { std::free(memory); })> heap;
};

/// Held for a few instructions at a time. A mutex would double the cost of a tiny buffer.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) sched_yield();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

/// On an accelerator, a block's next use is queued behind its last. That holds only while there is
/// one stream; after that the plugin keeps them in order, and the pool keeps nothing.
int64_t idle_limit(const Accelerator* accelerator) {
  if (accelerator) return accelerator->has_streams() ? 0 : accelerator->info().memory_bytes;
  static const int64_t host_limit = bytes_setting("PROA_POOL_MB", cpu::usable_memory() / 8);
  return host_limit;
}

class Pool {
 public:
  Pooled* take(int size_class, bool is_brief, const Accelerator* accelerator) {
    if (accelerator && accelerator->has_streams()) [[unlikely]]
      evict_down_to(0);
    const bool is_large = size_class >= class_of(kPagedBytes);
    std::unique_ptr<Pooled> outgrown;  // Freed after the lock is released.
    {
      const std::lock_guard guard(lock);
      ++counts_.allocations;
      // A large block that is up to twice too large is better than fresh pages.
      const int last_fit = size_class + (is_large ? 4 : 0);
      const int last = is_large && is_brief ? kClassCount : last_fit;
      for (int candidate = size_class; candidate <= std::max(last, last_fit); ++candidate) {
        if (classes_[candidate].idle != nullptr) {
          if (candidate <= last_fit) classes_[candidate].last_use = counts_.allocations;
          return made_live(pop(candidate));
        }
      }
      // The new block serves whatever brief use the largest idle one had.
      for (int smaller = size_class - 1; is_brief && !outgrown && smaller >= class_of(kPagedBytes);
           --smaller) {
        if (classes_[smaller].idle != nullptr) outgrown.reset(pop(smaller));
      }
    }
    outgrown.reset();
    return take_fresh(size_class, accelerator);
  }

  void give_back(Pooled* block) {
    const int64_t capacity = capacity_of(block->size_class);
    std::unique_lock guard(lock);
    counts_.live_bytes -= capacity;
    const int64_t limit = idle_limit_;
    if (capacity > limit) {
      guard.unlock();
      delete block;
      return;
    }
    block->next = std::exchange(classes_[block->size_class].idle, block);
    counts_.idle_bytes += capacity;
    if (counts_.idle_bytes > limit) {
      guard.unlock();
      evict_down_to(limit);
    }
  }

  /// Frees idle blocks, starting with the class that has gone unused the longest.
  void evict_down_to(int64_t idle_bytes, int64_t least_age = 0) {
    const auto staleness = [](const Class& c) {
      return c.idle != nullptr ? c.last_use : INT64_MAX;
    };
    while (true) {
      std::unique_ptr<Pooled> evicted;  // Freed after the lock is released.
      const std::lock_guard guard(lock);
      if (counts_.idle_bytes <= idle_bytes) return;
      const Class& stalest = *std::ranges::min_element(classes_, {}, staleness);
      if (counts_.allocations - stalest.last_use < least_age) return;
      evicted.reset(pop(stalest.idle->size_class));
    }
  }

  PoolCounts counts() {
    const std::lock_guard guard(lock);
    return counts_;
  }

  void reset_peaks() {
    const std::lock_guard guard(lock);
    counts_.peak_live_bytes = counts_.live_bytes;
    counts_.peak_bytes = counts_.live_bytes + counts_.idle_bytes;
  }

  SpinLock lock;

 private:
  struct Class {
    /// The block that was freed last comes first, since it is the likeliest to be in a cache.
    Pooled* idle = nullptr;
    int64_t last_use = 0;
  };

  Pooled* pop(int size_class) {
    Pooled*& idle = classes_[size_class].idle;
    counts_.idle_bytes -= capacity_of(size_class);
    return std::exchange(idle, idle->next);
  }

  Pooled* made_live(Pooled* block) {
    counts_.live_bytes += capacity_of(block->size_class);
    counts_.peak_live_bytes = std::max(counts_.peak_live_bytes, counts_.live_bytes);
    return block;
  }

  [[gnu::noinline]] Pooled* take_fresh(int size_class, const Accelerator* accelerator) {
    idle_limit_ = idle_limit(accelerator);
    // Live and idle blocks together stay within half as much again as was ever live, which keeps
    // memory flat while sizes change.
    const PoolCounts now = counts();
    const int64_t live = now.live_bytes + capacity_of(size_class);
    evict_down_to(std::max(now.peak_live_bytes, live) * 3 / 2 + kSpareBytes - live);
    Pooled* block = nullptr;
    try {
      block = new Pooled(size_class, accelerator);
    } catch (const Error&) {
      evict_down_to(0);
      block = new Pooled(size_class, accelerator);
    }
    const std::lock_guard guard(lock);
    ++counts_.fresh_allocations;
    classes_[size_class].last_use = counts_.allocations;
    made_live(block);
    counts_.peak_bytes = std::max(counts_.peak_bytes, counts_.live_bytes + counts_.idle_bytes);
    return block;
  }

  PoolCounts counts_{};
  /// Known from the first fresh block on.
  std::atomic<int64_t> idle_limit_ = 0;
  std::array<Class, kClassCount + 4> classes_{};
};

/// By the device's number.
constinit std::array<Pool, Device::kMostDevices> pools;
Pool& host_pool = pools[0];

Pool& pool_of(const Device& device) { return pools[device.number()]; }

Buffer::Block* take(Pool& pool, int64_t bytes, bool is_brief, const Accelerator* accelerator) {
  if (bytes < 0 || bytes > kLargestBytes) cpu::fail_to_allocate(bytes);
  Buffer::Block* block = pool.take(class_of(bytes), is_brief, accelerator);
  block->references.store(1, std::memory_order_relaxed);
  block->bytes = bytes;
  return block;
}

void unlock_pools() {
  for (Pool& pool : pools) pool.lock.unlock();
}
[[maybe_unused]] const int fork_handlers = pthread_atfork(
    [] {
      for (Pool& pool : pools) pool.lock.lock();
    },
    unlock_pools, unlock_pools);

}  // namespace

Buffer Buffer::allocate(int64_t bytes, bool is_brief) {
  return Buffer(take(host_pool, bytes, is_brief, nullptr));
}

Buffer Buffer::allocate(Device& device, int64_t bytes, bool is_brief) {
  const Accelerator* accelerator = Accelerator::of(device);
  if (accelerator && accelerator->is_abandoned()) accelerator->refuse("allocate memory");
  return Buffer(take(pool_of(device), bytes, is_brief, accelerator));
}

Buffer Buffer::lasting(int64_t bytes) {
  if (bytes < kPagedBytes || bytes > kLargestBytes) return allocate(bytes);
  const auto pages = std::make_shared<cpu::Pages>(bytes);
  return borrow(pages->data(), bytes, [pages] {});
}

Buffer Buffer::borrow(std::byte* data, int64_t bytes, std::function<void()> release) {
  return Buffer(new Borrowed{{{1, data, bytes}}, std::move(release)});
}

Buffer Buffer::promise(int64_t bytes, Maker* maker) {
  return Buffer(new Promised{{{1, nullptr, bytes}, kPromised}, maker, {}});
}

Buffer::Maker* Buffer::promised_by() const {
  const bool is_promise = static_cast<Classed*>(block_)->size_class == kPromised;
  return is_promise ? static_cast<Promised*>(block_)->maker : nullptr;
}

void Buffer::set_maker(Maker* maker) const { static_cast<Promised*>(block_)->maker = maker; }

void Buffer::keep(Buffer made) const {
  auto* promised = static_cast<Promised*>(block_);
  promised->made = std::move(made);
  promised->data.store(promised->made.data(), std::memory_order_release);
}

void Buffer::redeem() const {
  if (Maker* pending = maker()) pending->make();
  if (!data() && static_cast<Classed*>(block_)->size_class == kPromised) {
    fail(ErrorKind::Runtime,
         "a tensor has no value: it is a variable of a program, or the op that was to compute it "
         "failed");
  }
}

void Buffer::recycle(Block* block) noexcept {
  if (static_cast<Classed*>(block)->size_class == kPromised)
    return delete static_cast<Promised*>(block);
  if (static_cast<Classed*>(block)->size_class != kBorrowed) {
    auto* pooled = static_cast<Pooled*>(block);
    return (pooled->accelerator ? pool_of(*pooled->accelerator) : host_pool).give_back(pooled);
  }
  // Its owner may have borrowed it in turn.
  delete_in_turn(static_cast<Borrowed*>(block));
}

void copy_bytes(Device& device, void* target, const void* source, int64_t bytes) {
  auto* to = static_cast<std::byte*>(target);
  const auto* from = static_cast<const std::byte*>(source);
  if (const Accelerator* accelerator = Accelerator::of(device)) {
    return accelerator->copy(to, from, bytes);
  }
  constexpr int64_t kTaskBytes = 128 << 10;
  cpu::parallel_for(divide_up(bytes, kTaskBytes), [&](int64_t task) {
    const int64_t start = task * kTaskBytes;
    std::memcpy(to + start, from + start, std::min(kTaskBytes, bytes - start));
  });
}

PoolCounts pool_counts(const Device& device) { return pool_of(device).counts(); }

void reset_peaks(const Device& device) { pool_of(device).reset_peaks(); }

void trim_pool() {
  for (Pool& pool : pools) pool.evict_down_to(0, kStaleAge);
}

void empty_pool(Device& device) {
  pool_of(device).evict_down_to(0);
  const Accelerator* accelerator = Accelerator::of(device);
  if (accelerator && accelerator->plugin().trim)
    accelerator->call("give back memory", accelerator->plugin().trim);
}

}  // namespace proa

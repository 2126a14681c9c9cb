// Blocks of memory, from a capped pool.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace proa {

class Device;
Device& cpu_device();

/// A shared handle to a block. The last one to go returns the block to the pool.
class Buffer {
 public:
  Buffer() = default;
  /// Uninitialised, and aligned to 64 bytes. Raises a MemoryError if there is no room.
  /// What `is_brief`, as an arena is, takes any idle block that is large enough.
  static Buffer allocate(int64_t bytes, bool is_brief = false);
  /// The same, in a device's memory. An accelerator's work that is queued may still be using it.
  static Buffer allocate(Device& device, int64_t bytes, bool is_brief = false);
  /// Host memory that is kept for long: it takes whole pages at most, and is never pooled.
  static Buffer lasting(int64_t bytes);
  /// Memory that belongs to someone else, until `release` is called.
  static Buffer borrow(std::byte* data, int64_t bytes, std::function<void()> release);

  /// What will compute the elements of a promise.
  class Maker {
   public:
    /// Keeps its promises, or raises.
    virtual void make() = 0;

   protected:
    ~Maker() = default;
  };
  /// A block with no memory yet: its `data` is null until it is kept.
  static Buffer promise(int64_t bytes, Maker* maker);
  /// Null unless it is a promise that may yet be kept.
  Maker* maker() const { return block_ && !data() ? promised_by() : nullptr; }
  void set_maker(Maker* maker) const;
  /// Gives a promise its memory. Other threads may be looking.
  void keep(Buffer made) const;
  /// Has a promise kept now. Raises if it cannot be.
  void redeem() const;

  Buffer(const Buffer& other) : block_(other.block_) {
    if (block_) block_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Buffer(Buffer&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    // A sole owner needs no atomic write, which is most of the cost of a tiny op's buffer.
    if (block_ && (unique() || block_->references.fetch_sub(1, std::memory_order_acq_rel) == 1)) {
      recycle(block_);
    }
  }

  explicit operator bool() const { return block_ != nullptr; }
  bool operator==(const Buffer&) const = default;
  std::byte* data() const { return block_->data.load(std::memory_order_acquire); }
  /// As asked for.
  int64_t bytes() const { return block_->bytes; }
  bool unique() const { return block_->references.load(std::memory_order_acquire) == 1; }

  struct Block {
    std::atomic<int64_t> references;
    std::atomic<std::byte*> data;
    int64_t bytes;
  };

 private:
  explicit Buffer(Block* block) : block_(block) {}
  Maker* promised_by() const;
  static void recycle(Block* block) noexcept;

  Block* block_ = nullptr;
};

/// Within one device's memory.
void copy_bytes(Device& device, void* target, const void* source, int64_t bytes);

/// Bytes are those of whole blocks, which are a little larger than what was asked for.
struct PoolCounts {
  int64_t allocations;        ///< Calls of Buffer::allocate.
  int64_t fresh_allocations;  ///< Those for which the pool had no block.
  int64_t live_bytes;
  int64_t peak_live_bytes;
  int64_t idle_bytes;
  int64_t peak_bytes;  ///< Live and idle together.
};
PoolCounts pool_counts(const Device& device);
/// Starts the peaks again from what is held now.
void reset_peaks(const Device& device);
/// Gives back each device's idle blocks that no recent allocation has had a use for.
void trim_pool();
/// Gives the idle blocks back to the system.
void empty_pool(Device& device);

}  // namespace proa

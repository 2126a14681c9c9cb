// The elements that tensors alias, and how they lie in memory.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "run/buffer.h"
#include "run/geometry.h"
#include "run/ref.h"

namespace proa {

class ParameterWeight;

/// Where an array's elements are, in a storage or in its buffer. The offset counts bytes.
struct Placement {
  Geometry geometry;
  int64_t offset = 0;
};

/// Says that a storage, seen as a row-major array of `axes.shape()`, has `axes.strides()` in its
/// buffer. Neighbouring axes that stay neighbours are merged. A stride of zero repeats elements.
struct Permutation : Counted {
  /// For an array that is packed but for its repeats; none if it is row-major.
  static Ref<Permutation> of(const Geometry& packed);
  /// Where the elements are in the buffer, if strides can say it.
  std::optional<Placement> locate(const Geometry& geometry, int64_t offset) const;
  /// If so, the buffer is smaller than the storage, which is made plain before it is written.
  bool repeats() const;

  Geometry axes;
};

/// A row of bytes. Other storages may share its buffer, which is copied before it is written.
class Storage final : public Counted, public Recycled<Storage> {
 public:
  /// Without a buffer, it holds zeros.
  Storage(Device& device, int64_t bytes, Buffer buffer = {}, Ref<Permutation> permutation = {})
      : device_(device),
        bytes_(bytes),
        buffer_(std::move(buffer)),
        permutation_(std::move(permutation)) {}

  /// Whose memory each of its buffers is.
  Device& device() const { return device_; }
  int64_t bytes() const { return bytes_; }
  /// It may be only a promise, until `data` has been called.
  const Buffer& buffer() const { return buffer_; }
  const Ref<Permutation>& permutation() const { return permutation_; }
  bool repeats() const { return permutation_ && permutation_->repeats(); }
  bool is_lazy_zero() const { return !buffer_; }

  std::byte* data() {
    if (!buffer_ || !buffer_.data()) [[unlikely]]
      fill_buffer();
    return buffer_.data();
  }
  std::byte* writable_data() {
    data();
    note_write();
    if (!buffer_.unique()) [[unlikely]]
      unshare();
    return buffer_.data();
  }
  void replace(Buffer buffer, Ref<Permutation> permutation);
  /// A storage whose buffer starts with this one's bytes. The caller is to fill in the others.
  Ref<Storage> extended(int64_t bytes, Ref<Permutation> permutation);

  /// Between these a kernel uses the buffer without the lock, so a replaced one is kept.
  void begin_use(bool writes) {
    ++users_;
    writers_ += writes ? 1 : 0;
  }
  void end_use(bool writes) {
    writers_ -= writes ? 1 : 0;
    if (--users_ == 0) retired_.clear();
  }

  /// Whether every write to come will first ask for `writable_data`.
  bool is_shareable() const { return !pinned && writers_ == 0; }

  /// Foreign code knows the address: the buffer is plain, and is never shared or replaced.
  bool pinned = false;
  /// It is pinned too, in host memory that an accelerator reads at full speed.
  bool is_page_locked = false;
  /// The axis order was chosen for a reason, and no hint changes it again.
  bool settled = false;
  /// It came from adding a little to the end of another, and is likely to be added to.
  bool has_grown = false;
  /// How often it, or a tensor over it, has been changed in place.
  int64_t version = 0;
  /// How many writes have entered some tensor's history.
  int64_t recorded_writes = 0;

  /// The sequence number of the tape's node that can compute it again, until it is written.
  int64_t remade_by = 0;

  // These are run/parameter_weight.h's. A write ends the lease.
  bool may_be_packed = true;
  std::shared_ptr<ParameterWeight> weight;
  std::shared_ptr<void> weight_lease;

 private:
  void note_write() {
    remade_by = 0;
    weight_lease.reset();
  }
  void fill_buffer();
  void unshare();

  Device& device_;
  int users_ = 0;
  int writers_ = 0;
  /// No storage covers the buffer's bytes after this one's, and no other may take them.
  bool owns_spare_ = false;
  int64_t bytes_;
  Buffer buffer_;
  Ref<Permutation> permutation_;
  std::vector<Buffer> retired_;
};

}  // namespace proa

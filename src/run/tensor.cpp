#include "run/tensor.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "run/own_ops.h"
#include "run/transfer.h"

namespace proa {
namespace {

Tensor whole_tensor(Device& device, const Geometry& geometry, Buffer buffer,
                    Ref<Permutation> permutation = {}) {
  return make_ref<TensorState>(
      geometry,
      make_ref<Storage>(device, geometry.bytes(), std::move(buffer), std::move(permutation)));
}

Ref<Storage> share(const Storage& storage) {
  return make_ref<Storage>(storage.device(), storage.bytes(), storage.buffer(),
                           storage.permutation());
}

/// Moves the elements of a storage, seen as the row-major array `whole`, to a new permutation.
void permute(const Ref<Storage>& storage, const Geometry& whole, const Ref<Permutation>& wanted) {
  while (!storage->is_lazy_zero()) {
    const Buffer before = storage->buffer();
    const Tensor source = make_ref<TensorState>(whole, share(*storage));
    Device& device = storage->device();
    const Tensor target =
        whole_tensor(device, whole, Buffer::allocate(device, whole.bytes()), wanted);
    copy_elements(target, source);
    if (storage->pinned) return;
    // Another thread that wrote meanwhile gave the storage a new buffer.
    if (!storage->is_lazy_zero() && storage->data() == before.data()) {
      return storage->replace(target->storage->buffer(), wanted);
    }
  }
  storage->replace({}, wanted);
}

}  // namespace

TapeNode::TapeNode(std::string_view name, int output_count)
    : name(name), output_count(output_count) {
  static int64_t made = 0;
  sequence = ++made;
}

TapeNode::~TapeNode() = default;

Tensors TapeNode::backward(const Tensors& /*gradients*/, const std::vector<bool>& /*wanted*/) {
  return {};
}

void TapeNode::release() {
  released = true;
  // Dropping a hook can run code of the host's, which must find the node whole.
  std::exchange(hooks, {});
}

void dispose(TapeNode* node) { delete_in_turn(node); }

void dispose(GradCell* cell) { delete_in_turn(cell); }

bool TensorState::has_place_of(const TensorState& other) const {
  return offset == other.offset && geometry.same_type(other.geometry) &&
         std::ranges::equal(geometry.strides(), other.geometry.strides());
}

Tensor empty_tensor(DType dtype, IntSpan shape, Device& device) {
  const Geometry geometry = Geometry::row_major(dtype, shape);
  return whole_tensor(device, geometry, Buffer::allocate(device, geometry.bytes()));
}

Tensor zero_tensor(DType dtype, IntSpan shape, Device& device) {
  return whole_tensor(device, Geometry::row_major(dtype, shape), {});
}

Tensor borrowed_tensor(const Geometry& geometry, std::byte* first, std::function<void()> release,
                       Device& device) {
  const auto [begin, end] = geometry.extent();
  auto storage = make_ref<Storage>(device, end - begin,
                                   Buffer::borrow(first + begin, end - begin, std::move(release)));
  storage->pinned = true;
  return make_ref<TensorState>(geometry, std::move(storage), -begin);
}

Tensor alias(const Tensor& x) {
  Tensor same = make_ref<TensorState>(x->geometry, x->storage, x->offset);
  same->lod = x->lod;
  return same;
}

Tensor snapshot(const Tensor& x) {
  if (!x->storage->is_shareable()) return whole_copy(x);
  return make_ref<TensorState>(x->geometry, share(*x->storage), x->offset);
}

Tensor whole_copy(const Tensor& x) {
  const Storage& storage = *x->storage;
  if (storage.is_shareable() && x->geometry.bytes() == storage.bytes() && !storage.repeats()) {
    if (x->geometry.is_row_major()) return snapshot(x);
    const auto placement = storage.permutation()
                               ? storage.permutation()->locate(x->geometry, x->offset)
                               : Placement{x->geometry};
    if (placement && placement->geometry.is_packed()) {
      return whole_tensor(x->device(), Geometry::row_major(x->dtype(), x->geometry.shape()),
                          storage.buffer(), Permutation::of(placement->geometry));
    }
  }
  Tensor copy = empty_tensor(x->dtype(), x->geometry.shape(), x->device());
  copy_elements(copy, alias(x));
  return copy;
}

void write_elements(const Tensor& target, const Tensor& source) {
  if (&source->device() != &target->device()) {
    return write_elements(target, moved_to(alias(source), target->device()));
  }
  const auto can_adopt = [&] {
    const Storage& storage = *target->storage;
    const bool keeps_order =
        storage.settled &&
        (storage.permutation() || !source->covers_storage() || source->storage->permutation());
    return !storage.pinned && !keeps_order && target->covers_storage() &&
           target->geometry.same_type(source->geometry) && &target->device() == &source->device();
  };
  if (can_adopt()) {
    const Tensor copy = whole_copy(source);
    if (can_adopt()) {
      return target->storage->replace(copy->storage->buffer(), copy->storage->permutation());
    }
  }
  copy_elements(target, source);
}

void write_zeros(const Tensor& target) {
  Storage& storage = *target->storage;
  if (!storage.pinned && target->covers_storage())
    return storage.replace({}, storage.permutation());
  copy_elements(target, zero_tensor(target->dtype(), target->geometry.shape(), target->device()));
}

void make_plain(const Ref<Storage>& storage) {
  const Ref<Storage> held = storage;
  held->settled = true;
  // Or a concat that reads two views of it would change its order to and fro for ever.
  held->has_grown = false;
  if (const Ref<Permutation> old = held->permutation()) {
    permute(held, Geometry::row_major(old->axes.dtype, old->axes.shape()), {});
  }
}

void settle_order(const Tensor& x, IntSpan order) {
  const Ref<Storage> storage = x->storage;
  const Geometry whole = x->geometry;
  storage->settled = true;
  permute(storage, whole, Permutation::of(whole.packed(order)));
}

std::byte* pin(const Tensor& x) {
  while (x->storage->permutation()) make_plain(x->storage);
  std::byte* data = x->storage->writable_data();
  x->storage->pinned = true;
  return data + x->offset;
}

}  // namespace proa

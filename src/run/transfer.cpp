#include "run/transfer.h"

#include "device/accelerator.h"
#include "run/history.h"
#include "run/host.h"
#include "run/lock.h"

namespace proa {
namespace {

class TransferNode final : public TapeNode {
 public:
  explicit TransferNode(const Tensor& source) : TapeNode("to", 1), home_(source->device()) {
    inputs.push_back(edge_of(source));
  }

  Tensors backward(const Tensors& gradients, const std::vector<bool>& /*wanted*/) override {
    Tensors moved;
    moved.emplace_back(moved_to(gradients[0], home_));
    return moved;
  }

 private:
  Device& home_;
};

Tensor with_history_of(const Tensor& x, Tensor copy) {
  copy->lod = x->lod;
  if (grad_enabled() && needs_gradient(x)) set_edge(copy, {make_ref<TransferNode>(x)});
  return copy;
}

/// One of the two devices is the CPU. The axes keep their order in memory.
Tensor copied(const Tensor& x, Device& device, bool waits) {
  if (x->storage->is_lazy_zero()) return zero_tensor(x->dtype(), x->geometry.shape(), device);
  const bool is_one_run = x->storage->permutation() ? x->covers_storage() && !x->storage->repeats()
                                                    : x->geometry.is_row_major();
  const Tensor source = is_one_run ? alias(x) : whole_copy(x);
  const int64_t bytes = source->geometry.bytes();
  const std::byte* first = source->storage->data() + source->offset;
  const Buffer held = source->storage->buffer();
  const Buffer made = Buffer::allocate(device, bytes);
  auto storage = make_ref<Storage>(device, bytes, made, source->storage->permutation());
  const Device& home = source->device();
  const bool is_queued = source->storage->is_page_locked;
  {
    const Unlocked unlocked;
    if (const Accelerator* accelerator = Accelerator::of(device)) {
      accelerator->upload(made.data(), first, bytes);
      // After a copy that blocks, scripts use the result on any stream without waiting for it.
      if (waits && (is_queued || accelerator->has_streams())) {
        accelerator->call("finish a copy", accelerator->plugin().synchronize,
                          accelerator->stream());
      }
    } else {
      read_memory(home, made.data(), first, bytes);
    }
  }
  return make_ref<TensorState>(Geometry::row_major(source->dtype(), source->geometry.shape()),
                               std::move(storage));
}

}  // namespace

Tensor moved_to(const Tensor& x, Device& device, bool waits) {
  if (&x->device() == &device && !x->storage->is_page_locked) return x;
  const bool is_direct = device.is_cpu() || x->device().is_cpu();
  return with_history_of(x, copied(is_direct ? x : copied(x, cpu_device(), true), device, waits));
}

Tensor page_locked(const Tensor& x, Device& accelerator) {
  const Tensor source = alias(x);
  const Geometry geometry = Geometry::row_major(source->dtype(), source->geometry.shape());
  PROA_INVARIANT(!accelerator.is_cpu(), "only an accelerator locks pages");
  const std::shared_ptr<void> memory =
      Accelerator::of(accelerator)->allocate_host(geometry.bytes());
  auto* first = static_cast<std::byte*>(memory.get());
  copy_to_host(source, first);
  Tensor copy = borrowed_tensor(geometry, first, [memory] {});
  copy->storage->is_page_locked = true;
  return with_history_of(x, std::move(copy));
}

}  // namespace proa

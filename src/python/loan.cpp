// A tensor's elements, lent for a while to a library that moves them between processes.
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <numeric>

#include "python/exchange.h"
#include "run/own_ops.h"
#include "run/transfer.h"

namespace proa::python {
namespace {

/// Where the elements are in their buffer, if each has its own place and strides can say it.
std::optional<Placement> in_buffer(const Tensor& x) {
  Storage& storage = *x->storage;
  // Keeping a promise lets other threads run, so it comes before the layout is looked at.
  if (storage.buffer()) storage.data();
  if (storage.repeats()) return std::nullopt;
  if (!storage.permutation()) return Placement{x->geometry, x->offset};
  return storage.permutation()->locate(x->geometry, x->offset);
}

/// The axes as they lie in memory, outermost first. A view in that order is lent with no copy.
std::vector<int> memory_order(const Tensor& x) {
  std::vector<int> axes(x->geometry.rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (const auto place = in_buffer(x); place && !place->geometry.is_row_major()) {
    std::ranges::stable_sort(axes, {}, [&](int axis) { return -place->geometry.stride[axis]; });
  }
  return axes;
}

/// The elements in row-major order, at an address that stays until `end`. That is the tensor's own
/// memory where it can be, and otherwise a copy. Unlike `pin`, a loan leaves no trace on the
/// storage.
class Loan {
 public:
  Loan(const Tensor& x, bool reads, bool writes, bool on_host) : bytes_(x->geometry.bytes()) {
    Device& device = on_host ? cpu_device() : x->device();
    const Tensor source = writes ? alias(x) : snapshot(x);
    const Storage& storage = *source->storage;
    const std::optional<Placement> place = in_buffer(source);
    const bool is_plain = &device == &x->device() && place && place->geometry.is_row_major();
    const bool would_fill_in_vain = !reads && source->covers_storage() && storage.is_shareable() &&
                                    !(storage.buffer() && storage.buffer().unique());
    lent_ = source;
    if (!is_plain || would_fill_in_vain) {
      lent_ = empty_tensor(x->dtype(), x->geometry.shape(), device);
      if (reads) copy_elements(lent_, moved_to(source, device));
    }
    first_ = writes ? lent_->storage->writable_data() : lent_->storage->data();
    if (lent_->storage == source->storage) first_ += place->offset;
    if (writes) {
      target_ = source;
      lent_->storage->begin_use(true);
    }
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    if (target_) lent_->storage->end_use(true);
  }

  uintptr_t address() const { return reinterpret_cast<uintptr_t>(first_); }
  int64_t bytes() const { return bytes_; }

  /// Makes what was written the tensor's value. Like a write under `no_grad`, it enters no history.
  void end() {
    const Tensor target = std::exchange(target_, {});
    const Tensor lent = std::exchange(lent_, {});
    if (!target) return;
    lent->storage->end_use(true);
    if (lent->storage == target->storage) {
      target->storage->writable_data();  // Drops what was derived from it meanwhile.
    } else {
      write_elements(target, lent);
    }
    ++target->storage->version;
  }

 private:
  int64_t bytes_;
  std::byte* first_;
  Tensor lent_;
  Tensor target_;
};

}  // namespace

void bind_loan(nb::module_& module) {
  module.def("memory_order", memory_order);
  nb::class_<Loan>(module, "Loan")
      .def(nb::init<const Tensor&, bool, bool, bool>(), nb::arg("x"), nb::arg("reads"),
           nb::arg("writes"), nb::arg("on_host"))
      .def_prop_ro("address", &Loan::address)
      .def_prop_ro("bytes", &Loan::bytes)
      .def("end", &Loan::end);
}

}  // namespace proa::python

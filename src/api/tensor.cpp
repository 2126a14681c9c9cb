#include "api/access.h"
#include "core/error.h"
#include "device/accelerator.h"
#include "device/plugin.h"
#include "proa/call.h"
#include "run/backward.h"
#include "run/dispatch.h"
#include "run/generator.h"
#include "run/history.h"
#include "run/host.h"
#include "run/own_ops.h"
#include "run/transfer.h"

namespace proa::api {
namespace {

#define PROA_SAME(name) (static_cast<int>(DType::name) == static_cast<int>(proa::DType::name))
static_assert(PROA_SAME(UInt8) && PROA_SAME(Int8) && PROA_SAME(Float16) && PROA_SAME(Float32) &&
              PROA_SAME(Complex128) && static_cast<int>(DType::Complex128) + 1 == kDTypeCount);

void check_count(const Geometry& geometry, size_t count) {
  require(std::cmp_equal(geometry.numel, count), "a tensor of shape {} has {} elements, not {}",
          geometry.shape_list(), geometry.numel, count);
}

std::vector<proa::Tensor> unwrapped(const std::vector<Tensor>& tensors) {
  std::vector<proa::Tensor> inner;
  for (const Tensor& x : tensors) inner.push_back(Access::unwrap(x));
  return inner;
}

Device& device_at(const Place& place) {
  return open_device(place.kind == "cuda" ? "gpu" : place.kind, place.index);
}

Place place_of(const Device& device) { return {device.kind(), device.index()}; }

}  // namespace

Tensor Access::wrap(proa::Tensor x) {
  Tensor handle;
  if (!x) return handle;
  handle.state_ = {new proa::Tensor(std::move(x)), [](const proa::Tensor* held) {
                     const RuntimeLock lock;
                     delete held;
                   }};
  return handle;
}

const proa::Tensor& Access::unwrap(const Tensor& x) {
  require(x.defined(), "the tensor is undefined");
  return *static_cast<const proa::Tensor*>(x.state_.get());
}

Tensor::Tensor(const void* elements, size_t count, DType dtype, const Shape& shape) {
  const Geometry geometry = Geometry::row_major(internal(dtype), shape);
  check_count(geometry, count);
  const RuntimeLock lock;
  const proa::Tensor x = empty_tensor(geometry.dtype, shape);
  std::copy_n(static_cast<const std::byte*>(elements), geometry.bytes(), x->storage->data());
  *this = Access::wrap(moved_to(x, default_device()));
}

DType Tensor::dtype() const {
  const RuntimeLock lock;
  return static_cast<DType>(Access::unwrap(*this)->dtype());
}

Shape Tensor::shape() const {
  const RuntimeLock lock;
  return Access::unwrap(*this)->geometry.shape_list();
}

int64_t Tensor::numel() const {
  const RuntimeLock lock;
  return Access::unwrap(*this)->geometry.numel;
}

Place Tensor::place() const {
  const RuntimeLock lock;
  return place_of(Access::unwrap(*this)->device());
}

Tensor Tensor::to(const Place& place) const {
  Device& device = device_at(place);
  const RuntimeLock lock;
  return Access::wrap(moved_to(Access::unwrap(*this), device));
}

void Tensor::copy_to(void* elements, size_t count, DType dtype) const {
  const RuntimeLock lock;
  const proa::Tensor x = converted(alias(Access::unwrap(*this)), internal(dtype));
  check_count(x->geometry, count);
  copy_to_host(x, static_cast<std::byte*>(elements));
}

Tensor Tensor::operator[](const Argument& index) const {
  return call("_C_ops.getitem", {*this, index});
}

void Tensor::set(const Argument& index, const Argument& value) const {
  call("_C_ops.setitem", {*this, index, value});
}

bool Tensor::stop_gradient() const {
  const RuntimeLock lock;
  return !needs_gradient(Access::unwrap(*this));
}

const Tensor& Tensor::set_stop_gradient(bool stop) const {
  const RuntimeLock lock;
  set_needs_gradient(Access::unwrap(*this), !stop);
  return *this;
}

Tensor Tensor::detach() const {
  const RuntimeLock lock;
  return Access::wrap(alias(Access::unwrap(*this)));
}

void Tensor::backward(const Tensor& weights, bool retain_graph) const {
  const RuntimeLock lock;
  BackwardOptions options{.retain_graph = retain_graph};
  if (weights.defined()) options.seeds = {Access::unwrap(weights)};
  proa::backward({Access::unwrap(*this)}, options);
}

Tensor Tensor::grad() const {
  const RuntimeLock lock;
  return Access::wrap(gradient_of(Access::unwrap(*this)));
}

void Tensor::clear_grad() const {
  const RuntimeLock lock;
  set_gradient(Access::unwrap(*this), {});
}

std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         bool create_graph) {
  const RuntimeLock lock;
  std::vector<Tensor> found;
  for (proa::Tensor& gradient :
       gradients(unwrapped(outputs), unwrapped(inputs),
                 {.retain_graph = create_graph, .create_graph = create_graph})) {
    found.push_back(Access::wrap(std::move(gradient)));
  }
  return found;
}

NoGrad::NoGrad() : before_(grad_enabled()) { set_grad_enabled(false); }

NoGrad::~NoGrad() { set_grad_enabled(before_); }

void synchronize(const Place& place) {
  if (const Accelerator* accelerator = Accelerator::of(device_at(place)))
    accelerator->synchronize();
}

Place get_device() { return place_of(default_device()); }

void set_device(const Place& place) { set_default_device(device_at(place)); }

void seed(uint64_t seed) {
  const RuntimeLock lock;
  generator_state() = {seed};
}

void set_num_threads(int count) {
  const RuntimeLock lock;
  set_thread_count(count);
}

}  // namespace proa::api

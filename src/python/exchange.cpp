#include "python/exchange.h"

#include <nanobind/stl/optional.h>

#include "device/accelerator.h"
#include "device/plugin.h"
#include "python/data.h"
#include "run/host.h"
#include "run/transfer.h"

namespace proa::python {

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using enum nb::dlpack::dtype_code;
  const auto integer = is_unsigned(dtype) ? UInt : Int;
  const auto real = dtype == DType::BFloat16 ? Bfloat : Float;
  const auto code = std::array{Bool, integer, real, Complex}[static_cast<size_t>(kind_of(dtype))];
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_of(const nb::dlpack::dtype& given) {
  for (int index = 0; index < kDTypeCount; ++index) {
    if (dlpack_dtype(static_cast<DType>(index)) == given) return static_cast<DType>(index);
  }
  fail(ErrorKind::Type, "from_dlpack: there is no dtype for type code {} with {} bits",
       int{given.code}, int{given.bits});
}

nb::capsule owner_of(Buffer buffer) {
  return {new Buffer(std::move(buffer)),
          [](void* held) noexcept { delete static_cast<Buffer*>(held); }};
}

namespace {

/// An object with the DLPack methods, which keeps the memory of `x` alive.
nb::ndarray<nb::array_api> exported(const Tensor& x) {
  std::byte* first = pin(x);
  const Geometry& geometry = x->geometry;
  const Accelerator* accelerator = Accelerator::of(x->device());
  const std::vector<size_t> shape(geometry.shape().begin(), geometry.shape().end());
  return {first,
          geometry.rank,
          shape.data(),
          owner_of(x->storage->buffer()),
          geometry.stride.data(),
          dlpack_dtype(geometry.dtype),
          accelerator ? accelerator->info().dlpack_type : nb::device::cpu::value,
          x->device().index()};
}

Device& device_known_as(int dlpack_type, int index) {
  if (dlpack_type == nb::device::cpu::value) return cpu_device();
  const nb::object find = nb::module_::import_("proa.tensor.dlpack").attr("_device_known_as");
  return nb::cast<Device&>(call_python(find, dlpack_type, index));
}

Tensor copied(const Geometry& geometry, const void* first) {
  std::array<int64_t, kMaxRank> strides = geometry.stride;
  for (int64_t& stride : strides) stride *= size_of(geometry.dtype);
  return tensor_from_host(
      {static_cast<const std::byte*>(first), geometry.dtype, geometry.shape(), strides},
      geometry.dtype);
}

template <class Array>
nb::tuple shared_or_copied(const Array& array) {
  Device& device = device_known_as(array.device_type(), array.device_id());
  const Geometry geometry =
      Geometry::strided(dtype_of(array.dtype()), {array.shape_ptr(), array.ndim()},
                        {array.stride_ptr(), array.ndim()});
  auto* first = const_cast<std::byte*>(static_cast<const std::byte*>(array.data()));
  const bool is_aligned = reinterpret_cast<intptr_t>(first) % size_of(real_of(geometry.dtype)) == 0;
  if (device.is_cpu() && (Array::ReadOnly || !is_aligned)) {
    return nb::make_tuple(copied(geometry, first), false);
  }
  require(is_aligned, "from_dlpack: the {} elements on {} are misaligned", geometry.dtype,
          device.name());
  const Tensor x = borrowed_tensor(geometry, first, [array] {}, device);
  return nb::make_tuple(Array::ReadOnly ? whole_copy(x) : x, !Array::ReadOnly);
}

/// Shares memory that is writable and aligned, and copies any other. Says whether it shared.
nb::tuple imported(nb::handle source) {
  if (nb::ndarray<> array; nb::try_cast(source, array, false)) return shared_or_copied(array);
  if (nb::ndarray<nb::ro> array; nb::try_cast(source, array, false)) return shared_or_copied(array);
  fail(ErrorKind::Type,
       "from_dlpack: expected an object with __dlpack__ or an unused capsule, got {}",
       type_name(source.ptr()));
}

}  // namespace

void bind_exchange(nb::module_& module) {
  module.def(
      "tensor_from",
      [](nb::handle data, std::optional<DType> dtype, Device* device) {
        return naming_errors("to_tensor", [&] {
          return moved_to(tensor_from(data.ptr(), dtype), device ? *device : default_device());
        });
      },
      nb::arg("data").none(), nb::arg("dtype").none(), nb::arg("device") = nb::none());
  module.def("exported", exported);
  module.def("imported", imported, nb::arg("source").none());
  module.def("address", [](const Tensor& x) { return reinterpret_cast<uintptr_t>(pin(x)); });
  bind_loan(module);
}

}  // namespace proa::python

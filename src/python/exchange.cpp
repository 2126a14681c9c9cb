#include "python/exchange.h"

#include <nanobind/stl/optional.h>

#include "python/data.h"
#include "run/host.h"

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
  const std::vector<size_t> shape(geometry.shape().begin(), geometry.shape().end());
  return {first,
          geometry.rank,
          shape.data(),
          owner_of(x->storage->buffer()),
          geometry.stride.data(),
          dlpack_dtype(geometry.dtype),
          nb::device::cpu::value};
}

template <class Array>
Geometry geometry_of(const Array& array) {
  if (array.device_type() != nb::device::cpu::value) {
    fail(ErrorKind::Value, "from_dlpack: the data must be on the CPU, got device type {}",
         array.device_type());
  }
  return Geometry::strided(dtype_of(array.dtype()), {array.shape_ptr(), array.ndim()},
                           {array.stride_ptr(), array.ndim()});
}

Tensor copied(const Geometry& geometry, const void* first) {
  std::array<int64_t, kMaxRank> strides = geometry.stride;
  for (int64_t& stride : strides) stride *= size_of(geometry.dtype);
  return tensor_from_host(
      {static_cast<const std::byte*>(first), geometry.dtype, geometry.shape(), strides},
      geometry.dtype);
}

/// Shares memory that is writable and aligned, and copies any other. Says whether it shared.
nb::tuple imported(nb::handle source) {
  if (nb::ndarray<> array; nb::try_cast(source, array, false)) {
    const Geometry geometry = geometry_of(array);
    auto* first = static_cast<std::byte*>(array.data());
    if (reinterpret_cast<intptr_t>(first) % size_of(real_of(geometry.dtype)) != 0) {
      return nb::make_tuple(copied(geometry, first), false);
    }
    return nb::make_tuple(borrowed_tensor(geometry, first, [array] {}), true);
  }
  if (nb::ndarray<nb::ro> array; nb::try_cast(source, array, false)) {
    return nb::make_tuple(copied(geometry_of(array), array.data()), false);
  }
  fail(ErrorKind::Type,
       "from_dlpack: expected an object with __dlpack__ or an unused capsule, got {}",
       type_name(source.ptr()));
}

}  // namespace

void bind_exchange(nb::module_& module) {
  module.def(
      "tensor_from",
      [](nb::handle data, std::optional<DType> dtype) {
        return naming_errors("to_tensor", [&] { return tensor_from(data.ptr(), dtype); });
      },
      nb::arg("data").none(), nb::arg("dtype").none());
  module.def("exported", exported);
  module.def("imported", imported, nb::arg("source").none());
  module.def("address", [](const Tensor& x) { return reinterpret_cast<uintptr_t>(pin(x)); });
}

}  // namespace proa::python

// The predictor, which proa.inference wraps.
#include "model/predictor.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "device/device.h"
#include "python/data.h"
#include "python/exchange.h"
#include "run/lock.h"

namespace proa::python {
namespace {

using model::Predictor;
using Path = std::filesystem::path;
using WithoutLock = nb::call_guard<Unlocked>;

void copy_in(Predictor& self, size_t port, nb::handle data) {
  nb::ndarray<nb::ro, nb::c_contig> array;
  // Any other array is packed first, and uint16 stands for bfloat16.
  if (!nb::try_cast(data, array, false) || array.dtype() == nb::dtype<uint16_t>()) {
    return self.feed(port, model::batch_of(tensor_from(data.ptr()), false));
  }
  const Unlocked unlocked;
  self.copy_in(port, dtype_of(array.dtype()),
               Ints(array.shape_ptr(), array.shape_ptr() + array.ndim()), array.data());
}

nb::ndarray<nb::numpy> take(Predictor& self, size_t port) {
  const Packed array = (Unlocked(), self.take(port));
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  const DType dtype = array.dtype == DType::BFloat16 ? DType::UInt16 : array.dtype;
  return {array.data(),           shape.size(), shape.data(),
          owner_of(array.buffer), nullptr,      dlpack_dtype(dtype)};
}

std::shared_ptr<Predictor> from_files(const Path& program, const Path& parameters, int threads,
                                      Device& device, bool allows_bfloat16) {
  return std::make_shared<Predictor>(model::read_model(program, parameters), threads, device,
                                     allows_bfloat16);
}

std::shared_ptr<Predictor> from_bytes(const nb::bytes& program, const nb::bytes& parameters,
                                      int threads, Device& device, bool allows_bfloat16) {
  const auto view = [](const nb::bytes& bytes) {
    return std::string_view(bytes.c_str(), bytes.size());
  };
  return std::make_shared<Predictor>(model::parse_model(view(program), view(parameters)), threads,
                                     device, allows_bfloat16);
}

}  // namespace

void bind_predictor(nb::module_& module) {
  module.def("find_model", [](const Path& first, const Path& second) {
    const auto [program, parameters] = model::find_model(first, second);
    const auto text = [](const Path& path) {
      return owned(PyUnicode_DecodeFSDefault(path.c_str()));
    };
    return std::pair(text(program), text(parameters));
  });
  nb::class_<Predictor>(module, "Predictor")
      .def_static("from_files", from_files, WithoutLock())
      .def_static("from_bytes", from_bytes)
      .def("clone", &Predictor::clone)
      .def("names", &Predictor::names)
      .def("find_port", &Predictor::find_port)
      .def("shape", [](Predictor& self, size_t port) { return self.look(port).array.shape; })
      .def("dtype", [](Predictor& self, size_t port) { return self.look(port).array.dtype; })
      .def("lod", [](Predictor& self, size_t port) { return self.look(port).lod; })
      .def("reshape", &Predictor::reshape)
      .def("set_lod", &Predictor::set_lod)
      .def("copy_in", copy_in)
      .def("share", [](Predictor& self, size_t port,
                       const Tensor& x) { self.feed(port, model::batch_of(x, true)); })
      .def("take", take)
      .def("run", nb::overload_cast<>(&Predictor::run), WithoutLock())
      .def("run", nb::overload_cast<const std::vector<Tensor>&>(&Predictor::run))
      .def("shrink_memory", &Predictor::shrink_memory);
}

}  // namespace proa::python

// Programs on their way to and from model files, for proa.static.io.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "device/plugin.h"
#include "model/export/export.h"
#include "model/predictor.h"
#include "program/literals.h"
#include "python/capture.h"
#include "run/transfer.h"

namespace proa::python {
namespace {

using Path = std::filesystem::path;
using Weights = std::vector<std::tuple<std::string, Tensor, bool>>;

/// The weights become the program's last inputs, so that a layer can own them.
nb::tuple read_program(const Path& program_file, const Path& parameters_file) {
  model::Model model = model::read_model(program_file, parameters_file);
  program::spell_out_constants(model.program);
  Captured captured{std::move(model.program)};
  Weights weights;
  for (size_t index = 0;
       const program::Port& port : std::exchange(captured.program.parameters, {})) {
    const Tensor x =
        moved_to(model::tensor_of({std::move(model.parameters[index++])}), default_device());
    (port.name.empty() ? captured.program.parameters : captured.program.inputs).push_back(port);
    if (port.name.empty()) captured.parameters.push_back(x);
    if (!port.name.empty()) weights.emplace_back(port.name, x, port.trainable);
  }
  return nb::make_tuple(nb::cast(new Replay(std::move(captured)), nb::rv_policy::take_ownership),
                        weights);
}

auto described(const std::vector<program::Port>& ports) {
  std::vector<std::tuple<std::optional<Ints>, DType, std::string>> all;
  for (const program::Port& port : ports) all.emplace_back(port.shape, port.dtype, port.name);
  return all;
}

}  // namespace

void bind_model_files(nb::module_& module) {
  module.def("read_program", read_program);
  module.def("write_program", [](const Replay& replay, const std::vector<std::string>& names) {
    const std::string text = model::write_pir(replay.captured(), names);
    return nb::bytes(text.data(), text.size());
  });
  module.def("ports", [](const Replay& replay) {
    const program::Program& program = replay.captured().program;
    return std::pair(described(program.inputs), described(program.outputs));
  });
}

}  // namespace proa::python

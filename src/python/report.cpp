// The facts of model/report.h as plain Python objects, for `proa inspect` and `proa bench`.
#include "model/report.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include "model/model.h"
#include "model/predictor.h"
#include "python/objects.h"
#include "run/host.h"

namespace proa::python {
namespace {

using namespace model;
using namespace nb::literals;

template <class... Fields>
nb::object record(Fields&&... fields) {
  return nb::module_::import_("types").attr("SimpleNamespace")(std::forward<Fields>(fields)...);
}

/// A name in a model's file may be any bytes.
nb::object plain(const std::string& text) {
  return owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}
template <class T>
nb::object plain(const std::vector<T>& items);

nb::object plain(const program::Port& port) {
  return record("name"_a = plain(port.name), "dtype"_a = plain(to_text(port.dtype)),
                "shape"_a = port.shape ? nb::cast(*port.shape) : nb::none());
}

nb::object plain(const StepFacts& step) {
  return record("kind"_a = plain(step.kind), "is_kernel"_a = step.is_kernel,
                "shapes"_a = plain(step.shapes), "sizes"_a = plain(step.sizes),
                "ops"_a = plain(step.ops), "sources"_a = step.sources, "flops"_a = step.flops,
                "least_flops"_a = step.least_flops, "bytes"_a = step.bytes,
                "seconds"_a = step.seconds, "limit"_a = step.limit.seconds,
                "bound"_a = plain(step.limit.bound));
}

nb::object plain(const PlanFacts::Symbol& symbol) {
  return nb::make_tuple(plain(symbol.name), plain(symbol.meaning), symbol.value);
}

nb::object plain(const PlanFacts::GeneratedShape& shape) {
  return nb::make_tuple(plain(shape.op), plain(shape.sizes));
}

nb::object plain(const PlanFacts& plan) {
  return record("instructions"_a = plan.instructions, "runs"_a = plan.runs,
                "arena_bytes"_a = plan.arena_bytes, "symbols"_a = plain(plan.symbols),
                "generated_shapes"_a = plain(plan.generated_shapes), "steps"_a = plain(plan.steps));
}

nb::object plain(const model::Machine::Level& level) {
  return nb::make_tuple(plain(level.name), level.bytes_per_second);
}

nb::object plain(const model::Machine& machine) {
  return record("target"_a = plain(machine.target), "threads"_a = machine.threads,
                "flops_per_second"_a = machine.flops_per_second,
                "levels"_a = plain(machine.levels));
}

template <class T>
nb::object plain(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(plain(item));
  return list;
}

int64_t total_bytes(const std::vector<Packed>& arrays) {
  int64_t bytes = 0;
  for (const Packed& array : arrays) bytes += array.bytes();
  return bytes;
}

/// From a folder, either of the two files, or their common prefix.
ModelFiles files_at(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return find_model(path);
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (path.extension() == ".pdiparams") return find_model(folder, path.stem());
  if (!fs::exists(path, ignored)) {
    const bool is_prefix = path.extension() != ".json" && path.extension() != ".pdmodel";
    if (is_prefix && fs::is_directory(folder, ignored)) return find_model(folder, path.filename());
  }
  const fs::path parameters = fs::path(path).replace_extension(".pdiparams");
  return find_model(path, fs::exists(parameters, ignored) ? parameters : fs::path());
}

class Inspector {
 public:
  explicit Inspector(const std::filesystem::path& path) : Inspector(files_at(path)) {}

  nb::object describe() const {
    const program::Program& program = runner_.program();
    return record("inputs"_a = plain(program.inputs), "outputs"_a = plain(program.outputs),
                  "ops"_a = plain(op_labels(program)), "program"_a = plain(to_text(program)),
                  "file"_a = plain(file_), "weight_bytes"_a = weight_bytes_);
  }

  /// Times the steps too, if `seconds` is positive.
  nb::object run(const std::vector<Tensor>& tensors, double seconds) const {
    std::vector<Packed> inputs;
    for (const Tensor& x : tensors) {
      const IntSpan shape = x->geometry.shape();
      inputs.push_back(Packed::empty(x->geometry.dtype, {shape.begin(), shape.end()}));
      copy_to_host(x, inputs.back().data());
    }
    RunFacts facts = describe_run(runner_, inputs);
    nb::object measured = nb::none();
    if (seconds > 0) {
      const model::Machine machine = model::Machine::measure();
      time_steps(runner_, inputs, seconds, machine, facts);
      measured = plain(machine);
    }
    return record("plans"_a = plain(facts.plans), "output_shapes"_a = facts.output_shapes,
                  "first_seconds"_a = facts.first_seconds, "seconds"_a = facts.seconds,
                  "machine"_a = measured);
  }

 private:
  explicit Inspector(const ModelFiles& files)
      : Inspector(files.program, read_model(files.program, files.parameters)) {}
  Inspector(std::string file, Model model)
      : file_(std::move(file)),
        weight_bytes_(total_bytes(model.parameters)),
        runner_(std::move(model.program), std::move(model.parameters)) {}

  std::string file_;
  int64_t weight_bytes_;
  Runner runner_;
};

}  // namespace

void bind_report(nb::module_& module) {
  nb::class_<Inspector>(module, "Inspector")
      .def(nb::init<const std::filesystem::path&>())
      .def("describe", &Inspector::describe)
      .def("run", &Inspector::run);
}

}  // namespace proa::python

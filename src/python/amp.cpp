#include "python/amp.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "device/device.h"
#include "ops/casting.h"
#include "ops/signature.h"
#include "python/capture.h"
#include "run/number_check.h"

namespace proa::python {

struct Autocast {
  /// With `Widest`, an op runs in float32 if any of its tensors has that dtype.
  enum class Precision : uint8_t { Unchanged, Half, Full, Widest };
  /// The flag limits it to the first argument.
  using Rule = std::pair<Precision, bool>;

  DType half;
  /// Otherwise a call whose tensors are all on the CPU runs in float32.
  bool on_cpu;
  /// One for each op of the table.
  std::vector<Rule> rules;
};

constinit thread_local const Autocast* autocast = nullptr;

namespace {

using Precision = Autocast::Precision;

void show_results(const OpCall& call, const Tensors& results) {
  // The watcher makes calls of its own.
  static constinit thread_local bool is_showing = false;
  if (is_showing) return;
  struct Showing {
    Showing() { is_showing = true; }
    ~Showing() { is_showing = false; }
  } const showing;
  std::vector<Tensor> shown;
  for (const Tensor& x : results) {
    if (x) shown.push_back(alias(x));
  }
  call_python(nb::module_::import_("proa.amp.debugging").attr("_watch"),
              call.op ? name_of(*call.op) : call.forward->trace->name, !call.op, shown);
}

}  // namespace

void choose_casts(OpCall& call) {
  const ops::Op& op = *call.op;
  const auto [precision, first_only] = autocast->rules[&op - ops::op_table().data()];
  if (precision == Precision::Unchanged || call.twin || call.inputs.empty()) return;
  const auto any = [inputs = std::span(call.inputs.data(), first_only ? 1 : call.inputs.size())](
                       const auto& test) {
    return std::ranges::any_of(inputs, [&](const CallInput& input) {
      return input.tensor && ops::is_castable(input.tensor->dtype()) && test(*input.tensor);
    });
  };
  const auto is_full = [](const TensorState& x) { return x.dtype() == DType::Float32; };
  const auto is_on_accelerator = [](const TensorState& x) { return !x.device().is_cpu(); };
  const bool is_half =
      (precision == Precision::Half || (precision == Precision::Widest && !any(is_full))) &&
      (autocast->on_cpu || open_graph || any(is_on_accelerator));
  const DType dtype = is_half ? autocast->half : DType::Float32;
  if (!any([&](const TensorState& x) { return x.dtype() != dtype; })) return;
  call.op = &ops::casting(op, dtype, first_only);
  call.words[1] = OpCall(*call.op).words[1];
}

void bind_amp(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision")
      .value("unchanged", Precision::Unchanged)
      .value("half", Precision::Half)
      .value("full", Precision::Full)
      .value("widest", Precision::Widest);
  nb::class_<Autocast>(module, "Autocast")
      .def(nb::init<DType, bool, std::vector<Autocast::Rule>>())
      .def_prop_ro("dtype", [](const Autocast& self) { return self.half; });
  module.def("autocast", [] { return autocast; }, nb::rv_policy::reference);
  module.def("set_autocast", [](const Autocast* mode) { autocast = mode; }, nb::arg().none());
  module.def("watch_calls", [](bool on) { call_watcher = on ? show_results : nullptr; });
}

}  // namespace proa::python

#include "python/capture.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "device/device.h"
#include "ops/signature.h"
#include "run/capture.h"

namespace proa::python {

constinit thread_local PyObject* open_graph = nullptr;

namespace {

using TensorList = std::vector<Tensor>;

struct ClosedBlock {
  program::Block instructions;
};

Capture& open_capture() { return nb::cast<Capture&>(nb::handle(open_graph)); }

/// Has the graph keep the objects of its parameters, and returns the user's line.
std::string note(const TensorList& tensors) {
  return text_of(call_python(nb::handle(open_graph).attr("note"), tensors));
}

nb::object run(const Replay& replay, const TensorList& inputs, Device* device) {
  if (!open_graph) return nb::cast(replay.run(inputs, device));
  note(inputs);
  note(replay.captured().parameters);
  return nb::cast(open_capture().include(replay.captured(), inputs));
}

void call_host(Capture& capture, nb::object function, const TensorList& operands,
               const TensorList& results, std::string label, bool trains) {
  auto call = [function = std::move(function)](const TensorList& given) {
    return nb::cast<TensorList>(call_python(function, given));
  };
  capture.call_host({std::make_shared<program::HostFunction::Body>(std::move(call)), trains},
                    operands, results, std::move(label));
}

/// For each instruction: its op or its kind, the variables that it reads and assigns, and its text.
auto instructions_of(const Capture& capture) {
  constexpr std::array kKinds{"", "assign", "array", "py_func", "if", "while"};
  using Names = std::vector<std::string>;
  std::vector<std::tuple<std::string, Names, Names, std::string>> all;
  for (const program::Instruction& instruction : capture.body()) {
    auto& [name, read, assigned, text] = all.emplace_back();
    const auto* apply = std::get_if<program::Apply>(&instruction.action);
    name = apply ? name_of(*apply->op) : kKinds.at(instruction.action.index());
    std::array<Names*, 2> lists{&read, &assigned};
    for_each_own_variable(instruction, [&](program::Variable variable, bool is_assigned) {
      lists[is_assigned]->push_back(program::to_text(variable));
    });
    text = to_text(program::Program{.body = {instruction}});
  }
  return all;
}

}  // namespace

CallResults capture_call(const OpCall& call) {
  TensorList tensors;
  for (const CallInput& input : call.inputs) {
    if (input.tensor) tensors.push_back(input.tensor);
  }
  const std::string name = format("{}{}", name_of(*call.op), call.twin ? "_" : "");
  const std::string label = format("{} at {}", name, note(tensors));
  return naming_errors(name, [&] { return open_capture().apply(call, label); });
}

PyTypeObject* variable_type(const TensorState& x) {
  const nb::object type = nb::module_::import_("proa.static.capture")
                              .attr(x.symbol.is_array ? "TensorArray" : "Variable");
  return reinterpret_cast<PyTypeObject*>(type.ptr());
}

void bind_capture(nb::module_& module) {
  using Kind = program::ArrayAccess::Kind;
  nb::enum_<Kind>(module, "ArrayAccess")
      .value("create", Kind::Create)
      .value("write", Kind::Write)
      .value("read", Kind::Read)
      .value("length", Kind::Length)
      .value("slice", Kind::Slice)
      .value("remove", Kind::Remove);
  const nb::class_<ClosedBlock> block(module, "Block");
  nb::class_<Replay>(module, "Program", "A finished program, with its parameters.")
      .def("run", run, nb::arg("inputs"), nb::arg("device") = nb::none(),
           "Its outputs. Inside a capture, its instructions are added to that.")
      .def_prop_ro("parameters", [](const Replay& self) { return self.captured().parameters; })
      .def("__str__", [](const Replay& self) { return to_text(self.captured().program); });
  nb::class_<Capture>(module, "Capture")
      .def(nb::init<>())
      .def(nb::init<const Capture&>())
      .def("declare",
           [](Capture& self, DType dtype, Ints shape, bool is_array) {
             return self.declare({dtype, std::move(shape), is_array});
           })
      .def("retype",
           [](Capture& self, const Tensor& x, DType dtype, Ints shape) {
             self.retype(x, {dtype, std::move(shape), x->symbol.is_array});
           })
      .def("assign", &Capture::assign)
      .def("access", &Capture::access)
      .def("call_host", call_host)
      .def("open", [](Capture& self) { self.open({}); })
      .def("open",
           [](Capture& self, ClosedBlock& more) { self.open(std::move(more.instructions)); })
      .def("close", [](Capture& self) { return ClosedBlock{self.close()}; })
      .def("branch",
           [](Capture& self, const Tensor& condition, ClosedBlock& then, ClosedBlock& otherwise,
              const std::string& label) {
             self.branch(condition, std::move(then.instructions), std::move(otherwise.instructions),
                         label);
           })
      .def("loop",
           [](Capture& self, const Tensor& condition, ClosedBlock& body, const std::string& label) {
             self.loop(condition, std::move(body.instructions), label);
           })
      .def("leave_training", &Capture::leave_training)
      .def("extract",
           [](Capture& self, const Capture::Named& inputs, const Capture::Named& outputs,
              bool effects) { return new Replay(self.extract(inputs, outputs, effects)); })
      .def("instructions", instructions_of)
      .def("size", [](const Capture& self) { return self.body().size(); })
      .def("text",
           [](const Capture& self) { return to_text(program::Program{.body = self.body()}); });
  module.def("is_symbolic", [](const Tensor& x) { return static_cast<bool>(x->symbol); });
  module.def("open_graph", [] { return nb::borrow(open_graph ? open_graph : Py_None); });
  module.def(
      "set_open_graph",
      [](nb::handle graph) {
        if (!graph.is_none()) nb::cast<Capture&>(graph);
        nb::borrow(PyThreadState_GetDict())["proa.open_graph"] = graph;
        open_graph = graph.is_none() ? nullptr : graph.ptr();
      },
      nb::arg("graph").none());
  module.def("declared_shape",
             [](const Tensor& x) { return nb::steal(size_object(type_of(x).shape)); });
}

}  // namespace proa::python

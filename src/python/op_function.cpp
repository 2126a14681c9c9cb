#include "python/op_function.h"

#include <structmember.h>

#include <algorithm>
#include <utility>

#include "device/device.h"
#include "python/amp.h"
#include "python/arguments.h"
#include "python/capture.h"
#include "python/data.h"
#include "python/declaration.h"
#include "run/capture.h"
#include "run/history.h"
#include "run/own_ops.h"
#include "run/transfer.h"

namespace proa::python {
namespace {

using Role = Parameter::Role;
using Objects = std::span<PyObject* const>;

constexpr size_t kMostParameters = 32;

struct Overload {
  const ops::Op* op;
  /// Parsed at first use.
  std::optional<std::vector<Parameter>> parameters;
};

/// Ops that share a path are tried in order. Functions live as long as the process.
struct Function {
  std::string path;
  bool twin;
  std::vector<Overload> overloads;

  std::string name() const { return path.substr(path.rfind('.') + 1); }
  const std::vector<Parameter>& parameters(Overload& overload) const {
    if (!overload.parameters) [[unlikely]] {
      std::vector<Parameter> parsed = parse_parameters(*overload.op, twin);
      PROA_INVARIANT(parsed.size() <= kMostParameters, "{} has too many parameters", path);
      // Making objects can run Python, and so another thread may have finished first.
      if (!overload.parameters) overload.parameters = std::move(parsed);
    }
    return *overload.parameters;
  }
};

struct FunctionObject {
  PyObject base;
  vectorcallfunc call;
  Function* function;
  PyObject* dict;
  /// The named tuple that holds several results, if there is one.
  PyObject* result_type;
};

PyTypeObject* function_type;
/// By path.
PyObject* functions;

Function& function_of(PyObject* object) {
  return *reinterpret_cast<FunctionObject*>(object)->function;
}

/// Why arguments do not fit an overload. The later the reason, the nearer they came.
struct Mismatch {
  enum Reason : uint8_t { kNone, kTooMany, kUnknownKeyword, kRepeated, kMissing, kWrongType };
  Reason reason = kNone;
  const Parameter* parameter = nullptr;
  PyObject* object = nullptr;
};

/// A sparse tensor is a Tensor only to `isinstance`.
bool is_sparse(nb::handle object) {
  return !is_tensor(object.ptr()) &&
         nb::isinstance(object, reinterpret_cast<PyObject*>(tensor_type));
}

std::string brief(nb::handle object) {
  if (is_sparse(object)) return "a sparse tensor; see paddle.sparse, or call to_dense()";
  if (is_list(object.ptr())) {
    for (const nb::handle item : nb::tuple(object)) {
      if (is_sparse(item)) return "one that holds " + brief(item);
    }
  }
  if (is_tensor(object.ptr())) {
    return format("a tensor of shape {}", type_of(tensor_of(object.ptr())).shape);
  }
  return text_of(nb::module_::import_("reprlib").attr("repr")(object));
}

[[noreturn]] void refuse(const Function& function, const Mismatch& mismatch) {
  const std::string name = function.name();
  switch (mismatch.reason) {
    case Mismatch::kUnknownKeyword: {
      const std::string keyword = text_of(mismatch.object);
      fail(ErrorKind::Type, "{}() got an unexpected keyword argument '{}'{}", name, keyword,
           keyword == "dim" ? "; use axis=, or paddle.compat for PyTorch's meaning" : "");
    }
    case Mismatch::kRepeated:
      fail(ErrorKind::Type, "{}() got several values for '{}'", name, mismatch.parameter->name());
    case Mismatch::kMissing:
      fail(ErrorKind::Type, "{}() is missing the argument '{}'", name, mismatch.parameter->name());
    case Mismatch::kWrongType: {
      const std::string message =
          format("{}: {} must be {}, got {}", name, mismatch.parameter->name(),
                 description(mismatch.parameter->type.kind), brief(mismatch.object));
      const nb::object error = nb::module_::import_("proa._types").attr("ArgumentError");
      PyErr_SetString(error.ptr(), message.c_str());
      throw nb::python_error();
    }
    default: fail(ErrorKind::Type, "{}() got too many positional arguments", name);
  }
}

/// The object given for each parameter.
class Matched {
 public:
  explicit Matched(const std::vector<Parameter>& parameters) : parameters_(parameters) {}

  Mismatch match(Objects positional, PyObject* keywords) {
    PyObject* const* values = positional.data() + positional.size();
    for (size_t index = 0; index < parameters_.size(); ++index) {
      const Parameter& parameter = parameters_[index];
      given_[index] = positional.empty() || parameter.keyword_only ? nullptr : positional[0];
      if (!given_[index]) continue;
      size_t count = 1;
      if (parameter.variadic && is_item(parameter.type.kind, positional[0])) {
        while (count < positional.size() && is_item(parameter.type.kind, positional[count]))
          ++count;
        items_ = positional.first(count);
      }
      positional = positional.subspan(count);
    }
    if (!positional.empty()) return {Mismatch::kTooMany};
    for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); ++index) {
      PyObject* keyword = PyTuple_GET_ITEM(keywords, index);
      const Parameter* parameter = find(keyword);
      if (!parameter) return {Mismatch::kUnknownKeyword, nullptr, keyword};
      if (std::exchange(given_[parameter - parameters_.data()], values[index])) {
        return {Mismatch::kRepeated, parameter};
      }
      const bool takes_tensors = parameter->type.kind == ops::ParameterKind::Tensors;
      if (parameter->variadic && takes_tensors && is_tensor(values[index])) {
        items_ = {values + index, 1};
      }
    }
    return {};
  }

  Mismatch fill(OpCall& call) {
    const ops::ParameterType* next = call.op->parameters.data();
    const auto add_seeds = [&] {
      const auto* end = call.op->parameters.data() + call.op->parameters.size();
      for (; next != end && next->kind == ops::ParameterKind::Seed; ++next) call.seed();
    };
    for (size_t index = 0; index < parameters_.size(); ++index) {
      const Parameter& parameter = parameters_[index];
      if (parameter.role != Role::Op) {
        has_options_ |= given_[index] && given_[index] != Py_None;
        continue;
      }
      PyObject* object = given_[index] ? given_[index] : parameter.fallback_object.ptr();
      if (!object) return {Mismatch::kMissing, &parameter};
      if (parameter.needs_list && number_from(object)) {
        return {Mismatch::kWrongType, &parameter, object};
      }
      add_seeds();
      ++next;
      if (parameter.variadic && !items_.empty() ? !add_items(call, parameter.type.kind, items_)
                                                : !add_argument(call, parameter.type, object)) {
        return {Mismatch::kWrongType, &parameter, object};
      }
    }
    add_seeds();
    return {};
  }

  bool has_options() const { return has_options_; }
  /// None if it was not given.
  nb::handle option(Role role) const {
    for (size_t index = 0; index < parameters_.size(); ++index) {
      if (parameters_[index].role == role && given_[index]) return given_[index];
    }
    return nb::none();
  }

 private:
  const Parameter* find(PyObject* keyword) const {
    for (const bool by_text : {false, true}) {
      for (const Parameter& parameter : parameters_) {
        for (const nb::object& known : parameter.interned) {
          if (by_text ? PyUnicode_Compare(known.ptr(), keyword) == 0 : known.is(keyword)) {
            return &parameter;
          }
        }
      }
    }
    return nullptr;
  }

  const std::vector<Parameter>& parameters_;
  std::array<PyObject*, kMostParameters> given_;
  Objects items_;
  bool has_options_ = false;
};

/// Runs a call that was given name, out, device, requires_grad or pin_memory.
[[gnu::noinline]] CallResults dispatch_with_options(OpCall& call, const Matched& matched) {
  const nb::handle device = matched.option(Role::Device);
  const nb::handle pinned = matched.option(Role::PinMemory);
  Device* pinner = nullptr;
  if (!device.is_none() || nb::bool_(pinned)) {
    const nb::object found =
        call_python(nb::module_::import_("proa.device.place").attr("destination"), device, pinned);
    call.device = nb::cast<Device*>(found[0]);
    pinner = nb::cast<Device*>(found[1]);
  }
  CallResults results = run_or_capture(call);
  if (pinner) results.tensors[0] = page_locked(results.tensors[0], *pinner);
  if (const nb::handle out = matched.option(Role::Out); !out.is_none()) {
    const nb::tuple targets = is_list(out.ptr()) ? nb::tuple(out) : nb::make_tuple(out);
    require(targets.size() == results.tensors.size() &&
                std::all_of(targets.begin(), targets.end(),
                            [](nb::handle x) { return is_tensor(x.ptr()); }),
            "{}: out must be {} tensor(s), got {}", name_of(*call.op), results.tensors.size(),
            type_name(out.ptr()));
    // A result may be a view of another's target.
    for (Tensor& result : results.tensors) {
      if (result && !open_graph) result = own_copy(result);
    }
    for (size_t index = 0; index < targets.size(); ++index) {
      const Tensor& target = tensor_of(targets[index].ptr());
      if (const Tensor& result = results.tensors[index]; result && open_graph) {
        nb::handle(op_function("_C_ops.assign"))(result, target);
      } else if (result) {
        naming_errors(name_of(*call.op), [&] { fill_output(target, result); });
      }
      results.tensors[index] = target;
    }
  }
  if (nb::bool_(matched.option(Role::RequiresGrad))) {
    // Through its object, since a program must record it.
    nb::cast(results.tensors[0]).attr("stop_gradient") = false;
  }
  return results;
}

PyObject* result_object(const FunctionObject& object, CallResults results) {
  using enum ops::Results::Form;
  if (results.form == Single) return wrap(std::move(results.tensors[0]));
  nb::list list;
  for (Tensor& tensor : results.tensors) list.append(owned(wrap(std::move(tensor))));
  if (results.form == List) return list.release().ptr();
  if (!object.result_type) return PyList_AsTuple(list.ptr());
  return call_python(object.result_type, *list).release().ptr();
}

/// For each overload: a (keywords, kind, variadic, keyword-only, (default,)) per parameter.
PyObject* describe(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] {
    Function& function = function_of(self);
    nb::list overloads;
    for (Overload& overload : function.overloads) {
      nb::list parameters;
      for (const Parameter& parameter : function.parameters(overload)) {
        nb::list keywords;
        for (const nb::object& keyword : parameter.interned) keywords.append(keyword);
        parameters.append(nb::make_tuple(
            keywords, static_cast<int>(parameter.type.kind), parameter.variadic,
            parameter.keyword_only,
            parameter.fallback ? nb::make_tuple(parameter.fallback_object) : nb::make_tuple()));
      }
      overloads.append(parameters);
    }
    return overloads.release().ptr();
  });
}

PyObject* text_object(std::string_view text) {
  return PyUnicode_FromStringAndSize(text.data(), std::ssize(text));
}

PyObject* doc_of(PyObject* self, void* /*closure*/) {
  const Function& function = function_of(self);
  const ops::Op& op = *function.overloads[0].op;
  if (!function.twin) return text_object(op.doc);
  return text_object(format("`{}` in place: the result is written into the first argument.\n\n{}",
                            name_of(op), op.summary()));
}

/// The annotation of what it returns.
PyObject* result_of(PyObject* self, void* /*closure*/) {
  const Function& function = function_of(self);
  unsigned traits = ~0U;
  for (const Overload& overload : function.overloads) traits &= overload.op->traits;
  if (function.twin || (traits & ops::kGivesTensor)) return text_object("Tensor");
  return text_object(traits & ops::kGivesList ? "list[Tensor]" : "Any");
}

PyTypeObject* make_function_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(FunctionObject, call), READONLY},
      {"__dictoffset__", T_PYSSIZET, offsetof(FunctionObject, dict), READONLY},
      {"result_type", T_OBJECT, offsetof(FunctionObject, result_type), 0},
      {}};
  static PyGetSetDef properties[] = {
      {"__doc__", doc_of},
      {"result", result_of},
      {"__name__", [](PyObject* self, void*) { return text_object(function_of(self).name()); }},
      {"path", [](PyObject* self, void*) { return text_object(function_of(self).path); }},
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
      {}};
  static PyMethodDef methods[] = {{"describe", describe, METH_NOARGS}, {}};
  const descrgetfunc bind = [](PyObject* self, PyObject* owner, PyObject* /*type*/) {
    return owner && owner != Py_None ? PyMethod_New(self, owner) : Py_NewRef(self);
  };
  PyType_Slot slots[] = {{Py_tp_members, members},
                         {Py_tp_getset, properties},
                         {Py_tp_methods, methods},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(bind)},
                         {}};
  PyType_Spec spec{"proa._core.OpFunction", sizeof(FunctionObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)));
}

/// The function at `path`, with `op` as its last overload.
nb::handle add_overload(const std::string& path, const ops::Op& op, bool twin) {
  PyObject* object = PyDict_GetItemString(functions, path.c_str());
  if (!object) {
    object = checked(function_type->tp_alloc(function_type, 0));
    auto* made = reinterpret_cast<FunctionObject*>(object);
    made->call = call_op;
    made->function = new Function{path, twin};
    nb::handle(functions).attr("__setitem__")(path.c_str(), nb::handle(object));
  }
  Function& function = function_of(object);
  PROA_INVARIANT(function.twin == twin, "{} is both an op and a twin", path);
  if (function.overloads.empty() || function.overloads.back().op != &op) {
    function.overloads.push_back({&op});
  }
  return object;
}

void add_functions(const ops::Op& op) {
  for (const std::string_view declared : paths_of(op)) {
    const std::string method = "Tensor." + std::string(declared.substr(declared.rfind('.') + 1));
    for (const std::string& path : {std::string(declared), method}) {
      add_overload(path, op, false);
      if ((op.traits & ops::kInPlace) != 0) add_overload(path + "_", op, true);
      if ((op.traits & ops::kMethod) == 0) break;
    }
  }
}

nb::list op_table() {
  const nb::object record = nb::module_::import_("types").attr("SimpleNamespace");
  nb::list table;
  for (const ops::Op& op : ops::op_table()) {
    nb::list paths;
    for (const std::string_view path : paths_of(op)) paths.append(owned(text_object(path)));
    table.append(record(nb::arg("paths") = paths,
                        nb::arg("is_method") = (op.traits & ops::kMethod) != 0,
                        nb::arg("has_in_place") = (op.traits & ops::kInPlace) != 0,
                        nb::arg("is_view") = (op.traits & ops::kView) != 0));
  }
  return table;
}

}  // namespace

PyObject* op_function(const char* path) {
  PyObject* function = PyDict_GetItemString(functions, path);
  if (!function) fail(ErrorKind::NotImplemented, "there is no op named {}", path);
  return function;
}

PyObject* call_op(PyObject* self, PyObject* const* arguments, size_t count, PyObject* keywords) {
  return guarded([&] {
    const auto& object = *reinterpret_cast<FunctionObject*>(self);
    Function& function = *object.function;
    Mismatch nearest;
    for (Overload& overload : function.overloads) {
      Matched matched(function.parameters(overload));
      OpCall call(*overload.op, function.twin);
      Mismatch mismatch =
          matched.match({arguments, static_cast<size_t>(PyVectorcall_NARGS(count))}, keywords);
      try {
        if (mismatch.reason == Mismatch::kNone && function.overloads.size() > 1) {
          // Paddle takes anything as a name, but here an odd one is meant for another overload.
          const nb::handle name = matched.option(Role::Name);
          if (!name.is_none() && !PyUnicode_Check(name.ptr())) mismatch = {Mismatch::kTooMany};
        }
        if (mismatch.reason == Mismatch::kNone) mismatch = matched.fill(call);
      } catch (const Error& error) {
        fail(error.kind(), "{}: {}", function.name(), error.what());
      }
      if (mismatch.reason == Mismatch::kNone) {
        if (autocast) [[unlikely]]
          choose_casts(call);
        return result_object(object, matched.has_options() ? dispatch_with_options(call, matched)
                                                           : run_or_capture(call));
      }
      if (mismatch.reason > nearest.reason) nearest = mismatch;
    }
    refuse(function, nearest);
  });
}

void bind_ops(nb::module_& module) {
  function_type = make_function_type();
  functions = checked(PyDict_New());
  for (const ops::Op& op : ops::op_table()) add_functions(op);
  module.attr("OpFunction") = nb::handle(reinterpret_cast<PyObject*>(function_type));
  module.attr("functions") = nb::handle(functions);
  module.def("op_table", op_table, "The paths and traits of each op.");
}

}  // namespace proa::python

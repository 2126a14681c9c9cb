// The module proa._core: errors, the interpreter's lock, dtypes and the process's settings.
#include <nanobind/stl/pair.h>
#include <unistd.h>

#include <algorithm>

#include "device/cpu/threads.h"
#include "device/kernel_cache.h"
#include "device/plugin.h"
#include "ops/matrices/lapack.h"
#include "python/amp.h"
#include "python/capture.h"
#include "run/call_log.h"
#include "run/chain.h"
#include "run/dispatch.h"
#include "run/executable.h"
#include "run/footprints.h"
#include "run/generator.h"
#include "run/lock.h"
#include "run/number_check.h"
#include "run/parameter_weight.h"
#include "run/trace.h"
#include "run/window.h"

namespace proa::python {
namespace {

// From proa._types. They are never released, like the module itself.
std::array<PyObject*, kDTypeCount> dtype_objects;
PyObject* spellings;
PyObject* find_dtype;
PyTypeObject* size_type;

PyObject* exception_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Value: return PyExc_ValueError;
    case ErrorKind::Type: return PyExc_TypeError;
    case ErrorKind::Index: return PyExc_IndexError;
    case ErrorKind::Runtime: return PyExc_RuntimeError;
    case ErrorKind::Assertion: return PyExc_AssertionError;
    case ErrorKind::ZeroDivision: return PyExc_ZeroDivisionError;
    case ErrorKind::NotImplemented: return PyExc_NotImplementedError;
    case ErrorKind::Memory: return PyExc_MemoryError;
    case ErrorKind::System:
    case ErrorKind::Internal: break;
  }
  return PyExc_SystemError;
}

void acquire_interpreter(void* state) {
  try {
    PyEval_RestoreThread(static_cast<PyThreadState*>(state));
  } catch (abi::__forced_unwind&) {
    wait_for_exit();
  }
}

void handle_signals() {
  // Python runs its handlers on the main thread alone.
  if (gettid() != getpid()) return;
  const nb::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

nb::dict counts() {
  const KernelCounts jit = kernel_counts();
  nb::dict counted;
  counted["kernels"] = steps_run();
  counted["compiles"] = jit.compiled + jit.read_from_disk;
  counted["disk_reads"] = jit.read_from_disk;
  counted["traces"] = traces_made();
  counted["pending"] = Chain::pending_count();
  counted["live_bytes"] = pool_counts(default_device()).live_bytes;
  counted["peak_live_bytes"] = pool_counts(default_device()).peak_live_bytes;
  counted["packed_bytes"] = packed_parameter_bytes();
  return counted;
}

/// Starts or stops the log, and returns what it held.
nb::list log_calls(bool on) {
  logs_calls = on;
  nb::list calls;
  for (const LoggedCall& call : take_logged_calls()) {
    nb::list shapes;
    for (const std::vector<int64_t>& shape : call.input_shapes) {
      shapes.append(owned(size_object(shape)));
    }
    calls.append(nb::make_tuple(call.name.c_str(), call.start_ns, call.end_ns, call.thread, shapes,
                                call.live_bytes));
  }
  return calls;
}

std::string user_line() {
  return text_of(call_python(nb::module_::import_("proa.framework.settings").attr("_user_line")));
}

/// `call(function)`, in a window.
template <class Call>
PyObject* windowed(nb::handle function, const Call& call) {
  FusionWindow window;
  nb::object result;
  try {
    // A graph may want the function's control flow converted.
    const nb::object converted =
        open_graph ? nb::handle(open_graph).attr("converted")(function) : nb::borrow(function);
    result = owned(call(converted.ptr()));
  } catch (abi::__forced_unwind&) {
    wait_for_exit();
  }
  window.close();
  return result.release().ptr();
}

/// in_window(function, arguments, keywords).
PyObject* in_window(PyObject* /*module*/, PyObject* const* given, Py_ssize_t count) {
  return guarded([&] {
    if (count != 3 || !PyTuple_Check(given[1]) || !PyDict_Check(given[2])) {
      fail(ErrorKind::Type, "in_window takes a function, a tuple and a dict");
    }
    return windowed(
        given[0], [&](PyObject* function) { return PyObject_Call(function, given[1], given[2]); });
  });
}

/// For what reading its attributes touches.
void leave_footprints(PyObject* layer) {
  constexpr size_t kBytesOfEntries = 256;
  const nb::object attributes = owned(PyObject_GenericGetDict(layer, nullptr));
  const auto* dict = reinterpret_cast<PyDictObject*>(attributes.ptr());
  // Python keeps the dict's address just before the object.
  Footprints::leave(layer - 2, 3 * sizeof *layer);
  Footprints::leave(dict);
  Footprints::leave(dict->ma_values ? static_cast<void*>(dict->ma_values) : dict->ma_keys,
                    kBytesOfEntries);
}

/// Layer.__call__, which a language model goes through hundreds of times for each token.
PyObject* call_layer(PyObject* layer, PyObject* const* given, Py_ssize_t count,
                     PyObject* keywords) {
  static PyObject* const before = PyUnicode_InternFromString("_forward_pre_hooks");
  static PyObject* const after = PyUnicode_InternFromString("_forward_post_hooks");
  static PyObject* const plain = PyUnicode_InternFromString("forward");
  static PyObject* const hooked = PyUnicode_InternFromString("_call_with_hooks");
  return guarded([&] {
    const auto has = [&](PyObject* hooks) {
      const nb::object table = owned(PyObject_GetAttr(layer, hooks));
      Footprints::leave(table.ptr());
      return PyObject_IsTrue(table.ptr()) != 0;
    };
    leave_footprints(layer);
    const nb::object body =
        owned(PyObject_GetAttr(layer, has(before) || has(after) ? hooked : plain));
    return windowed(body, [&](PyObject* function) {
      return PyObject_Vectorcall(function, given, count, keywords);
    });
  });
}

}  // namespace

PyObject* dtype_object(DType dtype) { return dtype_objects[static_cast<size_t>(dtype)]; }

std::optional<DType> dtype_from(PyObject* object) {
  const auto* found = std::ranges::find(dtype_objects, object);
  if (found == dtype_objects.end()) {
    PyObject* named = PyUnicode_CheckExact(object) ? PyDict_GetItem(spellings, object) : nullptr;
    found = std::ranges::find(dtype_objects,
                              named ? named : call_python(find_dtype, nb::handle(object)).ptr());
  }
  if (found == dtype_objects.end()) return std::nullopt;
  return static_cast<DType>(found - dtype_objects.begin());
}

PyObject* size_object(IntSpan sizes) {
  nb::object list = owned(size_type->tp_alloc(size_type, 0));
  for (const int64_t size : sizes) {
    if (PyList_Append(list.ptr(), owned(PyLong_FromLongLong(size)).ptr()) != 0) checked(nullptr);
  }
  return list.release().ptr();
}

void wait_for_exit() {
  while (true) pause();
}

void set_python_error() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    // A path in the message need not be UTF-8, and this replaces what is not.
    PyErr_Format(exception_for(error.kind()), "%s", error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::length_error&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_SystemError, "internal error, please report it: %s", error.what());
  }
}

/// SciPy publishes its LAPACK and BLAS for other extensions, and is imported at the first need.
void* lapack_function(const std::string& name) {
  const nb::gil_scoped_acquire held;
  const char* module =
      name.ends_with("trsm") ? "scipy.linalg.cython_blas" : "scipy.linalg.cython_lapack";
  try {
    return nb::borrow<nb::capsule>(
               nb::object(nb::module_::import_(module).attr("__pyx_capi__")[name.c_str()]))
        .data();
  } catch (const nb::python_error& error) {
    fail(ErrorKind::Runtime, "it needs {} of SciPy: {}", name,
         std::string(nb::str(error.value()).c_str()));
  }
}

void bind_basics(nb::module_& module) {
  use_host_lock(
      {[]() -> void* { return PyEval_SaveThread(); }, acquire_interpreter, handle_signals});
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error&) {
      set_python_error();
    }
  });

  const nb::module_ types = nb::module_::import_("proa._types");
  const auto kept = [](nb::object object) { return object.release().ptr(); };
  for (int index = 0; index < kDTypeCount; ++index) {
    dtype_objects[index] = kept(types.attr("DTYPES")[to_text(static_cast<DType>(index)).c_str()]);
  }
  spellings = kept(types.attr("_SPELLINGS"));
  find_dtype = kept(types.attr("find_dtype"));
  size_type = reinterpret_cast<PyTypeObject*>(kept(types.attr("Size")));

  module.def("counts", counts,
             "The kernels that this thread has run, and what the process has compiled and traced.");
  static PyMethodDef window_method{
      "in_window", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(in_window)),
      METH_FASTCALL, "Calls the function, whose ops may be fused."};
  module.attr("in_window") = owned(PyCFunction_New(&window_method, nullptr));
  static PyMethodDef layer_method{
      "__call__", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_layer)),
      METH_FASTCALL | METH_KEYWORDS,
      "__call__($self, /, *inputs, **kwargs)\n--\n\nRuns the hooks and `forward`."};
  module.attr("call_layer") = owned(PyDescr_NewMethod(&PyBaseObject_Type, &layer_method));
  module.def("fusion", [] { return static_cast<int>(fusion()); });
  module.def("set_fusion",
             [](int mode) { set_fusion(static_cast<Fusion>(std::clamp(mode, 0, 2))); });
  module.def("log_calls", log_calls);
  module.def("checks_numbers", checks_numbers);
  module.def("check_numbers", [](bool on) { check_numbers(on ? user_line : nullptr); });
  module.def("default_dtype", ops::default_dtype);
  module.def("set_default_dtype", ops::set_default_dtype);
  ops::use_lapack(lapack_function);
  module.def("thread_count", cpu::thread_count);
  module.def("set_thread_count", set_thread_count);
  module.def("generator_state",
             [] { return std::pair(generator_state().key, generator_state().calls); });
  module.def("set_generator_state",
             [](uint64_t key, uint64_t calls) { generator_state() = {key, calls}; });
}

}  // namespace proa::python

NB_MODULE(_core, module) {
  using namespace proa::python;
  // Tensor is a class that lives as long as the process, and so do its methods.
  nb::set_leak_warnings(false);
  bind_basics(module);
  bind_tensor(module);
  bind_devices(module);
  bind_ops(module);
  bind_exchange(module);
  bind_autograd(module);
  bind_capture(module);
  bind_amp(module);
  bind_report(module);
  bind_predictor(module);
  bind_model_files(module);
}

// The Python objects for tensors, dtypes and errors, which every file of the bindings uses.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>

#include "core/error.h"
#include "run/tensor.h"

namespace proa::python {

namespace nb = nanobind;

struct TensorObject {
  PyObject base;
  Tensor tensor;
  PyObject* dict;
  PyObject* weak_references;
  PyObject* name;
};

extern PyTypeObject* tensor_type;

inline bool is_tensor(PyObject* object) { return PyObject_TypeCheck(object, tensor_type) != 0; }
inline const Tensor& tensor_of(PyObject* object) {
  return reinterpret_cast<TensorObject*>(object)->tensor;
}
/// A new reference to the one object for `tensor`; to None for an empty handle.
PyObject* wrap(Tensor tensor);

/// A borrowed reference.
PyObject* dtype_object(DType dtype);
/// From a dtype, its name, or NumPy's or Python's type; none from anything else.
std::optional<DType> dtype_from(PyObject* object);
/// A paddle.Size.
PyObject* size_object(IntSpan sizes);

/// Throws the Python error that a null result stands for.
inline PyObject* checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return result;
}
inline nb::object owned(PyObject* result) { return nb::steal(checked(result)); }
inline const char* type_name(PyObject* object) { return Py_TYPE(object)->tp_name; }
inline std::string text_of(nb::handle object) { return nb::str(object).c_str(); }

/// The result of `body`, whose errors get `name` in front.
template <class Body>
auto naming_errors(std::string_view name, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", name, error.what());
  }
}

/// Turns the exception being handled into Python's.
void set_python_error() noexcept;

/// Python ends a daemon thread that wants the lock during shutdown by unwinding its stack. Tensors
/// must not be dropped without the lock, so the thread calls this instead.
[[noreturn]] void wait_for_exit();

/// Calls Python code, which may give up the lock and never get it back.
template <class... Arguments>
nb::object call_python(nb::handle function, Arguments&&... arguments) {
  try {
    return function(std::forward<Arguments>(arguments)...);
  } catch (abi::__forced_unwind&) {
    wait_for_exit();
  }
}

/// The result of `body`, or else `failure` with Python's error set: for what CPython calls
/// directly.
template <class Body, class Result = std::invoke_result_t<Body>>
Result guarded(const Body& body, Result failure = {}) {
  try {
    return body();
  } catch (abi::__forced_unwind&) {
    wait_for_exit();
  } catch (...) {
    set_python_error();
    return failure;
  }
}

// What each file adds to the module, in the order in which they are called.

void bind_basics(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_exchange(nb::module_& module);
void bind_autograd(nb::module_& module);
void bind_report(nb::module_& module);
void bind_predictor(nb::module_& module);

/// The arithmetic, comparison and indexing slots of Tensor.
std::vector<PyType_Slot> operator_slots();
/// Shows the garbage collector the Python objects that only this tensor's history holds.
int visit_history(const Tensor& tensor, visitproc visit, void* argument);

}  // namespace proa::python

template <>
struct nanobind::detail::type_caster<proa::Tensor> {
  NB_TYPE_CASTER(proa::Tensor, const_name("Tensor"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!proa::python::is_tensor(source.ptr())) return false;
    value = proa::python::tensor_of(source.ptr());
    return true;
  }
  static handle from_cpp(const proa::Tensor& tensor, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return proa::python::wrap(tensor);
  }
};

template <>
struct nanobind::detail::type_caster<proa::DType> {
  NB_TYPE_CASTER(proa::DType, const_name("dtype"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    for (int index = 0; index < proa::kDTypeCount; ++index) {
      value = static_cast<proa::DType>(index);
      if (source.is(proa::python::dtype_object(value))) return true;
    }
    return false;
  }
  static handle from_cpp(proa::DType dtype, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return handle(proa::python::dtype_object(dtype)).inc_ref();
  }
};

// Python's numbers, lists and arrays, to and from tensors.
#pragma once

#include "core/scalar.h"
#include "python/objects.h"

namespace proa::python {

/// A Python or NumPy number; none from anything else. An int that int64 cannot hold raises.
std::optional<Scalar> number_from(PyObject* object);
PyObject* number_object(const Scalar& number);

bool is_array(PyObject* object);
inline bool is_list(PyObject* object) { return PyList_Check(object) || PyTuple_Check(object); }

/// A copy of a number, an array or nested lists, as `to_tensor` makes it.
Tensor tensor_from(PyObject* data, std::optional<DType> dtype = std::nullopt);
nb::object to_array(const Tensor& x);
nb::object to_lists(const Tensor& x);

}  // namespace proa::python

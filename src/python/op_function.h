// The Python functions that call ops.
#pragma once

#include "python/objects.h"

namespace proa::python {

/// A borrowed reference to the function with this path.
PyObject* op_function(const char* path);

/// Calls such a function, by the vectorcall convention.
PyObject* call_op(PyObject* function, PyObject* const* arguments, size_t count,
                  PyObject* keywords = nullptr);

}  // namespace proa::python

// Python values as the arguments of a call.
#pragma once

#include "python/objects.h"
#include "run/op_call.h"

namespace proa::python {

/// Adds `object` to the call, or returns false if it is not of that type.
bool add_argument(OpCall& call, const ops::ParameterType& type, PyObject* object);
/// Adds a list whose items were given one by one.
bool add_items(OpCall& call, ops::ParameterKind kind, std::span<PyObject* const> items);
/// Whether `object` can be one of those items.
bool is_item(ops::ParameterKind kind, PyObject* object);

}  // namespace proa::python

// The capture that this thread's op calls go to, if there is one.
#pragma once

#include "python/objects.h"
#include "run/dispatch.h"

namespace proa::python {

/// The proa.static.capture.Graph that is open. The thread's Python state keeps it alive.
extern constinit thread_local PyObject* open_graph;

CallResults capture_call(const OpCall& call);
inline CallResults run_or_capture(OpCall& call) {
  return open_graph ? capture_call(call) : dispatch(call);
}

/// The class of the objects for such a symbolic tensor.
PyTypeObject* variable_type(const TensorState& x);

void bind_capture(nb::module_& module);
void bind_model_files(nb::module_& module);

}  // namespace proa::python

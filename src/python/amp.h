// What paddle.amp needs of each call: the dtype that it runs in, and a look at its results.
#pragma once

#include "python/objects.h"
#include "run/op_call.h"

namespace proa::python {

struct Autocast;
/// This thread's mode, or null. Python keeps each one for good.
extern constinit thread_local const Autocast* autocast;

/// Makes it a call of the op that casts as the mode asks, if any tensor needs that.
void choose_casts(OpCall& call);

void bind_amp(nb::module_& module);

}  // namespace proa::python

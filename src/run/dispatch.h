// From a call to its results.
#pragma once

#include "run/op_call.h"

namespace proa {

struct CallResults {
  /// A result that the op wrote into an argument is that same tensor.
  Tensors tensors;
  ops::Results::Form form;
};

/// Runs the call, and records it on the tape if an input needs a gradient. All work starts here.
CallResults dispatch(OpCall& call);

/// For an op with one result.
inline Tensor dispatch_one(OpCall& call) { return std::move(dispatch(call).tensors[0]); }

/// Calls that were seen before share out their work anew.
void set_thread_count(int count);

}  // namespace proa

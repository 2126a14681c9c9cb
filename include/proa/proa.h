// All of proa's own C++ API, in the namespace `proa`. It needs C++17.
#pragma once

#include "proa/call.h"
#include "proa/ops.h"  // The build writes this one from the op table.
#include "proa/predictor.h"
#include "proa/tensor.h"

namespace proa {
using namespace api;
}

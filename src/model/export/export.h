// Paddle's model files, written.
#pragma once

#include "run/replay.h"

namespace proa::model {

/// The `.json` of a program that was captured. `names` has one for each parameter: that of its
/// record in the `.pdiparams`, or none for a literal, which the text then holds.
std::string write_pir(const Captured& captured, const std::vector<std::string>& names);

}  // namespace proa::model

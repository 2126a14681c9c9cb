// Dropping the instructions that a program's outputs do not need.
#pragma once

#include "program/program.h"

namespace proa::program {

/// What assigns an input goes too, unless it writes in place. With `effects`, every write in place
/// stays, and so does every call of the host that has no result. Returns which variables are read.
std::vector<bool> prune(Program& program, bool effects);

}  // namespace proa::program

// Spells out the sizes and options that a model file holds as constant tensors.
#pragma once

#include "program/program.h"

namespace proa::program {

/// Where a call takes such a tensor as numbers, it gets the numbers. The types of its results then
/// follow from its arguments, and a replay makes no tensor only to read it back.
void spell_out_constants(Program& program);

}  // namespace proa::program

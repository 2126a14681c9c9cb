// Takes out of a loop the products that are the same at every turn.
#pragma once

#include "program/program.h"

namespace proa::program {

/// A decoder that projects the encoder's features at each turn then does so once, and only if it
/// has a first turn. Cheaper work stays, since it fuses with what is around it.
Program hoist_invariant_products(Program program);

}  // namespace proa::program

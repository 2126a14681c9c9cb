// The text of a loop nest's kernel.
#pragma once

#include "device/grid/expr_writer.h"

namespace proa::grid {

std::string nest_source(const Schedule& schedule, Variant variant, Arguments& arguments);

}  // namespace proa::grid

// What backward adds to a tensor's `grad`: whole gradients, and some rows of a table's.
#pragma once

#include "run/history.h"

namespace proa {

void add_to_cell(GradCell& cell, const Tensor& gradient);
/// Keeps the rows apart for as long as nothing reads the whole, so a step need not touch all of a
/// large table.
void add_to_cell(GradCell& cell, const Rows& rows);
/// Adds the rows that were kept apart.
void make_whole(GradCell& cell);

}  // namespace proa

// The loop nests: how each kind of primitive that needs loops of its own is laid out in them.
#pragma once

#include "compile/planner.h"

namespace proa {

/// Bounds a kernel's size, and the streams that it keeps open.
inline constexpr int64_t kMostStores = 6;

/// One kernel for values of equal sizes, however those are spelt.
void emit_side_by_side(Planner& planner, const std::vector<const Write*>& writes);

/// Computes the first of `writes` element by element, with those of the others that fit the same
/// loops, and says which it took. Lowering one may get another done: `is_done` leaves that out.
std::vector<size_t> emit_map(Planner& planner, const std::vector<const Write*>& writes,
                             const std::function<bool(size_t)>& is_done = {});

/// One pass that reduces blocks of each reduction's elements. They have the same axes and operand
/// shape. Gives each one's results, by block along a new first axis.
std::vector<View> emit_partial_reductions(Planner& planner, const Values& reductions);

void emit_scan(Planner& planner, const Value& scan, const Place& place);

/// Combines the updates into `place`, which holds the base.
void emit_scatter(Planner& planner, const Value& scatter, const Place& place);

}  // namespace proa

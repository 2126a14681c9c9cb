// Which order of axes in memory suits each value: that of what it is computed from.
//
// A preference lists axes, outermost first. It leaves out those along which the value does not move
// through memory, so a broadcast bias has no say against the image that it is added to.
#pragma once

#include <functional>

#include "compile/layout.h"
#include "graph/prim.h"

namespace proa {

/// [taps..., inputs, outputs], of axes listed as [outputs, inputs, taps...].
Ints filter_order(int64_t rank);

Ints preference_of(const Layout& layout);
/// `of` gives the preferences of the value's inputs.
Ints preference_of(const Value& value, const std::function<Ints(const Value&)>& of);

/// An order of all the axes that agrees with the preference.
Ints complete_order(const Ints& preference, int64_t rank);
/// `order` without the axes that have size 1.
Ints moving_axes(Ints order, const Shape& shape);

}  // namespace proa

// Attention that a program spells out: a batched product, work on its rows, and a product of that.
//
// When the scores are large, all of that is one chain, and runs as a band (compile/bands.h).
#pragma once

#include "run/binding.h"

namespace proa {

/// Whether the call is a batched product whose result is worth not storing.
bool gives_large_scores(const Binding& call);
/// Whether it only sums along the rows of one input, as a softmax does, and keeps their shape.
bool works_on_rows(const Binding& call);
/// Whether it is a batched product that gives the same bits for any block of its rows.
bool mixes_rows(const Binding& call);

/// The graph, with all that leads to its last product as a band. Null if its rows depend on others.
std::optional<Graph> as_attention_band(const Graph& chain, int symbol_count);

}  // namespace proa

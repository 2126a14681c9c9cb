// Reverse-mode differentiation of a graph.
#pragma once

#include "graph/graph.h"

namespace proa {

/// For each output, whether a gradient can flow from it to one of the `wanted` inputs.
std::vector<bool> differentiable_outputs(const Graph& graph, const std::vector<bool>& wanted);

/// The indices of gathers and scatters that took a sort or a reduction to find. A backward graph
/// should keep them, since they cost more than all the rest of it.
Values searched_indices(const Graph& graph);

/// The gradient of each wanted input, given those of the outputs; an undefined value is a zero, on
/// either side. The results refer to the graph's own values, so
///
///     Graph{graph.inputs + graph.outputs + output_grads, results}
///
/// is the backward graph, which can be differentiated in turn. It needs a SizeScope that continues
/// the graph's, and a GraphScope.
Values differentiate(const Graph& graph, const Values& output_grads,
                     const std::vector<bool>& wanted);

}  // namespace proa

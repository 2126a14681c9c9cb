// The plain meaning of every primitive, in the simplest loops. It is the tests' oracle. In a
// user's program it computes nothing but sizes, from a few numbers.
#pragma once

#include "graph/graph.h"

namespace proa {

/// Elements in row-major order.
struct Array {
  DType dtype;
  Ints shape;
  std::vector<Scalar> elements;
};

int64_t element_count(const Ints& shape);
/// Calls `visit` with each index into `shape`, in row-major order.
void for_each_index(const Ints& shape, const std::function<void(const Ints&)>& visit);

/// The result of one primitive, which has the given dtype and shape. Floats are summed and
/// multiplied up in double. A ReadSize sets its symbol, and a Check may raise.
Array evaluate(const Primitive& primitive, DType dtype, const Ints& shape,
               const std::vector<Array>& operands, Ints& symbols);

/// Carries out the graph's effects, and returns its outputs.
std::vector<Array> evaluate(const Graph& graph, const std::vector<Array>& inputs, Ints& symbols);

}  // namespace proa

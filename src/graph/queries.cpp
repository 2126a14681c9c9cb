#include "graph/queries.h"

#include <algorithm>

#include "graph/primitives.h"

namespace proa {

std::span<const Value> operands_of(const Value& value) {
  return std::span(value.inputs()).first(value.as<CustomGradient>() ? 1 : value.inputs().size());
}

bool has_constant_shape(const Value& value) {
  return std::ranges::all_of(value.shape(), [](const Dim& size) { return size.terms().empty(); });
}

bool is_product(const Value& value) { return is_one_of<Matmul, Conv, ConvInputGrad>(value); }

std::optional<Scalar> constant_in(const Value& value) {
  const Value* source = &value;
  while (is_one_of<Expand, Reshape>(*source)) source = &source->input(0);
  const auto* constant = source->as<Constant>();
  return constant ? std::optional(constant->number) : std::nullopt;
}

const Value& unexpanded(const Value& value) { return value.as<Expand>() ? value.input(0) : value; }

std::optional<Dims> attribute_sizes(const Value& value) {
  if (is_one_of<Elementwise, Expand, Reshape, Constant, Permute, Concat, Interleave, Iota, Detach,
                CustomGradient, Arrange, Diagonal, Unfold, Fold, Reduce, Scan, Gather, Scatter,
                Matmul, ArgSort, AsReal, AsComplex, Fft>(value)) {
    return Dims();
  }
  if (const auto* generated = value.as<GenerateShape>()) return generated->sizes;
  if (const auto* pad = value.as<Pad>()) return pad->before;
  if (const auto* conv = value.as<attributes::Convolving>()) return conv->geometry.padding;
  const auto* region = value.as<attributes::Region>();
  if (!region) return std::nullopt;
  Dims sizes;
  for (const Range& range : region->ranges) sizes.insert(sizes.end(), {range.start, range.step});
  return sizes;
}

}  // namespace proa

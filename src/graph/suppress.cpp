#include "graph/suppress.h"

#include <algorithm>

namespace proa {
namespace {

template <class T>
Array kept_boxes(const Suppress& suppress, const Array& boxes, const Array& groups) {
  using Box = std::array<T, 4>;
  const auto select = [](bool condition, T a, T b) { return condition ? a : b; };
  Array out{DType::Bool, groups.shape};
  std::vector<Box> kept;
  T threshold = 0;
  for (size_t i = 0; i < groups.elements.size(); ++i) {
    if (i == 0 || groups.elements[i].integer() != groups.elements[i - 1].integer()) {
      kept.clear();
      threshold = static_cast<T>(suppress.threshold);
    }
    Box box;
    for (size_t side = 0; side < 4; ++side) box[side] = boxes.elements[4 * i + side].real();
    const bool keeps = std::ssize(kept) < suppress.most &&
                       std::ranges::all_of(
                           kept,
                           [&](const Box& other) {
                             return box_overlap<T>(box, other, suppress.extra, select) <= threshold;
                           });
    out.elements.emplace_back(keeps);
    if (keeps) kept.push_back(box);
    if (keeps && threshold > 0.5) threshold *= static_cast<T>(suppress.decay);
  }
  return out;
}

}  // namespace

std::string Suppress::describe() const {
  return format("suppress over {} decay {} extra {} most {}", threshold, decay, extra, most);
}

Type Suppress::infer(const Values& inputs) const {
  const Value& boxes = inputs.at(0);
  PROA_INVARIANT(boxes.rank() == 2 && is_float(boxes.dtype()) && !is_half(boxes.dtype()) &&
                     inputs.at(1).dtype() == DType::Int64,
                 "boxes of {} {}", boxes.dtype(), boxes.shape());
  return {DType::Bool, inputs[1].shape()};
}

Array evaluate(const Suppress& suppress, const Array& boxes, const Array& groups) {
  return boxes.dtype == DType::Float32 ? kept_boxes<float>(suppress, boxes, groups)
                                       : kept_boxes<double>(suppress, boxes, groups);
}

}  // namespace proa

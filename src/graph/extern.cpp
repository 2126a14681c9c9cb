#include "graph/extern.h"

namespace proa {

Array evaluate(const Extern& function, std::vector<Array> inputs, Array result) {
  const int64_t count = result.shape.at(0);
  inputs.push_back({result.dtype, result.shape, std::vector<Scalar>(element_count(result.shape))});
  result.elements.clear();
  for (int64_t index = 0; index < count; ++index) {
    std::vector<std::vector<std::byte>> memory;
    std::vector<Item> items;
    int64_t length = 0;
    for (const auto& [dtype, shape, elements] : inputs) {
      length = std::ssize(elements) / count;
      std::byte* data = memory.emplace_back(length * size_of(dtype)).data();
      for (int64_t at = 0; at < length; ++at) {
        elements[index * length + at].store(dtype, data + at * size_of(dtype));
      }
      items.push_back({data, std::span(shape).subspan(1)});
    }
    function.run(items);
    for (int64_t at = 0; at < length; ++at) {
      result.elements.push_back(
          Scalar::load(result.dtype, items.back().data + at * size_of(result.dtype)));
    }
  }
  return result;
}

}  // namespace proa

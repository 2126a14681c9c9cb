#include "core/dtype.h"

#include <algorithm>

namespace proa {
namespace {

constexpr std::array<std::string_view, kDTypeCount> kNames{
    "bool",  "uint8",   "uint16",   "uint32",  "uint64",  "int8",      "int16",     "int32",
    "int64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};

}  // namespace

std::string to_text(DType dtype) { return std::string(kNames[static_cast<size_t>(dtype)]); }

std::optional<DType> dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

}  // namespace proa

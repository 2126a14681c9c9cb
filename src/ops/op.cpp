#include "ops/op.h"

#include <atomic>

namespace proa::ops {
namespace {

std::vector<Op>& table() {
  static std::vector<Op> ops;
  return ops;
}

std::atomic<DType> chosen_default_dtype = DType::Float32;

}  // namespace

std::span<const Op> op_table() { return table(); }

bool detail::add_op(const Op& op) {
  table().push_back(op);
  return true;
}

DType default_dtype() { return chosen_default_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  if (!is_float(dtype)) fail(ErrorKind::Type, "the default dtype must be a float, got {}", dtype);
  chosen_default_dtype = dtype;
}

}  // namespace proa::ops

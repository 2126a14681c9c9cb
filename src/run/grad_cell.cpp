#include "run/grad_cell.h"

#include <utility>

#include "run/own_ops.h"

namespace proa {

void add_to_cell(GradCell& cell, const Tensor& gradient) {
  const GradMode no_grad(false);
  // A half parameter may gather its gradient in float32.
  if (const DType wide = wide_of(gradient->dtype());
      wide != gradient->dtype() && cell.tensor && cell.tensor->dtype() == wide) {
    return add_to_cell(cell, converted(gradient, wide));
  }
  const auto is_alike = [&] {
    const Tensor& old = cell.tensor;
    return old && old->geometry.same_type(gradient->geometry) &&
           &old->device() == &gradient->device();
  };
  const auto is_replaceable = [&] {
    return !is_alike() || (cell.tensor->storage->is_lazy_zero() && cell.tensor->covers_storage());
  };
  const Tensor whole = is_replaceable() ? whole_copy(gradient) : gradient;
  // Asked again, since another thread may have come first during the copy.
  if (!is_replaceable()) return accumulate(cell.tensor, whole);
  if (is_alike()) {
    cell.tensor->storage->replace(whole->storage->buffer(), whole->storage->permutation());
  } else {
    whole->stop_gradient = false;  // As in Paddle.
    cell.tensor = whole;
  }
}

void add_to_cell(GradCell& cell, const Rows& rows) {
  const Tensor& zeros = rows.zeros;
  if (!cell.tensor || !cell.tensor->geometry.same_type(zeros->geometry)) add_to_cell(cell, zeros);
  cell.rows.push_back(rows);
  int64_t count = 0;
  for (const Rows& each : cell.rows) count += each.values->geometry.size[0];
  const bool is_seen = !cell.tensor.unique() || !cell.tensor->storage.unique();
  if (is_seen || !cell.tensor->storage->is_lazy_zero() || count > zeros->geometry.size[0]) {
    make_whole(cell);
  }
}

void make_whole(GradCell& cell) {
  const Tensor whole = cell.tensor;
  for (const Rows& rows : std::exchange(cell.rows, {})) accumulate_rows(whole, rows);
}

}  // namespace proa

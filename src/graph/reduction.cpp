// Reductions and scans: their rules and their builders.
#include <algorithm>

#include "graph/complex.h"
#include "graph/primitives.h"

namespace proa {
namespace {

using prim::select;

Value scan_back(const Value& x, Combine combine, int64_t axis) {
  return prim::flip(prim::scan(prim::flip(x, {axis}), combine, axis), {axis});
}

/// The product of the elements before each one.
Value product_before(const Value& x, int64_t axis) {
  Dims shift(x.rank());
  Dims crop(x.rank());
  shift[axis] = 1;
  crop[axis] = -1;
  return prim::scan(prim::pad(x, shift, crop, 1), Combine::Product, axis);
}

/// Each slope is the product of the other elements, which needs no division by one that may be 0.
Value product_gradient(const Value& x, const Ints& axes, const Value& grad) {
  Value slope = grad;
  Value rest = x;
  for (const int64_t axis : axes) {
    const Value after = prim::flip(product_before(prim::flip(rest, {axis}), axis), {axis});
    slope = slope * prim::conj(product_before(rest, axis) * after);
    rest = prim::reduce(rest, Combine::Product, {axis});
  }
  return slope;
}

/// Each slope is a sum of results divided by the element, with the first zero taken as a factor of
/// its own so that nothing divides by it. `spare_zeros` such factors make that many more orders of
/// derivative right where there are zeros.
Value running_product_gradient(const Value& x, int64_t axis, const Value& grad,
                               int spare_zeros = 1) {
  const Value zero = x == 0;
  const Value zeros = prim::scan(prim::cast(zero, DType::Int64), Combine::Sum, axis);
  const Value first_zero = zero & (zeros == 1);
  const Value rest = select(first_zero, 1, x);
  const Value products = prim::conj(prim::scan(rest, Combine::Product, axis));
  const Value factor =
      select(zeros == 0, 1, prim::scan(select(first_zero, x, 0), Combine::Sum, axis));
  const Value scaled = grad * prim::conj(factor);
  const Value others =
      spare_zeros > 0
          ? running_product_gradient(rest, axis, scaled, spare_zeros - 1)
          : scan_back(scaled * products, Combine::Sum, axis) / prim::conj(select(zero, 1, x));
  return select(first_zero, scan_back(grad * products, Combine::Sum, axis), others);
}

Value is_winner(const Value& x, const Value& out) { return (x == out) | prim::is_nan(x); }

}  // namespace

std::string Reduce::describe() const { return format("reduce {} {}", combine, axes); }

Type Reduce::infer(const Values& inputs) const {
  Type type = inputs[0].type();
  for (const int64_t axis : axes) type.shape.at(axis) = 1;
  return type;
}

Values Reduce::gradient(const Value& out, const Value& grad) const {
  const Value& x = out.input(0);
  if (combine == Combine::Sum) return {prim::expand(grad, x.shape())};
  if (combine == Combine::Product) return {product_gradient(x, axes, grad)};
  const Value wins = is_winner(x, out);
  return {select(wins, grad / prim::sum(prim::cast(wins, x.dtype()), axes), 0)};
}

std::string Scan::describe() const { return format("scan {} {}", combine, axes); }

Type Scan::infer(const Values& inputs) const {
  PROA_INVARIANT(axes[0] >= 0 && axes[0] < inputs[0].rank(), "axis {} of {}", axes[0],
                 inputs[0].shape());
  return inputs[0].type();
}

Values Scan::gradient(const Value& out, const Value& grad) const {
  const Value& x = out.input(0);
  const int64_t axis = axes[0];
  if (combine == Combine::Sum) return {scan_back(grad, Combine::Sum, axis)};
  if (combine == Combine::Product) return {running_product_gradient(x, axis, grad)};
  const Value places = select(is_winner(x, out), prim::positions(x.shape(), axis), 0);
  const Value winners = prim::scan(places, Combine::Max, axis);
  return {prim::scatter(prim::full_like(x, 0), axes, {winners}, grad, Combine::Sum)};
}

namespace prim {

Value reduce(const Value& x, Combine combine, const Ints& axes) {
  Ints sorted = axes;
  std::erase_if(sorted, [&](int64_t axis) { return x.shape().at(axis).is(1); });
  std::ranges::sort(sorted);
  if (sorted.empty()) return x;
  if (!is_complex(x.dtype())) return cast(make<Reduce>({widen(x)}, combine, sorted), x.dtype());
  if (combine == Combine::Sum)
    return on_parts(x, [&](const Value& part) { return sum(part, axes); });
  if (combine != Combine::Product) fail(ErrorKind::Runtime, "{} has no order", x.dtype());
  const Value product =
      polar_product(x, [&](const Value& part, Combine how) { return reduce(part, how, axes); });
  return with_gradient(product, {x}, [=](const Value& /*out*/, const Value& grad) {
    return Values{product_gradient(x, sorted, grad)};
  });
}

Value sum(const Value& x, const Ints& axes) { return reduce(x, Combine::Sum, axes); }

Value sum_to(const Value& x, const Shape& shape) {
  const int64_t added = x.rank() - std::ssize(shape);
  Ints axes = all_axes(x.rank());
  std::erase_if(axes, [&](int64_t axis) { return axis >= added && !shape[axis - added].is(1); });
  return squeeze(sum(x, axes), all_axes(added));
}

Value scan(const Value& x, Combine combine, int64_t axis) {
  if (x.dim(axis).is(1)) return x;
  if (!is_complex(x.dtype())) return cast(make<Scan>({widen(x)}, combine, Ints{axis}), x.dtype());
  const auto along = [&](const Value& part, Combine how) { return scan(part, how, axis); };
  if (combine == Combine::Sum) {
    return on_parts(x, [&](const Value& part) { return along(part, combine); });
  }
  if (combine != Combine::Product) fail(ErrorKind::Runtime, "{} has no order", x.dtype());
  return with_gradient(polar_product(x, along), {x}, [=](const Value& /*out*/, const Value& grad) {
    return Values{running_product_gradient(x, axis, grad)};
  });
}

}  // namespace prim
}  // namespace proa

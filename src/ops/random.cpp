// Tensors drawn from distributions.
#include "ops/random.h"

#include <numbers>

#include "graph/extern.h"
#include "ops/arithmetic.h"
#include "ops/manipulation.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/special.h"
#include "ops/unary.h"
#include "ops/views.h"

namespace proa::ops {

Seed own_seed_if(const Value& fixed, const Operand& own, const Seed& seed) {
  return {prim::select(fixed, as_scalar("seed", own, DType::UInt64), seed.key),
          prim::select(fixed, 0, seed.call)};
}

namespace {

using prim::cast;
using prim::select;
using MaybeDType = std::optional<DType>;

constexpr DType kDouble = DType::Float64;

DType checked_inexact(MaybeDType asked) {
  const DType dtype = asked.value_or(default_dtype());
  if (!is_inexact(dtype)) fail(ErrorKind::Runtime, "dtype must be float or complex, got {}", dtype);
  return dtype;
}

/// `draw(seed, real dtype)`, once, or once for each part of a complex dtype.
template <class Draw>
Value by_parts(const Seed& seed, DType dtype, const Draw& draw) {
  if (!is_complex(dtype)) return draw(seed, dtype);
  return prim::complex(draw(substream(seed, 3), real_of(dtype)),
                       draw(substream(seed, 4), real_of(dtype)));
}

/// An op's own seed counts unless it is 0.
Seed chosen(const Operand& own, const Seed& seed) {
  return own_seed_if(as_scalar("seed", own, DType::Bool), own, seed);
}

Value uniform(const Dims& shape, MaybeDType asked, const Operand& min, const Operand& max,
              const Operand& own_seed, const Seed& seed) {
  check_sizes("shape", shape);
  return by_parts(
      chosen(own_seed, seed), checked_inexact(asked), [&](const Seed& from, DType dtype) {
        const Value low = as_scalar("min", min, wide_of(dtype));
        const Value high = as_scalar("max", max, wide_of(dtype));
        const Value out =
            cast(low + random_uniform(from, shape, wide_of(dtype)) * (high - low), dtype);
        // Rounding can reach the end that is left out.
        return prim::detach(select(out == cast(high, dtype), cast(low, dtype), out));
      });
}
PROA_OP(uniform,
        "uniform(shape, dtype=None, min=0, max=1.0, seed=0, name=None, *, out=None, device=None, "
        "requires_grad=False)",
        "Uniform in [min, max). A `seed` other than 0 gives the same numbers on every call.");
PROA_OP(uniform, "_C_ops.uniform(shape, dtype, min, max, seed=0, device|place=None)", "`uniform`.");

Value uniform_in_place(Value& x, const Operand& min, const Operand& max, const Operand& own_seed,
                       const Seed& seed) {
  return x = uniform(x.shape(), x.dtype(), min, max, own_seed, seed);
}
PROA_OP(uniform_in_place, "Tensor.uniform_(x, min|from=0, max|to=1.0, seed=0, name=None)",
        "Fills `x` as `uniform` does.");

Value rand(const Dims& shape, MaybeDType dtype, const Seed& seed) {
  return uniform(shape, dtype, Operand::number(0), Operand::number(1), Operand::number(0), seed);
}
PROA_OP(rand,
        "rand(shape|size..., dtype=None, name=None, *, out=None, device=None, requires_grad=False, "
        "pin_memory=False)",
        "Uniform in [0, 1).");

Value rand_like(const Value& input, MaybeDType dtype, const Seed& seed) {
  return rand(input.shape(), dtype.value_or(input.dtype()), seed);
}
PROA_OP(rand_like, "rand_like(input, name=None, *, dtype=None, device=None, requires_grad=False)",
        "`rand`, with the shape and dtype of `input`.");

Value randn(const Dims& shape, MaybeDType asked, const Seed& seed) {
  check_sizes("shape", shape);
  const DType whole = checked_inexact(asked);
  return by_parts(seed, whole, [&](const Seed& from, DType dtype) {
    const Value part = random_normal(from, shape, wide_of(dtype));
    return cast(is_complex(whole) ? part * (std::numbers::sqrt2 / 2) : part, dtype);
  });
}
PROA_OP(randn,
        "randn standard_normal(shape|size..., dtype=None, name=None, *, out=None, device=None, "
        "requires_grad=False, pin_memory=False)",
        "Normal, with mean 0 and variance 1.");

Value randn_like(const Value& x, MaybeDType dtype, const Seed& seed) {
  return randn(x.shape(), dtype.value_or(x.dtype()), seed);
}
PROA_OP(randn_like,
        "randn_like(x|input, dtype=None, name=None, *, device=None, requires_grad=False)",
        "`randn`, with the shape and dtype of `x`.");

Value gaussian(const Dims& shape, const Operand& mean, const Operand& std, DType dtype,
               const Seed& seed) {
  const Value noise = randn(shape, wide_of(dtype), seed);
  return cast(noise * as_dtype(std, noise.dtype()) + as_dtype(mean, noise.dtype()), dtype);
}

Value normal(const Operand& mean, const Operand& std, const std::optional<Dims>& shape,
             const Seed& seed) {
  if (!mean.is_number || !std.is_number) {
    const DType dtype = (mean.is_number ? std : mean).value.dtype();
    return gaussian(broadcast_shapes(mean.value.shape(), std.value.shape()), mean, std, dtype,
                    seed);
  }
  require(shape.has_value(), "shape is needed when mean and std are numbers");
  const bool complex = is_complex(mean.value.dtype());
  return gaussian(*shape, mean, std, complex ? DType::Complex64 : default_dtype(), seed);
}
PROA_OP(normal, "normal(mean=0.0, std=1.0, shape|size=None, name=None, *, out=None)",
        "Normal. If `mean` or `std` is a tensor, they give the shape and the dtype.");

Value saved_gaussian(const Dims& shape, const Operand& mean, const Operand& std,
                     const Operand& own_seed, DType dtype, const Seed& seed) {
  const DType wide = wide_of(dtype);
  return gaussian(shape, as_scalar("mean", mean, wide), as_scalar("std", std, wide), dtype,
                  chosen(own_seed, seed));
}
PROA_OP(saved_gaussian, "_C_ops.gaussian(shape, mean, std, seed, dtype, device|place=None)",
        "`normal`.");

Value normal_in_place(Value& x, const Operand& mean, const Operand& std, const Seed& seed) {
  const DType wide = wide_of(x.dtype());
  return x = gaussian(x.shape(), as_scalar("mean", mean, wide), as_scalar("std", std, wide),
                      x.dtype(), seed);
}
PROA_OP(normal_in_place, "normal_(x, mean=0.0, std=1.0, name=None)",
        "Fills `x` from a normal distribution.", kMethod);

Value log_normal(const Operand& mean, const Operand& std, const std::optional<Dims>& shape,
                 const Seed& seed) {
  return prim::exp(normal(mean, std, shape, seed));
}
PROA_OP(log_normal, "log_normal(mean=1.0, std=2.0, shape=None, name=None)", "exp(normal(...)).");

Value log_normal_in_place(Value& x, const Operand& mean, const Operand& std, const Seed& seed) {
  Value wide = prim::widen(x);
  return x = cast(prim::exp(normal_in_place(wide, mean, std, seed)), x.dtype());
}
PROA_OP(log_normal_in_place, "log_normal_(x, mean=1.0, std=2.0, name=None)",
        "Fills `x` with exp(normal(mean, std)).", kMethod);

Value cauchy_in_place(Value& x, const Operand& loc, const Operand& scale, const Seed& seed) {
  check_float("x", x);
  const DType wide = wide_of(x.dtype());
  const Value angle = (random_uniform(seed, x.shape(), wide) - 0.5) * std::numbers::pi;
  const Value width = as_scalar("scale", scale, wide);
  const Value centre = checked_expand("loc", as_dtype(loc, wide), x.shape());
  return x = cast(prim::sin(angle) / prim::cos(angle) * width + centre, x.dtype());
}
PROA_OP(cauchy_in_place, "cauchy_(x, loc=0, scale=1, name=None)",
        "Fills `x` from the Cauchy distribution.", kMethod);

Value truncated_gaussian(const Dims& shape, const Operand& mean, const Operand& std,
                         const Operand& own_seed, const Operand& a, const Operand& b,
                         MaybeDType dtype, const Seed& seed) {
  check_sizes("shape", shape);
  const Value centre = as_scalar("mean", mean, kDouble);
  const Value width = as_scalar("std", std, kDouble) * std::numbers::sqrt2;
  const Value low = as_scalar("a", a, kDouble);
  const Value high = as_scalar("b", b, kDouble);
  prim::check(low <= high, low, ErrorKind::Value, "a is {}, above b");
  const Value from = prim::erf((low - centre) / width);
  const Value to = prim::erf((high - centre) / width);
  const Value p = from + random_uniform(chosen(own_seed, seed), shape, kDouble) * (to - from);
  const Value edge = prim::constant(1 - 0x1p-50, kDouble);
  const Value out =
      select(width == 0, centre, centre + inverse_erf(clamped(p, -edge, edge)) * width);
  return cast(clamped(out, low, high), checked_inexact(dtype));
}
PROA_OP(
    truncated_gaussian,
    "_C_ops.truncated_gaussian_random(shape, mean, std, seed, a, b, dtype=None, device|place=None)",
    "A normal distribution, cut to the values from `a` to `b`.");

Value integers(const Operand& low, const std::optional<Operand>& high, const Dims& shape,
               DType dtype, const Seed& seed) {
  check_sizes("shape", shape);
  const Value first = as_scalar("low", high ? low : Operand::number(0), DType::Int64);
  const Value end = as_scalar("high", high.value_or(low), DType::Int64);
  prim::check(first < end, end, ErrorKind::Value, "high must be above low, got {}");
  if (is_integer(dtype)) {
    prim::check((first >= Scalar::lowest(dtype)) & (end - 1 <= Scalar::highest(dtype)), end,
                ErrorKind::Value, "the range up to {} does not fit " + to_text(dtype));
  }
  const Value offset = random_below(seed, shape, cast(end - first, DType::UInt64));
  return cast(first + cast(offset, DType::Int64), dtype);
}

Value randint(const Operand& low, const std::optional<Operand>& high, const Dims& shape,
              MaybeDType dtype, const Seed& seed) {
  return integers(low, high, shape, dtype.value_or(DType::Int64), seed);
}
PROA_OP(randint, "randint(low=0, high=None, shape|size=[1], dtype=None, name=None)",
        "Uniform integers in [low, high), or in [0, low) if there is no `high`.");
PROA_OP(randint, "_C_ops.randint(low, high, shape, dtype='int64', device|place=None)",
        "`randint`.");

Value randint_like(const Value& x, const Operand& low, const std::optional<Operand>& high,
                   MaybeDType dtype, const Seed& seed) {
  return integers(low, high, x.shape(), dtype.value_or(x.dtype()), seed);
}
PROA_OP(randint_like, "randint_like(x|input, low=0, high=None, dtype=None, name=None)",
        "`randint`, with the shape and dtype of `x`.");

Value randperm(const Dim& n, DType dtype, const Seed& seed) {
  require(n >= 0, "n must not be negative, got {}", n);
  // Fisher and Yates's shuffle: each number in turn takes one of the places so far.
  const auto shuffle = [](std::span<const Item> items) {
    const auto* draws = reinterpret_cast<const double*>(items[0].data);
    auto* order = reinterpret_cast<int64_t*>(items[1].data);
    for (int64_t next = 0; next < items[0].shape[0]; ++next) {
      const auto place = static_cast<int64_t>(draws[next] * static_cast<double>(next + 1));
      order[next] = next;
      std::swap(order[next], order[place]);
    }
  };
  const Value order = make<Extern>(
      {random_uniform(seed, {1, n}, kDouble)}, std::string(kShuffle),
      [](const Values& inputs) { return Type{DType::Int64, inputs[0].shape()}; }, shuffle);
  return cast(prim::squeeze(order, {0}), dtype);
}
PROA_OP(randperm,
        "randperm(n, dtype='int64', name=None, *, out=None, device=None, requires_grad=False, "
        "pin_memory=False)",
        "The integers below `n`, in a random order.");
PROA_OP(randperm, "_C_ops.randperm(n, dtype='int64', device|place=None)", "`randperm`.");

Value coin_flips(const Value& x, const Operand& p, const Seed& seed) {
  check_float("x", x);
  const Value chance = checked_expand("p", as_dtype(p, wide_of(x.dtype())), x.shape());
  return cast(random_uniform(seed, x.shape(), chance.dtype()) < chance, x.dtype());
}

Value bernoulli(const Value& x, const std::optional<Operand>& p, const Seed& seed) {
  check_float("x", x);
  const Value chance = p ? as_dtype(*p, wide_of(x.dtype())) : prim::widen(x);
  prim::check((chance >= 0) & (chance <= 1), chance, ErrorKind::Index,
              "a probability must be from 0 to 1, got {}");
  return coin_flips(x, chance, seed);
}
PROA_OP(bernoulli, "bernoulli _C_ops.bernoulli(x|input, p=None, name=None)",
        "Ones and zeros, with `x`, or else `p`, as the probability of a one.", kMethod);

Value bernoulli_in_place(Value& x, const Operand& p, const Seed& seed) {
  return x = p.is_number ? bernoulli(x, p, seed) : coin_flips(x, p, seed);
}
PROA_OP(
    bernoulli_in_place, "bernoulli_(x, p=0.5, name=None)",
    "Fills `x` with ones, at probability `p`, and zeros. A tensor `p` counts as clipped to [0, 1].",
    kMethod);

Value random_exponential(const Seed& seed, const Shape& shape, DType dtype) {
  return -prim::log1p(-random_uniform(seed, shape, dtype));
}

Value exponential_in_place(Value& x, const Operand& lam, const Seed& seed) {
  check_float("x", x);
  const Value rate = as_scalar("lam", lam, wide_of(x.dtype()));
  prim::check(rate > 0, rate, ErrorKind::Value, "lam must be positive, got {}");
  return x = cast(random_exponential(seed, x.shape(), rate.dtype()) / rate, x.dtype());
}
PROA_OP(exponential_in_place,
        "Tensor.exponential_ _C_ops.exponential_(x, lam|lambd=1.0, name=None)",
        "Fills `x` from the exponential distribution of rate `lam`.");

Value geometric_in_place(Value& x, const Operand& probs, const Seed& seed) {
  check_float("x", x);
  const Value chance = checked_expand("probs", as_dtype(probs, wide_of(x.dtype())), x.shape());
  prim::check((chance > 0) & (chance <= 1), chance, ErrorKind::Value,
              "probs must be above 0 and at most 1, got {}");
  return x = cast(random_exponential(seed, x.shape(), chance.dtype()) / -prim::log1p(-chance),
                  x.dtype());
}
PROA_OP(
    geometric_in_place, "geometric_(x, probs, name=None)",
    "Fills `x` with waiting times, not rounded, whose ceilings count the trials up to a success.",
    kMethod);

/// For each of `points`, how many of the same row's `edges` are not above it.
Value edges_passed(const Value& edges, const Value& points) {
  const int64_t last = edges.rank() - 1;
  const Value both = prim::concat({edges, points}, last);
  const Value order = prim::arg_sort(both, both.dim(last), false);
  const Value passed = prim::scan(cast(order < edges.dim(last), DType::Int64), Combine::Sum, last);
  const Value unsorted =
      prim::scatter(prim::full_like(order, 0), {last}, {order}, passed, Combine::Replace);
  return prim::slice(unsorted, last, {edges.dim(last), points.dim(last)});
}

Value multinomial(const Value& x, const Dim& num_samples, bool replacement, const Seed& seed) {
  check_float("x", x);
  check_rank("x", x, 1, 2);
  require(num_samples > 0, "num_samples must be positive, got {}", num_samples);
  const int64_t last = x.rank() - 1;
  const Dim needed = replacement ? Dim(1) : num_samples;
  require(x.dim(last) >= needed, "x needs {} categories, got shape {}", needed, x.shape());
  const Value weights = prim::detach(cast(x, kDouble));
  prim::check((weights >= 0) & is_finite(weights), weights, ErrorKind::Value,
              "weights must be finite and not negative, got {}");
  const Value possible = prim::sum(cast(weights > 0, DType::Int64), {last});
  prim::check(possible >= needed, possible, ErrorKind::Value,
              "a row of x has {} positive weights, and needs {}", {needed});
  if (replacement && guard(num_samples != 1)) {
    const Value edges = prim::scan(weights, Combine::Sum, last);
    const Value total = prim::slice(edges, last, {x.dim(last) - 1, 1});
    const Shape shape = spliced(x.shape(), last, x.rank(), {num_samples});
    return edges_passed(edges, random_uniform(seed, shape, kDouble) * total);
  }
  // Each category waits an exponential time, at its weight's rate, and the first to arrive win.
  const Value wait = random_exponential(seed, x.shape(), kDouble);
  return prim::arg_sort(select(weights > 0, weights / wait, -1), num_samples, true);
}
PROA_OP(multinomial,
        "multinomial _C_ops.multinomial(x|input, num_samples=1, replacement=False, name=None, *, "
        "out=None)",
        "Draws positions from each row of `x`, in proportion to its weights.", kMethod);

}  // namespace
}  // namespace proa::ops

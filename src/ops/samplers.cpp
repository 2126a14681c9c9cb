// Distributions with no simple inverse. A kernel cannot loop until it succeeds, so each sampler
// makes enough proposals that all fail less than once in 10^8 draws, and then takes a central
// value.
#include "ops/check.h"
#include "ops/promotion.h"
#include "ops/random.h"
#include "ops/special.h"
#include "ops/unary.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::cast;
using prim::select;
using Function = std::function<Value(const Value&)>;

constexpr DType kDouble = DType::Float64;

/// The first of the `proposals` along axis 0 that is `accepted`, or else `mode`. A kernel leaves
/// out the later ones once no lane wants them.
Value first_accepted(const Value& proposals, const Value& accepted, const Value& mode) {
  Value chosen = mode;
  for (int64_t turn = guard_value(proposals.dim(0)); turn-- > 0;) {
    const auto at = [&](const Value& x) {
      return prim::squeeze(prim::slice(x, 0, {turn, 1}), {0});
    };
    chosen = select(at(accepted), at(proposals), chosen);
  }
  return prim::detach(chosen);
}

/// Marsaglia and Tsang's method: the cube of a normal number, which passes 95 times in 100.
Value standard_gamma(const Value& x, const Seed& seed) {
  check_float("x", x);
  const Value alpha = prim::detach(prim::widen(x));
  prim::check(alpha >= 0, alpha, ErrorKind::Value, "x must not be negative, got {}");
  const DType dtype = alpha.dtype();
  const Shape tries = spliced(x.shape(), 0, 0, {7});
  const Value mode = select(alpha < 1, alpha + 1, alpha) - 1.0 / 3;
  const Value normal = random_normal(seed, tries, dtype);
  const Value step = normal / prim::sqrt(mode * 9);
  const Value growth = step * (3 + step * (3 + step));
  const Value log_chance = normal * normal * 0.5 + mode * (prim::log1p(step) * 3 - growth);
  const Value accepted = random_uniform(substream(seed, 3), tries, dtype) < prim::exp(log_chance);
  const Value draw = first_accepted(mode * (1 + step) * (1 + step) * (1 + step), accepted, mode);
  // A shape under 1 is that of one more, times a power of a uniform number.
  const Value shrink = prim::pow(random_uniform(substream(seed, 4), x.shape(), dtype), 1 / alpha);
  return cast(select(alpha < 1, draw * shrink, draw), x.dtype());
}
PROA_OP(standard_gamma, "standard_gamma _C_ops.standard_gamma(x, name=None)",
        "Draws from the gamma distributions of shape `x` and scale 1.");

/// Gamma draws over their sum. They are held as logarithms, since small shapes underflow.
Value dirichlet(const Value& alpha, const Seed& seed) {
  check_float("alpha", alpha);
  require(alpha.rank() > 0, "alpha must have at least 1 axis, got shape []");
  const Value a = prim::detach(prim::widen(alpha));
  prim::check(a > 0, a, ErrorKind::Value, "alpha must be positive, got {}");
  const Value shrink = prim::log1p(-random_uniform(substream(seed, 5), a.shape(), a.dtype())) / a;
  const Value logs = prim::materialize(prim::log(standard_gamma(a + 1, seed)) + shrink);
  const Ints last{a.rank() - 1};
  const Value draws = prim::exp(logs - prim::reduce(logs, Combine::Max, last));
  return cast(draws / prim::sum(draws, last), alpha.dtype());
}
PROA_OP(dirichlet, "_C_ops.dirichlet(alpha)",
        "Draws shares that add up to 1 along the last axis, with the concentrations `alpha`.");

/// Proportional to the Poisson distribution's chance of `k`.
Value poisson_weight(const Value& k, const Value& mean) {
  const Value next = k + 1;
  const Value excess = mean - next;
  return prim::exp(k * prim::log1p(excess / next) - excess - stirling_rest(next, 3)) /
         prim::sqrt(next);
}

/// A binomial distribution, for a chance up to a half; with a chance of 0, Poisson's.
struct Counts {
  Value mean;
  Value chance;
  Value chance_of_none;
  /// Proportional to the chance of a count.
  Function weight;

  /// Walks up the distribution function, which for a mean under 10 reaches 1 in these steps.
  Value by_inversion(const Seed& seed) const {
    Value rest = random_uniform(seed, mean.shape(), kDouble);
    Value mass = chance_of_none;
    Value count = prim::full_like(mean, 0);
    const Value odds = 1 / (1 - chance);
    for (int k = 0; k < 40; ++k) {
      rest = rest - mass;
      mass = mass * ((mean - chance * k) * odds * (1.0 / (k + 1)));
      count = count + cast((rest >= 0) & (mass > 0), kDouble);
    }
    return count;
  }

  /// Hormann's transformed rejection, which for a mean of 10 or more passes 7 times in 10.
  Value by_rejection(const Seed& seed) const {
    const Shape tries = spliced(mean.shape(), 0, 0, {16});
    const Value spread = prim::sqrt(mean * (1 - chance));
    const Value b = 1.15 + 2.53 * spread;
    const Value a = 0.0248 * b + 0.01 * chance - 0.0873;
    const Value mode = prim::floor(mean + chance);
    const Value height = (2.83 + 5.1 / b) * spread * weight(mode);
    const Value u = random_uniform(substream(seed, 1), tries, kDouble) - 0.5;
    const Value edge = 1 / (0.5 - prim::abs(u));
    const Value k = prim::floor((2 * a * edge + b) * u + mean + 0.5);
    const Value level = cast(random_uniform(substream(seed, 2), tries), kDouble) * height;
    return first_accepted(k, (k >= 0) & (level < weight(k) * (a * edge * edge + b)), mode);
  }

  Value draw(const Seed& seed) const {
    return prim::detach(select(mean < 10, by_inversion(seed), by_rejection(seed)));
  }
};

Value poisson(const Value& x, const Seed& seed) {
  check_float("x", x);
  const Value mean = cast(x, kDouble);
  prim::check(mean >= 0, mean, ErrorKind::Value, "x must not be negative, got {}");
  const Counts counts{mean, prim::constant(0, kDouble), prim::exp(-mean),
                      [&](const Value& k) { return poisson_weight(k, mean); }};
  return with_slope(cast(counts.draw(seed), x.dtype()), x,
                    [](const Value& out) { return prim::full_like(out, 0); });
}
PROA_OP(poisson, "poisson _C_ops.poisson(x|input, name=None)",
        "Draws from the Poisson distributions of mean `x`. The gradient is 0.");

Value binomial(const Value& count, const Value& prob, const Seed& seed) {
  check_real("count", count);
  check_float("prob", prob);
  const Value n = prim::floor(cast(count, kDouble));
  const Value p = cast(prob, kDouble);
  prim::check(n >= 0, n, ErrorKind::Value, "count must not be negative, got {}");
  prim::check((p >= 0) & (p <= 1), p, ErrorKind::Value, "prob must be from 0 to 1, got {}");
  const Value rarer = prim::minimum(p, 1 - p);
  const Value mean = n * rarer;
  // Successes and failures are two Poisson counts, given their sum.
  const Counts counts{mean, rarer, prim::exp(n * prim::log1p(-rarer)), [&](const Value& k) {
                        return select(k > n, 0,
                                      poisson_weight(k, mean) * poisson_weight(n - k, n - mean));
                      }};
  const Value drawn = counts.draw(seed);
  return cast(select(p > 0.5, n - drawn, drawn), DType::Int64);
}
PROA_OP(binomial, "binomial _C_ops.binomial(count, prob, name=None)",
        "How many of `count` trials succeed, each with chance `prob`, as int64.");

/// One number for each of `rows` rows. A row with a seed of its own draws from that alone.
Value row_uniforms(const Dim& rows, const std::optional<Value>& own, const Seed& seed) {
  if (!own) return random_uniform(seed, {rows, 1});
  require(own->numel() == rows, "topp_seed must have {} elements, got shape {}", rows,
          own->shape());
  const Value keys = cast(prim::reshape(*own, {rows, 1}), DType::UInt64);
  return random_uniform({keys, prim::constant(0, DType::UInt64)}, {1, 1});
}

Results saved_top_p(const Value& x, const Value& ps, const std::optional<Value>& threshold,
                    const std::optional<Value>& topp_seed, const Operand& own_seed, const Dim& k,
                    const std::string& mode, const Seed& seed) {
  check_float("x", x);
  check_rank("x", x, 2);
  const bool truncated = checked_choice("mode", mode, {"truncated", "non-truncated"}) == 0;
  const Dim rows = x.dim(0), size = x.dim(1);
  require(size > 0, "x has no categories, got shape {}", x.shape());
  require(guard(k >= 0) && guard(k <= size), "k must be from 0 to {}, got {}", size, k);
  const auto per_row = [&](std::string_view name, const Value& given) {
    require(given.numel() == rows, "{} must have {} elements, got shape {}", name, rows,
            given.shape());
    return cast(prim::reshape(given, {rows, 1}), wide_of(x.dtype()));
  };
  const Value order = prim::arg_sort(x, size, true);
  const Value sorted = prim::detach(prim::gather(x, {1}, {order}));
  const Value weights = prim::widen(sorted);
  const Value edges = prim::scan(weights, Combine::Sum, 1);
  const Value top = per_row("ps", ps);
  Value kept = edges - weights < top;
  if (threshold) kept = kept & (weights >= per_row("threshold", *threshold));
  const Value mass = prim::reduce(select(kept, edges, 0), Combine::Max, {1});
  const Seed source = own_seed_if(as_scalar("seed", own_seed, DType::Int64) >= 0, own_seed, seed);
  const Value point = cast(row_uniforms(rows, topp_seed, source), mass.dtype()) *
                      (truncated ? prim::minimum(mass, top) : mass);
  const Value rank = prim::sum(cast(edges < point, DType::Int64), {1});
  return Results::tuple({prim::gather(sorted, {1}, {rank}), prim::gather(order, {1}, {rank}),
                         prim::slice(sorted, 1, {0, k}), prim::slice(order, 1, {0, k})});
}
PROA_OP(
    saved_top_p,
    "_C_ops.top_p_sampling(x, ps, threshold=None, topp_seed=None, seed=-1, k=0, mode='truncated')",
    "`top_p_sampling`, with all four results.");

Results top_p_sampling(const Value& x, const Value& ps, const std::optional<Value>& threshold,
                       const std::optional<Value>& topp_seed, const Operand& own_seed, const Dim& k,
                       const std::string& mode, bool return_top, const Seed& seed) {
  Results results = saved_top_p(x, ps, threshold, topp_seed, own_seed, k, mode, seed);
  results.values.resize(return_top ? 4 : 2);
  return results;
}
PROA_OP(top_p_sampling,
        "top_p_sampling(x, ps, threshold=None, topp_seed=None, seed=-1, k=0, mode='truncated', "
        "return_top=False, name=None)",
        "Draws a place from each row of probabilities, among the likeliest that add up to `ps` and "
        "reach `threshold`. 'truncated' cuts the last one's share at `ps`. Gives the probability "
        "and the place; with `return_top`, the `k` largest and their places too.",
        kMethod);

}  // namespace
}  // namespace proa::ops

// Attention that never stores its scores, for the ops that say which keys each query sees.
#pragma once

#include "graph/prim.h"
#include "ops/argument.h"

namespace proa::ops {

/// The scores of some queries with the first so many keys. The heads that share a key have their
/// queries end to end, so the shape is [batch, key heads, group * queries, keys].
struct Patch {
  Range queries;
  Dim group;
  Shape shape;

  /// The step of each row's query and of each column's key, as int32.
  Value query_steps() const;
  Value key_steps() const;
  /// Its part of `x`, which broadcasts to [batch, heads or key heads, queries, keys], except that
  /// each of its rows serves `span` queries.
  Value of(const Value& x, int64_t span = 1) const;
};

/// softmax(query @ key.T * scale + bias) @ value, for each head of [batch, steps, heads, features].
struct Attention {
  Value query, key, value;
  /// By default, 1 / sqrt(features).
  std::optional<double> scale;
  /// Added to the scores, if it is defined. It has four axes.
  Value bias;
  /// A query sees a key if all of these say so. Each call must build its result anew.
  std::vector<std::function<Value(const Patch&)>> masks;
  /// If given, a query sees no key more than so many steps after its own.
  std::optional<Dim> lead;
  /// Whether a query that sees no key gives zeros, and not NaN.
  bool may_be_blind = false;
  /// If not zero, the scores go through a tanh with this bound.
  double softcap = 0;
  double dropout = 0;
  Seed seed;

  /// The log-sum-exp of the scores is [batch, heads, queries], and has no gradient. The weights are
  /// [batch, heads, queries, keys].
  enum class Extra : uint8_t { None, LogSumExp, Weights };
  /// Raises unless the operands have this rank and fit each other.
  void check(int64_t rank, bool enable_gqa = true) const;
  /// The result, and the extra.
  Values results(Extra extra = Extra::None) const;
};

}  // namespace proa::ops

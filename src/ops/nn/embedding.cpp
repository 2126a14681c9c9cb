// From integer ids to rows: embeddings, one-hot codes and masks.
#include "ops/check.h"
#include "ops/op.h"
#include "ops/reduction.h"

namespace proa::ops {
namespace {

using prim::select;

Value with_last_axis(const Value& x) { return prim::unsqueeze(x, x.rank()); }

/// A column that says how many of the `used` among `ids` name each row of `table`.
Value row_uses(const Value& table, const Value& ids, const Value& used) {
  const Value none = prim::full({table.dim(0), 1}, 0, DType::Int64);
  return prim::scatter(none, {0}, {ids}, prim::cast(used, DType::Int64), Combine::Sum);
}

/// `table`, with each of the `chosen` rows scaled down to a norm of at most `max_norm`.
Value renormed(const Value& table, const Value& chosen, double max_norm, double norm_type) {
  const Value wide = prim::widen(table);
  const Value norm = p_norm(wide, norm_type, {1});
  const Value scaled = prim::cast(wide * (max_norm / (norm + 1e-7)), table.dtype());
  return prim::detach(select(chosen & (norm > max_norm), scaled, table));
}

Value embedding(const Value& x, Value& weight, std::optional<int64_t> padding_idx,
                std::optional<double> max_norm, double norm_type, bool /*sparse*/,
                bool scale_grad_by_freq) {
  check_integer("x", x);
  check_rank("weight", weight, 2);
  const Dim rows = weight.dim(0);
  const Value given = prim::cast(prim::reshape(x, {x.numel(), 1}), DType::Int64);
  // Paddle reads -1 as padding, whatever padding_idx is.
  const Value named = given != -1;
  prim::check((given >= -1) & (given < rows), given, ErrorKind::Value,
              "x holds {}, which is out of range for a table of {} rows", {rows});
  const Value ids = prim::maximum(given, 0);
  Value used = named;
  if (padding_idx) {
    require(guard(*padding_idx >= -rows) && guard(*padding_idx < rows),
            "padding_idx must be from {} to {}, got {}", -rows, rows - 1, *padding_idx);
    used = used & (given != (*padding_idx < 0 ? rows + *padding_idx : Dim(*padding_idx)));
  }
  Shape shape = x.shape();
  shape.push_back(weight.dim(1));
  if (guard(rows == 0)) return prim::full(shape, 0, weight.dtype());

  Value table = weight;
  const Value uses = row_uses(table, ids, named);
  if (max_norm) {
    check_float("weight", weight);
    weight = renormed(table, uses > 0, *max_norm, norm_type);
  }
  if (max_norm || scale_grad_by_freq) {
    table = prim::with_gradient(weight, {table}, [=](const Value&, const Value& grad) -> Values {
      return {scale_grad_by_freq ? grad / prim::cast(prim::maximum(uses, 1), grad.dtype()) : grad};
    });
  }
  return prim::reshape(select(used, prim::gather(table, {0}, {ids}), 0), shape);
}
PROA_OP(embedding,
        "nn.functional.embedding(x|input, weight, padding_idx=None, max_norm=None, norm_type=2.0, "
        "sparse=False, scale_grad_by_freq=False, name=None)",
        "The rows of `weight` that `x` names, or zeros for `padding_idx` and for -1. With "
        "`max_norm`, those rows of `weight` are first scaled down to that norm, in place. With "
        "`sparse`, SGD, Adagrad and a lazy Adam take time only for the rows that were read."
        R"(

>>> table = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]])
>>> F.embedding(paddle.to_tensor([1, 0]), table, padding_idx=0).tolist()
[[3.0, 4.0], [0.0, 0.0]]
)",
        kKeepsLod);

template <bool kScaleGradient>
Value saved_embedding(const Value& x, Value weight, int64_t padding_idx, bool sparse) {
  return embedding(x, weight, padding_idx == -1 ? std::nullopt : std::optional(padding_idx),
                   std::nullopt, 2, sparse, kScaleGradient);
}
PROA_OP(saved_embedding<false>, "_C_ops.embedding(x, weight, padding_idx=-1, sparse=False)",
        "`embedding`, where a `padding_idx` of -1 names no row.");
PROA_OP(saved_embedding<true>,
        "_C_ops.embedding_with_scaled_gradient(x, weight, padding_idx=-1, sparse=False)",
        "The same, with `scale_grad_by_freq`.");

/// The greatest element of `x` as a size, or 0 if that is greater.
Dim greatest_size(const Value& x) {
  const Value top = prim::reshape(prim::reduce(x, Combine::Max, all_axes(x.rank())), {});
  return prim::read_size(prim::maximum(prim::cast(top, DType::Int64), 0));
}

Value one_hot(const Value& x, const Dim& num_classes) {
  check_integer("x", x);
  require(num_classes >= -1, "num_classes must be -1 or more, got {}", num_classes);
  const Value ids = prim::cast(x, DType::Int64);
  const Dim count = num_classes.is(-1) ? greatest_size(ids + 1) : num_classes;
  const Value checked = checked_index("x", ids, count, Negatives::Refused, ErrorKind::Value);
  return prim::cast(with_last_axis(checked) == prim::iota(count), DType::Float32);
}
PROA_OP(one_hot, "nn.functional.one_hot _C_ops.one_hot(x|input, num_classes=-1, name=None)",
        "A new last axis of float32 zeros, with a 1 at the position that `x` holds. By default it "
        "is just long enough."
        R"(

>>> F.one_hot(paddle.to_tensor([2, 0]), num_classes=3).tolist()
[[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
)",
        kKeepsLod);

Value sequence_mask(const Value& x, const std::optional<Dim>& maxlen, DType dtype) {
  check_real("x", x);
  const Dim count = maxlen && guard(*maxlen >= 0) ? *maxlen : greatest_size(x);
  const Value lengths = prim::cast(is_float(x.dtype()) ? prim::ceil(x) : x, DType::Int64);
  return prim::cast(prim::iota(count) < with_last_axis(lengths), dtype);
}
PROA_OP(sequence_mask, "nn.functional.sequence_mask(x, maxlen=None, dtype='int64', name=None)",
        "A new last axis that starts with as many ones as `x` says, then has zeros. By default it "
        "is as long as the longest.");
PROA_OP(sequence_mask, "_C_ops.sequence_mask(x, max_len, out_dtype)", "`sequence_mask`.");

Value label_smooth(const Value& label, const std::optional<Value>& prior_dist, double epsilon) {
  check_float("label", label);
  require(label.rank() > 0, "label must have at least 1 axis");
  require(epsilon >= 0 && epsilon <= 1, "epsilon must be from 0 to 1, got {}", epsilon);
  const Dim classes = label.dim(-1);
  const DType dtype = wide_of(label.dtype());
  Value prior = 1 / prim::size_value(classes, dtype);
  if (prior_dist) {
    require(prior_dist->numel() == classes, "prior_dist must hold {} values, got shape {}", classes,
            prior_dist->shape());
    prior = prim::cast(prim::reshape(*prior_dist, {classes}), dtype);
  }
  return prim::cast(prim::fma(prim::widen(label), 1 - epsilon, prior * epsilon), label.dtype());
}
PROA_OP(label_smooth,
        "nn.functional.label_smooth _C_ops.label_smooth(label, prior_dist=None, epsilon=0.1, "
        "name=None)",
        "(1 - epsilon) * label + epsilon * prior_dist, which is uniform by default.");

}  // namespace
}  // namespace proa::ops

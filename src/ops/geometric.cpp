// Graphs as lists of edges: passing messages along them, sampling them and renumbering their nodes.
#include <algorithm>

#include "ops/detection/boxes.h"
#include "ops/gather.h"
#include "ops/op.h"
#include "ops/promotion.h"
#include "ops/random.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

using prim::cast;
using prim::select;
using MaybeValue = std::optional<Value>;

/// Saved ops spell their choices in capitals.
size_t choice_of(std::string_view name, std::string word,
                 std::initializer_list<std::string_view> choices) {
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  return checked_choice(name, word, choices);
}

/// A vector of integers, as int64. A column counts as one.
Value id_list(std::string_view name, const Value& ids) {
  check_integer(name, ids);
  require(ids.rank() == 1 || (ids.rank() == 2 && guard(ids.dim(1) == 1)),
          "{} must be a vector or a column, got shape {}", name, ids.shape());
  return cast(ravel(ids), DType::Int64);
}

Value checked_ids(std::string_view name, const Value& ids, const Dim& size) {
  return checked_index(name, id_list(name, ids), size, Negatives::Refused);
}

void check_edges(std::string_view name, const Value& x, const Dim& edges) {
  require(x.dim(0) == edges, "{} must have {} rows, got shape {}", name, edges, x.shape());
}

Value checked_rows(std::string_view name, const Value& x) {
  check_real(name, x);
  check_rank(name, x, 1, INT64_MAX);
  if (x.dtype() == DType::Bool) fail(ErrorKind::Runtime, "{} must hold numbers, got bool", name);
  return prim::widen(x);
}

Value rows_at(std::string_view name, const Value& x, std::string_view index_name,
              const Value& index) {
  const Value rows = checked_rows(name, x);
  return pick(rows, 0, {checked_ids(index_name, index, x.dim(0))});
}

/// `size` rows, each of which reduces the `messages` that name it. One that has none holds zeros.
Value received(const Value& messages, const Value& targets, const Dim& size,
               const std::string& reduce_op) {
  const size_t choice = choice_of("reduce_op", reduce_op, {"sum", "mean", "max", "min"});
  const Combine combine =
      std::array{Combine::Sum, Combine::Sum, Combine::Max, Combine::Min}[choice];
  const Value none = prim::full(spliced(messages.shape(), 0, 1, {size}),
                                identity(combine, messages.dtype()), messages.dtype());
  const Value total = place(none, 0, {targets}, messages, combine);
  if (choice == 0) return total;
  const Value count =
      prim::reshape(tally(targets, size), spliced(Shape(total.rank(), 1), 0, 1, {size}));
  if (combine != Combine::Sum) return select(count > 0, total, 0);
  const Value divisor = prim::maximum(count, 1);
  if (is_inexact(total.dtype())) return total / cast(divisor, total.dtype());
  const Value whole = cast(total, DType::Int64);
  return prim::sign(whole) * (prim::abs(whole) / divisor);
}

Value segment_pool(const Value& x, const Value& segment_ids, const std::string& pooltype) {
  const Value rows = checked_rows("data", x);
  const Value ids = checked_ids("segment_ids", segment_ids, INT32_MAX);
  check_edges("segment_ids", ids, x.dim(0));
  const Value size = prim::maximum(prim::reduce(ids + 1, Combine::Max, {0}), 0);
  return cast(received(rows, ids, prim::read_size(prim::reshape(size, {})), pooltype), x.dtype());
}
PROA_OP(segment_pool, "_C_ops.segment_pool(x, segment_ids, pooltype='SUM')",
        "`segment_sum` or one of its kin.");

template <size_t kChoice>
Value segment(const Value& data, const Value& segment_ids) {
  return segment_pool(data, segment_ids, std::array{"sum", "mean", "max", "min"}[kChoice]);
}
PROA_OP(segment<0>, "geometric.segment_sum(data, segment_ids, name=None)",
        "Row i is the sum of the rows of `data` whose id is i, or zeros if there are none."
        R"(

>>> rows, segments = paddle.to_tensor([1.0, 2.0, 4.0]), paddle.to_tensor([0, 0, 1])
>>> paddle.geometric.segment_sum(rows, segments).tolist()
[3.0, 4.0]
)");
PROA_OP(segment<1>, "geometric.segment_mean(data, segment_ids, name=None)",
        "As `segment_sum`, with their mean.");
PROA_OP(segment<2>, "geometric.segment_max(data, segment_ids, name=None)",
        "As `segment_sum`, with their maximum.");
PROA_OP(segment<3>, "geometric.segment_min(data, segment_ids, name=None)",
        "As `segment_sum`, with their minimum.");

/// Rows broadcast against each other, and have at least one axis.
Value message(const Value& x, const Value& y, const std::string& message_op) {
  const size_t choice = choice_of("message_op", message_op, {"add", "sub", "mul", "div"});
  if (choice == 3) check_float("x", x);
  const int64_t rank = std::max({x.rank(), y.rank(), int64_t{2}});
  const auto aligned = [&](const Value& rows) {
    return prim::reshape(rows, spliced(rows.shape(), 1, 1, Shape(rank - rows.rank(), 1)));
  };
  const Value a = aligned(x), b = aligned(y);
  return choice == 0 ? a + b : choice == 1 ? a - b : choice == 2 ? a * b : a / b;
}

Value delivered(const Value& messages, const Value& x, const Value& dst_index,
                const std::string& reduce_op, const std::optional<Dims>& out_size) {
  const Dims asked = out_size.value_or(Dims{0});
  require(asked.size() == 1, "out_size must be one number, got {}", asked);
  const Dim size = guard(asked[0] > 0) ? asked[0] : x.dim(0);
  const Value targets = checked_ids("dst_index", dst_index, size);
  check_edges("dst_index", targets, messages.dim(0));
  return cast(received(messages, targets, size, reduce_op), x.dtype());
}

Value send_u_recv(const Value& x, const Value& src_index, const Value& dst_index,
                  const std::string& reduce_op, const std::optional<Dims>& out_size) {
  return delivered(rows_at("x", x, "src_index", src_index), x, dst_index, reduce_op, out_size);
}
PROA_OP(send_u_recv,
        "geometric.send_u_recv _C_ops.send_u_recv(x, src_index, dst_index, reduce_op='sum', "
        "out_size=None, name=None)",
        "Sends rows of `x` along edges. Each of `out_size` nodes, or else of those of `x`, takes "
        "the 'sum', 'mean', 'max' or 'min' of what reaches it, or zeros.");

Value send_ue_recv(const Value& x, const Value& y, const Value& src_index, const Value& dst_index,
                   const std::string& message_op, const std::string& reduce_op,
                   const std::optional<Dims>& out_size) {
  check_same_dtype("x", x, "y", y);
  const Value sent = rows_at("x", x, "src_index", src_index), by_edge = checked_rows("y", y);
  check_edges("y", y, sent.dim(0));
  return delivered(message(sent, by_edge, message_op), x, dst_index, reduce_op, out_size);
}
PROA_OP(send_ue_recv,
        "geometric.send_ue_recv _C_ops.send_ue_recv(x, y, src_index, dst_index, message_op='add', "
        "reduce_op='sum', out_size=None, name=None)",
        "`send_u_recv`, where each message meets its edge's row of `y` by 'add', 'sub', 'mul' or "
        "'div'.");

Value send_uv(const Value& x, const Value& y, const Value& src_index, const Value& dst_index,
              const std::string& message_op) {
  check_same_dtype("x", x, "y", y);
  const Value from = rows_at("x", x, "src_index", src_index);
  const Value to = rows_at("y", y, "dst_index", dst_index);
  check_edges("dst_index", dst_index, from.dim(0));
  return cast(message(from, to, message_op), x.dtype());
}
PROA_OP(
    send_uv,
    "geometric.send_uv _C_ops.send_uv(x, y, src_index, dst_index, message_op='add', name=None)",
    "For each edge, its source's row of `x` with its target's of `y`, by 'add', 'sub', 'mul' or "
    "'div'.");

Value at(const Value& values, const Value& places) { return prim::gather(values, {0}, {places}); }

/// The inverse of the permutation `order`.
Value ranks_in(const Value& order) {
  return prim::scatter(prim::full_like(order, 0), {0}, {order}, prim::iota(order.dim(0)),
                       Combine::Replace);
}

/// Paddle's two buffers only speed up its hash table.
Results reindex_heter_graph(const Value& x, const Values& neighbors, const Values& count,
                            const MaybeValue& /*value_buffer*/,
                            const MaybeValue& /*index_buffer*/) {
  require(!count.empty() && count.size() == neighbors.size(),
          "neighbors and count must each hold a tensor for each kind of edge, got {} and {}",
          neighbors.size(), count.size());
  Values lists{id_list("x", x)}, counts;
  for (const Value& each : neighbors) lists.push_back(id_list("neighbors", each));
  for (const Value& each : count) counts.push_back(checked_ids("count", each, INT32_MAX));
  const Value nodes = prim::concat(lists, 0), runs = prim::concat(counts, 0);
  const Dim centres = x.dim(0), total = nodes.dim(0), edges = total - centres;
  require(runs.dim(0) % max(centres, 1) == 0,
          "count must hold a number for each of {} nodes, got {}", centres, runs.dim(0));
  const Value sum = prim::sum(runs, {0});
  prim::check(sum == edges, sum, ErrorKind::Value,
              "count adds up to {}, and there are {} neighbors", {edges});

  // The sort is stable, so each run of equal nodes starts with the one that came first.
  const Value places = prim::iota(total), order = prim::arg_sort(nodes, total, false);
  const Value sorted = at(nodes, order);
  const Value starts = select(sorted != at(sorted, prim::maximum(places - 1, 0)), places, 0);
  const Value first = at(at(order, prim::scan(starts, Combine::Max, 0)), ranks_in(order));
  const Value is_new = (first == places) | (places < centres);
  const Value numbers = prim::scan(cast(is_new, DType::Int64), Combine::Sum, 0) - 1;
  return Results::tuple({cast(at(numbers, prim::slice(first, 0, {centres, edges})), x.dtype()),
                         cast(runs_of(runs, edges) % max(centres, 1), x.dtype()),
                         cast(at(nodes, prim::true_positions(is_new)), x.dtype())});
}
PROA_OP(reindex_heter_graph,
        "geometric.reindex_heter_graph(x, neighbors, count, value_buffer=None, index_buffer=None, "
        "name=None)",
        "`reindex_graph`, with a tensor of `neighbors` and one of `count` for each kind of edge.");

Results reindex_graph(const Value& x, const Value& neighbors, const Value& count,
                      const MaybeValue& value_buffer, const MaybeValue& index_buffer) {
  return reindex_heter_graph(x, {neighbors}, {count}, value_buffer, index_buffer);
}
PROA_OP(
    reindex_graph,
    "geometric.reindex_graph _C_ops.reindex_graph(x, neighbors, count, "
    "value_buffer|hashtable_value=None, index_buffer|hashtable_index=None, name=None)",
    "Numbers the nodes `x`, and then their `neighbors` as they first come. Node i has `count[i]` "
    "of those. Gives each edge's source and target, and the nodes in their new order.");

Results sampled_edges(const Value& row, const Value& colptr, const MaybeValue& weight,
                      const Value& input_nodes, const Dim& sample_size, const MaybeValue& eids,
                      bool return_eids, const Seed& seed) {
  require(eids || !return_eids, "return_eids needs eids");
  require(sample_size >= -1, "sample_size must be -1 or more, got {}", sample_size);
  const Value sources = id_list("row", row);
  const Value bounds = checked_ids("colptr", colptr, sources.dim(0) + 1);
  require(bounds.dim(0) > 0, "colptr must not be empty");
  const Value nodes = checked_ids("input_nodes", input_nodes, bounds.dim(0) - 1);
  const Value start = at(bounds, nodes);
  Value degree = at(bounds, nodes + 1) - start;
  prim::check(degree >= 0, nodes, ErrorKind::Value, "colptr falls after node {}");

  const Dim total = prim::read_size(prim::reshape(prim::sum(degree, {0}), {}));
  const Value owner = runs_of(degree, total);
  const Value offset = at(prim::scan(degree, Combine::Sum, 0) - degree, owner);
  Value edges = at(start, owner) + prim::iota(total) - offset;
  if (guard(sample_size != -1)) {
    // Each edge waits an exponential time, at its weight's rate, and a node takes its first ones.
    Value wait = -prim::log1p(-random_uniform(seed, {total}, DType::Float64));
    if (weight) wait = wait / at(cast(prim::detach(*weight), DType::Float64), edges);
    const Value by_wait = prim::arg_sort(wait, total, false);
    const Value order = at(by_wait, prim::arg_sort(at(owner, by_wait), total, false));
    edges = at(edges, prim::true_positions(ranks_in(order) - offset < sample_size));
    degree = prim::minimum(degree, sample_size);
  }
  Values results{cast(at(sources, edges), row.dtype()), cast(degree, DType::Int32)};
  if (return_eids) {
    const Value ids = id_list("eids", *eids);
    check_edges("eids", ids, sources.dim(0));
    results.push_back(cast(at(ids, edges), eids->dtype()));
  }
  return Results::tuple(results);
}

/// Paddle's buffer only speeds up its shuffle.
Results sample_neighbors(const Value& row, const Value& colptr, const Value& input_nodes,
                         const Dim& sample_size, const MaybeValue& eids, bool return_eids,
                         const MaybeValue& /*perm_buffer*/, const Seed& seed) {
  return sampled_edges(row, colptr, {}, input_nodes, sample_size, eids, return_eids, seed);
}
PROA_OP(
    sample_neighbors,
    "geometric.sample_neighbors(row, colptr, input_nodes, sample_size=-1, eids=None, "
    "return_eids=False, perm_buffer=None, name=None)",
    "Up to `sample_size` of each input node's neighbours, or all for -1; node i's are "
    "row[colptr[i]:colptr[i + 1]]. Gives them, their counts, and with `return_eids` their `eids`.");

Results weighted_sample_neighbors(const Value& row, const Value& colptr, const Value& edge_weight,
                                  const Value& input_nodes, const Dim& sample_size,
                                  const MaybeValue& eids, bool return_eids, const Seed& seed) {
  check_float("edge_weight", edge_weight);
  const Value weight = ravel(edge_weight);
  require(weight.dim(0) >= row.numel(), "edge_weight needs {} rows, got shape {}", row.numel(),
          edge_weight.shape());
  prim::check(weight >= 0, weight, ErrorKind::Value, "edge_weight must not be negative, got {}");
  return sampled_edges(row, colptr, weight, input_nodes, sample_size, eids, return_eids, seed);
}
PROA_OP(
    weighted_sample_neighbors,
    "geometric.weighted_sample_neighbors(row, colptr, edge_weight, input_nodes, sample_size=-1, "
    "eids=None, return_eids=False, name=None)",
    "`sample_neighbors`, with each draw in proportion to `edge_weight`.");

Results saved_sample(const Value& row, const Value& colptr, const Value& x, const MaybeValue& eids,
                     const MaybeValue& perm_buffer, const Dim& sample_size, bool return_eids,
                     bool /*flag_perm_buffer*/, const Seed& seed) {
  return sample_neighbors(row, colptr, x, sample_size, eids, return_eids, perm_buffer, seed);
}
PROA_OP(
    saved_sample,
    "_C_ops.graph_sample_neighbors(row, colptr, x, eids, perm_buffer, sample_size, return_eids, "
    "flag_perm_buffer)",
    "`sample_neighbors`.");

Results saved_weighted_sample(const Value& row, const Value& colptr, const Value& edge_weight,
                              const Value& input_nodes, const MaybeValue& eids,
                              const Dim& sample_size, bool return_eids, const Seed& seed) {
  return weighted_sample_neighbors(row, colptr, edge_weight, input_nodes, sample_size, eids,
                                   return_eids, seed);
}
PROA_OP(
    saved_weighted_sample,
    "_C_ops.weighted_sample_neighbors(row, colptr, edge_weight, input_nodes, eids, sample_size, "
    "return_eids)",
    "`weighted_sample_neighbors`.");

}  // namespace
}  // namespace proa::ops

// Chooses panels and bundles, and lists the moves that pack a weight.
#include "device/cpu/contraction/panels.h"

#include "device/cpu/contraction/tile.h"
#include "device/cpu/contraction/tile_kernel.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

/// A lone panel may have a vector more than others, which spares a second pass over the rows.
int64_t most_lone_vectors() { return TileKernel::most_vectors() + (target().has_fma ? 1 : 0); }

int best_bundle(int64_t lanes, int64_t columns, int64_t run, int64_t depth) {
  int best = 1;
  double least = 0;
  for (int bundle = 1; bundle <= lanes && run % bundle == 0; bundle *= 2) {
    const int64_t vectors = divide_up(columns * bundle, lanes);
    if (vectors > most_lone_vectors()) break;
    // In multiplications, for one row. With a single vector, each waits for its own load.
    double cost = std::max<double>(vectors, 1.25) * depth / bundle;
    for (int64_t left = bundle, count = vectors; left > 1; left /= 2) {
      count = divide_up(count, 2);
      cost += 3 * count;
    }
    if (bundle == 1 || cost < least) best = bundle, least = cost;
  }
  return best;
}

}  // namespace

Panels::Panels(DType dtype, int64_t columns, int bundle, Encoding encoding)
    : dtype_(dtype),
      encoding_(encoding),
      bundle_(bundle),
      columns_(columns),
      unit_(contraction_lanes(dtype) / bundle),
      room_(round_up(columns, unit_)),
      narrow_(room_ / unit_) {}

Panels Panels::uniform(DType dtype, int64_t columns, Encoding encoding) {
  Panels panels(dtype, columns, 1, encoding);
  panels.narrow_ = std::min<int64_t>(panels.narrow_, TileKernel::most_vectors());
  panels.count_ = divide_up(columns, panels.stride());
  return panels;
}

Panels Panels::packed(DType dtype, int64_t columns, int64_t run, int64_t depth, Encoding encoding) {
  // A vector of scales has a lane for each column.
  const int bundle =
      encoding.scales ? 1 : best_bundle(contraction_lanes(dtype), columns, run, depth);
  Panels panels(dtype, columns, bundle, encoding);
  const int64_t vectors = panels.narrow_;
  if (vectors <= most_lone_vectors()) return panels;
  panels.count_ = divide_up(vectors, TileKernel::most_vectors());
  // An even number can be shared between threads, and is worth tiles that are a little narrower.
  if (panels.count_ % 2 == 1 && vectors >= 2 * (panels.count_ + 1)) ++panels.count_;
  panels.narrow_ = vectors / panels.count_;
  panels.wide_count_ = vectors % panels.count_;
  return panels;
}

Panels Panels::widened() const {
  Panels panels = *this;
  panels.encoding_ = {};
  return panels;
}

std::array<int64_t, 3> Panels::widths() const {
  // The first is narrow, and the last is wide if any is.
  return {columns(0).size(), wide_count_ > 1 ? stride() : 0, columns(count_ - 1).size()};
}

Start Panels::pack(const Arrays& arrays, std::vector<Move::Loop> terms,
                   const std::array<Move::Loop, 2>& columns, Move::Loop matrices) const {
  int64_t depth = 1;
  for (const Move::Loop& axis : terms) depth *= axis.count;
  const int64_t each = encoding_.terms_per_element(), term_stride = terms.back().from * each;
  terms.back() = {terms.back().count / bundle_, term_stride * bundle_, 0};
  matrices.to = depth * room_;

  const auto& [outer, inner] = columns;
  std::vector<Move> moves;
  for (int64_t panel = 0; panel < count_; ++panel) {
    int64_t stride = room(panel).size() * bundle_;
    for (auto axis = terms.rbegin(); axis != terms.rend(); stride *= axis++->count)
      axis->to = stride;
    const Interval own = this->columns(panel);
    for (int64_t first = own.begin, count; first < own.end; first += count) {
      count = std::min(own.end - first, inner.count - first % inner.count);
      Move& move =
          moves.emplace_back(first / inner.count * outer.from + first % inner.count * inner.from,
                             own.begin * depth + (first - own.begin) * bundle_, terms);
      move.loops.insert(move.loops.end(),
                        {matrices, {count, inner.from, bundle_}, {bundle_, term_stride, 1}});
      move.to *= each;
      for (Move::Loop& loop : move.loops) loop.to *= each;
      move.loops.push_back({each, term_stride / each, 1});
    }
  }
  return rearranged(arrays, dtype_, matrices.count * matrices.to * each, std::move(moves),
                    encoding_.kind);
}

}  // namespace proa::cpu

#include "compile/bands.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "compile/narrow.h"
#include "compile/pieces.h"
#include "graph/primitives.h"
#include "graph/queries.h"
#include "graph/rewrite.h"

namespace proa {
namespace {

/// Each block packs the keys anew, which this many queries repay.
constexpr int64_t kLeastQueries = 96;
/// Short sequences share a block until it has this many scores.
constexpr int64_t kLeastScores = 8192;
/// On a grid, blocks take turns, and only bound the memory. Each must keep all of it busy.
constexpr int64_t kLeastGridScores = 1 << 24;

constexpr int64_t kLeastLayers = 4;
/// Each block reads every weight again, so they must stay in the caches, and be used many times.
constexpr int64_t kMostWeights = 1 << 22;
constexpr int64_t kLeastUsesOfWeight = 48;
constexpr int64_t kLeastProducts = 1 << 20;

class Bander {
 public:
  /// What a band would hold.
  struct Region {
    Graph body;
    Values contractions;
  };
  /// Whether a region may go on from one of its values to an operand with these cuts.
  using Rule = std::function<bool(const Value& user, size_t operand, const Cuts& cuts)>;

  explicit Bander(const Graph& graph) : graph_(graph), sorted_(graph.sorted()) {
    for (const Value& input : graph.inputs) facts_[input.node()].is_given = true;
    for (size_t place = 0; place < sorted_.size(); ++place) {
      Facts& facts = facts_[sorted_[place].node()];
      facts.place = place;
      if (facts.is_given) continue;
      for (const Value& operand : operands_of(sorted_[place])) ++facts_[operand.node()].uses;
    }
    for (const Value& output : graph.outputs) ++facts_[output.node()].uses;
  }

  const Values& sorted() const { return sorted_; }

  /// All that leads to `root` and to nothing else, as far as it can be cut along the root's `axes`.
  Region grow(const Value& root, const Ints& axes, const Rule& rule) const {
    struct Need {
      std::vector<Cuts> cuts;
      int uses = 0;
    };
    std::map<size_t, Need, std::greater<>> needs;
    needs[facts_.at(root.node()).place] = {{cuts_along(axes)}, facts_.at(root.node()).uses};
    Region region{{.outputs = {root}}};
    // What is added comes later in this order, so each value is met after all of its users.
    for (const auto& [place, need] : needs) {
      const Value& value = sorted_[place];
      const Facts& facts = facts_.at(value.node());
      const bool is_own = need.uses == facts.uses && need.cuts.size() == 1 && is_cut(need.cuts[0]);
      const auto separates = [&](const Cuts& its) { return operand_cuts(value, its).has_value(); };
      // It may be a weight, which is rounded once, as it is packed.
      const bool is_weight = is_rounding(value) && has_constant_shape(value) &&
                             std::ranges::none_of(need.cuts, is_cut);
      if (facts.is_given || facts.is_banded ||
          !(is_own || is_weight || value.as<Expand>() || constant_in(value)) ||
          !std::ranges::all_of(need.cuts, separates)) {
        region.body.inputs.push_back(value);
        continue;
      }
      if (is_product(value)) region.contractions.push_back(value);
      for (const Cuts& cuts : need.cuts) {
        const std::vector<Cuts> operands = *operand_cuts(value, cuts);
        for (size_t index = 0; index < operands.size(); ++index) {
          const Cuts& its = operands[index];
          Need& next = needs[facts_.at(value.input(index).node()).place];
          if (is_own && rule(value, index, its)) ++next.uses;
          const auto is_it = [&](const Cuts& known) { return same(known, its); };
          if (std::ranges::none_of(next.cuts, is_it)) next.cuts.push_back(its);
        }
      }
    }
    return region;
  }

  void add(Region region, Ints axes, Dim block, bool is_network) {
    for (const Value& value : region.contractions) facts_[value.node()].is_banded = true;
    auto& band = bands_[region.body.outputs[0].node()] = std::make_shared<Band>();
    band->body = std::move(region.body);
    band->axes = std::move(axes);
    band->block = std::move(block);
    band->is_network = is_network;
  }

  Graph result() const {
    if (bands_.empty()) return graph_;
    std::unordered_map<const Node*, Value> replacements;
    return rewrite(graph_, [&](const Value& value, Values operands) {
      Value& replacement = replacements[value.node()];
      const auto band = bands_.find(value.node());
      if (band == bands_.end()) return replacement = with_inputs(value, std::move(operands));
      operands.clear();
      for (const Value& input : band->second->body.inputs) {
        operands.push_back(replacements.try_emplace(input.node(), input).first->second);
      }
      return replacement = Value(band->second, std::move(operands));
    });
  }

 private:
  struct Facts {
    size_t place = 0;
    int uses = 0;
    bool is_given = false;
    bool is_banded = false;
  };

  const Graph& graph_;
  Values sorted_;
  std::unordered_map<const Node*, Facts> facts_;
  std::unordered_map<const Node*, std::shared_ptr<Band>> bands_;
};

}  // namespace

std::string Band::describe() const {
  return format("band along {} by {} (\n{})", axes, spelling(block), to_text(body));
}

Type Band::infer(const Values& /*inputs*/) const { return body.outputs[0].type(); }

Graph with_attention_bands(const Graph& graph, Machine machine) {
  Bander bander(graph);
  const auto pairs_matrices = [](const Value& value) {
    return value.as<Matmul>() && value.rank() > 2 && !value.input(1).as<Expand>();
  };
  for (const Value& root : std::views::reverse(bander.sorted())) {
    const auto* concat = root.as<Concat>();
    const Values last = concat ? root.inputs() : Values{root};
    if (!pairs_matrices(last[0])) continue;
    const int64_t whole_from = concat ? concat->axis : root.rank() - 1;
    Ints axes = all_axes(whole_from);
    std::erase_if(axes, [&](int64_t axis) { return root.dim(axis).is(1); });
    if (concat && axes.empty()) continue;
    Bander::Region region =
        bander.grow(root, axes, [&](const Value& user, size_t operand, const Cuts& cuts) {
          if (user.as<Matmul>())
            return operand == 0 && std::ranges::count(last, user.node(), &Value::node) > 0;
          // A mask that heads share is cheaper to compute again than to store.
          const Value& value = user.input(operand);
          if (value.as<Elementwise>() || value.as<Reshape>()) return cuts.back().axis.has_value();
          return std::ranges::all_of(cuts, [](const Cut& cut) { return cut.axis.has_value(); });
        });
    if (std::ranges::count_if(region.contractions, pairs_matrices) <=
        std::ranges::count_if(last, pairs_matrices))
      continue;
    const int64_t scores = machine == Machine::Grid ? kLeastGridScores : kLeastScores;
    const Dim each = product(std::span(last[0].input(0).shape()).subspan(whole_from));
    const Dim block = max(scores / max(each, 1), whole_from == root.rank() - 1 ? kLeastQueries : 1);
    if (machine == Machine::Grid && provable(last[0].input(0).numel() <= scores)) continue;
    bander.add(std::move(region), std::move(axes), block, false);
  }
  return bander.result();
}

Graph with_batch_bands(const Graph& graph) {
  Bander bander(graph);
  for (const Value& root : graph.outputs) {
    if (root.rank() == 0 || root.dim(0).is(1)) continue;
    Bander::Region region = bander.grow(root, {0}, [](auto&&...) { return true; });
    Dim weights, products;
    for (const Value& value : region.contractions) {
      const Value &x = value.input(0), &w = value.input(1);
      const Dim own = unexpanded(w).numel();
      if (own.constant()) weights += own;
      products += value.as<Matmul>() ? value.numel() * x.dim(-1)
                                     : (value.as<Conv>() ? value : x).numel() *
                                           product(std::span(w.shape()).subspan(1));
    }
    if (std::ssize(region.contractions) < kLeastLayers || !provable(weights > 0) ||
        !provable(weights <= kMostWeights)) {
      continue;
    }
    const Dim wanted = max(weights * kLeastUsesOfWeight, kLeastProducts);
    const Dim block = ceil_div(root.dim(0) * wanted, max(products, 1));
    bander.add(std::move(region), {0}, block, true);
  }
  return bander.result();
}

}  // namespace proa

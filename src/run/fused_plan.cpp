#include "run/fused_plan.h"

#include <algorithm>
#include <cstdio>
#include <map>

#include "compile/passes.h"
#include "device/environment.h"
#include "graph/prim.h"
#include "graph/primitives.h"
#include "graph/rewrite.h"
#include "run/attention.h"
#include "run/cache.h"
#include "run/lock.h"
#include "run/window.h"

namespace proa {
namespace {

constexpr size_t kChains = 2048;
// These are in the units of Launch::work.
/// What a chain's followers must have done before it is compiled.
constexpr int64_t kLeastWorkToFuse = 1 << 23;
/// What all chains must have done for each one that is compiled: a few times what that takes.
constexpr int64_t kWorkPerCompile = 1 << 30;
/// The same for a plan whose kernels another layer's chain has had compiled.
constexpr int64_t kWorkPerPlan = 1 << 25;
/// A contraction does this much in the time that other kernels take for one unit.
constexpr int64_t kLeaderDiscount = 4;
constexpr int64_t kWorkOfLaunching = 1 << 13;
/// Launching on an accelerator.
constexpr int64_t kWorkOfQueuing = 1 << 17;
/// Binding a plan to new sizes.
constexpr int64_t kWorkOfBinding = 1 << 19;
/// What it costs a call to wait in a chain.
constexpr int64_t kWorkOfWaiting = 1 << 12;
/// One part in so many of a program's work is too little to matter.
constexpr int64_t kNegligible = 512;
/// A chain that comes in one of so many windows belongs to a steady loop.
constexpr int64_t kLongestPeriod = 32;

/// What waiting has lately gained, less what it has cost. While that is a loss, calls wait only in
/// a sample of the windows, and each of those counts for the others too.
class Ledger {
 public:
  bool admits_window() {
    weight_ = is_losing() ? 1 << kSampleBits : 1;
    // Multiples of the golden ratio fall into step with no loop.
    if (is_losing() && ++draws_ * 0x9e3779b97f4a7c15 >> (64 - kSampleBits) != 0) return false;
    ++windows_;
    return true;
  }
  /// Those that it has admitted.
  int64_t windows() const { return windows_; }
  bool is_losing() const { return balance_ < 0; }
  int64_t weighted(int64_t work) const { return work * weight_; }
  void add(int64_t gain) { balance_ = std::clamp(balance_ + weighted(gain), -kMost, kMost); }

 private:
  static constexpr int kSampleBits = 5;
  static constexpr int64_t kMost = 4096 * kWorkOfWaiting;

  int64_t balance_ = kMost, weight_ = 1, windows_ = 0;
  uint64_t draws_ = 0;
};
constinit Ledger ledger;

/// What is known of chains of some calls, at any sizes and with any weights of one shape.
struct Family {
  int64_t first_window;
  int64_t runs = 0, work = 0;
  bool is_compiled = false;
};

bool is_leader(const Planned& call) { return call.role == Planned::Role::Leader; }

bool has_weight(const Planned& call) {
  return std::ranges::any_of(call.weights, [](const auto& weight) { return !!weight; });
}

bool sums(const Value& value) { return value.as<Reduce>() || value.as<Scan>(); }

/// `x` under other names for the same sizes.
Value renamed(const Value& x, const Shape& shape) {
  std::vector<attributes::Regrouping::Group> groups;
  bool differs = false;
  for (const int64_t axis : all_axes(x.rank())) {
    const Dim &old = x.dim(axis), &size = shape[axis];
    differs |= old.is(1) != size.is(1);
    if (old.is(1) && size.is(1)) continue;
    groups.push_back({old.is(1) ? Ints() : Ints{axis}, size.is(1) ? Ints() : Ints{axis}});
  }
  return differs ? make<Reshape>({x}, shape, std::move(groups)) : x;
}

/// The graphs of the calls, each reading the last. Each has its own run of symbols, but for those
/// that are sizes of an earlier result.
class Joiner {
 public:
  void add(const Planned& call, std::span<const int> sources) {
    const Graph& graph = call.graph;
    std::vector<std::optional<Dim>> sizes(call.symbol_count);
    for (size_t input = 0; input < sources.size(); ++input) {
      for (int64_t axis = 0;
           sources[input] != Wiring::kOutside && axis < graph.inputs[input].rank(); ++axis) {
        const std::optional<int> id = graph.inputs[input].dim(axis).as_symbol();
        if (!id) continue;
        const Dim& size = results[sources[input]].dim(axis);
        if (!sizes[*id]) sizes[*id] = size;
        note_equal(*sizes[*id], size);
      }
    }
    // A symbol that may be 0 or 1 comes from data, and such a call is no follower.
    const auto resize = [&](const Dim& size) {
      return size.substitute([&](int id) {
        const auto alias = aliases.find(symbol_count + id);
        return sizes[id].value_or(results.empty() || alias == aliases.end()
                                      ? Dim::symbol(symbol_count + id, 2)
                                      : alias->second);
      });
    };
    Values given;
    for (size_t input = 0; input < sources.size(); ++input) {
      Type type = graph.inputs[input].type();
      std::ranges::transform(type.shape, type.shape.begin(), resize);
      if (sources[input] != Wiring::kOutside) {
        const Value result = renamed(results[sources[input]], type.shape);
        // A sum reads it from memory, laid out as it would be for a call of its own.
        given.push_back(is_leader(call) ? prim::arrange(result, all_axes(result.rank())) : result);
        continue;
      }
      given.push_back(inputs.emplace_back(results.empty() ? graph.inputs[input]
                                                          : prim::input(std::move(type))));
      layouts.push_back(call.layouts[input]);
    }
    const Values made = results.empty() ? graph.outputs : inlined(graph, given, resize);
    results.insert(results.end(), made.begin(), made.end());
    const std::vector<Ints>& its_orders = call.executable->plan().output_orders;
    orders.insert(orders.end(), its_orders.begin(), its_orders.end());
    symbol_count += call.symbol_count;
  }

  Values inputs, results;
  std::vector<Layout> layouts;
  std::vector<Ints> orders;
  int symbol_count = 0;
  /// Symbols of one call that a later one has shown to be other sizes. Given to a second Joiner,
  /// they make equal sizes the same, which lets loops merge.
  std::map<int, Dim> aliases;

 private:
  void note_equal(const Dim& a, const Dim& b) {
    const int first = a.as_symbol().value_or(-1), second = b.as_symbol().value_or(-1);
    if (first != second) aliases.try_emplace(std::max(first, second), first > second ? b : a);
  }
};

struct Recipe {
  std::vector<std::shared_ptr<const Planned>> calls;
  std::vector<int> sources;
  std::vector<bool> is_held;
  bool is_attention;
};

std::shared_ptr<const Executable> plan_attention(const Joiner& joiner) {
  const std::optional<Graph> graph =
      as_attention_band({joiner.inputs, {joiner.results.back()}}, joiner.symbol_count);
  if (!graph) return nullptr;
  return std::make_shared<const Executable>(
      make_plan(*graph, joiner.symbol_count, joiner.layouts, {{.order = joiner.orders.back()}}),
      cpu_device());
}

std::shared_ptr<const Executable> plan(const Recipe& recipe) {
  Joiner joiner;
  for (int pass = 0; pass < 2; ++pass) {
    joiner = {.aliases = std::move(joiner.aliases)};
    std::span<const int> sources = recipe.sources;
    for (const auto& call : recipe.calls) {
      joiner.add(*call, sources.first(call->graph.inputs.size()));
      sources = sources.subspan(call->graph.inputs.size());
    }
  }
  if (recipe.is_attention) return plan_attention(joiner);
  // Scores that are wanted whole after all.
  if (std::ranges::count_if(recipe.calls, [](const auto& call) { return is_leader(*call); }) > 1) {
    return nullptr;
  }
  size_t steps = 0;
  for (const auto& call : recipe.calls) steps += call->executable->plan().steps.size();

  // The order of a sum may follow from all that is computed in its loop, so that stays as it is:
  // unsimplified, and with each result that it reads in memory.
  Graph summed{joiner.inputs};
  std::ranges::copy_if(recipe.calls[0]->graph.sorted(), std::back_inserter(summed.outputs), sums);
  const Values frozen = summed.sorted();
  Graph graph{joiner.inputs};
  std::vector<Destination> destinations;
  for (size_t index = 0; index < joiner.results.size(); ++index) {
    const Value& result = joiner.results[index];
    if (recipe.is_held[index]) {
      graph.outputs.push_back(result);
      destinations.push_back({.order = joiner.orders[index]});
    } else if (std::ranges::count(frozen, result.node(), &Value::node) > 0) {
      return nullptr;
    }
  }
  graph.inputs.insert(graph.inputs.end(), frozen.begin(), frozen.end());
  graph = {joiner.inputs, simplify(graph).outputs};
  Device& device = recipe.calls[0]->executable->device();
  Plan fused =
      make_plan(graph, joiner.symbol_count, joiner.layouts, destinations, device.machine());
  if (fused.steps.size() >= steps) return nullptr;
  return std::make_shared<const Executable>(std::move(fused), device, recipe.calls[0]->weights);
}

/// As Joiner numbers them, and then the strides that the layouts leave free.
Ints symbols_of(const Wiring& wiring) {
  Ints symbols, strides;
  for (const Ref<Binding>& call : wiring.calls) {
    const Ints& own = call->executable->symbols();
    symbols.insert(symbols.end(), own.begin(), own.begin() + call->planned->symbol_count);
    strides.insert(strides.end(), own.begin() + call->planned->symbol_count, own.end());
  }
  symbols.insert(symbols.end(), strides.begin(), strides.end());
  return symbols;
}

void log(const std::string& names, const Family& family, const Executable* executable) {
  if (integer_setting("PROA_LOG_FUSION", 0, 1) != 1) return;
  const std::string outcome = executable
                                  ? format("fused into {} kernels", executable->plan().steps.size())
                                  : "would gain nothing by fusing";
  std::fputs(format("proa: {} ran together {} times, with work of {}: {}\n", names, family.runs,
                    family.work, outcome)
                 .c_str(),
             stderr);
}

}  // namespace

std::string names_of(const std::vector<Ref<Binding>>& calls) {
  std::string names;
  for (const Ref<Binding>& call : calls) {
    const Trace& trace = *call->instance->trace;
    names += format("{}{}{}", names.empty() ? "" : ", ",
                    trace.is_backward ? "the gradient of " : "", trace.name);
  }
  return names;
}

Planned::Role role_of(const Graph& graph, bool has_data_sizes) {
  if (!graph.effects.empty()) return Planned::Role::Immediate;
  return !has_data_sizes && std::ranges::all_of(graph.sorted(), can_inline)
             ? Planned::Role::Follower
             : Planned::Role::Leader;
}

bool is_worth_waiting() { return ledger.admits_window(); }

bool find_fused(const Wiring& wiring, bool may_unlock,
                std::shared_ptr<const BoundExecutable>& fused) {
  static auto& families = *new Cache<std::shared_ptr<Family>>(kChains);
  // Null for one that would spare no kernel.
  static auto& plans = *new Cache<std::shared_ptr<const Executable>>(kChains);
  static auto& at_exact_sizes = *new Cache<std::shared_ptr<const BoundExecutable>>(kChains);
  static int64_t unspent_work = 0;
  fused = nullptr;
  // What the followers do is what fusing makes cheap.
  int64_t work = 0, whole = 0;
  for (const Ref<Binding>& call : wiring.calls) {
    const int64_t own = call->executable->work();
    const bool follows = call->planned->role == Planned::Role::Follower;
    work += follows ? own + kWorkOfLaunching : 0;
    whole += follows ? own + kWorkOfLaunching : own / kLeaderDiscount;
  }
  unspent_work += ledger.weighted(whole);
  ledger.add(whole / kNegligible - std::ssize(wiring.calls) * kWorkOfWaiting);
  if (wiring.calls.size() < 2) return false;

  SmallVector<int64_t, 128> key;
  for (const Ref<Binding>& call : wiring.calls) {
    key.emplace_back(has_weight(*call->planned) ? -call->instance->trace->id : call->planned->id);
  }
  key.emplace_back(INT64_MIN + (wiring.is_attention ? 1 : 0));
  for (const int source : wiring.sources) key.emplace_back(source);
  for (const bool is_held : wiring.is_held) key.emplace_back(is_held ? 1 : 0);
  const auto* known = families.find(key);
  // A program that keeps making new chains would seldom come back to those that were compiled.
  if (!known) unspent_work = std::max<int64_t>(unspent_work - kWorkPerCompile, 0);
  const auto family =
      known ? *known : families.insert(key, std::make_shared<Family>(Family{ledger.windows()}));
  // Attention cannot wait to be repaid, since its scores may not fit in memory.
  const bool is_eager = fusion() == Fusion::Always || wiring.is_attention;
  const int64_t gain = work + (wiring.calls[0]->device->is_cpu() ? 0 : kWorkOfQueuing);
  key[0] = wiring.calls[0]->planned->id;
  const auto* executable = plans.find(key);
  if (!executable) {
    family->work += ledger.weighted(work);
    ++family->runs;
    if (!is_eager) {
      if (family->runs < 3) return false;
      // A steady one is credited with what it will gain.
      if (family->runs * kLongestPeriod >= ledger.windows() - family->first_window) {
        ledger.add(gain);
      } else if (ledger.is_losing()) {
        return false;
      }
      const int64_t cost = family->is_compiled ? kWorkPerPlan : kWorkPerCompile;
      if (family->work < kLeastWorkToFuse || unspent_work < cost) return false;
      unspent_work -= cost;
    }
    Recipe recipe{{}, wiring.sources, wiring.is_held, wiring.is_attention};
    for (const Ref<Binding>& call : wiring.calls) recipe.calls.push_back(call->planned);
    const std::string names = names_of(wiring.calls);
    std::shared_ptr<const Executable> made;
    {
      std::optional<Unlocked> unlocked;
      if (may_unlock) unlocked.emplace();
      made = plan(recipe);
    }
    log(names, *family, made.get());
    plans.insert(key, std::move(made));
    family->is_compiled = true;
    return true;
  }
  if (!*executable) return false;
  for (size_t index = 0; index < wiring.calls.size(); ++index) key[index] = wiring.calls[index]->id;
  auto* bound = at_exact_sizes.find(key);
  const bool is_worth_binding = bound || is_eager || work >= kWorkOfBinding;
  if (!bound) bound = &at_exact_sizes.insert(key, nullptr);
  if (!*bound && is_worth_binding) {
    *bound = std::make_shared<const BoundExecutable>(*executable, symbols_of(wiring));
    ledger.add(-kWorkOfBinding);
  }
  fused = *bound;
  if (fused) ledger.add(gain);
  return false;
}

}  // namespace proa

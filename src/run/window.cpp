#include "run/window.h"

#include <algorithm>

#include "device/environment.h"
#include "run/attention.h"
#include "run/chain.h"
#include "run/footprints.h"
#include "run/number_check.h"

namespace proa {
namespace {

/// Waiting costs some tenths of a microsecond, which is more than a pass over fewer bytes takes.
/// An accelerator takes longer than that to launch anything.
constexpr int64_t kLeastBytes = 16 << 10;
/// Each pending chain keeps its inputs.
constexpr size_t kMostPending = 8;

struct Open {
  int depth = 0;
  /// Oldest first. Some may have run already.
  std::vector<Ref<Chain>> chains;
  /// They have finished, and nothing else refers to them.
  std::vector<Ref<Chain>> spares;
};
thread_local Open open;
constinit thread_local bool is_in_window = false;
/// The ledger has kept calls from waiting in the window that is open.
constinit thread_local bool is_passed_over = false;

Fusion& mode() {
  static auto chosen = static_cast<Fusion>(integer_setting("PROA_FUSION", 0, 2).value_or(1));
  return chosen;
}

void forget_finished() {
  std::erase_if(open.chains, [](const Ref<Chain>& chain) {
    if (chain->is_pending()) return false;
    if (chain->references == 1) open.spares.push_back(chain);
    return true;
  });
}

Chain* start_chain() {
  if (open.spares.empty()) return open.chains.emplace_back(make_ref<Chain>()).get();
  Chain* chain = open.chains.emplace_back(std::move(open.spares.back())).get();
  open.spares.pop_back();
  chain->reopen();
  return chain;
}

bool run_oldest() {
  forget_finished();
  if (open.chains.empty()) return false;
  Ref(open.chains[0])->run();
  return true;
}

Chain* maker_of(const OpCall& call, const Binding& binding, size_t input) {
  const Tensor& x = call.inputs[input].tensor;
  // No kernel reads the start of a result that is appended to. Making it later would let other
  // threads in after the call has been bound to its layout.
  const bool is_needed =
      binding.inputs[input].used || (input == 0 && binding.shares_buffer() &&
                                     binding.outputs[0].kind == Binding::Output::Kind::Appended);
  return x && is_needed ? Chain::maker_of(x->storage->buffer()) : nullptr;
}

/// A chain that reads the old elements would make the write copy them all first.
bool run_one_reader(const OpCall& call, const Binding& binding) {
  for (size_t input = 0; input < call.inputs.size(); ++input) {
    if (!binding.inputs[input].written) continue;
    for (const Ref<Chain>& chain : open.chains) {
      if (!chain->reads(call.inputs[input].tensor->storage->buffer())) continue;
      Ref(chain)->run();
      return true;
    }
  }
  return false;
}

bool can_wait(const OpCall& call, const Binding& binding) {
  const auto keeps_its_value = [](const CallInput& input) {
    return !input.tensor || input.tensor->storage->is_shareable();
  };
  // Scores may not fit in memory, whatever waiting has lately cost.
  if (is_passed_over && !is_in_window) is_in_window = gives_large_scores(binding);
  return is_in_window && binding.planned && binding.planned->role != Planned::Role::Immediate &&
         std::ranges::all_of(call.inputs, keeps_its_value);
}

/// Whether a call that sums may go on from a chain that makes its first input.
bool continues_attention(const OpCall& call, const Binding& binding, const Chain& chain) {
  return chain.has_scores() && !call.inputs[0].tensor->storage->permutation() &&
         (works_on_rows(binding) ||
          (call.inputs.size() == 2 && maker_of(call, binding, 1) != &chain && mixes_rows(binding)));
}

}  // namespace

FusionWindow::FusionWindow() {
  if (open.depth == 0) {
    Footprints::restart();
    is_in_window = !checks_numbers() && (mode() == Fusion::Always ||
                                         (mode() == Fusion::WhenRepaid && is_worth_waiting()));
    is_passed_over = !is_in_window && !checks_numbers() && mode() == Fusion::WhenRepaid;
  }
  ++open.depth;
}

FusionWindow::~FusionWindow() {
  while (is_open_ || (open.depth == 0 && !open.chains.empty())) {
    try {
      close();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its results raise when read.
    }
  }
}

void FusionWindow::close() {
  if (std::exchange(is_open_, false)) --open.depth;
  if (open.depth > 0) return;
  is_in_window = is_passed_over = false;
  run_pending_calls();
}

void run_pending_calls() {
  while (run_oldest()) {
  }
}

Fusion fusion() { return mode(); }

void set_fusion(Fusion chosen) { mode() = chosen; }

bool settle_one_input(const OpCall& call, const Binding& binding) {
  if (Chain::pending_count() == 0) return false;
  if (binding.writes && run_one_reader(call, binding)) return true;
  const bool waits = can_wait(call, binding);
  SmallVector<Chain*, 4> joined;
  size_t length = 1;
  for (size_t input = 0; input < call.inputs.size(); ++input) {
    Chain* chain = maker_of(call, binding, input);
    if (!chain) continue;
    const bool is_new = std::ranges::count(joined, chain) == 0;
    length += is_new ? chain->length() : 0;
    const bool is_own = std::ranges::count(open.chains, chain, &Ref<Chain>::get) > 0;
    const bool can_join = waits && (binding.planned->role == Planned::Role::Follower ||
                                    (input == 0 && continues_attention(call, binding, *chain)));
    if (!can_join || !is_own || length > Chain::kMostCalls ||
        !chain->gives(*call.inputs[input].tensor)) {
      Ref(chain)->run();
      return true;
    }
    if (!is_new) continue;
    const auto* rival = std::ranges::find_if(joined, &Chain::has_leader);
    if (chain->has_leader() && rival != joined.end()) {
      Ref(*rival)->run();
      return true;
    }
    // A mask is made apart from the scores, which would otherwise be stored along with it.
    if (!joined.empty() && (chain->has_scores() || joined[0]->has_scores())) {
      Ref(chain->has_scores() ? joined[0] : chain)->run();
      return true;
    }
    joined.emplace_back(chain);
  }
  return open.chains.size() > kMostPending &&
         (forget_finished(), open.chains.size() > kMostPending) && run_oldest();
}

bool defer(const OpCall& call, const Ref<Binding>& binding, std::span<Buffer> outputs) {
  if (!can_wait(call, *binding)) return false;
  // This may raise, which it must do before a chain is changed.
  for (size_t input = 0; input < call.inputs.size(); ++input) {
    const Tensor& x = call.inputs[input].tensor;
    if (x && binding->inputs[input].used && !maker_of(call, *binding, input)) x->storage->data();
  }
  Chain* chain = nullptr;
  for (size_t input = 0; input < call.inputs.size(); ++input) {
    Chain* other = maker_of(call, *binding, input);
    if (!other || other == chain) continue;
    if (!chain || other->has_leader()) std::swap(chain, other);
    if (other) chain->absorb(*other);
  }
  if (!chain) {
    const auto is_large = [](const Binding::Output& output) { return output.bytes >= kLeastBytes; };
    if (mode() != Fusion::Always && binding->device->is_cpu() &&
        std::ranges::none_of(binding->outputs, is_large))
      return false;
    chain = start_chain();
  }
  if (chain->length() > 0 && binding->planned->role == Planned::Role::Leader &&
      mixes_rows(*binding)) {
    start_chain()->attend(*chain, call, binding, outputs);
  } else {
    chain->add(call, binding, outputs);
  }
  return true;
}

}  // namespace proa

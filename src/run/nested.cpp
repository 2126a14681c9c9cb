#include "run/nested.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "core/rounding.h"
#include "core/short_array.h"
#include "device/cpu/scratch.h"
#include "device/cpu/threads.h"

namespace proa {
namespace {

/// The least work, in Launch's units, that repays waking other threads for whole blocks.
constexpr int64_t kWorkWorthThreads = 1 << 18;
/// The least at each turn for which a block is better shared between threads than left to one.
constexpr int64_t kWorkWorthSharing = 1 << 23;
/// A recording holds every launch of every turn.
constexpr int64_t kMostRecordedTurns = 1024;

/// A block has one position along the outer extents, a run along one, and all of the inner ones.
struct Blocks {
  Blocks(const Nested& nested, std::span<const int64_t> symbols)
      : extents(evaluate(nested.extents, symbols)), sizes(extents) {
    if (extents.empty()) return;
    int64_t wanted = std::max<int64_t>(nested.block.evaluate(symbols), 1);
    for (axis = extents.size() - 1; axis > 0 && extents[axis] < wanted; --axis) {
      wanted = divide_up(wanted, std::max<int64_t>(extents[axis], 1));
    }
    std::fill_n(sizes.begin(), axis, 1);
    for (size_t outer = 0; outer < axis; ++outer) count *= extents[outer];
    runs = std::max<int64_t>(extents[axis] / wanted, 1);
    // Threads mostly come in even numbers.
    if (count % 2 == 1 && wanted > 1 && runs > 1) runs -= runs % 2;
    sizes[axis] = std::max<int64_t>(divide_up(extents[axis], runs), 1);
    // The last block has at least a quarter as much as the others.
    while ((extents[axis] + sizes[axis] - 1) % sizes[axis] + 1 < sizes[axis] / 4) ++sizes[axis];
    runs = divide_up(extents[axis], sizes[axis]);
    count *= std::ranges::count(extents, 0) > 0 ? 0 : runs;
  }

  /// Whether it is the last of its run, and shorter than the others.
  bool is_short(int64_t block) const {
    return !extents.empty() && block % runs == runs - 1 && extents[axis] % sizes[axis] != 0;
  }
  Ints symbols_for(int64_t block, const Nested& nested, std::span<const int64_t> outer) const {
    Ints symbols(outer.begin(), outer.end());
    symbols.resize(nested.first_symbol);
    symbols.insert(symbols.end(), sizes.begin(), sizes.end());
    if (is_short(block)) symbols[nested.first_symbol + axis] = extents[axis] % sizes[axis];
    return symbols;
  }
  /// Where the block starts, given how far apart positions are along each extent.
  int64_t start(int64_t block, const Ints& steps) const {
    if (extents.empty()) return 0;
    int64_t offset = block % runs * sizes[axis] * steps[axis];
    block /= runs;
    for (size_t outer = axis; outer-- > 0; block /= extents[outer]) {
      offset += block % extents[outer] * steps[outer];
    }
    return offset;
  }

  Ints extents, sizes;
  size_t axis = 0;
  int64_t runs = 1, count = 1;
};

/// An invariant of a loop. It only lists the forms that kernels want, end to end, for runs to make.
class RepackedWeight final : public Weight {
 public:
  using Forms = std::vector<std::pair<int64_t, Form>>;

  explicit RepackedWeight(int64_t bytes) : bytes_(bytes) {}

  int64_t bytes() const override { return bytes_; }
  const std::byte* in_form(const Form& form) override {
    PROA_UNREACHABLE("the form {} of a loop's invariant has no lasting address", form.name);
  }
  std::optional<int64_t> offset_of(const Form& form) override {
    const std::lock_guard guard(mutex_);
    forms_.emplace_back(end_, form);
    return std::exchange(end_, end_ + round_up(form.bytes, 64));
  }
  /// With the room that they take.
  std::pair<Forms, int64_t> forms() {
    const std::lock_guard guard(mutex_);
    return {forms_, end_};
  }

 private:
  std::mutex mutex_;
  Forms forms_;
  int64_t bytes_, end_ = 0;
};

class NestedLaunch final : public Launch {
 public:
  NestedLaunch(const Nested& nested, const std::shared_ptr<const Executable>& body,
               const std::vector<std::shared_ptr<Weight>>& weights, Blocks blocks,
               std::span<const int64_t> symbols)
      : blocks_(std::move(blocks)),
        turns_(nested.turns.evaluate(symbols)),
        reversed_(nested.reversed),
        room_(nested.room),
        buffer_count_(nested.body->buffer_bytes.size()) {
    const auto bind_for = [&](int64_t block, bool is_alone) -> const BoundExecutable& {
      auto& bound = bodies_[is_alone][blocks_.is_short(block)];
      const cpu::ThreadLimit limit(is_alone ? 1 : 0);
      if (!bound) bound.emplace(body, blocks_.symbols_for(block, nested, symbols), true);
      return *bound;
    };
    const int64_t count = blocks_.count, threads = cpu::thread_count();
    const bool takes_turns = count == 1 || !body->device().is_cpu();
    const BoundExecutable& first = bind_for(0, !takes_turns);
    work_ = first.work() * turns_ * count;
    only_queues_ = first.only_queues() && turns_ * count <= kMostRecordedTurns;
    // The last few blocks would leave most threads idle.
    const int64_t rest = count % threads;
    const bool shares = first.work() >= kWorkWorthSharing && 2 * rest <= threads;
    alone_ = takes_turns ? 0 : shares ? count - rest : count;
    is_parallel_ = threads > 1 && work_ >= kWorkWorthThreads;
    if (alone_ >= blocks_.runs) bind_for(blocks_.runs - 1, true);
    if (alone_ > 0) {
      scratch_bytes_ = (is_parallel_ ? std::min(alone_, threads) : 1) * first.working_bytes();
    }
    for (int64_t block = alone_; block < count; ++block) {
      const BoundExecutable& bound = bind_for(block, false);
      room_bytes_ = std::max(room_bytes_, round_up(bound.arena_bytes(), 64));
      scratch_bytes_ = std::max(scratch_bytes_, bound.working_bytes() - bound.arena_bytes());
    }

    for (int slot = 0; slot < std::ssize(nested.links); ++slot) {
      const auto& [buffer, per_turn, per_position, repacked_bytes] = nested.links[slot];
      Link link{slot, buffer, per_turn.evaluate(symbols), evaluate(per_position, symbols)};
      if (repacked_bytes > 0 && !body->reads(slot)) {
        auto [forms, bytes] = static_cast<RepackedWeight&>(*weights[slot]).forms();
        link.forms = std::move(forms);
        link.packed_at = std::exchange(room_bytes_, room_bytes_ + bytes);
      }
      if (body->reads(slot) || !link.forms.empty()) links_.push_back(std::move(link));
    }
  }

  void run(std::byte* const* buffers) const override {
    std::byte* room = buffers[room_];
    ShortArray<std::byte*> list(links_.size());
    std::byte** starts = list.data();
    for (size_t index = 0; const Link& link : links_) {
      std::byte* start = link.forms.empty() ? buffers[link.buffer] : room + link.packed_at;
      for (const auto& [offset, form] : link.forms) form.make(buffers[link.buffer], start + offset);
      starts[index++] = start + (reversed_ ? turns_ - 1 : 0) * link.per_turn;
    }
    const auto run_alone = [&](int64_t block) {
      const BoundExecutable& body = *bodies_[1][blocks_.is_short(block)];
      run_block(block, body, cpu::Scratch(body.arena_bytes()).data(), starts);
    };
    if (is_parallel_ && alone_ > 0) {
      cpu::parallel_for(alone_, run_alone);
    } else {
      for (int64_t block = 0; block < alone_; ++block) run_alone(block);
    }
    for (int64_t block = alone_; block < blocks_.count; ++block) {
      run_block(block, *bodies_[0][blocks_.is_short(block)], room, starts);
    }
  }
  int64_t work() const override { return work_; }
  bool only_queues() const override { return only_queues_; }
  /// For packed invariants, and the arena of a block that threads share.
  int64_t room_bytes() const override { return room_bytes_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  struct Link {
    int slot;
    int buffer;
    int64_t per_turn;
    Ints per_position;
    RepackedWeight::Forms forms;
    int64_t packed_at = 0;
  };

  void run_block(int64_t block, const BoundExecutable& body, std::byte* arena,
                 std::byte* const* starts) const {
    ShortArray<std::byte*> list(buffer_count_);
    std::byte** addresses = list.data();
    for (const Link& link : links_) {
      addresses[link.slot] = *starts++ + blocks_.start(block, link.per_position);
    }
    for (int64_t turn = 1;; ++turn) {
      body.run_in(arena, addresses);
      if (turn == turns_) break;
      for (const Link& link : links_) {
        addresses[link.slot] += reversed_ ? -link.per_turn : link.per_turn;
      }
    }
  }

  Blocks blocks_;
  int64_t turns_;
  bool reversed_;
  int room_;
  size_t buffer_count_;
  std::vector<Link> links_;
  /// By whether one thread runs it, and by whether it is short.
  std::array<std::array<std::optional<BoundExecutable>, 2>, 2> bodies_;
  /// So many blocks go to one thread each. All threads share each of the rest.
  int64_t alone_ = 0;
  bool is_parallel_ = false, only_queues_ = false;
  int64_t work_ = 0;
  int64_t room_bytes_ = 0, scratch_bytes_ = 0;
};

}  // namespace

NestedKernel::NestedKernel(const Nested& nested, Device& device,
                           const std::vector<std::shared_ptr<Weight>>& weights)
    : nested_(nested) {
  for (const Nested::Link& link : nested.links) {
    weights_.push_back(link.buffer < std::ssize(weights) ? weights[link.buffer] : nullptr);
    if (link.repacked_bytes > 0)
      weights_.back() = std::make_shared<RepackedWeight>(link.repacked_bytes);
  }
  body_ = std::make_shared<const Executable>(*nested.body, device, weights_);
}

std::unique_ptr<Launch> NestedKernel::bind(std::span<const int64_t> symbols) const {
  Blocks blocks(nested_, symbols);
  if (blocks.count == 0 || nested_.turns.evaluate(symbols) <= 0) return nullptr;
  return std::make_unique<NestedLaunch>(nested_, body_, weights_, std::move(blocks), symbols);
}

void NestedKernel::prepare(const Ints& symbols) const {
  const Blocks blocks(nested_, symbols);
  if (blocks.count > 0) body_->prepare(blocks.symbols_for(0, nested_, symbols));
}

int64_t scratch_bytes_of(const Launch& launch) {
  const auto* nested = dynamic_cast<const NestedLaunch*>(&launch);
  return nested ? nested->scratch_bytes() : 0;
}

}  // namespace proa

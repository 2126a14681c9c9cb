// Each box is compared with a vector of the kept ones at a time. Threads share the groups.
#include "device/cpu/suppress.h"

#include <algorithm>

#include "device/cpu/builder.h"
#include "device/cpu/contraction/run_code.h"
#include "device/cpu/scratch.h"
#include "device/cpu/target.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

/// Fewer boxes than this are not worth a task.
constexpr int64_t kTaskBoxes = 512;
/// The elements after each side's kept boxes, which a vector may read.
constexpr int64_t kSlack = 16;

/// Pointers: a group's boxes, its results, room for the kept boxes side by side, and the float64
/// threshold, decay and extra. Integers: the count of boxes, and the most to keep.
void write_suppression(DType dtype) {
  const auto lanes = static_cast<int>(target().vector_bytes / size_of(dtype));
  const auto setting = [&](int i) {
    return cast(load(pointer_argument(3, DType::Float64) + i), dtype);
  };
  const auto choose = [](const Reg& condition, const Reg& a, const Reg& b) {
    return select(condition, a, b);
  };
  const Reg decay = setting(1), extra = splat(setting(2), lanes), most = integer_argument(1);
  const auto kept_side = [&](int side) {
    return pointer_argument(2, dtype) + (most + kSlack) * side;
  };

  const auto visit = [&](const Reg& i, Regs& state) {
    const Reg count = state[0], threshold = state[1];
    std::array<Reg, 4> box;
    for (int side = 0; side < 4; ++side) {
      box[side] = splat(load(pointer_argument(0, dtype) + (i * 4 + side)), lanes);
    }
    const auto compare = [&](const Reg& first, Regs& clashes) {
      std::array<Reg, 4> others;
      for (int side = 0; side < 4; ++side) others[side] = load(kept_side(side) + first, lanes);
      const Reg is_apart = box_overlap(box, others, extra, choose) <= threshold;
      clashes[0] = clashes[0] | (~is_apart & first_lanes(count - first, lanes));
    };
    const Reg has_room = count < most;
    const Regs clashes =
        loop(0, select(has_room, count, 0), lanes, {constant(false, DType::Bool, lanes)}, compare);
    const Reg keeps = has_room & ~any(clashes[0]);
    store(pointer_argument(1, DType::Bool) + i, keeps);
    for (int side = 0; side < 4; ++side) store(kept_side(side) + count, lane(box[side], 0));
    state = {count + cast(keeps, DType::Int64),
             select(keeps & (threshold > 0.5), threshold * decay, threshold)};
  };
  loop(0, integer_argument(0), 1, {constant(0, DType::Int64), setting(0)}, visit);
}

class SuppressLaunch final : public Launch {
 public:
  SuppressLaunch(const Suppress& suppress, Operands operands, const BoundView& result)
      : settings_{suppress.threshold, suppress.decay, suppress.extra},
        most_(suppress.most),
        boxes_(operands[0]),
        groups_(operands[1]),
        result_(result),
        code_(code_for(format("suppress {}", boxes_.dtype),
                       [&] { write_suppression(boxes_.dtype); })) {}

  void run(std::byte* const* buffers) const override {
    const auto* groups = groups_.data<int64_t>(buffers);
    const int64_t count = result_.shape[0], box_bytes = 4 * size_of(boxes_.dtype);
    const auto next_group = [&](int64_t from) {
      while (from > 0 && from < count && groups[from] == groups[from - 1]) ++from;
      return from;
    };
    // A task takes the groups that start in its part.
    const int64_t parts = std::clamp<int64_t>(count / kTaskBoxes, 1, 8 * thread_count());
    parallel_for(parts, [&](int64_t part) {
      for (int64_t begin = next_group(count * part / parts); begin < count * (part + 1) / parts;) {
        const int64_t end = next_group(begin + 1), most = std::min(most_, end - begin);
        const Scratch kept((most + kSlack) * box_bytes);
        run_code(code_,
                 {boxes_.data(buffers) + begin * box_bytes, result_.data(buffers) + begin,
                  kept.data(), settings_.data()},
                 {end - begin, most});
        begin = end;
      }
    });
  }

  int64_t work() const override {
    return result_.shape[0] * std::min(result_.shape[0], kTaskBoxes);
  }

 private:
  std::array<double, 3> settings_;
  int64_t most_;
  BoundView boxes_, groups_, result_;
  Code code_;
};

}  // namespace

std::unique_ptr<Launch> bind(const Suppress& suppress, Operands operands, const BoundView& result) {
  return std::make_unique<SuppressLaunch>(suppress, operands, result);
}

}  // namespace proa::cpu

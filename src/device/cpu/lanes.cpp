#include "device/cpu/lanes.h"

#include <algorithm>

namespace proa::cpu {
namespace {

std::vector<int> picks(int lanes, const std::function<int64_t(int64_t)>& source_of) {
  std::vector<int> sources(lanes);
  for (int lane = 0; lane < lanes; ++lane) sources[lane] = static_cast<int>(source_of(lane));
  return sources;
}

}  // namespace

Reg both(const Reg& a, const Reg& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return a & b;
}

Reg load_strided(const Pointer& first, int64_t stride, int lanes, const Reg& mask) {
  if (stride == 1) return load(first, lanes, mask);
  const int64_t lowest = std::min<int64_t>(0, stride * (lanes - 1));
  const int64_t end = std::max<int64_t>(0, stride * (lanes - 1)) + 1;
  Reg result;
  for (int64_t next = lowest; next < end; next += lanes) {
    // The last piece steps back, so as not to pass the last lane's element.
    const int64_t start = std::min(next, end - lanes);
    const auto lane_at = [&](int64_t place) {
      return (start + place) % stride == 0 ? (start + place) / stride : lanes;
    };
    const auto place_of = [&](int64_t lane) {
      const int64_t place = lane * stride - start;
      return place >= 0 && place < lanes ? place : lanes + lane;
    };
    const Reg none = constant(false, DType::Bool, lanes);
    const Reg piece = load(first + start, lanes,
                           mask.defined() ? shuffled(mask, none, picks(lanes, lane_at)) : mask);
    result = shuffled(piece, result.defined() ? result : piece, picks(lanes, place_of));
  }
  return result;
}

Reg load_interleaved(const Pointer& from, int member, int lanes, const Reg& mask) {
  const auto half = [&](int64_t start) {
    const auto owners = picks(lanes, [&](int64_t place) { return (start + place) / 2; });
    return load(from + start, lanes, mask.defined() ? shuffled(mask, {}, owners) : mask);
  };
  const Reg front = half(0);
  return shuffled(front, half(lanes),
                  picks(lanes, [&](int64_t lane) { return 2 * lane + member; }));
}

void store_interleaved(const Pointer& to, const Reg& a, const Reg& b, const Reg& mask) {
  const int lanes = a.lanes();
  for (const int64_t start : {0, lanes}) {
    const auto half = picks(lanes, [&](int64_t i) { return (start + i) / 2 + i % 2 * lanes; });
    store(to + start, shuffled(a, b, half), mask.defined() ? shuffled(mask, mask, half) : mask);
  }
}

Regs Accumulator::start(int lanes) const { return Regs(tracks_nan() ? 2 : 1, nothing(lanes)); }

void Accumulator::add(Regs& state, const Reg& x) const {
  if (!tracks_nan()) {
    state[0] = combine(state[0], x);
    return;
  }
  state[0] = combine_ == Combine::Max ? larger(x, state[0]) : smaller(x, state[0]);
  state[1] = select(x == x, state[1], x);
}

Reg Accumulator::finish(const Regs& state) const {
  return tracks_nan() ? select(state[1] == state[1], state[0], state[1]) : state[0];
}

Reg Accumulator::padded(const Reg& x, int lanes) const {
  if (x.lanes() == lanes) return x;
  if (x.lanes() == 1) return select(first_lanes(1, lanes), x, nothing());
  const auto source = [&](int64_t lane) { return std::min<int64_t>(lane, x.lanes()); };
  return shuffled(x, nothing(x.lanes()), picks(lanes, source));
}

Reg Accumulator::across(Reg x) const {
  if (x.lanes() == 1) return x;
  if (dtype_ == DType::Bool) return identity(combine_, dtype_).truth() ? ~any(~x) : any(x);
  for (int half = x.lanes() / 2; half > 1; half /= 2) {
    x = combine(shuffled(x, {}, picks(half, [](int64_t lane) { return lane; })),
                shuffled(x, {}, picks(half, [&](int64_t lane) { return lane + half; })));
  }
  return combine(lane(x, 0), lane(x, 1));
}

Reg Accumulator::running(Reg x) const {
  const int lanes = x.lanes();
  // LLVM shifts zeros in with a slow instruction, and minus zero serves as well.
  const Reg blank = drifts() ? constant(-0.0, dtype_, lanes) : nothing(lanes);
  for (int gap = 1; gap < lanes; gap *= 2) {
    const auto shifted = picks(lanes, [&](int64_t lane) { return lanes + lane - gap; });
    x = combine(shuffled(blank, x, shifted), x);
  }
  return x;
}

}  // namespace proa::cpu

// Copies boxes of elements between a weight's buffer and its forms.
#include "device/cpu/contraction/weights.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "core/error.h"
#include "device/cpu/contraction/indices.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

using Loops = std::vector<Move::Loop>;

int64_t count_of(const Loops& loops) {
  int64_t count = 1;
  for (const Move::Loop& loop : loops) count *= loop.count;
  return count;
}

/// Without loops that do nothing, with the others merged where they can be, and with the longest
/// steps in the destination first.
Loops simplified(Loops loops) {
  std::erase_if(loops, [](const Move::Loop& loop) { return loop.count == 1; });
  std::ranges::stable_sort(loops, {}, [](const Move::Loop& loop) { return -std::abs(loop.to); });
  Loops merged;
  for (Move::Loop loop : loops) {
    if (!merged.empty() && merged.back().from == loop.from * loop.count &&
        merged.back().to == loop.to * loop.count) {
      loop.count *= merged.back().count;
      merged.pop_back();
    }
    merged.push_back(loop);
  }
  return merged;
}

template <class T>
void copy_nest(const T* from, T* to, std::span<const Move::Loop> loops) {
  const auto [count, from_step, to_step] = loops.front();
  if (loops.size() > 1) {
    for (int64_t i = 0; i < count; ++i) {
      copy_nest(from + i * from_step, to + i * to_step, loops.subspan(1));
    }
  } else if (from_step == 1 && to_step == 1) {
    std::copy_n(from, count, to);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

/// Halves the box until a part fits the first-level cache, so that each line on either side is
/// fetched once. The loops are as they were when it returns.
template <class T>
void copy_box(const T* from, T* to, Loops& loops, int64_t parts = 1, int64_t part = 0) {
  constexpr int64_t kCachedElements = 4096;
  if (count_of(loops) <= kCachedElements) return part == 0 ? copy_nest(from, to, loops) : void();
  Move::Loop& widest = *std::ranges::max_element(loops, {}, [](const Move::Loop& loop) {
    return (loop.count - 1) *
           std::max<int64_t>(std::min(std::abs(loop.from), std::abs(loop.to)), 1);
  });
  const int64_t count = widest.count, front = count / 2, front_parts = parts / 2;
  widest.count = front;
  if (parts == 1 || part < front_parts) {
    copy_box(from, to, loops, std::max<int64_t>(front_parts, 1), part);
  }
  widest.count = count - front;
  if (part >= front_parts) {
    copy_box(from + front * widest.from, to + front * widest.to, loops, parts - front_parts,
             part - front_parts);
  }
  widest.count = count;
}

template <class T>
void copy_as(const std::byte* from, std::byte* to, const Move& move) {
  const int64_t tasks = task_count(static_cast<double>(count_of(move.loops)));
  parallel_for(tasks, [&](int64_t task) {
    Loops loops = simplified(move.loops);
    if (loops.empty()) loops.push_back({1, 1, 1});
    copy_box(reinterpret_cast<const T*>(from) + move.from, reinterpret_cast<T*>(to) + move.to,
             loops, tasks, task);
  });
}

void copy(const std::byte* from, std::byte* to, int64_t size, const Move& move) {
  switch (size) {
    case 1: return copy_as<uint8_t>(from, to, move);
    case 2: return copy_as<uint16_t>(from, to, move);
    case 4: return copy_as<uint32_t>(from, to, move);
    case 8: return copy_as<uint64_t>(from, to, move);
    default: PROA_UNREACHABLE("a weight has elements of {} bytes", size);
  }
}

Move reversed(Move move) {
  std::swap(move.from, move.to);
  for (Move::Loop& loop : move.loops) std::swap(loop.from, loop.to);
  return move;
}

/// Whether each step of each loop passes all that the shorter ones reach.
bool reads_once(const Move& move) {
  const Loops loops = simplified(reversed(move).loops);
  int64_t reach = 0;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    if (std::abs(loop->to) <= reach) return false;
    reach += (loop->count - 1) * std::abs(loop->to);
  }
  return true;
}

}  // namespace

Start rearranged(const Arrays& arrays, DType dtype, int64_t elements, std::vector<Move> moves) {
  const int64_t size = size_of(dtype);
  std::erase_if(moves, [](const Move& move) { return count_of(move.loops) == 0; });
  Weight::Form form{.name = format("{} of {}", elements, dtype), .bytes = elements * size};
  int64_t moved = 0;
  for (Move& move : moves) {
    move.from += arrays.b.bytes() / size;
    moved += count_of(move.loops);
    form.name += format("; {} to {}", move.from, move.to);
    for (const Move::Loop& loop : simplified(move.loops)) {
      form.name += format(", {} by {} to {}", loop.count, loop.from, loop.to);
    }
  }
  form.make = [=](const std::byte* buffer, std::byte* to) {
    if (moved < elements) std::memset(to, 0, elements * size);
    for (const Move& move : moves) copy(buffer, to, size, move);
  };
  Weight& weight = *arrays.site->weight();
  if (moved * size == weight.bytes() && std::ranges::all_of(moves, reads_once)) {
    form.undo = [=](const std::byte* from, std::byte* buffer) {
      for (const Move& move : moves) copy(from, buffer, size, reversed(move));
    };
  }
  const std::optional<int64_t> offset = weight.offset_of(form);
  return offset ? arrays.b.moved(*offset - arrays.b.bytes()) : Start(weight.in_form(form));
}

Start unchanged(const Arrays& arrays, DType dtype) {
  const int64_t size = size_of(dtype), count = arrays.site->weight()->bytes() / size;
  const Start& buffer = arrays.site->kept({}, [&] {
    return rearranged(arrays, dtype, count, {{-arrays.b.bytes() / size, 0, {{count, 1, 1}}}});
  });
  return buffer.moved(arrays.b.bytes());
}

Arrays with_dense_filter(Arrays arrays, const ConvShape& shape) {
  if (!arrays.site->weight()) return arrays;
  arrays.b = arrays.site->kept({}, [&] {
    const int64_t features = shape.groups * shape.features;
    Move move{
        .loops = {{features, shape.w.feature, 1}, {shape.channels, shape.w.channel, features}}};
    int64_t elements = features * shape.channels;
    for (size_t axis = shape.space.size(); axis-- > 0; elements *= shape.space[axis].taps) {
      move.loops.push_back({shape.space[axis].taps, shape.w.taps[axis], elements});
    }
    return rearranged(arrays, shape.dtype, elements, {move});
  });
  return arrays;
}

std::span<const std::byte> weights_that_followed(std::span<const std::byte> these) {
  struct Entry {
    const std::byte* first = nullptr;
    std::span<const std::byte> next;
  };
  thread_local std::array<Entry, 1021> entries;
  thread_local Entry* last = entries.data();
  last->next = these;
  last = &entries[reinterpret_cast<uintptr_t>(these.data()) / kCacheLine % entries.size()];
  if (last->first != these.data()) *last = {these.data()};
  return last->next;
}

}  // namespace proa::cpu

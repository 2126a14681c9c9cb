// Copies boxes of elements between a weight's buffer and its forms.
#include "device/cpu/contraction/weights.h"

#include <algorithm>
#include <bit>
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

// Conversions of an element's bits, which are exact for what the narrower side holds.
template <class T>
T same_bits(T x) {
  return x;
}
uint16_t to_bfloat16(uint32_t x) { return x >> 16; }
uint32_t from_bfloat16(uint16_t x) { return uint32_t{x} << 16; }
uint16_t to_float16(uint32_t x) {
  const auto rebiased = std::bit_cast<uint32_t>(std::bit_cast<float>(x) * 0x1p-112F);
  return (x >> 16 & 0x8000) | (rebiased >> 13 & 0x7fff);
}
uint32_t from_float16(uint16_t x) {
  const uint32_t bits = (x & 0x8000U) << 16 | (x & 0x7fffU) << 13;
  return std::bit_cast<uint32_t>(std::bit_cast<float>(bits) * 0x1p112F);
}

template <class From, class To, To (*kConvert)(From)>
void copy_nest(const From* from, To* to, std::span<const Move::Loop> loops) {
  const auto [count, from_step, to_step] = loops.front();
  if (loops.size() > 1) {
    for (int64_t i = 0; i < count; ++i) {
      copy_nest<From, To, kConvert>(from + i * from_step, to + i * to_step, loops.subspan(1));
    }
  } else if (from_step == 1 && to_step == 1) {
    std::transform(from, from + count, to, [](From x) { return kConvert(x); });
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = kConvert(from[i * from_step]);
  }
}

/// Halves the box until a part fits the first-level cache, so that each line on either side is
/// fetched once. The loops are as they were when it returns.
template <class From, class To, To (*kConvert)(From)>
void copy_box(const From* from, To* to, Loops& loops, int64_t parts = 1, int64_t part = 0) {
  constexpr int64_t kCachedElements = 4096;
  if (count_of(loops) <= kCachedElements)
    return part == 0 ? copy_nest<From, To, kConvert>(from, to, loops) : void();
  Move::Loop& widest = *std::ranges::max_element(loops, {}, [](const Move::Loop& loop) {
    return (loop.count - 1) *
           std::max<int64_t>(std::min(std::abs(loop.from), std::abs(loop.to)), 1);
  });
  const int64_t count = widest.count, front = count / 2, front_parts = parts / 2;
  widest.count = front;
  if (parts == 1 || part < front_parts) {
    copy_box<From, To, kConvert>(from, to, loops, std::max<int64_t>(front_parts, 1), part);
  }
  widest.count = count - front;
  if (part >= front_parts) {
    copy_box<From, To, kConvert>(from + front * widest.from, to + front * widest.to, loops,
                                 parts - front_parts, part - front_parts);
  }
  widest.count = count;
}

template <class From, class To = From, To (*kConvert)(From) = same_bits>
void copy_as(const std::byte* from, std::byte* to, const Move& move) {
  const int64_t tasks = task_count(static_cast<double>(count_of(move.loops)));
  parallel_for(tasks, [&](int64_t task) {
    Loops loops = simplified(move.loops);
    if (loops.empty()) loops.push_back({1, 1, 1});
    copy_box<From, To, kConvert>(reinterpret_cast<const From*>(from) + move.from,
                                 reinterpret_cast<To*>(to) + move.to, loops, tasks, task);
  });
}

void copy(const std::byte* from, DType source, std::byte* to, DType dtype, const Move& move) {
  if (source != dtype) {
    if (dtype == DType::BFloat16) return copy_as<uint32_t, uint16_t, to_bfloat16>(from, to, move);
    if (dtype == DType::Float16) return copy_as<uint32_t, uint16_t, to_float16>(from, to, move);
    if (source == DType::Float16) return copy_as<uint16_t, uint32_t, from_float16>(from, to, move);
    return copy_as<uint16_t, uint32_t, from_bfloat16>(from, to, move);
  }
  switch (size_of(dtype)) {
    case 1: return copy_as<uint8_t>(from, to, move);
    case 2: return copy_as<uint16_t>(from, to, move);
    case 4: return copy_as<uint32_t>(from, to, move);
    case 8: return copy_as<uint64_t>(from, to, move);
    default: PROA_UNREACHABLE("a weight has elements of {}", dtype);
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

/// From a byte for each number to four bits.
void halve(std::span<const std::byte> levels, std::byte* to) {
  const int lanes = contraction_lanes(DType::Float32);
  std::vector<int> lane_in(lanes);
  for (int lane = 0; lane < lanes; ++lane) lane_in[field_of_lane(lane, lanes)] = lane;
  for (; !levels.empty(); levels = levels.subspan(lanes)) {
    for (int field = 0; field < lanes; field += 2) {
      *to++ = (levels[lane_in[field]] & std::byte{15}) | levels[lane_in[field + 1]] << 4;
    }
  }
}

template <class T, class Holds>
bool all_hold(Weight& weight, std::string name, Holds holds) {
  const int64_t count = weight.bytes() / sizeof(T);
  const auto passes = [count, holds](const std::byte* buffer) {
    // A run with no branch in it becomes vector code.
    constexpr int64_t kRun = 256;
    const T* elements = reinterpret_cast<const T*>(buffer);
    int faults = 0;
    for (int64_t first = 0; first < count && faults == 0; first += kRun) {
      for (int64_t i = first; i < std::min(first + kRun, count); ++i) faults += !holds(elements[i]);
    }
    return faults == 0;
  };
  return weight.passes({std::move(name), passes});
}

}  // namespace

Encoding::Kind narrowest_encoding(const Arrays& arrays) {
  // A smaller weight stays in the first-level cache, and would only take more code.
  constexpr int64_t kLeastBytes = 16 << 10;
  Weight& weight = *arrays.site->weight();
  const DType dtype = arrays.right.stored;
  if (is_half(dtype)) return dtype == DType::Float16 ? Encoding::Float16 : Encoding::BFloat16;
  if (dtype == DType::Int8) {
    const auto fits = [](int8_t x) { return -8 <= x && x < 8; };
    return all_hold<int8_t>(weight, "int4", fits) ? Encoding::Int4 : Encoding::Int8;
  }
  if (dtype != DType::Float32 || weight.bytes() < kLeastBytes) return Encoding::Plain;
  const auto fits_bfloat16 = [](uint32_t x) { return from_bfloat16(to_bfloat16(x)) == x; };
  if (all_hold<uint32_t>(weight, "bfloat16", fits_bfloat16)) return Encoding::BFloat16;
  const auto fits_float16 = [](uint32_t x) {
    return from_float16(to_float16(x)) == x && (to_float16(x) & 0x7c00) != 0x7c00;
  };
  return all_hold<uint32_t>(weight, "float16", fits_float16) ? Encoding::Float16 : Encoding::Plain;
}

Start rearranged(const Arrays& arrays, DType dtype, int64_t elements, std::vector<Move> moves,
                 Encoding::Kind kind) {
  const DType source = kind == Encoding::Plain ? dtype : arrays.right.stored;
  if (kind == Encoding::Pairs || kind == Encoding::BFloat16) dtype = DType::BFloat16;
  if (kind == Encoding::Float16) dtype = DType::Float16;
  if (kind == Encoding::Int8 || kind == Encoding::Int4) dtype = DType::Int8;
  const int64_t size = size_of(source);
  std::erase_if(moves, [](const Move& move) { return count_of(move.loops) == 0; });
  Weight::Form form{.name = format("{} of {} from {}", elements, dtype, source),
                    .bytes = elements * size_of(dtype)};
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
    if (moved < elements) std::memset(to, 0, elements * size_of(dtype));
    for (const Move& move : moves) copy(buffer, source, to, dtype, move);
  };
  Weight& weight = *arrays.site->weight();
  if (kind == Encoding::Int4) {
    const auto make = [elements, in_bytes = form.make](const std::byte* buffer, std::byte* to) {
      std::vector<std::byte> levels(elements);
      in_bytes(buffer, levels.data());
      halve(levels, to);
    };
    form = {form.name + "; halved", elements / 2, make};
  } else if (moved * size == weight.bytes() && std::ranges::all_of(moves, reads_once)) {
    form.undo = [=](const std::byte* from, std::byte* buffer) {
      for (const Move& move : moves) copy(from, dtype, buffer, source, reversed(move));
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

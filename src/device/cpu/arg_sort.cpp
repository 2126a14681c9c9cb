// The ArgSort call. A kernel turns a row into unsigned keys whose ascending order is the one
// wanted, so the sort itself knows nothing of dtypes, directions or NaN.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/rounding.h"
#include "device/cpu/builder.h"
#include "device/cpu/calls.h"
#include "device/cpu/jit.h"
#include "device/cpu/scratch.h"
#include "device/cpu/target.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

/// The elements in one task: enough to hide the cost of handing it to another thread.
constexpr int64_t kTaskElements = 32768;
/// A multiple of every vector's lanes.
constexpr int64_t kBlockUnit = 16;

Reg key_of(const Reg& x, DType key_dtype, bool descending) {
  const uint64_t top = uint64_t{1} << (8 * size_of(key_dtype) - 1);
  Reg key;
  if (is_float(x.dtype())) {
    // Adding zero makes the two zeros equal.
    const Reg bits = bitcast(x + 0.0, size_of(x.dtype()) == 4 ? DType::Int32 : DType::Int64);
    const Reg ordered =
        cast(select(bits < 0, bits ^ Scalar::highest(bits.dtype()).integer(), bits), key_dtype) ^
        top;
    key = select(x == x, ordered, -1);
  } else {
    key = cast(x, key_dtype) ^ (is_unsigned(x.dtype()) ? 0 : top);
  }
  return descending ? ~key : key;
}

/// Pointers: the row, its keys, and the least key of each block.
/// Integers: the row's length, a block's length, and the begin and end of the blocks.
/// It writes whole vectors of keys.
void write_keys(DType dtype, DType key_dtype, bool descending) {
  const auto lanes = static_cast<int>(target().vector_bytes / size_of(key_dtype));
  const Reg block_length = integer_argument(1);
  loop(integer_argument(2), integer_argument(3), 1, [&](const Reg& block) {
    const Reg begin = block * block_length;
    const Reg end = smaller(begin + block_length, integer_argument(0));
    const Reg whole_end = end - end % lanes;
    const auto step = [&](bool masked) {
      return [&, masked](const Reg& i, Regs& least) {
        const Reg mask = masked ? first_lanes(end - i, lanes) : true;
        const Reg x = load(pointer_argument(0, dtype) + i, lanes, mask);
        const Reg keys = select(mask, key_of(x, key_dtype, descending), -1);
        store(pointer_argument(1, key_dtype) + i, keys);
        least[0] = smaller(least[0], keys);
      };
    };
    const Regs so_far =
        loop(begin, whole_end, lanes, {constant(-1, key_dtype, lanes)}, step(false));
    Reg least = loop(whole_end, end, lanes, so_far, step(true))[0];
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
      std::vector<int> partners(lanes);
      for (int i = 0; i < lanes; ++i) partners[i] = i ^ distance;
      least = smaller(least, shuffled(least, {}, partners));
    }
    store(pointer_argument(2, key_dtype) + block, lane(least, 0));
  });
}

/// Calls body(part, begin, end) on equal parts of [0, size), in parallel.
template <class Body>
void for_parts(int64_t size, int64_t parts, const Body& body) {
  parallel_for(parts, [&](int64_t i) { body(i, size * i / parts, size * (i + 1) / parts); });
}

/// A `Key` is wide enough for a position too.
template <class Key>
struct Item {
  Key key;
  Key position;
};

/// Counts what goes before each item. It is quadratic, but has no branch to mispredict.
template <class Key>
void sort_by_ranking(const Item<Key>* items, Item<Key>* sorted, int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    const Key key = items[i].key;
    int64_t rank = 0;
    for (int64_t j = 0; j < i; ++j) rank += items[j].key <= key;
    for (int64_t j = i + 1; j < size; ++j) rank += items[j].key < key;
    sorted[rank] = items[i];
  }
}

/// A stable sort, a byte at a time from the lowest. The result is in one of the two arrays.
template <class Key>
Item<Key>* sort_items(Item<Key>* items, Item<Key>* spare, int64_t size, int64_t parts) {
  if (size <= 12 * int64_t{sizeof(Key)}) {
    sort_by_ranking(items, spare, size);
    return spare;
  }
  Key varying = 0;
  for (int64_t i = 1; i < size; ++i) varying |= items[i].key ^ items[0].key;
  using Counts = std::array<Key, 256>;
  const Scratch scratch(parts * int64_t{sizeof(Counts)});
  const std::span places(scratch.data<Counts>(), parts);
  for (size_t shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    if ((varying >> shift & 255) == 0) continue;
    for_parts(size, parts, [=](int64_t part, int64_t begin, int64_t end) {
      Counts counts{};
      for (int64_t i = begin; i < end; ++i) ++counts[items[i].key >> shift & 255];
      places[part] = counts;
    });
    Key total = 0;
    for (size_t digit = 0; digit < 256; ++digit) {
      for (Counts& counts : places) total += std::exchange(counts[digit], total);
    }
    for_parts(size, parts, [=](int64_t part, int64_t begin, int64_t end) {
      Counts next = places[part];
      for (const Item<Key> item : std::span(items + begin, items + end)) {
        spare[next[item.key >> shift & 255]++] = item;
      }
    });
    std::swap(items, spare);
  }
  return items;
}

template <class Key>
class SortLaunch final : public Launch {
 public:
  SortLaunch(bool descending, const BoundView& input, const BoundView& output)
      : input_(input),
        output_(output),
        length_(input.shape.back()),
        count_(output.shape.back()),
        rows_(std::reduce(input.shape.begin(), input.shape.end() - 1, int64_t{1},
                          std::multiplies())) {
    // Longer blocks mean fewer to rank, and more keys to look through in those that are chosen.
    const auto balanced = static_cast<int64_t>(4 * std::sqrt(length_ / count_));
    block_length_ =
        std::max<int64_t>(std::min(balanced, length_ / count_ / 2) / kBlockUnit, 1) * kBlockUnit;
    blocks_ = divide_up(length_, block_length_);
    const DType key_dtype = sizeof(Key) == 4 ? DType::UInt32 : DType::UInt64;
    keys_ = code_for(format("sort keys descending={} {} {}", descending, input.dtype, key_dtype),
                     [&] { write_keys(input.dtype, key_dtype, descending); });
  }

  void run(std::byte* const* buffers) const override {
    const bool split_rows = rows_ < thread_count() && length_ >= 4 * kTaskElements;
    const int64_t parts =
        split_rows ? std::min<int64_t>(length_ / kTaskElements, thread_count()) : 1;
    const int64_t tasks = std::clamp<int64_t>(work() / kTaskElements, 1,
                                              std::min<int64_t>(rows_, 16 * thread_count()));
    for_parts(rows_, split_rows ? 1 : tasks, [&](int64_t /*part*/, int64_t begin, int64_t end) {
      const Scratch keys((length_ + kBlockUnit + 2 * blocks_) * int64_t{sizeof(Key)});
      for (int64_t row = begin; row < end; ++row) {
        sort_row(input_.data(buffers) + row * length_ * size_of(input_.dtype),
                 output_.data<int64_t>(buffers) + row * count_, keys.data<Key>(), parts);
      }
    });
  }

  int64_t work() const override {
    return rows_ * (filters() ? length_ + 64 * count_ : 16 * length_);
  }

 private:
  bool filters() const { return blocks_ > count_; }

  void sort_row(std::byte* row, int64_t* positions, Key* keys, int64_t parts) const {
    Key* least = keys + length_ + kBlockUnit;
    for_parts(blocks_, parts, [&](int64_t /*part*/, int64_t begin, int64_t end) {
      const std::array pointers{row, reinterpret_cast<std::byte*>(keys),
                                reinterpret_cast<std::byte*>(least)};
      keys_.entry(pointers.data(), std::array{length_, block_length_, begin, end}.data());
    });
    const int64_t room = filters() ? (2 * count_ + 1) * block_length_ : length_;
    const Scratch scratch(2 * room * int64_t{sizeof(Item<Key>)});
    Item<Key>* items = scratch.data<Item<Key>>();
    int64_t size = length_;
    if (filters()) {
      size = find_candidates(keys, least, items);
    } else {
      for (Key i = 0; std::cmp_less(i, size); ++i) items[i] = {keys[i], i};
    }
    const Item<Key>* sorted =
        sort_items(items, items + room, size, size < kTaskElements ? 1 : parts);
    for (int64_t i = 0; i < count_; ++i) positions[i] = sorted[i].position;
  }

  /// If `count_` blocks each have a key within a bound, then so have the first `count_` keys. This
  /// lists the keys within the least such bound, short of late ties, and says how many there are.
  int64_t find_candidates(const Key* keys, Key* least, Item<Key>* items) const {
    Key* ranked = least + blocks_;
    std::copy_n(least, blocks_, ranked);
    std::nth_element(ranked, ranked + count_ - 1, ranked + blocks_);
    const Key bound = ranked[count_ - 1];
    int64_t size = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      if (least[block] > bound || (least[block] == bound && size >= count_)) continue;
      const int64_t end = std::min((block + 1) * block_length_, length_);
      for (int64_t i = block * block_length_; i < end; ++i) {
        if (keys[i] <= bound) items[size++] = {keys[i], static_cast<Key>(i)};
      }
    }
    return size;
  }

  BoundView input_, output_;
  int64_t length_, count_, rows_;
  int64_t block_length_ = 0, blocks_ = 0;
  Code keys_;
};

}  // namespace

std::unique_ptr<Launch> bind(const ArgSort& sort, Operands operands, const BoundView& result) {
  const BoundView& input = operands[0];
  if (size_of(input.dtype) <= 4 && input.shape.back() < UINT32_MAX) {
    return std::make_unique<SortLaunch<uint32_t>>(sort.descending, input, result);
  }
  return std::make_unique<SortLaunch<uint64_t>>(sort.descending, input, result);
}

}  // namespace proa::cpu

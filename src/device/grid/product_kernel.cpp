#include "device/grid/product_kernel.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/rounding.h"
#include "device/grid/product_source.h"

namespace proa::grid {
namespace {

using enum Product::Part;
using Axis = Product::Axis;
using Axes = Product::Axes;

/// With fewer groups than this, a long sum is cut into parts. It is the same for all devices, and
/// so are the results.
constexpr int64_t kEnoughGroups = 512;
constexpr int64_t kFewestPartTerms = 512;
constexpr int kDirectThreads = 256;

struct Tile {
  int64_t count_for(const Product& product) const {
    return divide_up(count_of(product.rows), rows) * divide_up(product.columns.size, columns);
  }
  /// For one term, in loads from memory. Some 8 multiply-adds cost as much as one.
  int64_t cost_of(const Product& product) const {
    return count_for(product) * (rows + columns + rows * columns / 8);
  }

  int64_t rows, columns;
};
constexpr std::array<Tile, 2> kTiles{{{64, 64}, {128, 16}}};

/// A kernel's text and its numbers, which grow together.
class Writer {
 public:
  Writer(const Product& product, int64_t threads) : threads_(static_cast<int>(threads)) {
    // So that few texts arise, there are 0, 2 or 3 windows, and spare axes and windows have size 1.
    windows_ =
        std::max({product.windows.size(), product.rows.size() - 1, product.terms.size() - 1});
    if (windows_ == 1) windows_ = 2;
    // Unsigned arithmetic wraps, and gives the same bits.
    const bool is_real = is_float(product.dtype);
    const int64_t bits = 8 * size_of(product.dtype);
    const char* letter = is_real ? "f" : "u";
    head_ = format("typedef {}{} Element;\ntypedef {}{} Sum;\n", letter, bits, letter,
                   std::max<int64_t>(bits, 32));
    define("ADD_PRODUCT(x, y, z)", is_real ? "fma(x, y, z)" : "((x) * (y) + (z))");
    define("THREADS", threads);
    define("PLACE_SIZE", kWindows + windows_);
    std::string origin;
    std::string inside;
    for (size_t i = 0; i < kWindows + windows_; ++i) {
      origin += pass(format("origin{}", i), product.origin[i]) + ", ";
      if (i < kWindows) continue;
      const int64_t size =
          i - kWindows < product.windows.size() ? product.windows[i - kWindows] : 1;
      inside += format(" & ((u64)(p.at[{}] + q.at[{}]) < (u64){})", i, i,
                       pass(format("window{}", i), size));
    }
    define("ORIGIN", "{{" + origin + "}}");
    define("INSIDE(p, q)", "(1" + inside + ")");
    pass_axes("term", product.terms, 1);
  }

  void define(std::string_view name, const auto& meaning) {
    head_ += format("#define {} {}\n", name, meaning);
  }
  std::string pass(std::string name, int64_t number) {
    parameters_ += ", i64 " + name;
    numbers_.push_back(number);
    return name;
  }
  /// Defines ADD_name(place, index), with room for `usual` axes and one for each window.
  void pass_axes(const std::string& name, Axes axes, size_t usual) {
    pass(name + "_count", count_of(axes));
    axes.resize(std::max(axes.size(), usual + windows_));
    std::string moves;
    for (size_t n = 0; n < axes.size(); ++n) {
      moves += format(" \\\n  digit = take(&rest, {});", pass(name + to_text(n), axes[n].size));
      for (size_t i = 0; i < kWindows + windows_; ++i) {
        const std::string step = pass(format("{}{}_{}", name, n, i), axes[n].step[i]);
        moves += format(" place.at[{}] += digit * {};", i, step);
      }
    }
    define("ADD_" + name + "(place, index)", "{ u64 rest = index; i64 digit;" + moves + " }");
  }

  int threads() const { return threads_; }
  const Ints& numbers() const { return numbers_; }
  std::string text(const char* skeleton) const {
    return head_ + kProductDefinitions +
           "KERNEL(THREADS)(BUFFER(buffer_a), BUFFER(buffer_b), BUFFER(buffer_c)" + parameters_ +
           ") {\n"
           "  GLOBAL const Element* a = (GLOBAL const Element*)ADDRESS(buffer_a);\n"
           "  GLOBAL const Element* b = (GLOBAL const Element*)ADDRESS(buffer_b);\n"
           "  GLOBAL Element* c = (GLOBAL Element*)ADDRESS(buffer_c);" +
           skeleton + "}\n";
  }

 private:
  int threads_;
  size_t windows_;
  std::string head_, parameters_;
  Ints numbers_;
};

Axes outputs_of(const Product& product) {
  Axes outputs = product.rows;
  outputs.push_back(product.columns);
  outputs.insert(outputs.end(), product.batch.begin(), product.batch.end());
  return merged(outputs);
}

/// Whether neighbouring terms lie closer in the array than neighbours along `other` do.
bool lies_by_terms(const Product& product, Product::Part array, const Axis& other) {
  return std::abs(product.terms[0].step[array]) < std::abs(other.step[array]);
}

class ProductLaunch final : public Launch {
 public:
  ProductLaunch(const Accelerator& device, int room) : device_(device), room_(room) {}

  void add(Product product) {
    for (Axes* axes : {&product.batch, &product.rows, &product.terms}) *axes = merged(*axes);
    work_ += count_of(outputs_of(product)) * (count_of(product.terms) + 1);
    const Tile tile =
        std::ranges::min(kTiles, {}, [&](const Tile& each) { return each.cost_of(product); });
    if (tile.cost_of(product) < 2 * count_of(product.rows) * product.columns.size) {
      return add_tiled(product, tile);
    }
    add_direct(product, true);
  }

  void run(std::byte* const* buffers) const override {
    for (const Pass& pass : passes_) {
      std::array<ProaAddress, 3> addresses{};
      for (size_t i = 0; i < 3; ++i) addresses[i] = address_of(buffers[pass.buffers[i]]);
      device_.launch(pass.code, pass.groups, pass.threads, addresses, pass.numbers);
    }
  }
  int64_t work() const override { return work_; }
  int64_t room_bytes() const override { return room_bytes_; }
  bool only_queues() const override { return true; }

 private:
  struct Pass {
    Accelerator::Code code;
    int64_t groups;
    int threads;
    std::array<int, 3> buffers;
    Ints numbers;
  };

  void add_tiled(const Product& whole, const Tile& tile) {
    const int64_t groups = tile.count_for(whole) * count_of(whole.batch);
    add_parts(whole, groups, kTiledProduct, [&](const Product& product) {
      Writer writer(product, tile.rows * tile.columns / 32);
      writer.define("ROWS", tile.rows);
      writer.define("COLUMNS", tile.columns);
      writer.define("DEPTH", size_of(product.dtype) == 8 ? 8 : 16);
      writer.pass_axes("batch", product.batch, 2);
      writer.pass_axes("row", product.rows, 1);
      writer.pass("row_tiles", divide_up(count_of(product.rows), tile.rows));
      writer.pass("column_tiles", divide_up(product.columns.size, tile.columns));
      writer.pass("column_count", product.columns.size);
      writer.pass("column_b", product.columns.step[kB]);
      writer.pass("column_c", product.columns.step[kC]);
      writer.pass("a_by_terms", lies_by_terms(product, kA, product.rows[0]));
      writer.pass("b_by_terms", lies_by_terms(product, kB, product.columns));
      return writer;
    });
  }

  /// Without `b`, it sums the elements of `a`.
  void add_direct(const Product& whole, bool has_b) {
    const Axis inner = outputs_of(whole)[0];
    const bool lie_alike = std::ranges::count(std::span(inner.step).subspan(kWindows), 0) == 3;
    const int64_t width = lie_alike && inner.size % 4 == 0 ? 4 : 1;
    const int64_t sets = count_of(outputs_of(whole)) / width;
    // Eight lanes read a whole sector of memory. More take up the threads that have no output.
    const bool by_terms = lies_by_terms(whole, kA, inner) || lies_by_terms(whole, kB, inner);
    const uint64_t lanes = std::max<uint64_t>(by_terms && count_of(whole.terms) >= 64 ? 8 : 1,
                                              std::bit_floor<uint64_t>(kDirectThreads / sets));
    const int lane_bits = std::countr_zero(lanes);
    const int64_t blocks = divide_up(sets << lane_bits, kDirectThreads);
    add_parts(whole, blocks, kDirectProduct, [&](const Product& product) {
      Writer writer(product, kDirectThreads);
      Axes outputs = outputs_of(product);
      outputs[0].size /= width;
      writer.define("WIDTH", width);
      writer.pass_axes("output", outputs, 3);
      writer.pass("apart_a", outputs[0].size * outputs[0].step[kA]);
      writer.pass("apart_b", outputs[0].size * outputs[0].step[kB]);
      writer.pass("apart_c", outputs[0].size * outputs[0].step[kC]);
      writer.pass("blocks", blocks);
      writer.pass("lane_bits", lane_bits);
      writer.pass("has_b", has_b);
      return writer;
    });
  }

  /// If there are several, each leaves its sums in the room, and another pass adds them up.
  void add_parts(Product product, int64_t groups, const char* skeleton,
                 const std::function<Writer(const Product&)>& write) {
    const int64_t terms = count_of(product.terms);
    const int64_t part_terms = round_up(
        std::max<int64_t>(divide_up(terms, divide_up(kEnoughGroups, groups)), 1), kFewestPartTerms);
    const int64_t parts = std::max<int64_t>(divide_up(terms, part_terms), 1);
    Product sum{product.dtype, {room_, room_, product.buffers[kC]}, {0, 0, product.origin[kC]}};
    int64_t outputs = 1;
    if (parts > 1) {
      product.buffers[kC] = room_;
      product.origin[kC] = 0;
      std::vector<Axis*> axes{&product.columns};
      for (Axis& axis : product.rows) axes.push_back(&axis);
      for (Axis& axis : product.batch) axes.push_back(&axis);
      std::ranges::stable_sort(axes, {}, [](Axis* axis) { return std::abs(axis->step[kC]); });
      for (Axis* axis : axes) {
        sum.batch.push_back({axis->size, {outputs, 0, std::exchange(axis->step[kC], outputs)}});
        outputs *= axis->size;
      }
      room_bytes_ = std::max(room_bytes_, parts * outputs * size_of(product.dtype));
    }
    Writer writer = write(product);
    writer.pass("parts", parts);
    writer.pass("part_terms", part_terms);
    writer.pass("part_c", outputs);
    passes_.push_back({device_.code_for(writer.text(skeleton)), groups * parts, writer.threads(),
                       product.buffers, writer.numbers()});
    if (parts == 1) return;
    sum.rows.resize(1);
    sum.terms = {{parts, {outputs}}};
    add_direct(sum, false);
  }

  const Accelerator& device_;
  int room_;
  std::vector<Pass> passes_;
  int64_t work_ = 0, room_bytes_ = 0;
};

// The pass that adds the parts up is not itself cut into parts.
static_assert(kEnoughGroups <= kFewestPartTerms);

}  // namespace

std::unique_ptr<Launch> bind_products(const Accelerator& device, std::vector<Product> products,
                                      int room) {
  auto launch = std::make_unique<ProductLaunch>(device, room);
  for (Product& product : products) launch->add(std::move(product));
  return launch;
}

}  // namespace proa::grid

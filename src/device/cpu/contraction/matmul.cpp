// Binds Matmul: simplifies its layout, picks a method, and shares the work between tasks.
#include "device/cpu/contraction/matmul.h"

#include <atomic>

#include "compile/bands.h"
#include "device/cpu/contraction/chunks.h"
#include "device/cpu/contraction/dot_product.h"
#include "device/cpu/contraction/packed_product.h"
#include "device/cpu/contraction/row_product.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/tiled_product.h"
#include "device/cpu/target.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

using Batch = std::vector<BatchLoop>;

int64_t count_of(const Batch& batch) {
  int64_t count = 1;
  for (const BatchLoop& loop : batch) count *= loop.count;
  return count;
}

/// Where product `index` starts in each array.
BatchLoop start_of(const Batch& batch, int64_t index) {
  BatchLoop start{};
  for (size_t axis = batch.size(); axis-- > 0;) {
    const BatchLoop& loop = batch[axis];
    const int64_t step = axis == 0 ? index : index % loop.count;
    if (axis > 0) index /= loop.count;
    start.a += loop.a * step, start.b += loop.b * step, start.c += loop.c * step;
  }
  return start;
}

/// A column is laid out as its transpose is, and that has vectors along `a`.
Product transposed(const Product& column) {
  return {.dtype = column.dtype,
          .m = 1,
          .n = column.m,
          .k = column.k,
          .a = {0, column.b.row},
          .b = {column.a.column, 1},
          .left = column.right,
          .right = column.left};
}

Product in_pairs(Product product) {
  product.encoding.kind = Encoding::Pairs;
  product.k = divide_up(product.terms, 2);
  return product;
}

/// As it meets its packed weight.
Product encoded(const Arrays& arrays, Product product) {
  if (can_pair(product.left, product.right) && product.k % 2 == 0) return in_pairs(product);
  product.encoding.kind = arrays.site->kept({}, [&] {
    return product.dtype == DType::Float32 ? narrowest_encoding(arrays) : Encoding::Plain;
  });
  if (arrays.scales) {
    product.encoding.scales = arrays.scales->dtype, product.depth_unit = arrays.scales->group;
  }
  return product;
}

/// Whether a few rows meet matrices that take turns in memory, as the heads of a decoder's cache
/// do. A task then takes the same few positions of them all, and so reads one run of memory.
bool are_interleaved(const Product& product, const Batch& batch) {
  return product.m <= 8 && !batch.empty() && batch.back().b > 0 &&
         batch.back().b < std::max(product.b.row, product.b.column);
}
constexpr int64_t kColumnsInCache = 128;

/// A weight that so few rows read that only memory bounds the product.
class Stream {
 public:
  Stream() = default;
  Stream(const Product& product, int64_t panels)
      : bytes_(product.m > kMostRows
                   ? 0
                   : product.encoding.bytes(product.k * product.n, product.dtype)),
        tasks_(std::min(
            panels, std::max<int64_t>(kTasksPerThread * thread_count(), bytes_ / kMostTaskBytes))) {
  }

  int64_t bytes() const { return bytes_; }
  /// Many, so that those who find their part in the caches can take more.
  int64_t tasks() const { return tasks_; }
  /// Counts one reading, and says whether so much was read since the last that the caches lost it.
  bool comes_from_memory() const {
    if (bytes_ == 0) return false;
    constinit static thread_local int64_t read = 0;
    read += bytes_;
    const int64_t since = read - last_read_.load(std::memory_order_relaxed);
    last_read_.store(read, std::memory_order_relaxed);
    return since > target().l3_bytes;
  }

 private:
  static constexpr int64_t kMostRows = 4, kTasksPerThread = 6, kMostTaskBytes = 512 << 10;

  int64_t bytes_ = 0, tasks_ = 0;
  mutable std::atomic<int64_t> last_read_ = 0;
};

template <class Method>
class MatmulLaunch final : public Launch {
 public:
  MatmulLaunch(Arrays arrays, const Product& product, Batch batch, bool transposes)
      : arrays_(std::move(arrays)),
        batch_(std::move(batch)),
        count_(count_of(batch_)),
        transposes_(transposes),
        chunks_(product.dtype, count_ * product.m, product.n, product.is_one_chunk ? 1 : product.k,
                arrays_.site,
                transposes && (product.c_row != 1 || !arrays_.site->epilogue().empty()),
                product.a.row == 1 && product.a.column != 1),
        product_(as_computed(product)),
        method_(*arrays_.site, product_),
        interleaves_(are_interleaved(product_, batch_)),
        split_(split()),
        is_one_block_(split_.count() * count_ * chunks_.count() == 1),
        stream_(std::same_as<Method, PackedProduct> && count_ * chunks_.count() == 1
                    ? Stream(product_, method_.panel_count())
                    : Stream()) {
    if (!batch_.empty() || (product.m > 1 && product.c_row != product.n) ||
        !arrays_.site->epilogue().empty()) {
      row_start_ = [this, rows = product.m, stride = product.c_row](int64_t row) {
        return start_of(batch_, row / rows).c + row % rows * stride;
      };
    }
  }

  void run(std::byte* const* buffers) const override {
    const std::byte *a = arrays_.a.in(buffers), *b = arrays_.b.in(buffers);
    if (transposes_) std::swap(a, b);
    const EpilogueTable table(arrays_, buffers, product_.n,
                              chunks_.are_apart() ? 1 : method_.column_repeats());
    const auto compute = [&](std::byte* c, const EpilogueTable* epilogue) {
      const ProductBlock whole{a,
                               b,
                               c,
                               epilogue,
                               {0, product_.m},
                               {0, method_.panel_count()},
                               {0, product_.k},
                               arrays_.scales ? arrays_.scales->start.in(buffers) : nullptr};
      if (stream_.comes_from_memory()) {
        const auto run_panels = [this, whole](int64_t task) {
          ProductBlock block = whole;
          block.panels = share(whole.panels.end, stream_.tasks(), task);
          method_.run(block);
        };
        return parallel_for(stream_.tasks(), run_panels, {b, static_cast<size_t>(stream_.bytes())});
      }
      if (is_one_block_) return method_.run(whole);
      parallel_for(split_.count(), [&](int64_t task) { run_task(whole, split_[task]); });
    };
    chunks_.run(arrays_.c.in(buffers), &table, compute, row_start_);
  }

  int64_t work() const override { return count_ * product_.m * product_.n * (product_.k + 1); }

 private:
  Product as_computed(Product product) const {
    if (chunks_.are_apart()) product.c_row = product.n;
    return transposes_ ? transposed(product) : product;
  }

  TaskSplit split() const {
    const int64_t chunks = chunks_.count(), panels = method_.panel_count();
    const Workload work{product_.dtype,
                        count_ * chunks,
                        product_.m,
                        product_.k / chunks,
                        panels,
                        method_.panel_stride(),
                        std::same_as<Method, PackedProduct>};
    if (interleaves_ && chunks > 1) return {.products = chunks};
    if (!interleaves_ || product_.b.column <= product_.b.row) return split_tasks(work);
    const int64_t tasks = task_count(work.cycles());
    return {.panels = std::min(panels,
                               tasks * std::max<int64_t>(product_.n / kColumnsInCache / tasks, 1))};
  }

  void run_task(const ProductBlock& whole, const TaskSplit::Part& part) const {
    const int64_t size = size_of(product_.dtype), chunks = chunks_.count();
    ProductBlock block = whole;
    block.rows = share(product_.m, split_.rows, part.rows);
    block.panels = share(method_.panel_count(), split_.panels, part.panels);
    const Interval items = share(count_ * chunks, split_.products, part.products);
    for (int64_t item = items.begin; item < items.end; ++item) {
      const int64_t index = interleaves_ ? item % count_ : item / chunks;
      const int64_t chunk = interleaves_ ? item / count_ : item % chunks;
      BatchLoop start = start_of(batch_, index);
      if (transposes_) std::swap(start.a, start.b);
      if (chunks_.are_apart()) start.c = index * product_.m * product_.n;
      block.a = whole.a + start.a * size_of(product_.left.stored);
      block.b = whole.b + start.b * size_of(product_.right.stored);
      block.c = whole.c + chunk * chunks_.stride() + start.c * size;
      block.depth = share(product_.k, chunks, chunk, product_.depth_unit);
      method_.run(block);
    }
  }

  Arrays arrays_;
  Batch batch_;
  int64_t count_;
  bool transposes_;
  Chunks chunks_;
  Chunks::RowStart row_start_;
  Product product_;
  Method method_;
  bool interleaves_;
  TaskSplit split_;
  bool is_one_block_;
  Stream stream_;
};

/// Makes more rows of the inner batch axes along which `b` stays the same, while strides allow.
void fold_batch(Product& product, Batch& batch) {
  for (size_t axis = batch.size(); axis-- > 0;) {
    const BatchLoop loop = batch[axis];
    if (loop.b != 0) return;
    if (product.all_rows == 1) product.a.row = loop.a, product.c_row = loop.c;
    if (loop.a != product.all_rows * product.a.row) return;
    if (product.m == product.all_rows && loop.c == product.m * product.c_row) {
      product.m *= loop.count;
      batch.pop_back();
    }
    product.all_rows *= loop.count;
  }
}

/// Whether `b` is one matrix with no repeated element, and `a` has its terms side by side.
bool can_pack(const Product& product, const Batch& batch) {
  const bool has_terms =
      product.k == 1 || (product.k > 1 && product.b.row != 0 && product.a.column == 1);
  return has_terms && (product.n == 1 || product.b.column != 0) &&
         std::ranges::all_of(batch, [](const BatchLoop& loop) { return loop.b == 0; });
}

template <class Method>
std::unique_ptr<Launch> bind_as(Arrays& arrays, const Product& product, Batch& batch,
                                bool transposes = false) {
  return std::make_unique<MatmulLaunch<Method>>(std::move(arrays), product, std::move(batch),
                                                transposes);
}

}  // namespace

std::unique_ptr<Launch> bind_products(Arrays arrays, Product product, Batch batch) {
  fold_batch(product, batch);
  product.left = arrays.left, product.right = arrays.right;
  if (arrays.site->weight()) {
    if (arrays.scales || can_pack(product, batch)) {
      product = encoded(arrays, product);
      arrays.b = PackedProduct::pack(arrays, product);
      return bind_as<PackedProduct>(arrays, product, batch);
    }
    arrays.b = unchanged(arrays, product.right.stored);
  }
  const bool transposes =
      product.n == 1 && product.all_rows > 1 && product.a.row == 1 && product.a.column != 1;
  if (product.n == 1) product.b.column = 1;
  const Product computed = transposes ? transposed(product) : product;
  const Product tiled =
      can_pair(product.left, product.right) && !transposes ? in_pairs(product) : product;
  if (arrays.site->columns_vary()) {
    // Whichever of these serves today, another may serve tomorrow.
    if (product.a.column == 1 && product.b.row == 1) DotProduct(*arrays.site, product);
    if (product.all_rows == 1 && product.b.column == 1) RowProduct(*arrays.site, product);
    if (product.all_rows > 1 || product.b.column == 1) {
      arrays.site->kept({}, [&] { return TiledProduct(*arrays.site, tiled).panel_count(); });
    }
  }
  if (DotProduct::suits(computed)) return bind_as<DotProduct>(arrays, product, batch, transposes);
  if (RowProduct::suits(computed)) return bind_as<RowProduct>(arrays, product, batch, transposes);
  return bind_as<TiledProduct>(arrays, tiled, batch, transposes);
}

std::unique_ptr<Launch> bind_matmul(Arrays arrays, const BoundView& a, const BoundView& b,
                                    const BoundView& result) {
  // Axes are counted from the last, and an operand stays put along those that it lacks.
  const auto size = [](const BoundView& view, size_t back) { return view.shape.rbegin()[back]; };
  const auto stride = [&](const BoundView& view, size_t back) {
    return back < view.shape.size() && size(view, back) > 1 ? view.strides.rbegin()[back] : 0;
  };
  Batch batch;
  for (size_t back = result.shape.size() - 1; back >= 2; --back) {
    const int64_t count = size(result, back);
    if (count > 1) batch.push_back({count, stride(a, back), stride(b, back), stride(result, back)});
  }
  const Product product{.dtype = wide_of(result.dtype),
                        .m = size(result, 1),
                        .n = size(result, 0),
                        .k = size(a, 0),
                        .a = {stride(a, 1), stride(a, 0)},
                        .b = {stride(b, 1), stride(b, 0)},
                        .c_row = stride(result, 1),
                        .is_one_chunk = result.shape.size() > 2 &&
                                        size(result, 1) >= kLeastBandRows &&
                                        size(a, 0) <= kMostBandTerms};
  return bind_products(std::move(arrays), product, std::move(batch));
}

}  // namespace proa::cpu

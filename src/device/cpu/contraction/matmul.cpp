// Binds Matmul: simplifies its layout, picks a method, and shares the work between tasks.
#include "device/cpu/contraction/matmul.h"

#include "device/cpu/contraction/chunks.h"
#include "device/cpu/contraction/dot_product.h"
#include "device/cpu/contraction/epilogue.h"
#include "device/cpu/contraction/row_product.h"
#include "device/cpu/contraction/tasks.h"
#include "device/cpu/contraction/tiled_product.h"
#include "device/cpu/contraction/weights.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

int64_t count_of(const std::vector<Box::Loop>& loops) {
  int64_t count = 1;
  for (const Box::Loop& loop : loops) count *= loop.count;
  return count;
}

template <class Method>
class MatmulLaunch final : public Launch {
 public:
  MatmulLaunch(const Arrays& arrays, const Product& product, std::vector<Box::Loop> batch,
               bool bias_is_scalar)
      : arrays_(arrays),
        product_(product),
        batch_(std::move(batch)),
        count_(count_of(batch_)),
        method_(product),
        chunks_(product.dtype, count_ * product.m, product.n, product.k),
        split_(split_tasks({product.dtype, count_ * chunks_.count(), product.m,
                            product.k / chunks_.count(), method_.panel_count(),
                            method_.panel_stride()})),
        is_one_block_(split_.count() * count_ * chunks_.count() == 1) {
    if (bias_is_scalar && false) repeat_bias_.emplace(product.dtype, 0, 0);
  }

  void run(std::byte* const* buffers) const override {
    if (!repeat_bias_) return run_with(buffers, arrays_.bias_in(buffers));
    const Scratch bias(product_.n * size_of(product_.dtype));
    repeat_bias_->run(arrays_.bias_in(buffers), 1, product_.n, bias.data(), product_.n);
    run_with(buffers, bias.data());
  }

  int64_t work() const override { return count_ * product_.m * product_.n * (product_.k + 1); }

 private:
  void run_with(std::byte* const* buffers, const std::byte* final_bias) const {
    const std::byte *a = arrays_.a.in(buffers), *b = arrays_.b.in(buffers);
    chunks_.run(arrays_.c.in(buffers), final_bias, [&](std::byte* c, const std::byte* bias) {
      const ProductBlock whole{
          a, b, c, bias, {0, product_.m}, {0, method_.panel_count()}, {0, product_.k}};
      if (is_one_block_) return method_.run(whole);
      parallel_for(split_.count(), [&](int64_t task) { run_task(whole, split_[task]); });
    });
  }

  void run_task(const ProductBlock& whole, const TaskSplit::Part& part) const {
    const int64_t size = size_of(product_.dtype), chunks = chunks_.count();
    ProductBlock block = whole;
    block.rows = share(product_.m, split_.rows, part.rows);
    block.panels = share(method_.panel_count(), split_.panels, part.panels);
    const Interval items = share(count_ * chunks, split_.products, part.products);
    for (int64_t item = items.begin; item < items.end; ++item) {
      const int64_t index = item / chunks, chunk = item % chunks;
      const Offsets start = start_of(index);
      block.a = whole.a + start.a * size;
      block.b = whole.b + start.other * size;
      block.c = whole.c + chunk * chunks_.stride() + index * product_.m * product_.n * size;
      block.depth = share(product_.k, chunks, chunk, kDepthUnit);
      method_.run(block);
    }
  }

  Offsets start_of(int64_t index) const {
    Offsets start;
    for (size_t axis = batch_.size(); axis-- > 1; index /= batch_[axis].count) {
      start = start + batch_[axis].step * (index % batch_[axis].count);
    }
    return batch_.empty() ? start : start + batch_[0].step * index;
  }

  Arrays arrays_;
  Product product_;
  std::vector<Box::Loop> batch_;
  int64_t count_;
  Method method_;
  Chunks chunks_;
  TaskSplit split_;
  bool is_one_block_;
  std::optional<Packer> repeat_bias_;
};

/// Makes more rows of the inner batch axes along which `b` stays the same, while strides allow.
void fold_batch(Product& product, std::vector<Box::Loop>& batch) {
  for (; !batch.empty() && batch.back().step.other == 0; batch.pop_back()) {
    const Box::Loop& loop = batch.back();
    if (product.m == 1) product.a.row = loop.step.a;
    if (loop.step.a != product.m * product.a.row) return;
    product.m *= loop.count;
  }
}

}  // namespace

std::unique_ptr<Launch> bind_products(Arrays arrays, Product product,
                                      std::vector<Box::Loop> batch) {
  fold_batch(product, batch);
  auto& [dtype, m, n, k, a, b] = product;
  // A column is laid out as its transpose is, and that has vectors along `a`.
  const bool transposes = n == 1 && m > 1 && a.row == 1 && a.column != 1;
  if (transposes) {
    std::swap(arrays.a, arrays.b);
    for (Box::Loop& loop : batch) std::swap(loop.step.a, loop.step.other);
    product = {dtype, 1, m, k, {0, b.row}, {a.column, 1}};
  }
  if (n == 1) b.column = 1;
  if (DotProduct::suits(product)) {
    return std::make_unique<MatmulLaunch<DotProduct>>(arrays, product, batch, transposes);
  }
  if (RowProduct::suits(product)) {
    return std::make_unique<MatmulLaunch<RowProduct>>(arrays, product, batch, transposes);
  }
  return std::make_unique<MatmulLaunch<TiledProduct>>(arrays, product, batch, transposes);
}

std::unique_ptr<Launch> then_epilogue(std::unique_ptr<Launch> sums, const Arrays& arrays,
                                      DType dtype, int64_t rows, int64_t columns) {
  struct Finished final : Launch {
    Finished(std::unique_ptr<Launch> sums, const Arrays& arrays, DType dtype, int64_t rows,
             int64_t columns)
        : sums(std::move(sums)),
          arrays(arrays),
          pass(*arrays.site, dtype),
          rows(rows),
          columns(columns) {}
    void run(std::byte* const* buffers) const override {
      sums->run(buffers);
      pass.run(EpilogueTable(arrays, buffers), arrays.c.in(buffers), 0, rows, columns, columns);
    }
    int64_t work() const override { return sums->work(); }
    std::unique_ptr<Launch> sums;
    Arrays arrays;
    EpiloguePass pass;
    int64_t rows, columns;
  };
  return std::make_unique<Finished>(std::move(sums), arrays, dtype, rows, columns);
}

std::unique_ptr<Launch> bind_matmul(Arrays arrays, const BoundView& a, const BoundView& b,
                                    const BoundView& result) {
  if (const Weight* weight = arrays.site->weight()) {
    const int64_t size = size_of(b.dtype), count = weight->bytes() / size;
    const Move all{-b.offset, 0, {{count, 1, 1}}};
    arrays.b = Start(rearranged(arrays, b.dtype, count, {all}).in(nullptr) + b.offset * size);
  }
  // Axes are counted from the last, and an operand stays put along those that it lacks.
  const auto size = [](const BoundView& view, size_t back) { return view.shape.rbegin()[back]; };
  const auto stride = [&](const BoundView& view, size_t back) {
    return back < view.shape.size() && size(view, back) > 1 ? view.strides.rbegin()[back] : 0;
  };
  std::vector<Box::Loop> batch;
  for (size_t back = result.shape.size() - 1; back >= 2; --back) {
    const int64_t count = size(result, back);
    if (count > 1) batch.push_back({count, {stride(a, back), stride(b, back)}});
  }
  const Product product{.dtype = result.dtype,
                        .m = size(result, 1),
                        .n = size(result, 0),
                        .k = size(a, 0),
                        .a = {stride(a, 1), stride(a, 0)},
                        .b = {stride(b, 1), stride(b, 0)}};
  const int64_t rows = count_of(batch) * product.m;
  return then_epilogue(bind_products(arrays, product, std::move(batch)), arrays, product.dtype,
                       rows, product.n);
}

}  // namespace proa::cpu

// Generates and calls the kernel of dot products.
#include "device/cpu/contraction/dot_product.h"

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

/// How many vectors of the long operand meet each of the short one at once.
constexpr int kGroup = 4;
constexpr int64_t kMostRows = 8, kMostColumns = 4, kLeastDepth = 8;
/// Short vectors that lie apart, as a cache's keys do, are too broken for the processor to follow.
constexpr int64_t kMostFetchedDepth = 256, kVectorsAhead = 32;
/// The most terms that a lane sums before they join the rest of their sum.
constexpr int kLaneBlock = 128;

/// One of the two axes of the results, and how far a step along it moves in each array.
struct ResultAxis {
  Pointer operand;
  Reg count, operand_stride, result_stride;

  ResultAxis(int side, DType dtype)
      : operand(pointer_argument(side, dtype)),
        count(integer_argument(1 + 3 * side)),
        operand_stride(integer_argument(2 + 3 * side)),
        result_stride(integer_argument(3 + 3 * side)) {}
};

Regs dot_products(const std::vector<Pointer>& many, const Pointer& one, const Reg& depth,
                  DType dtype, Factor of_many, Factor of_one) {
  const int lanes = contraction_lanes(dtype);
  const auto add_terms = [&](const Reg& at, const Reg& mask, Regs sums) {
    const Reg shared = load_factor(one + at, of_one, dtype, lanes, mask);
    for (size_t i = 0; i < many.size(); ++i) {
      sums[i] =
          multiply_add(load_factor(many[i] + at, of_many, dtype, lanes, mask), shared, sums[i]);
    }
    return sums;
  };
  const Regs zeros(many.size(), constant(0, dtype, lanes));
  const Reg whole = depth & -lanes;
  const Regs sums = loop(0, whole, kLaneBlock * lanes, zeros, [&](const Reg& start, Regs& totals) {
    const Regs block = loop(
        start, smaller(start + kLaneBlock * lanes, whole), lanes, zeros,
        [&](const Reg& at, Regs& carried) { carried = add_terms(at, {}, carried); }, /*hot=*/true);
    for (size_t i = 0; i < totals.size(); ++i) totals[i] = totals[i] + block[i];
  });
  return branch(
      whole < depth, [&] { return add_terms(whole, first_lanes(depth - whole, lanes), sums); },
      [&] { return sums; });
}

void generate(DType dtype, Factor of_many, Factor of_few) {
  const ResultAxis many(0, of_many.stored), few(1, of_few.stored);
  const Pointer result = pointer_argument(2, dtype);
  const Reg depth = integer_argument(0);
  loop(0, many.count, kGroup, [&](const Reg& first) {
    // Past the end, the last result is computed and stored again.
    Regs indices;
    std::vector<Pointer> vectors;
    for (int i = 0; i < kGroup; ++i) {
      indices.push_back(smaller(first + i, many.count - 1));
      vectors.push_back(many.operand + indices[i] * many.operand_stride);
    }
    loop(0, integer_argument(7), kCacheLine / size_of(of_many.stored), [&](const Reg& at) {
      for (const Pointer& vector : vectors)
        prefetch(vector + (many.operand_stride * kVectorsAhead + at));
    });
    loop(0, few.count, 1, [&](const Reg& j) {
      const int lanes = contraction_lanes(dtype);
      const Regs sums = sum_runs(dot_products(vectors, few.operand + j * few.operand_stride, depth,
                                              dtype, of_many, of_few),
                                 lanes);
      for (int i = 0; i < kGroup; ++i) {
        store(result + (indices[i] * many.result_stride + j * few.result_stride),
              lane(sums[i / lanes], i % lanes));
      }
    });
  });
}

Code code_of(const Site& site, DType dtype, Factor of_many, Factor of_few) {
  const Site::Key key{static_cast<int>(of_many.stored), static_cast<int>(of_many.rounded)};
  return site.kept(key, [&] {
    return code_for(format("dot {} of {} and {}", dtype, to_text(of_many), to_text(of_few)),
                    [&] { generate(dtype, of_many, of_few); });
  });
}

}  // namespace

bool DotProduct::suits(const Product& product) {
  return product.a.column == 1 && product.b.row == 1 && product.k >= kLeastDepth &&
         (product.all_rows <= kMostRows || product.n <= kMostColumns);
}

DotProduct::DotProduct(const Site& site, const Product& product)
    : product_(product),
      for_rows_(code_of(site, product.dtype, product.left, product.right)),
      for_columns_(code_of(site, product.dtype, product.right, product.left)),
      pass_(site, product.dtype) {}

void DotProduct::run(const ProductBlock& block) const {
  const int64_t size = size_of(product_.dtype), column = block.panels.begin * kPanel;
  const int64_t rows = block.rows.size(), depth = block.depth.size();
  const int64_t columns = std::min(product_.n, block.panels.end * kPanel) - column;
  const int64_t a_row = product_.a.row, b_column = product_.b.column, c_row = product_.c_row;
  const std::byte* a =
      block.a + (block.rows.begin * a_row + block.depth.begin) * size_of(product_.left.stored);
  const std::byte* b =
      block.b + (column * b_column + block.depth.begin) * size_of(product_.right.stored);
  std::byte* c = block.c + (block.rows.begin * c_row + column) * size;
  const auto fetched = [&](int64_t stride) {
    return depth <= kMostFetchedDepth && stride > depth ? depth : 0;
  };
  if (rows >= columns) {
    run_code(for_rows_, {a, b, c},
             {depth, rows, a_row, c_row, columns, b_column, 1, fetched(a_row)});
  } else {
    run_code(for_columns_, {b, a, c},
             {depth, columns, b_column, 1, rows, a_row, c_row, fetched(b_column)});
  }
  if (block.epilogue) pass_.run(*block.epilogue, c, column, rows, columns, c_row);
}

}  // namespace proa::cpu

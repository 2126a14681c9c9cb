// Generates and calls the kernel that adds up scaled rows.
#include "device/cpu/contraction/row_product.h"

#include "core/text.h"
#include "device/cpu/contraction/vectors.h"

namespace proa::cpu {
namespace {

/// How many rows are summed before they join the rest of their sum.
constexpr int kGroup = 8;
/// The sums of this many columns stay in the first-level cache.
constexpr int64_t kMostColumns = 4096;

void generate(DType dtype, Factor left, Factor right) {
  const Pointer a = pointer_argument(0, left.stored), b = pointer_argument(1, right.stored);
  const Pointer c = pointer_argument(2, dtype);
  const Reg depth = integer_argument(0), columns = integer_argument(1);
  const Reg step_a = integer_argument(2), step_b = integer_argument(3);
  const int lanes = contraction_lanes(dtype);
  const auto add_to_c = [&](const std::function<Reg(const Reg&, const Reg&)>& term) {
    each_vector(columns, lanes, [&](const Reg& at, const Reg& mask) {
      store(c + at, load(c + at, lanes, mask) + term(at, mask), mask);
    });
  };
  const auto add_rows = [&](const Reg& first, int count) {
    Regs factors;
    std::vector<Pointer> rows;
    for (int i = 0; i < count; ++i) {
      factors.push_back(splat(load_factor(a + (first + i) * step_a, left, dtype, 1), lanes));
      rows.push_back(b + (first + i) * step_b);
    }
    add_to_c([&](const Reg& at, const Reg& mask) {
      Reg sum = factors[0] * load_factor(rows[0] + at, right, dtype, lanes, mask);
      for (int i = 1; i < count; ++i) {
        sum = multiply_add(factors[i], load_factor(rows[i] + at, right, dtype, lanes, mask), sum);
      }
      return sum;
    });
  };

  each_vector(columns, lanes, [&](const Reg& at, const Reg& mask) {
    store(c + at, constant(0, dtype, lanes), mask);
  });
  const Reg whole = depth & -kGroup;
  loop(0, whole, kGroup, [&](const Reg& row) { add_rows(row, kGroup); });
  loop(whole, depth, 1, [&](const Reg& row) { add_rows(row, 1); });
}

}  // namespace

bool RowProduct::suits(const Product& product) {
  return product.all_rows == 1 && product.b.column == 1 && product.n > kPanel;
}

RowProduct::RowProduct(const Site& site, const Product& product)
    : product_(product),
      code_(site.kept(
          {static_cast<int>(product.left.stored), static_cast<int>(product.left.rounded)},
          [&] {
            return code_for(format("row {} of {} and {}", product.dtype, to_text(product.left),
                                   to_text(product.right)),
                            [&] { generate(product.dtype, product.left, product.right); });
          })),
      pass_(site, product.dtype) {}

void RowProduct::run(const ProductBlock& block) const {
  const int64_t size = size_of(product_.dtype),
                end = std::min(product_.n, block.panels.end * kPanel);
  const int64_t a_column = product_.a.column, b_row = product_.b.row;
  for (int64_t column = block.panels.begin * kPanel; column < end; column += kMostColumns) {
    const int64_t columns = std::min(kMostColumns, end - column);
    std::byte* const c = block.c + column * size;
    run_code(code_,
             {block.a + block.depth.begin * a_column * size_of(product_.left.stored),
              block.b + (block.depth.begin * b_row + column) * size_of(product_.right.stored), c},
             {block.depth.size(), columns, a_column, b_row});
    if (block.epilogue) pass_.run(*block.epilogue, c, column, 1, columns, 0);
  }
}

}  // namespace proa::cpu

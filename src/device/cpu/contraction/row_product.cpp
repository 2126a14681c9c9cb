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

void generate(DType dtype) {
  const Pointer a = pointer_argument(0, dtype), b = pointer_argument(1, dtype);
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
      factors.push_back(splat(load(a + (first + i) * step_a), lanes));
      rows.push_back(b + (first + i) * step_b);
    }
    add_to_c([&](const Reg& at, const Reg& mask) {
      Reg sum = factors[0] * load(rows[0] + at, lanes, mask);
      for (int i = 1; i < count; ++i) {
        sum = multiply_add(factors[i], load(rows[i] + at, lanes, mask), sum);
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
      code_(site.kept({},
                      [&] {
                        return code_for(format("row {}", product.dtype),
                                        [&] { generate(product.dtype); });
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
             {block.a + block.depth.begin * a_column * size,
              block.b + (block.depth.begin * b_row + column) * size, c},
             {block.depth.size(), columns, a_column, b_row});
    if (block.epilogue) pass_.run(*block.epilogue, c, column, 1, columns, 0);
  }
}

}  // namespace proa::cpu

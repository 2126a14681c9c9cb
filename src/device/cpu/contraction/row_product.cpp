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
  const Pointer c = pointer_argument(2, dtype), bias = pointer_argument(3, dtype);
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
  when(address_of(bias) != 0, [&] {
    add_to_c([&](const Reg& at, const Reg& mask) { return load(bias + at, lanes, mask); });
  });
}

}  // namespace

bool RowProduct::suits(const Product& product) {
  return product.m == 1 && product.b.column == 1 && product.n > kPanel;
}

RowProduct::RowProduct(const Product& product)
    : product_(product),
      code_(code_for(format("row {}", product.dtype), [&] { generate(product.dtype); })) {}

void RowProduct::run(const ProductBlock& block) const {
  const auto& [dtype, m, n, k, a, b] = product_;
  const int64_t size = size_of(dtype), end = std::min(n, block.panels.end * kPanel);
  for (int64_t column = block.panels.begin * kPanel; column < end; column += kMostColumns) {
    run_code(code_,
             {block.a + block.depth.begin * a.column * size,
              block.b + (block.depth.begin * b.row + column) * size, block.c + column * size,
              block.bias ? block.bias + column * size : nullptr},
             {block.depth.size(), std::min(kMostColumns, end - column), a.column, b.row});
  }
}

}  // namespace proa::cpu

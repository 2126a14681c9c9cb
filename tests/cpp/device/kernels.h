// Small kernels for the tests of the code builder.
#pragma once

#include <vector>

#include "core/text.h"
#include "device/cpu/builder.h"
#include "device/cpu/jit.h"

namespace proa::cpu {

/// Compiles `generate` and runs it once. The key names it among all the tests.
inline void run_kernel(const std::string& key, const std::vector<void*>& pointers,
                       const std::vector<int64_t>& integers,
                       const std::function<void()>& generate) {
  code_for("test " + key, generate)
      .entry(reinterpret_cast<std::byte* const*>(pointers.data()), integers.data());
}

using Column = std::vector<Scalar>;

/// `function` of each row of the columns, which hold `from`s, taken `lanes` rows at a time.
inline Column map_rows(const std::string& key, const std::vector<Column>& columns, DType from,
                       int lanes, DType to, const std::function<Reg(const Regs&)>& function) {
  const int64_t rows = std::ssize(columns[0]);
  std::vector<std::vector<std::byte>> arrays(columns.size() + 1);
  std::vector<void*> pointers;
  for (auto& array : arrays) {
    array.resize(8 * (rows + lanes));
    pointers.push_back(array.data());
  }
  for (size_t k = 0; k < columns.size(); ++k) {
    for (int64_t i = 0; i < rows; ++i) columns[k][i].store(from, &arrays[k + 1][i * size_of(from)]);
  }
  run_kernel(format("{} {} {} {}", key, from, to, lanes), pointers, {rows}, [&] {
    loop(0, integer_argument(0), lanes, [&](const Reg& i) {
      Regs operands;
      for (int k = 1; k < std::ssize(arrays); ++k) {
        operands.push_back(load(pointer_argument(k, from) + i, lanes));
      }
      store(pointer_argument(0, to) + i, function(operands));
    });
  });
  Column results;
  for (int64_t i = 0; i < rows; ++i) {
    results.push_back(Scalar::load(to, &arrays[0][i * size_of(to)]));
  }
  return results;
}

}  // namespace proa::cpu

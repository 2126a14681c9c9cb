// Runs an Epilogue: on the registers of any kernel, or as a pass of its own.
#pragma once

#include "device/cpu/builder.h"
#include "device/cpu/contraction/arrays.h"
#include "device/cpu/contraction/run_code.h"

namespace proa::cpu {

inline constexpr size_t kMostEpilogueOperands = 32;

/// Where the operands are during one run. A kernel takes its address as one pointer argument, so
/// it must stay in place.
class EpilogueTable {
 public:
  /// For a kernel that takes several rows as one, each Column operand, of `columns`, can be
  /// repeated.
  EpilogueTable(const Arrays& arrays, std::byte* const* buffers, int64_t columns = 0,
                int64_t repeats = 1);
  EpilogueTable(const EpilogueTable&) = delete;

 private:
  /// In bytes: an Element's from the result, and any other operand's from this table. An array
  /// of a half dtype takes half the bytes, so its distance is from the table plus half the result.
  std::array<int64_t, kMostEpilogueOperands + 1> distances_;
  std::vector<std::byte> repeated_;
};

/// The code's key must include `to_text(epilogue)`.
class EpilogueEmitter {
 public:
  /// The pointer argument `table_slot` is an EpilogueTable.
  EpilogueEmitter(const Epilogue& epilogue, DType dtype, int table_slot)
      : epilogue_(epilogue), dtype_(dtype), table_slot_(table_slot) {}

  /// Loads what all rows share, for `lanes` columns from `column` on.
  Regs load_columns(const Reg& column, int lanes, const Reg& mask = {}) const;
  /// What to store for `sum` at `place`, which is in the result and leads to the Element operands.
  Reg finished(const Reg& sum, const Regs& columns, const Pointer& place,
               const Reg& mask = {}) const;
  /// Where that is stored: at `place`, unless it has a half dtype.
  Pointer result_at(const Pointer& place) const;
  /// Where each Element operand has its number for `place`.
  std::vector<Pointer> elements_at(const Pointer& place) const;

 private:
  Pointer operand(size_t index, const Pointer& origin) const;
  Pointer element(size_t index, const Pointer& place) const;

  const Epilogue& epilogue_;
  DType dtype_;
  int table_slot_;
};

/// About how many instructions one vector takes. A costly epilogue should be emitted in a loop.
int instruction_count(const Epilogue& epilogue);

/// Applies a site's epilogue in place, to sums that are stored in the result and still in cache.
class EpiloguePass {
 public:
  EpiloguePass(const Site& site, DType dtype);

  /// `first` is in column `column`, and the rows are `row_stride` elements apart.
  void run(const EpilogueTable& table, std::byte* first, int64_t column, int64_t rows,
           int64_t columns, int64_t row_stride) const {
    if (code_) run_code(*code_, {&table, first}, {column, rows, columns, row_stride});
  }

 private:
  /// Null if the epilogue is empty.
  const Code* code_ = nullptr;
};

}  // namespace proa::cpu

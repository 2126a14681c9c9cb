// The types of a call's results, from those of its variables.
#pragma once

#include "run/replay.h"

namespace proa {

struct ResultTypes {
  struct Result {
    /// None for a result that is None.
    std::optional<VariableType> type;
    /// The updated argument that it is, or -1.
    int argument = -1;
  };
  std::vector<Result> results;
  /// Each argument that the call changes.
  std::vector<Result> updates;
  ops::Results::Form form{};
};

/// Runs the op's body on symbolic sizes. Raises the op's error if no sizes would suit it.
ResultTypes result_types(const program::Apply& apply, const std::vector<VariableType>& types);

/// What free sizes are first taken to be.
/// The first has many divisors, and a product of nine still fits. Small ones suit a fixed product.
inline constexpr std::array<int64_t, 3> kSizeGuesses{120, 2, 1};

/// Runs `trace` on values of its symbols, from `first` on, until it raises nothing or no more seem
/// worth trying. A symbol is at least its `least`, or else 0. Notes the first objection in `error`.
void search_sizes(const Ints& first, const Ints& least, std::optional<Error>& error,
                  const std::function<void(SizeScope&, const Ints& values)>& trace);
/// Values under which the last guard fails and the others hold. One symbol changes, or all that
/// must equal it do.
std::optional<Ints> flipping_last(std::span<const Condition> guards, const Ints& values,
                                  const Ints& least);

/// What holds for both: -1 where their sizes differ.
VariableType either(VariableType a, const VariableType& b);

}  // namespace proa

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

/// What holds for both: -1 where their sizes differ.
VariableType either(VariableType a, const VariableType& b);

}  // namespace proa

// The ops of `.pdmodel` files, restated as the ops of today's Paddle.
#pragma once

#include "model/builder.h"
#include "model/legacy_file.h"

namespace proa::model::legacy {

/// How an op is restated. legacy_ops.cpp has the notation.
struct Rename {
  std::string_view names;
  std::string_view arguments;
  std::string_view results = "Out";
  /// For what renaming cannot say. It adds the op, and whatever stands before or after it.
  void (*rule)(struct Call& call) = nullptr;
};

/// An op that is renamed, and not yet added.
struct Call {
  Builder& builder;
  /// The declaration of a variable of the file.
  std::function<const Declaration&(Variable)> declaration;
  SavedOp op;

  /// The argument of this name, which must be there.
  const Argument& operator[](std::string_view name) const;
  /// Removes it.
  Argument take(std::string_view name);
  const Ints& declared_shape(std::string_view name) const;
  void add() { builder.add(std::move(op)); }
};

/// The row of the table for an op's type, and the op's new name.
std::pair<const Rename&, std::string_view> rename_of(std::string_view type);

}  // namespace proa::model::legacy

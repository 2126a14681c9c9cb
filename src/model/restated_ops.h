// Saved ops that are other ops of the table, with their arguments in another form.
#pragma once

#include "model/builder.h"

namespace proa::model {

bool is_restated(std::string_view name);
/// Adds the calls that such an op stands for.
void add_restated(Builder& builder, SavedOp op);

}  // namespace proa::model

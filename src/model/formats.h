// The readers of each kind of file. Their errors do not name the file.
#pragma once

#include <cstdio>

#include "model/builder.h"

namespace proa::model {

/// A `.json`.
void read_pir(std::string_view text, Builder& builder);
/// A `.pdmodel`.
void read_legacy(std::string_view bytes, Builder& builder);
/// A `.pdiparams` of `size` bytes, into the parameters that have names.
void read_weights(std::FILE* file, int64_t size, Model& model);

}  // namespace proa::model

// The readers of each kind of file. Their errors do not name the file.
#pragma once

#include <cstdio>

#include "model/builder.h"

namespace proa::model {

/// A `.json`.
void read_pir(std::string_view text, Builder& builder);
/// A `.pdmodel`.
void read_legacy(std::string_view bytes, Builder& builder);
/// A `.pdiparams` of `size` bytes, which must hold just these weights, in this order.
std::vector<Packed> read_weights(std::FILE* file, int64_t size,
                                 std::span<const program::Port* const> weights);

}  // namespace proa::model

// The readers of each kind of file. Their errors do not name the file.
#pragma once

#include <cstdio>

#include "model/builder.h"

namespace proa::model {

/// What a `.json` calls each dtype.
inline constexpr std::array<std::string_view, kDTypeCount> kElementTypes{
    "t_bool", "t_ui8", "t_ui16", "t_ui32", "t_ui64", "t_i8",  "t_i16", "t_i32",
    "t_i64",  "t_f16", "t_bf16", "t_f32",  "t_f64",  "t_c64", "t_c128"};

/// A `.json`.
void read_pir(std::string_view text, Builder& builder);
/// A `.pdmodel`.
void read_legacy(std::string_view bytes, Builder& builder);
/// A `.pdiparams` of `size` bytes, which must hold just these weights, in this order.
std::vector<Packed> read_weights(std::FILE* file, int64_t size,
                                 std::span<const program::Port* const> weights);

}  // namespace proa::model

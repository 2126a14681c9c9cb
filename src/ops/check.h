// The checks that ops make of their arguments. Each takes the argument's name, for its message.
// See also `require` in core/size_scope.h.
#pragma once

#include "graph/prim.h"
#include "ops/argument.h"

namespace proa::ops {

/// `axis` counted from the front. A rank of 0 takes 0 and -1, as in Paddle, and gives 0.
int64_t checked_axis(std::string_view name, int64_t axis, int64_t rank);
/// The same for each of `axes`, which must all differ. Their order stays.
Ints checked_axes(std::string_view name, const Ints& axes, int64_t rank);

void check_rank(std::string_view name, const Value& x, int64_t rank);
void check_rank(std::string_view name, const Value& x, int64_t least, int64_t most);
/// No size is negative.
void check_sizes(std::string_view name, const Shape& shape);
void check_same_dtype(std::string_view a_name, const Value& a, std::string_view b_name,
                      const Value& b);

// A dtype that the op has no meaning for is a RuntimeError, as Paddle's missing kernels are.
void check_float(std::string_view name, const Value& x);
void check_inexact(std::string_view name, const Value& x);
void check_real(std::string_view name, const Value& x);
void check_integer(std::string_view name, const Value& x);

/// The position of `word` among `choices`.
size_t checked_choice(std::string_view name, const std::string& word,
                      std::initializer_list<std::string_view> choices);

/// The numbers in a list, or a lone one. None holds no number.
std::vector<Scalar> numbers_in(std::string_view name, const Attribute& given);

enum class Negatives : uint8_t { Refused, FromEnd };

/// Integer `index` as int64 from 0 to size - 1. Any element outside raises when the op runs.
Value checked_index(std::string_view name, const Value& index, const Dim& size, Negatives negatives,
                    ErrorKind kind = ErrorKind::Index);

}  // namespace proa::ops

#include "ops/check.h"

#include <algorithm>

namespace proa::ops {
namespace {

void check_dtype(bool ok, std::string_view name, const Value& x, std::string_view wanted) {
  if (!ok) fail(ErrorKind::Runtime, "{} must have {} dtype, got {}", name, wanted, x.dtype());
}

}  // namespace

int64_t checked_axis(std::string_view name, int64_t axis, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  require(axis >= -count && axis < count, "{} must be from {} to {} for {} axes, got {}", name,
          -count, count - 1, rank, axis);
  return axis < 0 ? axis + count : axis;
}

Ints checked_axes(std::string_view name, const Ints& axes, int64_t rank) {
  Ints checked;
  for (const int64_t given : axes) {
    const int64_t axis = checked_axis(name, given, rank);
    require(!lists(checked, axis), "{} names axis {} twice, got {}", name, axis, axes);
    checked.push_back(axis);
  }
  return checked;
}

void check_rank(std::string_view name, const Value& x, int64_t rank) {
  require(x.rank() == rank, "{} must have {} axes, got shape {}", name, rank, x.shape());
}

void check_rank(std::string_view name, const Value& x, int64_t least, int64_t most) {
  require(x.rank() >= least, "{} must have at least {} axes, got shape {}", name, least, x.shape());
  require(x.rank() <= most, "{} must have at most {} axes, got shape {}", name, most, x.shape());
}

void check_sizes(std::string_view name, const Shape& shape) {
  for (const Dim& size : shape) require(size >= 0, "{} has a negative size: {}", name, shape);
}

void check_same_dtype(std::string_view a_name, const Value& a, std::string_view b_name,
                      const Value& b) {
  require(a.dtype() == b.dtype(), "{} and {} must have the same dtype, got {} and {}", a_name,
          b_name, a.dtype(), b.dtype());
}

void check_float(std::string_view name, const Value& x) {
  check_dtype(is_float(x.dtype()), name, x, "a float");
}

void check_inexact(std::string_view name, const Value& x) {
  check_dtype(is_inexact(x.dtype()), name, x, "a float or complex");
}

void check_real(std::string_view name, const Value& x) {
  check_dtype(!is_complex(x.dtype()), name, x, "a real");
}

void check_integer(std::string_view name, const Value& x) {
  check_dtype(is_integer(x.dtype()), name, x, "an integer");
}

size_t checked_choice(std::string_view name, const std::string& word,
                      std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, word);
  require(found != choices.end(), "{} must be one of {}, got '{}'", name, std::vector(choices),
          word);
  return found - choices.begin();
}

std::vector<Scalar> numbers_in(std::string_view name, const Attribute& given) {
  if (std::holds_alternative<std::monostate>(given.content)) return {};
  const auto* list = std::get_if<Attribute::List>(&given.content);
  std::vector<Scalar> numbers;
  for (const Attribute& item : list ? std::span(*list) : std::span(&given, 1)) {
    const auto* number = std::get_if<Scalar>(&item.content);
    require(number != nullptr, "{} must hold numbers, got {}", name, given);
    numbers.push_back(*number);
  }
  return numbers;
}

Value checked_index(std::string_view name, const Value& index, const Dim& size, Negatives negatives,
                    ErrorKind kind) {
  require(is_integer(index.dtype()), "{} must have an integer dtype, got {}", name, index.dtype());
  const Value wide = prim::cast(index, DType::Int64);
  const bool from_end = negatives == Negatives::FromEnd;
  prim::check((wide >= (from_end ? -size : Dim(0))) & (wide < size), wide, kind,
              std::string(name) + " holds {}, which is out of range for a size of {}", {size});
  return from_end ? prim::select(wide < 0, wide + size, wide) : wide;
}

}  // namespace proa::ops

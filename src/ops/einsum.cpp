// Contractions over labelled axes: einsum and tensordot.
#include <algorithm>
#include <cctype>
#include <map>

#include "ops/arithmetic.h"
#include "ops/op.h"
#include "ops/views.h"

namespace proa::ops {
namespace {

/// One for each axis. A letter is its code; the axes of an ellipsis count back from -1.
using Labels = Ints;
using Sizes = std::map<int64_t, Dim>;

struct Term {
  Value value;
  Labels labels;
};

/// Paddle reports a malformed equation or count of axes with an AssertionError.
template <class... Items>
void expect(bool ok, std::string_view pattern, const Items&... items) {
  if (!ok) fail(ErrorKind::Assertion, pattern, items...);
}

bool has(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

int64_t position(const Labels& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

Labels joined(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](int64_t label) { return has(others, label); });
  return labels;
}

Labels among(const Labels& labels, const Labels& others) {
  return without(labels, without(labels, others));
}

Shape shape_of(const Labels& labels, const Sizes& sizes) {
  Shape shape;
  for (const int64_t label : labels) shape.push_back(sizes.at(label));
  return shape;
}

/// The term's axes in the order of `labels`, with size 1 for a label that it lacks or that repeats.
Value aligned(const Term& term, const Labels& labels) {
  Ints order;
  Shape shape;
  for (const int64_t label : labels) {
    const int64_t axis = position(term.labels, label);
    const bool present = axis < term.value.rank() && !has(order, axis);
    if (present) order.push_back(axis);
    shape.push_back(present ? term.value.dim(axis) : 1);
  }
  return prim::reshape(prim::permute(term.value, order), shape);
}

/// Sums over the labels that are not `kept`.
Term summed(const Term& term, const Labels& kept) {
  Ints axes;
  for (const int64_t label : without(term.labels, kept)) {
    axes.push_back(position(term.labels, label));
  }
  return {prim::squeeze(prim::sum(term.value, axes), axes), among(term.labels, kept)};
}

/// An operand with no label twice and no axis of size 1, which is how such an axis broadcasts.
Term simplified(const Term& term, const Sizes& sizes) {
  const Labels& labels = term.labels;
  for (const int64_t axis : all_axes(term.value.rank())) {
    const int64_t label = labels[axis];
    Labels rest = labels;
    rest.erase(rest.begin() + axis);
    if (const Dim& size = term.value.dim(axis); size.is(1) || guard(size != sizes.at(label))) {
      return simplified({prim::squeeze(term.value, {axis}), rest}, sizes);
    }
    if (const int64_t first = position(labels, label); first < axis) {
      rest.erase(rest.begin() + first);
      return simplified({diagonal(term.value, 0, first, axis), joined(rest, {label})}, sizes);
    }
  }
  return term;
}

/// The product of two terms, summed over the labels that are not `kept`.
Term contracted(const Term& first, const Term& second, const Labels& kept, const Sizes& sizes) {
  const Term a = summed(first, joined(kept, second.labels));
  const Term b = summed(second, joined(kept, first.labels));
  const Labels batch = among(among(a.labels, b.labels), kept);
  const Labels inner = without(a.labels, kept);
  const Labels rows = without(a.labels, b.labels);
  const Labels columns = without(b.labels, a.labels);
  const Labels labels = joined(joined(batch, rows), columns);
  if (inner.empty() || labels == batch) {
    const Labels all = joined(labels, inner);
    return summed({aligned(a, all) * aligned(b, all), all}, kept);
  }
  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    Shape shape = shape_of(batch, sizes);
    shape.insert(shape.end(), {product(shape_of(down, sizes)), product(shape_of(across, sizes))});
    return prim::reshape(aligned(term, joined(joined(batch, down), across)), shape);
  };
  const Value out = prim::matmul(matrices(a, rows, inner), matrices(b, inner, columns));
  return {prim::reshape(out, shape_of(labels, sizes)), labels};
}

Sizes sizes_of(const std::vector<Term>& terms) {
  Sizes sizes;
  for (const auto& [value, labels] : terms) {
    for (const int64_t axis : all_axes(value.rank())) {
      Dim& size = sizes.try_emplace(labels[axis], 1).first->second;
      const Dim& own = value.dim(axis);
      if (own.is(1) || (!size.is(1) && guard(own == size))) continue;
      if (guard(size == 1)) size = own;
      expect(size.same(own) || guard(own == 1),
             "axis {} of the operand of shape {} is paired with one of size {}", axis,
             value.shape(), size);
    }
  }
  return sizes;
}

Value contract(std::vector<Term> terms, const Labels& output) {
  const Value first = terms.front().value;
  check_numeric("operands", first);
  const Sizes sizes = sizes_of(terms);
  for (Term& term : terms) {
    check_same_dtype("the first operand", first, "the others", term.value);
    term = simplified({prim::widen(term.value), term.labels}, sizes);
  }
  Term total = terms.front();
  terms.erase(terms.begin());
  while (!terms.empty()) {
    // An operand that shares no label would make an outer product, so it waits.
    const auto next = std::ranges::max_element(
        terms, {}, [&](const Term& term) { return !among(term.labels, total.labels).empty(); });
    const Term factor = std::move(*next);
    terms.erase(next);
    Labels kept = output;
    for (const Term& term : terms) kept = joined(kept, term.labels);
    total = contracted(total, factor, kept, sizes);
  }
  const Shape shape = shape_of(output, sizes);
  Value out = prim::cast(aligned(summed(total, output), output), first.dtype());
  for (const int64_t axis : all_axes(out.rank())) {
    if (const int64_t twin = position(output, output[axis]); twin < axis) {
      out = prim::select(prim::positions(shape, twin) == prim::positions(shape, axis), out, 0);
    }
  }
  return out;
}

constexpr std::string_view kEllipsis = "...";

/// The labels that `text` spells, with `hidden` of them for its ellipsis.
Labels parsed(std::string_view text, int64_t hidden) {
  const size_t dots = text.find(kEllipsis);
  Labels labels;
  for (size_t at = 0; at < text.size(); at += at == dots ? kEllipsis.size() : 1) {
    if (at == dots) {
      for (int64_t label = -hidden; label < 0; ++label) labels.push_back(label);
      continue;
    }
    const int letter = std::tolower(static_cast<unsigned char>(text[at]));
    expect(letter >= 'a' && letter <= 'z', "'{}' may hold only letters and one '...'", text);
    labels.push_back(letter);
  }
  return labels;
}

Value einsum(const std::string& equation, const Values& operands) {
  std::string text = equation;
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  std::string_view inputs = std::string_view(text).substr(0, arrow);
  const auto count = std::ranges::count(inputs, ',') + 1;
  expect(count == std::ssize(operands), "'{}' names {} operands, got {}", equation, count,
         operands.size());

  std::vector<Term> terms;
  Labels seen;
  int64_t hidden = 0;
  for (const Value& operand : operands) {
    const std::string_view own = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(own.size() + 1, inputs.size()));
    const int64_t unnamed = operand.rank() - std::ssize(parsed(own, 0));
    terms.push_back({operand, parsed(own, unnamed)});
    expect(std::ssize(terms.back().labels) == operand.rank(),
           "'{}' does not fit an operand of shape {}", own, operand.shape());
    seen = joined(seen, terms.back().labels);
    hidden = std::max(hidden, unnamed);
  }

  if (arrow == std::string::npos) {
    Labels output = parsed(kEllipsis, hidden);
    for (int64_t letter = 'a'; letter <= 'z'; ++letter) {
      if (std::ranges::count(seen, letter) == 1) output.push_back(letter);
    }
    return contract(terms, output);
  }
  const Labels output = parsed(text.substr(arrow + 2), hidden);
  expect(without(output, seen).empty(), "the output of '{}' has a label that no operand has",
         equation);
  return contract(terms, output);
}
PROA_OP(einsum, "einsum(equation, operands...)",
        "Sums of products over axes named by letters, of either case: 'bij,bjk->bik'. An ellipsis "
        "stands for axes that broadcast. With no '->', the result has the letters that appear "
        "once, in alphabetical order."
        R"(

>>> paddle.einsum('bik,bjk->bij', paddle.ones([8, 2, 5]), paddle.ones([8, 3, 5])).shape
paddle.Size([8, 2, 3])
)");

Results saved_einsum(const Values& x, const std::string& equation) {
  return Results::tuple({einsum(equation, x), Value(), Value()});
}
PROA_OP(saved_einsum, "_C_ops.einsum(x, equation)",
        "`einsum`, and None for each of Paddle's two caches.");

Ints integers_in(const Attribute& list) {
  const auto* items = std::get_if<Attribute::List>(&list.content);
  require(items != nullptr, "axes must be a count, a list of axes or a pair of lists, got {}",
          list);
  Ints integers;
  for (const Attribute& item : *items) {
    const auto* number = std::get_if<Scalar>(&item.content);
    require(number && number->kind() == NumberKind::Integer, "axes must hold integers, got {}",
            list);
    integers.push_back(number->integer());
  }
  return integers;
}

/// The axes of x and of y that are paired. The shorter of two lists ends as the longer does.
std::pair<Ints, Ints> paired_axes(const Attribute& axes, int64_t x_rank, int64_t y_rank) {
  if (const auto* number = std::get_if<Scalar>(&axes.content)) {
    const int64_t count = number->integer();
    expect(count >= 0 && count <= std::min(x_rank, y_rank), "axes must be from 0 to {}, got {}",
           std::min(x_rank, y_rank), axes);
    return {without(all_axes(x_rank), all_axes(x_rank - count)), all_axes(count)};
  }
  const auto* lists = std::get_if<Attribute::List>(&axes.content);
  if (!lists || lists->empty() || std::holds_alternative<Scalar>(lists->front().content)) {
    return {integers_in(axes), integers_in(axes)};
  }
  require(lists->size() <= 2, "axes must hold at most two lists, got {}", axes);
  Ints a = integers_in(lists->front());
  Ints b = integers_in(lists->back());
  while (a.size() < b.size()) a.push_back(b[a.size()]);
  while (b.size() < a.size()) b.push_back(a[b.size()]);
  return {a, b};
}

Value tensordot(const Value& x, const Value& y, const Attribute& axes) {
  const auto [given_x, given_y] = paired_axes(axes, x.rank(), y.rank());
  require(given_x.empty() || std::min(x.rank(), y.rank()) > 0, "a 0-d operand has no axes {}",
          axes);
  const Ints of_x = checked_axes("axes", given_x, x.rank());
  const Ints of_y = checked_axes("axes", given_y, y.rank());
  const Term a{x, all_axes(x.rank())};
  Term b{y, {}};
  for (const int64_t axis : all_axes(y.rank())) {
    b.labels.push_back(has(of_y, axis) ? of_x[position(of_y, axis)] : x.rank() + axis);
  }
  return contract({a, b}, without(joined(a.labels, b.labels), of_x));
}
PROA_OP(tensordot, "tensordot(x, y, axes=2, name=None)",
        "Sums of products over paired axes: the last `axes` of `x` with the first of `y`, or a "
        "list for both, or a list for each.",
        kMethod);

}  // namespace
}  // namespace proa::ops

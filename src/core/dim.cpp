#include "core/dim.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/size_scope.h"

namespace proa {
namespace {

using Atom = Dim::Atom;
using Term = Dim::Term;
using Factors = std::vector<std::shared_ptr<const Atom>>;
/// Wide enough that a guard such as `end + size > 0` is answered for any int64 `end`.
using Wide = __int128;

[[noreturn]] void overflow() { fail(ErrorKind::Value, "a size does not fit in 64 bits"); }

template <class T>
T checked_add(T a, T b) {
  T sum;
  if (__builtin_add_overflow(a, b, &sum)) overflow();
  return sum;
}

template <class T>
T checked_multiply(T a, T b) {
  T product;
  if (__builtin_mul_overflow(a, b, &product)) overflow();
  return product;
}

template <class T>
T floor_div(T a, T b) {
  if (b == 0) return 0;
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::strong_ordering order_atoms(const std::shared_ptr<const Atom>& a,
                                 const std::shared_ptr<const Atom>& b) {
  if (a == b) return std::strong_ordering::equal;
  if (const auto order = std::tie(a->kind, a->id) <=> std::tie(b->kind, b->id); order != 0) {
    return order;
  }
  const auto order = a->a.order(b->a);
  return order != 0 ? order : a->b.order(b->b);
}

bool atom_before(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) {
  return order_atoms(a, b) < 0;
}

std::strong_ordering order_factors(const Factors& a, const Factors& b) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                order_atoms);
}

Dim of_atom(Atom atom) { return Dim::of({1, {std::make_shared<const Atom>(std::move(atom))}}); }

Wide evaluate_wide(const Dim& dim, std::span<const int64_t> symbols) {
  Wide sum = dim.offset();
  for (const Term& term : dim.terms()) {
    Wide product = term.coefficient;
    for (const auto& atom : term.factors) {
      Wide factor = 0;
      if (atom->kind == Atom::Kind::Symbol) {
        PROA_INVARIANT(atom->id < std::ssize(symbols), "s{} has no value", atom->id);
        factor = symbols[atom->id];
      } else {
        const Wide a = evaluate_wide(atom->a, symbols);
        const Wide b = evaluate_wide(atom->b, symbols);
        factor = atom->kind == Atom::Kind::FloorDiv ? floor_div(a, b)
                 : atom->kind == Atom::Kind::Min    ? std::min(a, b)
                                                    : std::max(a, b);
      }
      product = checked_multiply(product, factor);
    }
    sum = checked_add(sum, product);
  }
  return sum;
}

/// Bounds on a value. Anything from kFar on, in either direction, means that there is none.
struct Interval {
  static constexpr Wide kFar = std::numeric_limits<int64_t>::max();
  Wide low, high;

  static Wide clamped(Wide value) { return std::clamp(value, -kFar, kFar); }

  Interval operator+(const Interval& other) const {
    return {std::min(low, other.low) == -kFar ? -kFar : clamped(low + other.low),
            std::max(high, other.high) == kFar ? kFar : clamped(high + other.high)};
  }
  Interval operator*(const Interval& other) const {
    const auto [least, greatest] =
        std::minmax({low * other.low, low * other.high, high * other.low, high * other.high});
    return {clamped(least), clamped(greatest)};
  }
};

Interval bounds(const Dim& dim);

Interval bounds(const Atom& atom) {
  constexpr Wide kFar = Interval::kFar;
  if (atom.kind == Atom::Kind::Symbol) return {Interval::clamped(atom.least), kFar};
  const Interval a = bounds(atom.a);
  const Interval b = bounds(atom.b);
  if (atom.kind == Atom::Kind::Min) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (atom.kind == Atom::Kind::Max) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (b.low < 0) return {-kFar, kFar};
  if (b.low != b.high) return {std::min<Wide>(a.low, 0), std::max<Wide>(a.high, 0)};
  return {a.low == -kFar ? -kFar : floor_div(a.low, b.low),
          a.high == kFar ? kFar : floor_div(a.high, b.low)};
}

Interval bounds(const Dim& dim) {
  const auto exactly = [](int64_t value) {
    return Interval{Interval::clamped(value), Interval::clamped(value)};
  };
  Interval sum = exactly(dim.offset());
  for (const Term& term : dim.terms()) {
    Interval product = exactly(term.coefficient);
    for (const auto& atom : term.factors) product = product * bounds(*atom);
    sum = sum + product;
  }
  return sum;
}

/// `term / divisor`, if that is a term.
std::optional<Term> exact_quotient(const Term& term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0 ||
      !std::ranges::includes(term.factors, divisor.factors, atom_before)) {
    return std::nullopt;
  }
  Term quotient{term.coefficient / divisor.coefficient, {}};
  std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(quotient.factors),
                              atom_before);
  return quotient;
}

Dim extreme(Atom::Kind kind, const Dim& a, const Dim& b) {
  const bool is_min = kind == Atom::Kind::Min;
  if (provable(a <= b)) return is_min ? a : b;
  if (provable(b <= a)) return is_min ? b : a;
  const bool in_order = a.order(b) < 0;
  return SizeScope::named(of_atom({.kind = kind, .a = in_order ? a : b, .b = in_order ? b : a}));
}

}  // namespace

Dim::Dim(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  std::ranges::sort(
      terms, [](const Term& a, const Term& b) { return order_factors(a.factors, b.factors) < 0; });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant_ = checked_add(constant_, term.coefficient);
    } else if (!merged.empty() && order_factors(merged.back().factors, term.factors) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (!merged.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
}

Dim Dim::symbol(int id, int64_t least) {
  return of_atom({.kind = Atom::Kind::Symbol, .id = id, .least = least});
}

Dim Dim::of(const Term& term) { return {0, {term}}; }

std::span<const Term> Dim::terms() const {
  return terms_ ? std::span(*terms_) : std::span<const Term>();
}

std::optional<int64_t> Dim::constant() const {
  return terms_ ? std::nullopt : std::optional(constant_);
}

std::optional<int> Dim::as_symbol() const {
  if (constant_ != 0 || terms().size() != 1) return std::nullopt;
  const auto& [coefficient, factors] = terms()[0];
  const bool lone =
      coefficient == 1 && factors.size() == 1 && factors[0]->kind == Atom::Kind::Symbol;
  return lone ? std::optional(factors[0]->id) : std::nullopt;
}

std::strong_ordering Dim::order(const Dim& other) const {
  if (constant_ != other.constant_ || terms_ == other.terms_) return constant_ <=> other.constant_;
  const auto a = terms();
  const auto b = other.terms();
  return std::lexicographical_compare_three_way(
      a.begin(), a.end(), b.begin(), b.end(), [](const Term& x, const Term& y) {
        const auto order = x.coefficient <=> y.coefficient;
        return order != 0 ? order : order_factors(x.factors, y.factors);
      });
}

int64_t Dim::evaluate(std::span<const int64_t> symbols) const {
  const Wide value = evaluate_wide(*this, symbols);
  if (value != static_cast<int64_t>(value)) overflow();
  return static_cast<int64_t>(value);
}

Dim Dim::substitute(const std::function<std::optional<Dim>(int)>& replacement) const {
  Dim sum = constant_;
  for (const Term& term : terms()) {
    Dim product = term.coefficient;
    for (const auto& atom : term.factors) {
      if (atom->kind == Atom::Kind::Symbol) {
        const std::optional<Dim> replaced = replacement(atom->id);
        product *= replaced ? *replaced : of({1, {atom}});
        continue;
      }
      const Dim a = atom->a.substitute(replacement);
      const Dim b = atom->b.substitute(replacement);
      product *= atom->kind == Atom::Kind::FloorDiv ? a / b : extreme(atom->kind, a, b);
    }
    sum += product;
  }
  return sum;
}

bool Dim::mentions(const std::function<bool(int)>& wanted) const {
  return std::ranges::any_of(terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors, [&](const auto& atom) {
      if (atom->kind == Atom::Kind::Symbol) return wanted(atom->id);
      return atom->a.mentions(wanted) || atom->b.mentions(wanted);
    });
  });
}

bool Dim::mentions(int id) const {
  return mentions([id](int other) { return other == id; });
}

std::optional<int64_t> Dim::least() const {
  const Wide low = bounds(*this).low;
  return low == -Interval::kFar ? constant() : static_cast<int64_t>(low);
}

std::optional<int64_t> Dim::greatest() const {
  const Wide high = bounds(*this).high;
  return high == Interval::kFar ? constant() : static_cast<int64_t>(high);
}

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.terms_ || !b.terms_) {
    Dim sum = a.terms_ ? a : b;
    sum.constant_ = checked_add(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Term> terms = *a.terms_;
  terms.insert(terms.end(), b.terms_->begin(), b.terms_->end());
  return {checked_add(a.constant_, b.constant_), std::move(terms)};
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is(1) || b.is(0)) return b;
  if (b.is(1) || a.is(0)) return a;
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    terms.push_back({checked_multiply(x.coefficient, b.constant_), x.factors});
    for (const Term& y : b.terms()) {
      terms.push_back({checked_multiply(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(terms.back().factors),
                         atom_before);
    }
  }
  for (const Term& y : b.terms()) {
    terms.push_back({checked_multiply(y.coefficient, a.constant_), y.factors});
  }
  return {checked_multiply(a.constant_, b.constant_), std::move(terms)};
}

Dim operator/(const Dim& a, const Dim& b) {
  if (a.is(0) || b.is(0)) return 0;
  if (provable(b < 0)) return -a / -b;
  Dim quotient;
  Dim rest = a;
  if (provable(b > 0)) {
    // Any multiple of the divisor can leave the division; take those that remove a term.
    const Term leading = b.terms_ ? b.terms_->back() : Term{b.constant_, {}};
    for (const Term& term : a.terms()) {
      if (const auto part = exact_quotient(term, leading)) quotient += Dim::of(*part);
    }
    if (!b.terms_) quotient += floor_div(a.constant_, b.constant_);
    rest = a - quotient * b;
    if (provable(rest >= 0) && provable(rest < b)) return quotient;
    if (b.terms_ && (b.constant_ != 0 || b.terms_->size() > 1)) {
      quotient = 0;
      rest = a;
    }
  }
  return quotient + SizeScope::named(of_atom({.kind = Atom::Kind::FloorDiv, .a = rest, .b = b}));
}

Condition operator==(const Dim& a, const Dim& b) { return {Condition::Test::Equal, a, b}; }
Condition operator!=(const Dim& a, const Dim& b) { return {Condition::Test::NotEqual, a, b}; }
Condition operator<(const Dim& a, const Dim& b) { return {Condition::Test::Less, a, b}; }
Condition operator<=(const Dim& a, const Dim& b) { return {Condition::Test::LessEqual, a, b}; }
Condition operator>(const Dim& a, const Dim& b) { return b < a; }
Condition operator>=(const Dim& a, const Dim& b) { return b <= a; }

bool Condition::holds(std::span<const int64_t> symbols) const {
  const Wide left = evaluate_wide(a, symbols);
  const Wide right = evaluate_wide(b, symbols);
  switch (test) {
    case Test::Equal: return left == right;
    case Test::NotEqual: return left != right;
    case Test::LessEqual: return left <= right;
    case Test::Less: break;
  }
  return left < right;
}

Condition Condition::operator!() const {
  switch (test) {
    case Test::Equal: return a != b;
    case Test::NotEqual: return a == b;
    case Test::LessEqual: return a > b;
    case Test::Less: break;
  }
  return a >= b;
}

bool provable(const Condition& condition) {
  if (condition.a.constant() && condition.b.constant()) return condition.holds({});
  if (condition.test == Condition::Test::Equal) return condition.a.same(condition.b);
  const Interval gap = bounds(condition.b - condition.a);
  if (condition.test == Condition::Test::NotEqual) return gap.low > 0 || gap.high < 0;
  return gap.low >= (condition.test == Condition::Test::Less ? 1 : 0);
}

Dim min(const Dim& a, const Dim& b) { return extreme(Atom::Kind::Min, a, b); }
Dim max(const Dim& a, const Dim& b) { return extreme(Atom::Kind::Max, a, b); }

Dim product(std::span<const Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies());
}

bool same(const Dims& a, const Dims& b) { return std::ranges::equal(a, b, &Dim::same); }

Ints evaluate(const Dims& dims, std::span<const int64_t> symbols) {
  Ints values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) values.push_back(dim.evaluate(symbols));
  return values;
}

std::string spelling(const Dims& dims) {
  std::vector<std::string> texts;
  for (const Dim& dim : dims) texts.push_back(spelling(dim));
  return to_text(texts);
}

std::string spelling(const Dim& dim) {
  std::string text;
  for (const Term& term : dim.terms()) {
    std::string product = term.coefficient == 1 ? "" : to_text(term.coefficient);
    for (const auto& atom : term.factors) {
      constexpr std::array names{"", "div", "min", "max"};
      product += product.empty() ? "" : "*";
      product += atom->kind == Atom::Kind::Symbol
                     ? format("s{}", atom->id)
                     : format("{}({}, {})", names[static_cast<size_t>(atom->kind)],
                              spelling(atom->a), spelling(atom->b));
    }
    text += (text.empty() ? "" : " + ") + product;
  }
  if (text.empty()) return to_text(dim.offset());
  return dim.offset() == 0 ? text : format("{} + {}", text, dim.offset());
}

}  // namespace proa

// Symbolic sizes: integers, or polynomials over symbols, floor division, min and max.
#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace proa {

using Ints = std::vector<int64_t>;

class Dim;
using Dims = std::vector<Dim>;
using Shape = Dims;
/// The most axes of a tensor. A value inside a graph may have more.
inline constexpr int kMaxRank = 9;

/// A question about sizes. It has no truth value: see `provable`, `guard` and `require`.
struct Condition;

/// Always in canonical form, so two spellings of one polynomial are the `same`.
/// Arithmetic that leaves int64 raises a ValueError.
class Dim {
 public:
  struct Atom;
  /// A coefficient times a sorted product of atoms.
  struct Term {
    int64_t coefficient;
    std::vector<std::shared_ptr<const Atom>> factors;
  };

  Dim() = default;
  template <std::integral T>
  Dim(T value) : constant_(static_cast<int64_t>(value)) {}
  /// The symbol number `id`, known never to be under `least`.
  static Dim symbol(int id, int64_t least);

  std::optional<int64_t> constant() const;
  /// The id, if this is a lone symbol.
  std::optional<int> as_symbol() const;
  bool is(int64_t value) const { return !terms_ && constant_ == value; }
  bool same(const Dim& other) const { return order(other) == 0; }
  /// An arbitrary total order on spellings.
  std::strong_ordering order(const Dim& other) const;

  /// `symbols[id]` is the value of symbol `id`. Division by zero gives zero.
  int64_t evaluate(std::span<const int64_t> symbols) const;
  /// Replaces each symbol for which `replacement(id)` has a value.
  Dim substitute(const std::function<std::optional<Dim>(int)>& replacement) const;
  bool mentions(const std::function<bool(int)>& wanted) const;
  bool mentions(int id) const;

  /// Bounds that hold for all values of the symbols; none where there is no such bound.
  std::optional<int64_t> least() const;
  std::optional<int64_t> greatest() const;

  /// This is `offset()` plus the sum of `terms()`.
  int64_t offset() const { return constant_; }
  std::span<const Term> terms() const;
  static Dim of(const Term& term);

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a) { return a * -1; }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
  /// Rounds towards minus infinity, as Python's // does.
  friend Dim operator/(const Dim& a, const Dim& b);
  friend Dim operator%(const Dim& a, const Dim& b) { return a - b * (a / b); }
  Dim& operator+=(const Dim& other) { return *this = *this + other; }
  Dim& operator*=(const Dim& other) { return *this = *this * other; }

  friend Condition operator==(const Dim& a, const Dim& b);
  friend Condition operator!=(const Dim& a, const Dim& b);
  friend Condition operator<(const Dim& a, const Dim& b);
  friend Condition operator<=(const Dim& a, const Dim& b);
  friend Condition operator>(const Dim& a, const Dim& b);
  friend Condition operator>=(const Dim& a, const Dim& b);

 private:
  Dim(int64_t constant, std::vector<Term> terms);

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Dim::Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max };
  Kind kind;
  int id = 0;
  int64_t least = 0;
  Dim a, b;
};

struct Condition {
  enum class Test : uint8_t { Equal, NotEqual, LessEqual, Less };
  Test test;
  Dim a, b;

  bool holds(std::span<const int64_t> symbols) const;
  Condition operator!() const;
};

/// True only if the condition holds for all values of the symbols.
bool provable(const Condition& condition);

Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
inline Dim ceil_div(const Dim& a, const Dim& b) { return (a + b - 1) / b; }
Dim product(std::span<const Dim> dims);

bool same(const Dims& a, const Dims& b);
Ints evaluate(const Dims& dims, std::span<const int64_t> symbols);
/// The expression itself, with symbols as s0, s1 and so on.
std::string spelling(const Dim& dim);
std::string spelling(const Dims& dims);

}  // namespace proa

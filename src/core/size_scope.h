// What a trace knows about its symbolic sizes, and what it has assumed.
#pragma once

#include "core/dim.h"
#include "core/error.h"

namespace proa {

/// Holds today's value of each symbol while a trace is made, and collects the conditions under
/// which the trace serves other values. The newest scope on a thread is the current one.
class SizeScope {
 public:
  /// Continues from the symbols of an earlier scope, if `values` has any.
  explicit SizeScope(Ints values = {});
  ~SizeScope();
  SizeScope(const SizeScope&) = delete;
  SizeScope& operator=(const SizeScope&) = delete;

  static SizeScope& current();

  /// A size that is `value` today. -1, 0 and 1 are constants. Any other becomes a new symbol of at
  /// least 2, or minus one, so a signature need record only which of the five cases it met.
  Dim size(int64_t value);
  /// A symbol of at least 0 whose value a kernel will compute. Nothing may guard on it.
  Dim size_from_data();

  /// A symbol that is `value` today, and never under `least`.
  Dim symbol(int64_t value, int64_t least);

  /// If set, it gives what stands for each new floor division, min or max of sizes known today.
  /// Over many ops those would otherwise nest without bound.
  std::function<Dim(const Dim&)> namer;
  static Dim named(const Dim& compound);

  /// Today's value of each symbol; 0 for those from data.
  const Ints& values() const { return values_; }
  const std::vector<Condition>& guards() const { return guards_; }

  /// Symbols that the guards force to equal an expression of the others, indexed by id. Tracing
  /// again with these put in makes sizes that must be equal the `same`, which fusion relies on.
  std::vector<std::optional<Dim>> forced_values() const;

  bool depends_on_data(const Dim& dim) const;
  bool guard(const Condition& condition);

 private:
  Ints values_;
  std::vector<int> from_data_;
  std::vector<Condition> guards_;
  SizeScope* outer_;
};

/// Today's answer. The trace is then kept only for sizes that give the same one.
/// Guard on 0 and 1, never on divisibility or on sizes that merely happen to be equal.
bool guard(const Condition& condition);
bool guard_same(const Dims& a, const Dims& b);
/// Today's value, for which alone the trace is kept: for counts of outputs, not for tensor sizes.
int64_t guard_value(const Dim& dim);

/// Whether today's sizes agree, as far as they are known. It assumes nothing, so it serves only
/// invariants: those of sizes that an op should have checked.
bool holds_today(const Condition& condition);

/// The user's ValueError if the condition is false, and a fact from here on if it is true.
template <class... Values>
void require(const Condition& condition, std::string_view pattern, const Values&... values) {
  if (!guard(condition)) fail(ErrorKind::Value, pattern, values...);
}
template <std::same_as<bool> Bool, class... Values>
void require(Bool condition, std::string_view pattern, const Values&... values) {
  if (!condition) fail(ErrorKind::Value, pattern, values...);
}

/// Today's value inside a scope, as users should see it; otherwise the expression.
std::string to_text(const Dim& dim);

}  // namespace proa

#include "core/size_scope.h"

#include <algorithm>
#include <ranges>

namespace proa {
namespace {

thread_local SizeScope* current_scope = nullptr;

constexpr int64_t kLeastSymbol = 2;

bool is_known_today(const Dim& dim) {
  if (current_scope == nullptr) return dim.constant().has_value();
  const auto is_later = [](int id) { return id >= std::ssize(current_scope->values()); };
  return !current_scope->depends_on_data(dim) && !dim.mentions(is_later);
}

}  // namespace

SizeScope::SizeScope(Ints values) : values_(std::move(values)), outer_(current_scope) {
  current_scope = this;
}

SizeScope::~SizeScope() { current_scope = outer_; }

SizeScope& SizeScope::current() {
  PROA_INVARIANT(current_scope != nullptr, "symbolic sizes are used outside a SizeScope");
  return *current_scope;
}

Dim SizeScope::size(int64_t value) {
  if (value > -kLeastSymbol && value < kLeastSymbol) return value;
  // The least int64 has no opposite. As a size or a position, its neighbour means the same.
  const Dim magnitude = symbol(std::abs(std::max(value, -INT64_MAX)), kLeastSymbol);
  return value < 0 ? -magnitude : magnitude;
}

Dim SizeScope::symbol(int64_t value, int64_t least) {
  values_.push_back(value);
  return Dim::symbol(static_cast<int>(values_.size()) - 1, least);
}

Dim SizeScope::named(const Dim& compound) {
  const bool names = current_scope != nullptr && current_scope->namer && is_known_today(compound);
  return names ? current_scope->namer(compound) : compound;
}

Dim SizeScope::size_from_data() {
  from_data_.push_back(static_cast<int>(values_.size()));
  return symbol(0, 0);
}

bool SizeScope::depends_on_data(const Dim& dim) const {
  return dim.mentions([&](int id) { return std::ranges::count(from_data_, id) > 0; });
}

bool SizeScope::guard(const Condition& condition) {
  PROA_INVARIANT(!depends_on_data(condition.a) && !depends_on_data(condition.b),
                 "a guard compares {} with {}, and one comes from data", spelling(condition.a),
                 spelling(condition.b));
  const bool answer = condition.holds(values_);
  const Condition fact = answer ? condition : !condition;
  const auto is_fact = [&](const Condition& known) {
    return known.test == fact.test && known.a.same(fact.a) && known.b.same(fact.b);
  };
  if (std::ranges::none_of(guards_, is_fact)) guards_.push_back(fact);
  return answer;
}

std::vector<std::optional<Dim>> SizeScope::forced_values() const {
  std::vector<std::optional<Dim>> forced(values_.size());
  const auto put_in = [&](const Dim& dim) {
    return dim.substitute([&](int id) { return forced[id]; });
  };
  for (const Condition& condition : guards_) {
    if (condition.test != Condition::Test::Equal) continue;
    const Dim zero = put_in(condition.a - condition.b);
    // From the back, so that later symbols give way to earlier ones.
    for (const Dim::Term& term : std::views::reverse(zero.terms())) {
      const std::optional<int> id = Dim::of({1, term.factors}).as_symbol();
      if (!id || std::abs(term.coefficient) != 1) continue;
      const Dim value = (Dim::of(term) - zero) * term.coefficient;
      // A replacement must keep what was known of the symbol.
      if (value.mentions(*id) || !provable(value >= term.factors[0]->least)) continue;
      forced[*id] = value;
      for (std::optional<Dim>& earlier : forced) {
        if (earlier && earlier->mentions(*id)) earlier = put_in(*earlier);
      }
      break;
    }
  }
  return forced;
}

bool guard(const Condition& condition) {
  if (provable(condition)) return true;
  return !provable(!condition) && SizeScope::current().guard(condition);
}

bool guard_same(const Dims& a, const Dims& b) {
  return std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return guard(x == y); });
}

bool holds_today(const Condition& condition) {
  if (!is_known_today(condition.a) || !is_known_today(condition.b)) return true;
  return condition.holds(current_scope ? std::span(current_scope->values()) : std::span<int64_t>());
}

int64_t guard_value(const Dim& dim) {
  if (const auto constant = dim.constant()) return *constant;
  const int64_t value = dim.evaluate(SizeScope::current().values());
  guard(dim == value);
  return value;
}

std::string to_text(const Dim& dim) {
  const bool has_value = !dim.constant() && is_known_today(dim);
  return has_value ? to_text(dim.evaluate(current_scope->values())) : spelling(dim);
}

}  // namespace proa

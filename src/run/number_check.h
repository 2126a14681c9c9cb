// FLAGS_check_nan_inf: raises at the first call that makes a NaN or an infinity.
#pragma once

#include "run/binding.h"

namespace proa {

/// Names the line of the user's program that is running.
using FindLine = std::string (*)();
/// Null turns the check off.
void check_numbers(FindLine find_line);
bool checks_numbers();

/// Unless null, it is shown the results of each call, for checks of the embedding program's own.
inline void (*call_watcher)(const OpCall& call, const Tensors& results) = nullptr;

/// Watches one call, from before it runs.
class NumberCheck {
 public:
  explicit NumberCheck(const OpCall& call);

  /// For a backward call, that of its forward.
  const std::string& line() const { return line_; }
  void check(const Binding& binding, const Tensors& outputs) const;

 private:
  std::string line_;
  /// An infinity that comes from such a call is passed on, as a mask's is, and not made.
  bool is_given_infinity_ = false;
};

}  // namespace proa

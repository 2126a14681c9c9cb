// One plan for the calls of a chain, made from their traces. It gives the bits that they would.
#pragma once

#include "run/binding.h"

namespace proa {

/// How the calls of a chain are connected. Inputs and outputs are numbered through all the calls.
struct Wiring {
  static constexpr int kOutside = -1;

  std::vector<Ref<Binding>> calls;
  /// For each input, the output that it is.
  std::vector<int> sources;
  /// For each output, whether anything outside the chain holds it.
  std::vector<bool> is_held;
  /// It ends with the second product of run/attention.h, whose result alone can be held.
  bool is_attention = false;
};

/// The ops, as a list for people to read.
std::string names_of(const std::vector<Ref<Binding>>& calls);

/// Which part a call with this graph can take in a chain.
Planned::Role role_of(const Graph& graph, bool has_data_sizes);

/// Whether calls should wait in the window that is about to open, as chains have lately fared.
bool is_worth_waiting();

/// Sets `fused` to a plan that takes the inputs from outside and gives the held outputs, or to null
/// if the calls are to run singly. Returns true instead if it had to plan, and let other threads
/// in.
bool find_fused(const Wiring& wiring, bool may_unlock,
                std::shared_ptr<const BoundExecutable>& fused);

}  // namespace proa

// Checks that need nothing of a device.
#pragma once

#include "graph/graph.h"
#include "graph/primitives.h"

namespace proa {

/// A graph with one effect, a Check, whose inputs are all numbers: as a rate must be from 0 to 1.
/// The host evaluates it, which spares it waiting for an accelerator. Only plans hold one.
struct CheckOfNumbers final : Opaque<Graph> {
  using Opaque::Opaque;
  std::string describe() const override {
    return effects[0].primitive().describe() + " on the host";
  }
  Type infer(const Values& /*inputs*/) const override { return effects[0].type(); }
};

}  // namespace proa

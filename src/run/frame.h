// What a program's variables hold during one run.
#pragma once

#include "program/segment.h"
#include "run/packed.h"

namespace proa {

/// A tensor or an array of them. It never changes while more than one variable holds it.
struct Holding : program::TensorFacts {
  /// On the run's device, but for a parameter's: that is the host's, or empty if it is large.
  Buffer buffer;
  std::optional<std::vector<std::shared_ptr<Holding>>> items;
};
using Held = std::shared_ptr<Holding>;

/// An accelerator's elements are read back once, and only if the host asks for them.
Held held(Packed tensor, Ints expected = {});

class Frame final : public program::Holdings {
 public:
  /// Until it is assigned, each variable has its `initial` value, which may be none.
  Frame(const std::vector<Held>& initial, Device& device)
      : initial_(initial), device_(device), values_(initial.size()) {}

  std::optional<int> length(program::Variable variable) const override;
  const Holding* tensor(program::Variable variable, int item) const override;

  /// Null if it has no value.
  const Held& operator[](program::Variable variable) const;
  void set(program::Variable variable, Held value);
  void assign(const program::Assign& assign);
  void access(const program::ArrayAccess& access);
  /// The one element of a condition or an index.
  Scalar number(program::Variable variable) const;

 private:
  const Held& held_tensor(program::Variable variable) const;

  const std::vector<Held>& initial_;
  Device& device_;
  std::vector<Held> values_;
};

}  // namespace proa

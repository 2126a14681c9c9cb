// What a program's variables hold during one run.
#pragma once

#include "program/segment.h"
#include "run/buffer.h"

namespace proa {

/// A tensor or an array of them. It never changes while more than one variable holds it.
struct Holding : program::TensorFacts {
  /// Empty for a large parameter.
  Buffer buffer;
  std::optional<std::vector<std::shared_ptr<Holding>>> items;
};
using Held = std::shared_ptr<Holding>;

class Frame final : public program::Holdings {
 public:
  /// Until it is assigned, each variable has its `initial` value, which may be none.
  explicit Frame(const std::vector<Held>& initial) : initial_(initial), values_(initial.size()) {}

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
  std::vector<Held> values_;
};

}  // namespace proa

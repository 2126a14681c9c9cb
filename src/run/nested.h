// Runs the steps that hold plans.
#pragma once

#include "run/executable.h"

namespace proa {

class NestedKernel final : public Kernel {
 public:
  /// `weights` are those of the plan that holds the step, which must outlive the kernel.
  NestedKernel(const Nested& nested, Device& device,
               const std::vector<std::shared_ptr<Weight>>& weights);

  std::unique_ptr<Launch> bind(std::span<const int64_t> symbols) const override;
  const Executable& body() const { return *body_; }
  /// See Executable::prepare.
  void prepare(const Ints& symbols) const;

 private:
  const Nested& nested_;
  /// For each link.
  std::vector<std::shared_ptr<Weight>> weights_;
  std::shared_ptr<const Executable> body_;
};

/// The most that threads take from their own scratch at one time, for blocks of their own. It is 0
/// for a launch that is not nested.
int64_t scratch_bytes_of(const Launch& launch);

}  // namespace proa

// A traced segment of a program, optimised, planned and compiled.
#pragma once

#include "program/segment.h"
#include "run/cache.h"
#include "run/executable.h"
#include "run/stored_weight.h"

namespace proa {

/// A program's parameters, and what its plans have computed from them.
struct Constants {
  /// Where the plans run.
  Device& device;
  /// See Runner.
  bool allows_bfloat16;
  std::vector<std::shared_ptr<StoredWeight>> parameters;
  /// By the text of what computes each.
  std::map<std::string, std::shared_ptr<StoredWeight>> folded;
};

/// The array on its own device, packed in `order` as Packed has it.
Packed reordered(Packed array, Ints order);

class SegmentPlan {
 public:
  /// `symbols` are those of the first run. The `plain` variables are to be given row-major.
  SegmentPlan(program::Segment segment, const Ints& symbols, const program::Variables& plain,
              Constants& constants);

  const program::Segment& segment() const { return segment_; }
  const Graph& graph() const { return graph_; }
  /// The address of each input that is the same at every run and that a kernel reads; else null.
  const std::vector<std::byte*>& fixed_addresses() const { return fixed_addresses_; }
  /// For each output, its axes in memory; empty for row-major.
  const std::vector<Ints>& output_orders() const { return output_orders_; }

  /// The latest few are kept. Any thread may call it.
  std::shared_ptr<const BoundExecutable> bind(const Ints& symbols) const;

 private:
  program::Segment segment_;
  Graph graph_;
  std::vector<Buffer> fixed_buffers_;
  std::vector<std::byte*> fixed_addresses_;
  std::vector<Ints> output_orders_;
  std::shared_ptr<const Executable> executable_;
  mutable std::mutex mutex_;
  mutable Cache<std::shared_ptr<const BoundExecutable>> bound_;
};

}  // namespace proa

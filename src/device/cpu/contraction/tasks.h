// How a contraction's results are shared between threads. None of this changes a bit of them.
#pragma once

#include <cstdint>

#include "core/dtype.h"

namespace proa::cpu {

/// How many even tasks suit work that would take one core about this many cycles.
int64_t task_count(double cycles);

/// Independent products of one size.
struct Workload {
  DType dtype;
  int64_t products, rows, depth;
  /// The columns, which can be cut only between panels.
  int64_t panels, panel_stride;
  bool has_weight = false;

  /// Roughly, on one core.
  double cycles() const;
};

/// Into how many parts each axis of a Workload is cut.
struct TaskSplit {
  int64_t products = 1, rows = 1, panels = 1;

  /// Which part of each axis a task has. Neighbours share rows, as those of other kernels do.
  struct Part {
    int64_t products, rows, panels;
  };

  int64_t count() const { return products * rows * panels; }
  Part operator[](int64_t task) const {
    return {task / panels / rows, task / panels % rows, task % panels};
  }
};

/// Into about `wanted` tasks.
TaskSplit split_tasks(const Workload& work, int64_t wanted);
inline TaskSplit split_tasks(const Workload& work) {
  return split_tasks(work, task_count(work.cycles()));
}

}  // namespace proa::cpu

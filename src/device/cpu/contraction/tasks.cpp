// Chooses a contraction's tasks.
#include "device/cpu/contraction/tasks.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "device/cpu/contraction/indices.h"
#include "device/cpu/contraction/vectors.h"
#include "device/cpu/threads.h"

namespace proa::cpu {
namespace {

/// Less than this does not repay waking a thread and moving data to its core.
constexpr double kLeastTaskCycles = 8'000;
/// Longer work is cut finer than the threads, so that they can make up for a slow one.
constexpr double kAmpleTaskCycles = 3'000'000;
constexpr double kMostTasksPerThread = 8;

// What a core spends on one vector, in cycles.
constexpr double kMultiplyCycles = 0.5, kFetchCycles = 3;

/// For one term of every sum in a block.
double block_cost(double rows, double columns, bool has_weight) {
  // A weight is fetched ahead, but rows that are not cut must come from the cores that made them.
  const double row_fetches = has_weight ? 4 * rows : rows;
  return rows * columns * kMultiplyCycles + (row_fetches + columns) * kFetchCycles;
}

}  // namespace

int64_t task_count(double cycles) {
  const double threads = thread_count();
  if (threads == 1 || cycles < threads * kLeastTaskCycles) {
    return static_cast<int64_t>(std::clamp(cycles / kLeastTaskCycles, 1.0, threads));
  }
  const double each = std::clamp(cycles / threads / kAmpleTaskCycles, 1.0, kMostTasksPerThread);
  return thread_count() * static_cast<int64_t>(each);
}

double Workload::cycles() const {
  constexpr double kCallCycles = 60;
  const double m = rows, k = depth, n = panels * panel_stride;
  const double vectors = m * n * k * kMultiplyCycles + (m * k + k * n + m * n) * kFetchCycles;
  return products * (vectors / contraction_lanes(dtype) + kCallCycles);
}

TaskSplit split_tasks(const Workload& work, int64_t wanted) {
  if (work.products % wanted == 0 || work.products >= 8 * wanted) return {.products = wanted};

  const int64_t each =
      std::min(wanted / std::gcd(wanted, work.products), divide_up(4 * wanted, work.products));
  TaskSplit best;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t panels = 1; panels <= std::min(each, work.panels); ++panels) {
    const TaskSplit split{work.products, std::min(divide_up(each, panels), work.rows), panels};
    const double cost =
        divide_up(split.count(), thread_count()) *
        block_cost(divide_up(work.rows, split.rows),
                   divide_up(work.panels, panels) * work.panel_stride, work.has_weight);
    // A tie cuts the rows, as the kernels before and after this one do.
    if (cost < least) best = split, least = cost;
  }
  return best;
}

}  // namespace proa::cpu

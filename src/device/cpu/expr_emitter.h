// Generates the expressions of a loop nest, each in the outermost loop that it can stand in.
#pragma once

#include <unordered_map>

#include "device/cpu/builder.h"
#include "device/cpu/nest_schedule.h"

namespace proa::cpu {

class ExprEmitter {
 public:
  /// The kernel's integer arguments hold the nest's parameters from `first_parameter` on.
  ExprEmitter(const NestSchedule& schedule, int first_parameter);

  /// The iterations of a loop that the lanes stand for.
  struct Lanes {
    int loop = kNoLoop;
    int count = 1;
    /// Undefined if all are in use.
    Reg mask;
    /// Whether all are known to pass the schedule's edge tests.
    bool is_interior = false;
  };
  const Lanes& lanes() const { return lanes_; }
  const Reg& counter(int loop) const { return counters_[loop]; }
  /// The distance from this row of the schedule's `picked_rows` to one that is soon due.
  void set_rows_ahead(const Reg& distance) { rows_ahead_ = distance; }

  /// A scalar, unless the expression varies with the lanes' loop.
  Reg value(ExprId id);
  /// The first lane of an index that has a regular stride.
  Reg first(ExprId index);
  /// Gives an expression its value, for the current iteration.
  void define(ExprId id, const Reg& x) { frames_.back().values[id] = x; }
  /// Computes now whatever part of `root` the open loops already determine.
  void hoist(ExprId root);

  /// Whether the whole vector at `counter` passes the schedule's edge tests.
  Reg passes_edge_tests(const Reg& counter);

  /// Generates `body` for the iteration of `loop` at `counter`.
  void at(int loop, const Reg& counter, const std::function<void()>& body);
  /// The same, with the lanes standing for the iterations from there on.
  void at(const Lanes& lanes, const Reg& counter, const std::function<void()>& body);
  /// Whole vectors and then the rest, which is masked or taken singly. The body updates `carried`.
  Regs vector_loop(int loop, Reg begin, const Reg& end, Regs carried,
                   const std::function<void(Regs&)>& body);

 private:
  /// What has been computed in one block of code, and is gone after it.
  struct Frame {
    std::unordered_map<ExprId, Reg> values, firsts;
  };

  bool is_vector(ExprId id) const {
    return lanes_.count > 1 && schedule_.varies_with(id, lanes_.loop);
  }
  Reg remembered(std::unordered_map<ExprId, Reg> Frame::* table, ExprId id,
                 const std::function<Reg()>& compute);
  Reg compute(ExprId id);
  Reg applied(const Expr& expr);
  /// One side of a select, or anything if no lane chooses it.
  Reg chosen(ExprId side, const Reg& condition, bool when);
  std::optional<Reg> compared_indices(const Expr& expr);
  void split_condition(ExprId condition, Reg& for_all, Reg& by_lane);
  Reg loaded(ExprId id);
  void fetch_ahead(ExprId id, const Pointer& address, int64_t stride) const;
  Pointer stash_address();
  /// The last pass's errands: see NestSchedule::last_pass.
  void prepare_row();
  Reg reduced(ExprId id, size_t level);
  Reg reduced_run(ExprId id, size_t level, const Reg& begin, const Reg& end);

  const NestSchedule& schedule_;
  const LoopNest& nest_;
  int first_parameter_;
  std::vector<Frame> frames_;
  Regs counters_;
  Lanes lanes_;
  Reg rows_ahead_;
  /// What a load reads when its condition fails for all lanes.
  Pointer nowhere_;
};

}  // namespace proa::cpu

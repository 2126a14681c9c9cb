// The kernel of every primitive but the contractions and externs: loops around an expression.
//
// It says what is computed and in which order reductions go, and nothing of vectors or threads.
// It holds no size: those are its parameters, so equal nests share their machine code.
#pragma once

#include <set>

#include "core/dim.h"
#include "graph/element_op.h"

namespace proa {

/// Those of the values that a step computes: see Value::origin.
using Origins = std::set<int>;

/// An index into LoopNest::exprs. An expression's operands come before it.
using ExprId = int;

struct Expr {
  enum class Kind : uint8_t {
    Constant,   ///< `number`.
    Parameter,  ///< parameters[slot], an int64.
    Counter,    ///< The int64 position of loops[slot].
    Apply,      ///< `op` of the operands. Only Cast, Bitcast and Select see a half dtype.
    Load,       ///< buffers[slot] at (index); or at (index, condition), and anything where false.
    Reduce,     ///< Combines (element) over `loops`, outermost first, one element after another.
    RowReduce,  ///< The same, but the innermost loop runs along memory, so lanes may share it.
    Scan,       ///< Combines (element) over loops[slot], the innermost, up to its position.
  };

  Kind kind;
  DType dtype;
  std::vector<ExprId> operands;
  int slot = 0;
  ElementOp op = ElementOp::Add;
  Combine combine = Combine::Sum;
  Scalar number;
  std::vector<int> loops;
  /// A hint on a Load: its array is packed, and this is the first of the nest's slots in it.
  bool walks_array = false;
};

struct Loop {
  /// May depend on the counters of enclosing loops, unless the loop is parallel.
  ExprId extent;
  /// Whether separate threads may take parts of it.
  bool parallel = false;
  /// Whether an iteration may touch what an earlier one stored.
  bool ordered = false;
  /// Whether the extent is always so small that a sum over it needs no care.
  bool is_short = false;
};

/// Runs inside the first `depth` loops of the nest. All loads of an iteration precede its stores.
struct Store {
  int slot;
  ExprId index;
  ExprId value;
  int depth;
};

struct LoopNest {
  /// The first `depth` are the nest, outermost first; the others belong to reductions.
  std::vector<Loop> loops;
  int depth = 0;
  std::vector<Expr> exprs;
  std::vector<Store> stores;

  // What follows is not part of the code.

  /// The plan's buffer for each slot, and the byte in it at which index 0 lies.
  std::vector<int> buffers;
  Dims offsets;
  /// For each slot, whether its buffer is one number in the host's memory: a complex one has two
  /// parts. An accelerator's kernel takes it by value.
  std::vector<bool> is_number;
  Dims parameters;
  /// For each loop of the nest, its extent if it is parallel.
  Dims parallel_extents;
  /// A rough count of the operations on single elements, to judge whether threads will pay.
  Dim work;
  Dim bytes_stored;
  Origins origins;
};

/// For each expression, the loops whose counters it varies with, ascending.
std::vector<std::vector<int>> loops_varied_with(const LoopNest& nest);

/// One line for each expression.
std::string to_text(const std::vector<Expr>& exprs);
/// The code, as text. Nests with equal text do the same.
std::string to_text(const LoopNest& nest);

}  // namespace proa

// From a graph of primitives to a list of kernels over buffers, for all sizes at once.
#pragma once

#include <array>
#include <map>

#include "compile/epilogue.h"
#include "compile/layout.h"
#include "compile/loop_nest.h"
#include "compile/view.h"
#include "graph/graph.h"

namespace proa {

/// What a plan is made for.
enum class Machine : uint8_t {
  /// A few threads with large caches, in the program's own memory.
  Cores,
  /// Thousands of threads in memory of their own. Such a plan has no epilogue, weight or stem, and
  /// no band but attention's. Its filters, depthwise ones aside, are packed as
  /// [o, taps..., c / groups], and only loop nests read numbers.
  Grid,
};

/// Where the caller wants an output.
struct Destination {
  enum class Kind : uint8_t {
    Fresh,  ///< A new buffer of its own, packed in `order` or as suits the kernels.
    Input,  ///< Over the elements of `input`, which has the same type, and overlaps no other input.
    Slot,   ///< The same, for an input that is there only to take it.
  };
  Kind kind = Kind::Fresh;
  int input = 0;
  /// For Fresh, if it is not empty: the axes in memory, outermost first.
  Ints order;

  auto operator<=>(const Destination&) const = default;
};

struct Plan;

/// A primitive that the device has a skeleton or a library for. The planner provides:
///   Matmul         operands with any strides; a result whose last axis is contiguous.
///   Conv...        x and y packed as [n, space..., channels], and w as [taps..., c / groups, o],
///                  though the views list their axes as the primitive does. In Conv and
///                  ConvInputGrad, x and y may each be a run of the channels of such an array.
///                  The x of a stem (compile/stem.h) has any strides.
///   Fft            an operand and a result packed in one order, which on a grid is row-major.
///   externs        row-major operands and result.
/// Check, ReadSize and GenerateShape are calls too, which the executor carries out.
///
/// On cores, a contraction that sums in float32 may have operands of a half dtype, and so may its
/// epilogue's operands and result. Only a stem that is float32 has any strides, and a convolution's
/// weight is float32. A matmul's second operand may be int8. If that is a weight, a third operand
/// may hold row-major scales, one row for each equal group of the weight's rows.
struct Call {
  std::shared_ptr<const Primitive> primitive;
  std::vector<View> operands;
  std::optional<View> result;
  /// Only for Matmul, Conv and ConvInputGrad. The result overlaps none of its operands.
  Epilogue epilogue;
  std::vector<View> epilogue_operands;
  /// Whether the second operand of one of those three is a Weight. It may then have any strides,
  /// its sizes are constants but where it is repeated, and its buffer has no address at run time.
  bool has_weight = false;
  /// If so, the weight is what this plan makes of that buffer, and the view is of its one output.
  std::shared_ptr<const Plan> recipe;
  /// For each of a contraction's float32 operands, any half dtype to which it is rounded first.
  /// A weight's elements are rounded already.
  std::array<std::optional<DType>, 2> rounded;
  /// A buffer for the length of the step, as large as its launch asks.
  int room = -1;
  Origins origins;
};

/// A plan that runs for each of some independent blocks, and within a block for each of some turns.
struct Nested {
  /// Where one of the body's inputs is: in this buffer, so many bytes on for each turn, and for
  /// each position along each of the extents. The body's results go to inputs too.
  struct Link {
    int buffer;
    Dim per_turn;
    Dims per_position;
    /// If not zero, so many bytes are a weight to the body, which is packed anew for each run.
    int64_t repacked_bytes = 0;
  };

  std::shared_ptr<const Plan> body;
  std::vector<Link> links;
  Dim turns = 1;
  bool reversed = false;
  /// What the blocks divide, outermost first. A block's size along each is a symbol of the body,
  /// from `first_symbol` on.
  Dims extents;
  int first_symbol = 0;
  /// How many positions a block should have. It follows from sizes alone, as the order of a sum may
  /// follow from a block's.
  Dim block = 1;
  /// A buffer for the length of the step, as large as its launch asks.
  int room = 0;
  Origins origins;
};

using Step = std::variant<LoopNest, Call, Nested>;

struct Plan {
  /// The size of each buffer in bytes. The graph's inputs come first, and have none here.
  Dims buffer_bytes;
  std::vector<Step> steps;
  std::vector<View> outputs;
  /// For each output, its axes in memory, outermost first.
  std::vector<Ints> output_orders;
  /// For each input, the axis order that would spare a kernel its reordering; empty if it is fine
  /// as it is. A caller that will pass the same tensor again, such as a weight, may take the hint.
  std::vector<Ints> better_orders;
  /// The inputs that are numbers, each with its bytes.
  std::map<int, int64_t> numbers;
};

/// The graph's symbols are the first `symbol_count`; the layouts' Free strides follow, input by
/// input. An input's buffer starts at its first element. Planning never guards.
Plan make_plan(const Graph& graph, int symbol_count, const std::vector<Layout>& layouts,
               const std::vector<Destination>& destinations, Machine machine = Machine::Cores);

/// `output` as a view of one of the graph's inputs, whose number is the view's buffer, if it only
/// moves that input's elements and strides can express the move. Symbols are as for `make_plan`.
std::optional<View> output_as_view(const Graph& graph, size_t output, int symbol_count,
                                   const std::vector<Layout>& layouts);

std::string to_text(const Plan& plan);

}  // namespace proa

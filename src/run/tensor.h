// Tensors, and the nodes of the tape that their histories are made of.
#pragma once

#include <functional>
#include <memory>

#include "run/small_vector.h"
#include "run/storage.h"

namespace proa {

struct TensorState;
class TapeNode;
struct GradCell;
/// Copies of a handle are one tensor. An empty handle is None, or a gradient of zero.
using Tensor = Ref<TensorState>;
using Tensors = SmallVector<Tensor, 4>;
/// Levels of offsets at which the sequences along axis 0 start.
using Lod = std::vector<Ints>;

// Chains of these two can be of any length.
void dispose(TapeNode* node);
void dispose(GradCell* cell);

/// One output of a node.
struct Edge {
  Ref<TapeNode> node;
  int output = 0;
};

/// A table of `zeros`, with `values` added to the rows that `ids` name.
struct Rows {
  Tensor ids, values, zeros;
};

/// A tensor's `grad`, which its node adds to.
struct GradCell : Counted {
  Tensor tensor;
  /// These are yet to be added to it: see run/grad_cell.h.
  std::vector<Rows> rows;
  /// Whether a sparse lookup has ever read the tensor.
  bool is_of_table = false;
  GradCell* next_dead = nullptr;
};

/// Something that backward calls and that belongs to the embedding program.
class Callback {
 public:
  virtual ~Callback() = default;
  /// Sees a gradient, and returns another to use instead, or none.
  virtual Tensor operator()(const Tensor& gradient) = 0;
};

/// One step of a history. One with no inputs stands for a leaf.
class TapeNode : public Counted {
 public:
  TapeNode(std::string_view name, int output_count);
  virtual ~TapeNode();

  /// From one gradient per output to one per input. Only the `wanted` ones matter.
  virtual Tensors backward(const Tensors& gradients, const std::vector<bool>& wanted);
  /// For a lookup: its table's gradient, if that is a sum of rows.
  virtual std::optional<Rows> backward_to_rows(const Tensors& /*gradients*/,
                                               const std::vector<bool>& /*wanted*/) {
    return std::nullopt;
  }
  /// Drops what backward needs, after which it raises. The edges stay, to show where it would go.
  virtual void release();

  struct Hook {
    int output;
    std::shared_ptr<Callback> callback;
  };
  struct Keeper {
    int output;
    Ref<GradCell> cell;
  };

  std::string_view name;
  int output_count;
  /// Greater than that of each of its inputs.
  int64_t sequence;
  bool released = false;
  bool is_lookup = false;
  /// Empty edges stand for inputs that need no gradient.
  std::vector<Edge> inputs;
  std::vector<Hook> hooks;
  std::vector<Keeper> keepers;
  TapeNode* next_dead = nullptr;
};

/// Paddle's sizes, strides and offset over a storage, which alone decide what aliases what.
struct TensorState final : Counted, Recycled<TensorState> {
  TensorState(const Geometry& geometry, Ref<Storage> storage, int64_t offset = 0)
      : geometry(geometry), offset(offset), storage(std::move(storage)) {}

  DType dtype() const { return geometry.dtype; }
  Device& device() const { return storage->device(); }
  /// Whether it is all of its storage, in order.
  bool covers_storage() const {
    return geometry.bytes() == storage->bytes() && geometry.is_row_major();
  }
  /// Whether the two would be the same elements of one storage.
  bool has_place_of(const TensorState& other) const;

  Geometry geometry;
  int64_t offset;  ///< In bytes.
  Ref<Storage> storage;
  std::shared_ptr<const Lod> lod;
  /// It will be passed again and again, so its storage takes the axis order that suits the kernels.
  bool persistable = false;
  /// The embedding program's object for it, while there is one.
  void* host_object = nullptr;

  /// For a symbolic tensor (run/capture.h): its variable, and the axes whose sizes are unknown.
  struct Symbol {
    int capture = 0;
    int variable = 0;
    uint16_t free_axes = 0;
    bool is_array = false;

    explicit operator bool() const { return capture != 0; }
  };
  Symbol symbol;

  // These are run/history.h's.
  bool stop_gradient = true;
  Edge edge;
  Ref<GradCell> grad;
  /// For a view: the tensor whose history a write through it enters.
  Tensor base;
  /// For a view: the storage's count of recorded writes when its history was last right.
  int64_t writes_seen = 0;
};

/// Row-major, and not yet filled in.
Tensor empty_tensor(DType dtype, IntSpan shape, Device& device = cpu_device());
/// It takes no memory until it is read.
Tensor zero_tensor(DType dtype, IntSpan shape, Device& device);
/// Over memory that stays another's. `release` is called once nothing uses it.
Tensor borrowed_tensor(const Geometry& geometry, std::byte* first, std::function<void()> release,
                       Device& device = cpu_device());

// None of these results has a history.

/// The same elements of the same storage.
Tensor alias(const Tensor& x);
/// Today's values, which no later write changes. Nothing is copied until there is one.
Tensor snapshot(const Tensor& x);
/// A snapshot that covers its storage.
Tensor whole_copy(const Tensor& x);

/// Puts the values of `source`, from any device, into `target`, which has the same type.
void write_elements(const Tensor& target, const Tensor& source);
void write_zeros(const Tensor& target);

/// Makes the buffer row-major.
void make_plain(const Ref<Storage>& storage);
/// Packs the storage that `x` covers with the axes of `x` in `order`, for good.
void settle_order(const Tensor& x, IntSpan order);
/// The address of the first element, at which the strides hold from now on.
std::byte* pin(const Tensor& x);

}  // namespace proa

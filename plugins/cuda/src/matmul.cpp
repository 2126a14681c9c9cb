// Matrix products, through cuBLASLt.
#include <cublasLt.h>

#include <algorithm>
#include <numeric>

#include "routine.h"

namespace proa_cuda {
namespace {

/// In multiply-adds. A call costs the host about twice what a launch does, so it must do some work;
/// and where a batch takes several calls, each must last about as long as it takes to queue.
constexpr int64_t kLeastWork = 1 << 16;
constexpr int64_t kLeastWorkPerTurn = 1 << 26;
/// A batch lies along the last axis of the grid.
constexpr int64_t kLargestBatch = 65535;
/// What NVIDIA advises for Hopper.
constexpr uint64_t kMostWorkspaceBytes = 32 << 20;

struct Cublas {
  Library library{"libcublasLt.so.13"};
  PROA_IMPORT(cublasLtCreate);
  PROA_IMPORT(cublasLtGetStatusString);
  PROA_IMPORT(cublasLtMatrixLayoutCreate);
  PROA_IMPORT(cublasLtMatrixLayoutDestroy);
  PROA_IMPORT(cublasLtMatrixLayoutSetAttribute);
  PROA_IMPORT(cublasLtMatmulDescCreate);
  PROA_IMPORT(cublasLtMatmulDescDestroy);
  PROA_IMPORT(cublasLtMatmulDescSetAttribute);
  PROA_IMPORT(cublasLtMatmulPreferenceCreate);
  PROA_IMPORT(cublasLtMatmulPreferenceDestroy);
  PROA_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  PROA_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  PROA_IMPORT(cublasLtMatmul);

  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS)
      throw Error(std::string("cuBLASLt: ") + cublasLtGetStatusString(status));
  }
  template <class Setter, class Handle, class Attribute, class Value>
  void set(Setter setter, Handle handle, Attribute attribute, Value value) const {
    check(setter(handle, attribute, &value, sizeof value));
  }

  /// The current context's, which threads may share.
  cublasLtHandle_t handle() const {
    const std::lock_guard guard(mutex);
    cublasLtHandle_t& handle = handles[current_context()];
    if (!handle) check(cublasLtCreate(&handle));
    return handle;
  }
  mutable std::mutex mutex;
  mutable std::map<CUcontext, cublasLtHandle_t> handles;
};

struct Matrix {
  int64_t rows, columns, row_stride, column_stride;

  static Matrix of(const ProaArray& array) {
    const int axis = array.rank - 2;
    return {array.sizes[axis], array.sizes[axis + 1], array.strides[axis], array.strides[axis + 1]};
  }
  Matrix transposed() const { return {columns, rows, column_stride, row_stride}; }
  /// As cuBLAS wants it.
  bool is_column_major() const {
    return (rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows);
  }
};

struct BatchAxis {
  int64_t size = 1;
  Three<int64_t> strides{};
};

/// Joins the neighbours that all three arrays step through as one. The longest comes last.
std::vector<BatchAxis> batch_axes(const Three<ProaArray>& arrays) {
  std::vector<BatchAxis> axes;
  for (int axis = 0; axis < arrays[2].rank - 2; ++axis) {
    BatchAxis next{arrays[2].sizes[axis]};
    if (next.size == 1) continue;
    bool joins = !axes.empty();
    for (int place : {0, 1, 2}) {
      next.strides[place] = arrays[place].strides[axis];
      joins = joins && axes.back().strides[place] == next.strides[place] * next.size;
    }
    if (joins) {
      axes.back() = {axes.back().size * next.size, next.strides};
    } else {
      axes.push_back(next);
    }
  }
  if (axes.empty()) axes.emplace_back();
  std::ranges::stable_sort(axes, {}, &BatchAxis::size);
  return axes;
}

class Matmul final : public Routine {
 public:
  explicit Matmul(const ProaCall& call) : Routine(call) {
    // A row-major result is the column-major product of the transposes, taken the other way round.
    is_swapped_ = !Matrix::of(call.result).is_column_major();
    const Three<ProaArray> arrays = {call.operands[is_swapped_], call.operands[!is_swapped_],
                                     call.result};
    turns_ = batch_axes(arrays);
    const BatchAxis batch = turns_.back();
    turns_.pop_back();
    const Matrix left = Matrix::of(call.operands[0]);
    const int64_t work = batch.size * left.rows * left.columns * Matrix::of(call.result).columns;
    require(work >= (turns_.empty() ? kLeastWork : kLeastWorkPerTurn), "more work to win");
    require(batch.size <= kLargestBatch, "a smaller batch");

    const auto& api = loaded<Cublas>();
    handle_ = api.handle();
    const bool is_double = type_ == CUDA_R_64F;
    const cublasComputeType_t single =
        uses_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t operation = nullptr;
    api.check(api.cublasLtMatmulDescCreate(&operation, is_double ? CUBLAS_COMPUTE_64F : single,
                                           is_double ? CUDA_R_64F : CUDA_R_32F));
    operation_.reset(operation, api.cublasLtMatmulDescDestroy);

    Three<uint32_t> alignments{};
    for (int place : {0, 1, 2}) {
      Matrix matrix = Matrix::of(arrays[place]);
      if (is_swapped_) matrix = matrix.transposed();
      if (place < 2 && !matrix.is_column_major()) {
        matrix = matrix.transposed();
        api.set(api.cublasLtMatmulDescSetAttribute, operation,
                place == 0 ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB,
                int32_t{CUBLAS_OP_T});
      }
      layouts_[place] = describe(matrix, batch.size, batch.strides[place]);
      int64_t alignment = std::gcd(kAlignment, batch.strides[place] * element_bytes_);
      for (const BatchAxis& axis : turns_)
        alignment = std::gcd(alignment, axis.strides[place] * element_bytes_);
      alignments[place] = alignment;
    }
    choose_algorithm(alignments);
  }

  void enqueue(CUstream stream, const Three<void*>& arrays, void* workspace) const override {
    take_turns(stream, {arrays[is_swapped_], arrays[!is_swapped_], arrays[2]}, workspace, 0);
  }

 private:
  Owned<cublasLtMatrixLayout_t> describe(const Matrix& matrix, int32_t batch_size,
                                         int64_t batch_stride) const {
    require(matrix.is_column_major(), "matrices whose rows or columns are contiguous");
    const auto& api = loaded<Cublas>();
    const int64_t leading = matrix.columns == 1 ? matrix.rows : matrix.column_stride;
    cublasLtMatrixLayout_t layout = nullptr;
    api.check(api.cublasLtMatrixLayoutCreate(&layout, type_, matrix.rows, matrix.columns, leading));
    Owned<cublasLtMatrixLayout_t> owned(layout, api.cublasLtMatrixLayoutDestroy);
    const auto setter = api.cublasLtMatrixLayoutSetAttribute;
    api.set(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch_size);
    api.set(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
    return owned;
  }

  void choose_algorithm(const Three<uint32_t>& alignments) {
    const auto& api = loaded<Cublas>();
    cublasLtMatmulPreference_t preference = nullptr;
    api.check(api.cublasLtMatmulPreferenceCreate(&preference));
    const Owned<cublasLtMatmulPreference_t> owner(preference, api.cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      api.set(api.cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
    // The other schemes round partial sums to the result's type.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignments[0]);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignments[1]);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignments[2]);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignments[2]);
    cublasLtMatmulHeuristicResult_t best{};
    int count = 0;
    api.check(api.cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), layouts_[0].get(),
                                                 layouts_[1].get(), layouts_[2].get(),
                                                 layouts_[2].get(), preference, 1, &best, &count));
    require(count > 0 && best.state == CUBLAS_STATUS_SUCCESS, "an algorithm for these layouts");
    algorithm_ = best.algo;
    workspace_bytes = best.workspaceSize;
  }

  void take_turns(CUstream stream, Three<void*> arrays, void* workspace, size_t depth) const {
    if (depth == turns_.size()) {
      const auto& api = loaded<Cublas>();
      return api.check(api.cublasLtMatmul(
          handle_, operation_.get(), scale(1), arrays[0], layouts_[0].get(), arrays[1],
          layouts_[1].get(), scale(0), arrays[2], layouts_[2].get(), arrays[2], layouts_[2].get(),
          &algorithm_, workspace, workspace_bytes, stream));
    }
    for (int64_t turn = 0; turn < turns_[depth].size; ++turn) {
      take_turns(stream, arrays, workspace, depth + 1);
      for (int place : {0, 1, 2}) {
        arrays[place] =
            static_cast<char*>(arrays[place]) + turns_[depth].strides[place] * element_bytes_;
      }
    }
  }

  bool is_swapped_;
  /// The axes of the batch that one call does not cover.
  std::vector<BatchAxis> turns_;
  cublasLtHandle_t handle_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Three<Owned<cublasLtMatrixLayout_t>> layouts_;
  cublasLtMatmulAlgo_t algorithm_{};
};

}  // namespace

std::unique_ptr<Routine> prepare_matmul(const ProaCall& call) {
  return std::make_unique<Matmul>(call);
}

}  // namespace proa_cuda

// Convolutions and their gradients, through cuDNN.
#include <cudnn.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "routine.h"

namespace proa_cuda {
namespace {

/// In multiply-adds. A call costs the host several launches.
constexpr int64_t kLeastWork = 1 << 20;
constexpr size_t kMostWorkspaceBytes = 1 << 30;

// Each is deterministic, sums plain products, and takes channels-last arrays to the tensor cores.
constexpr auto kForward = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
constexpr auto kInputGrad = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
constexpr auto kWeightGrad = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

struct Cudnn {
  Library library{"libcudnn.so.9"};
  PROA_IMPORT(cudnnCreate);
  PROA_IMPORT(cudnnSetStream);
  PROA_IMPORT(cudnnGetErrorString);
  PROA_IMPORT(cudnnCreateTensorDescriptor);
  PROA_IMPORT(cudnnDestroyTensorDescriptor);
  PROA_IMPORT(cudnnSetTensorNdDescriptor);
  PROA_IMPORT(cudnnCreateFilterDescriptor);
  PROA_IMPORT(cudnnDestroyFilterDescriptor);
  PROA_IMPORT(cudnnSetFilterNdDescriptor);
  PROA_IMPORT(cudnnCreateConvolutionDescriptor);
  PROA_IMPORT(cudnnDestroyConvolutionDescriptor);
  PROA_IMPORT(cudnnSetConvolutionNdDescriptor);
  PROA_IMPORT(cudnnSetConvolutionGroupCount);
  PROA_IMPORT(cudnnSetConvolutionMathType);
  PROA_IMPORT(cudnnGetConvolutionForwardWorkspaceSize);
  PROA_IMPORT(cudnnGetConvolutionBackwardDataWorkspaceSize);
  PROA_IMPORT(cudnnGetConvolutionBackwardFilterWorkspaceSize);
  PROA_IMPORT(cudnnConvolutionForward);
  PROA_IMPORT(cudnnConvolutionBackwardData);
  PROA_IMPORT(cudnnConvolutionBackwardFilter);

  void check(cudnnStatus_t status) const {
    if (status != CUDNN_STATUS_SUCCESS)
      throw Error(std::string("cuDNN: ") + cudnnGetErrorString(status));
  }
  template <class Handle>
  Owned<Handle> make(cudnnStatus_t (*create)(Handle*), cudnnStatus_t (*destroy)(Handle)) const {
    Handle made = nullptr;
    check(create(&made));
    return {made, destroy};
  }

  /// This thread's, for the current context: a handle's inner streams join a capture until it ends.
  /// A thread that has ended leaves its id, and so its handle, to a later one.
  cudnnHandle_t handle(CUstream stream) const {
    const std::lock_guard guard(mutex);
    cudnnHandle_t& handle = handles[{current_context(), std::this_thread::get_id()}];
    if (!handle) check(cudnnCreate(&handle));
    check(cudnnSetStream(handle, stream));
    return handle;
  }
  mutable std::mutex mutex;
  mutable std::map<std::pair<CUcontext, std::thread::id>, cudnnHandle_t> handles;
};

/// cuDNN has no convolution along one axis, so that gets an axis of one in front of it.
std::vector<int> widened(const int64_t* values, int leading, int spatial, int filler) {
  std::vector<int> wide(values, values + leading + spatial);
  if (spatial == 1) wide.insert(wide.begin() + leading, filler);
  return wide;
}

std::vector<int> channels_last(int rank) {
  std::vector<int> order(rank);
  std::iota(order.begin() + 1, order.end(), 2);
  order.back() = 1;
  return order;
}

class Conv final : public Routine {
 public:
  explicit Conv(const ProaCall& call) : Routine(call), kind_(call.kind) {
    const ProaArray& x = kind_ == PROA_CONV_INPUT_GRAD ? call.result : call.operands[0];
    const ProaArray& w = kind_ == PROA_CONV_WEIGHT_GRAD ? call.result : call.operands[1];
    const ProaArray& y =
        kind_ == PROA_CONV ? call.result : call.operands[kind_ == PROA_CONV_WEIGHT_GRAD];
    const int spatial = x.rank - 2;
    require(spatial >= 1 && spatial <= 3, "from one to three spatial axes");
    for (const ProaArray& array : {x, w, y})
      require(is_packed(array, channels_last(x.rank)), "packed arrays with their channels last");
    for (int axis = 0; axis < spatial; ++axis) {
      const int64_t slack = x.sizes[axis + 2] + 2 * call.padding[axis] -
                            (w.sizes[axis + 2] - 1) * call.dilations[axis] - 1;
      require(call.padding[axis] >= 0 && slack >= 0 &&
                  slack / call.strides[axis] + 1 == y.sizes[axis + 2],
              "the same padding at both ends");
      require(std::max({call.padding[axis], call.strides[axis], call.dilations[axis], slack}) <=
                  INT32_MAX,
              "32-bit indices");
    }
    require(count_elements(y) * (count_elements(w) / w.sizes[0]) >= kLeastWork, "more work to win");
    // A depthwise convolution is bound by memory, where a generated kernel does as well.
    require(call.groups == 1 || w.sizes[1] > 1, "several channels in a group");

    const auto& api = loaded<Cudnn>();
    x_ = describe(x);
    y_ = describe(y);
    const std::vector<int> taps = widened(w.sizes, 2, spatial, 1);
    w_ = api.make(api.cudnnCreateFilterDescriptor, api.cudnnDestroyFilterDescriptor);
    api.check(api.cudnnSetFilterNdDescriptor(w_.get(), data_type(), CUDNN_TENSOR_NHWC, taps.size(),
                                             taps.data()));
    conv_ = api.make(api.cudnnCreateConvolutionDescriptor, api.cudnnDestroyConvolutionDescriptor);
    api.check(api.cudnnSetConvolutionNdDescriptor(
        conv_.get(), taps.size() - 2, widened(call.padding, 0, spatial, 0).data(),
        widened(call.strides, 0, spatial, 1).data(), widened(call.dilations, 0, spatial, 1).data(),
        CUDNN_CROSS_CORRELATION, type_ == CUDA_R_64F ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT));
    api.check(api.cudnnSetConvolutionGroupCount(conv_.get(), call.groups));
    api.check(api.cudnnSetConvolutionMathType(conv_.get(), math_type()));
    api.check(measure_workspace());
    require(workspace_bytes <= kMostWorkspaceBytes, "a smaller workspace");
  }

  void enqueue(CUstream stream, const Three<void*>& arrays, void* workspace) const override {
    const auto& api = loaded<Cudnn>();
    // For the input's gradient, cuDNN takes the filter first.
    const bool is_swapped = kind_ == PROA_CONV_INPUT_GRAD;
    const auto call = [&](auto function, auto& first, auto& second, auto& result, auto algorithm) {
      api.check(function(api.handle(stream), scale(1), first.get(), arrays[is_swapped],
                         second.get(), arrays[!is_swapped], conv_.get(), algorithm, workspace,
                         workspace_bytes, scale(0), result.get(), arrays[2]));
    };
    if (kind_ == PROA_CONV) return call(api.cudnnConvolutionForward, x_, w_, y_, kForward);
    if (is_swapped) return call(api.cudnnConvolutionBackwardData, w_, y_, x_, kInputGrad);
    call(api.cudnnConvolutionBackwardFilter, x_, y_, w_, kWeightGrad);
  }

 private:
  cudnnDataType_t data_type() const {
    switch (type_) {
      case CUDA_R_16F: return CUDNN_DATA_HALF;
      case CUDA_R_16BF: return CUDNN_DATA_BFLOAT16;
      case CUDA_R_32F: return CUDNN_DATA_FLOAT;
      default: return CUDNN_DATA_DOUBLE;
    }
  }

  /// The default allows TF32.
  cudnnMathType_t math_type() const {
    if (element_bytes_ == 2) return CUDNN_TENSOR_OP_MATH;
    return type_ == CUDA_R_32F && !uses_tf32() ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
  }

  /// cuDNN tells the layout from the strides, so an axis of one must have a proper stride too.
  Owned<cudnnTensorDescriptor_t> describe(const ProaArray& array) const {
    const std::vector<int> sizes = widened(array.sizes, 2, array.rank - 2, 1);
    std::vector<int> strides(sizes.size());
    int64_t stride = count_elements(array);
    for (const int axis : channels_last(sizes.size())) strides[axis] = stride /= sizes[axis];
    const auto& api = loaded<Cudnn>();
    auto tensor = api.make(api.cudnnCreateTensorDescriptor, api.cudnnDestroyTensorDescriptor);
    api.check(api.cudnnSetTensorNdDescriptor(tensor.get(), data_type(), sizes.size(), sizes.data(),
                                             strides.data()));
    return tensor;
  }

  cudnnStatus_t measure_workspace() {
    const auto& api = loaded<Cudnn>();
    const auto ask = [&](auto function, auto& first, auto& second, auto& result, auto algorithm) {
      return function(api.handle(nullptr), first.get(), second.get(), conv_.get(), result.get(),
                      algorithm, &workspace_bytes);
    };
    if (kind_ == PROA_CONV)
      return ask(api.cudnnGetConvolutionForwardWorkspaceSize, x_, w_, y_, kForward);
    if (kind_ == PROA_CONV_INPUT_GRAD)
      return ask(api.cudnnGetConvolutionBackwardDataWorkspaceSize, w_, y_, x_, kInputGrad);
    return ask(api.cudnnGetConvolutionBackwardFilterWorkspaceSize, x_, y_, w_, kWeightGrad);
  }

  ProaCallKind kind_;
  Owned<cudnnTensorDescriptor_t> x_, y_;
  Owned<cudnnFilterDescriptor_t> w_;
  Owned<cudnnConvolutionDescriptor_t> conv_;
};

}  // namespace

std::unique_ptr<Routine> prepare_conv(const ProaCall& call) { return std::make_unique<Conv>(call); }

}  // namespace proa_cuda

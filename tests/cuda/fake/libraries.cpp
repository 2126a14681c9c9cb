// cuBLASLt, cuDNN and cuFFT, as plain loops over what their descriptors say.
#include <cublasLt.h>
#include <cudnn.h>
#include <cufft.h>

#include <array>
#include <atomic>
#include <complex>
#include <cstring>
#include <map>
#include <mutex>
#include <numbers>
#include <vector>

#include "fake.h"

namespace {

constexpr size_t kWorkspaceBytes = 1000;

/// The axes are [batch, rows, columns], or [n, c, d, h, w].
struct Array {
  cudaDataType type;
  std::vector<int64_t> sizes, strides;
  void* data = nullptr;

  int width() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
  Array at(const void* address, size_t alignment) const {
    int64_t span = 1;
    for (size_t axis = 0; axis < sizes.size(); ++axis) span += (sizes[axis] - 1) * strides[axis];
    RULE(is_live(address, span * width()) && std::bit_cast<size_t>(address) % alignment == 0);
    return {type, sizes, strides, const_cast<void*>(address)};
  }
  template <class Visit>
  void element(std::initializer_list<int64_t> index, Visit visit) const {
    int64_t place = 0;
    for (const int64_t* stride = strides.data(); const int64_t i : index) place += i * *stride++;
    if (type == CUDA_R_64F) visit(static_cast<double*>(data)[place]);
    if (type == CUDA_R_32F) visit(static_cast<float*>(data)[place]);
    if (type == CUDA_R_16F) visit(static_cast<__half*>(data)[place]);
    if (type == CUDA_R_16BF) visit(static_cast<__nv_bfloat16*>(data)[place]);
  }
  double get(std::initializer_list<int64_t> index) const {
    double value = 0;
    element(index,
            [&](auto& stored) { value = sizeof stored == 8 ? double(stored) : float(stored); });
    return value;
  }
  void set(std::initializer_list<int64_t> index, double value) const {
    element(index, [&](auto& stored) { stored = value; });
  }
  bool equals(const void* scale, double value) const {
    return value ==
           (width() == 8 ? *static_cast<const double*>(scale) : *static_cast<const float*>(scale));
  }
};

template <class Visit>
void for_each(const std::vector<int64_t>& sizes, Visit visit) {
  for (std::vector<int64_t> index(sizes.size()); index[0] < sizes[0];) {
    visit(index.data());
    for (size_t axis = sizes.size() - 1; ++index[axis] == sizes[axis] && axis > 0;)
      index[axis--] = 0;
  }
}

/// Queues the task, and a use of the workspace.
void enqueue_with(void* workspace, size_t bytes, CUstream stream, const Task& task) {
  RULE(bytes >= kWorkspaceBytes && is_live(workspace, bytes));
  RULE(std::bit_cast<size_t>(workspace) % 256 == 0);
  enqueue(stream, [=] { std::memset(workspace, 0xff, bytes), task(); });
}

template <class Object, class Handle>
Object& as(Handle handle) {
  return *reinterpret_cast<Object*>(handle);
}
template <class Handle, class Object>
void create(Handle* handle, Object object) {
  *handle = reinterpret_cast<Handle>(new Object(std::move(object)));
}

using Attributes = std::map<int, int64_t>;

int64_t read(const void* value, size_t bytes, size_t expected) {
  RULE(bytes == expected);
  return bytes == 8 ? *static_cast<const int64_t*>(value) : *static_cast<const int32_t*>(value);
}

struct Handle {
  CUcontext owner = context();
  CUstream stream = nullptr;
};

struct Conv {
  std::vector<int64_t> padding, strides, dilations;
  int64_t groups = 1;
};

std::vector<int64_t> widened(const int* values, int count, int place, int filler) {
  std::vector<int64_t> wide(values, values + count);
  RULE(count == place + 2 || count == place + 3);
  if (count == place + 2) wide.insert(wide.begin() + place, filler);
  return wide;
}

/// Channels come last, and there are no gaps.
Array packed(cudnnDataType_t type, int rank, const int* sizes) {
  const std::map<int, cudaDataType> types = {{CUDNN_DATA_FLOAT, CUDA_R_32F},
                                             {CUDNN_DATA_DOUBLE, CUDA_R_64F},
                                             {CUDNN_DATA_HALF, CUDA_R_16F},
                                             {CUDNN_DATA_BFLOAT16, CUDA_R_16BF}};
  const auto s = widened(sizes, rank, 2, 1);
  return {types.at(type), s, {s[1] * s[2] * s[3] * s[4], 1, s[1] * s[3] * s[4], s[1] * s[4], s[1]}};
}

/// `result` says which of x, w and y is written.
cudnnStatus_t convolve(int result, std::array<void*, 3> descriptors,
                       std::array<const void*, 3> data, void* descriptor, cudnnHandle_t handle,
                       const void* alpha, const void* beta, void* workspace, size_t bytes) {
  std::array<Array, 3> arrays;
  for (int i : {0, 1, 2}) arrays[i] = as<Array>(descriptors[i]).at(data[i], 16);
  const Conv conv = as<Conv>(descriptor);
  const auto &x = arrays[0].sizes, &w = arrays[1].sizes, &y = arrays[2].sizes;
  RULE(as<Handle>(handle).owner == context() && arrays[0].equals(alpha, 1) &&
       arrays[0].equals(beta, 0));
  RULE(x[0] == y[0] && x[1] == w[1] * conv.groups && y[1] == w[0]);
  for (int i : {0, 1, 2})
    RULE(y[i + 2] == 1 + (x[i + 2] + 2 * conv.padding[i] - (w[i + 2] - 1) * conv.dilations[i] - 1) /
                             conv.strides[i]);
  // Like the real one, it refuses some only now.
  if (conv.dilations[2] == 3) return CUDNN_STATUS_NOT_SUPPORTED;
  enqueue_with(workspace, bytes, as<Handle>(handle).stream, [=] {
    const Array& out = arrays[result];
    std::vector<double> totals(out.sizes[0] * out.strides[0]);
    const Array sums{CUDA_R_64F, out.sizes, out.strides, totals.data()};
    for_each({y[0], y[1], y[2], y[3], y[4], w[2], w[3], w[4]}, [&](const int64_t* i) {
      int64_t p[3];
      for (int a : {0, 1, 2}) {
        p[a] = i[a + 2] * conv.strides[a] + i[a + 5] * conv.dilations[a] - conv.padding[a];
        if (p[a] < 0 || p[a] >= x[a + 2]) return;
      }
      for (int64_t c = 0; c < w[1]; ++c) {
        const std::initializer_list<int64_t> at[] = {
            {i[0], i[1] / (w[0] / conv.groups) * w[1] + c, p[0], p[1], p[2]},
            {i[1], c, i[5], i[6], i[7]},
            {i[0], i[1], i[2], i[3], i[4]}};
        const int left = (result + 1) % 3, right = (result + 2) % 3;
        sums.set(at[result],
                 sums.get(at[result]) + arrays[left].get(at[left]) * arrays[right].get(at[right]));
      }
    });
    for_each(out.sizes, [&](const int64_t* i) {
      out.set({i[0], i[1], i[2], i[3], i[4]}, sums.get({i[0], i[1], i[2], i[3], i[4]}));
    });
  });
  return CUDNN_STATUS_SUCCESS;
}

struct Plan : Handle {
  int64_t length = 0, batch = 0;
  cufftType type{};
  void* workspace = nullptr;
};

Plan& plan_for(cufftHandle handle) {
  static auto& mutex = *new std::mutex;
  static auto& plans = *new std::map<cufftHandle, Plan>;
  const std::lock_guard guard(mutex);
  return plans[handle];
}

template <class Real>
cufftResult transform(const Plan& plan, cufftType type, void* from, void* to, int direction) {
  const int64_t n = plan.length;
  const Array parts{sizeof(Real) == 8 ? CUDA_R_64F : CUDA_R_32F, {plan.batch * n * 2}, {1}};
  RULE(plan.owner == context() && plan.type == type);
  const auto* in = static_cast<std::complex<Real>*>(parts.at(from, 2 * sizeof(Real)).data);
  auto* out = static_cast<std::complex<Real>*>(parts.at(to, 2 * sizeof(Real)).data);
  enqueue_with(plan.workspace, kWorkspaceBytes, plan.stream, [=, &plan] {
    RULE(plan.owner);
    for (int64_t k = 0; k < plan.batch * n; ++k) {
      std::complex<double> sum;
      for (int64_t j = 0; j < n; ++j)
        sum += std::complex<double>(in[k / n * n + j]) *
               std::polar(1.0, direction * 2 * std::numbers::pi * (j * k % n) / n);
      out[k] = sum;
    }
  });
  return CUFFT_SUCCESS;
}

}  // namespace

/// The algorithm takes all the alignment that it is promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t best[], int* count) {
  for (int i : {0, 1, 2, 3})
    best->algo.data[i] =
        as<Attributes>(preference).at(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i);
  best->workspaceSize = kWorkspaceBytes;
  *count = 1;
  return best->state = CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a_data,
                              cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void*,
                              cublasLtMatrixLayout_t, void* d_data, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t bytes,
                              cudaStream_t stream) {
  const auto operand = [&](auto layout, const void* data, int place) {
    Array array = as<Array>(layout).at(data, algorithm->data[place]);
    RULE(array.strides[0] * array.width() % algorithm->data[place] == 0);
    if (place < 2 && as<Attributes>(operation)[CUBLASLT_MATMUL_DESC_TRANSA + place] == CUBLAS_OP_T)
      std::swap(array.sizes[1], array.sizes[2]), std::swap(array.strides[1], array.strides[2]);
    return array;
  };
  const Array a = operand(a_layout, a_data, 0), b = operand(b_layout, b_data, 1),
              d = operand(d_layout, d_data, 3);
  RULE(as<Handle>(handle).owner == context() && d.equals(alpha, 1) && d.equals(beta, 0));
  RULE(a.sizes == std::vector({d.sizes[0], d.sizes[1], b.sizes[1]}));
  RULE(b.sizes == std::vector({d.sizes[0], a.sizes[2], d.sizes[2]}));
  enqueue_with(workspace, bytes, stream, [=] {
    for_each(d.sizes, [&](const int64_t* i) {
      double sum = 0;
      for (int64_t k = 0; k < a.sizes[2]; ++k)
        sum += a.get({i[0], i[1], k}) * b.get({i[0], k, i[2]});
      d.set({i[0], i[1], i[2]}, sum);
    });
  });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  create(handle, Handle{});
  return {};
}
const char* cublasLtGetStatusString(cublasStatus_t) { return "from the fake"; }
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  RULE(leading >= int64_t(rows));
  create(layout, Array{type, {1, int64_t(rows), int64_t(columns)}, {0, 1, leading}});
  return {};
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  const bool is_count = name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT;
  (is_count ? as<Array>(layout).sizes : as<Array>(layout).strides)[0] =
      read(value, bytes, is_count ? 4 : 8);
  return {};
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete &as<Array>(layout);
  return {};
}
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t,
                                        cudaDataType_t) {
  create(operation, Attributes{});
  return {};
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  as<Attributes>(operation)[name] = read(value, bytes, 4);
  return {};
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  delete &as<Attributes>(operation);
  return {};
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  create(preference, Attributes{});
  return {};
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  as<Attributes>(preference)[name] =
      read(value, bytes, name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4);
  return {};
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  delete &as<Attributes>(preference);
  return {};
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  create(handle, Handle{});
  return {};
}
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  as<Handle>(handle).stream = stream;
  return {};
}
const char* cudnnGetErrorString(cudnnStatus_t) { return "from the fake"; }
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  create(tensor, Array{});
  return {};
}
cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int sizes[], const int strides[]) {
  as<Array>(tensor) = packed(type, rank, sizes);
  RULE(as<Array>(tensor).strides == widened(strides, rank, 2, strides[0]));
  return {};
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  delete &as<Array>(tensor);
  return {};
}
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) {
  create(filter, Array{});
  return {};
}
cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int sizes[]) {
  RULE(format == CUDNN_TENSOR_NHWC);
  as<Array>(filter) = packed(type, rank, sizes);
  return {};
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
  delete &as<Array>(filter);
  return {};
}
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* conv) {
  create(conv, Conv{});
  return {};
}
cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t conv, int rank,
                                              const int padding[], const int strides[],
                                              const int dilations[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t) {
  RULE(mode == CUDNN_CROSS_CORRELATION);
  as<Conv>(conv) = {widened(padding, rank, 0, 0), widened(strides, rank, 0, 1),
                    widened(dilations, rank, 0, 1)};
  return {};
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t conv, int groups) {
  as<Conv>(conv).groups = groups;
  return {};
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t, cudnnMathType_t) {
  return {};
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t conv) {
  delete &as<Conv>(conv);
  return {};
}
cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t,
                                                      cudnnFilterDescriptor_t,
                                                      cudnnConvolutionDescriptor_t,
                                                      cudnnTensorDescriptor_t,
                                                      cudnnConvolutionFwdAlgo_t, size_t* bytes) {
  *bytes = kWorkspaceBytes;
  return {};
}
cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t, cudnnConvolutionDescriptor_t,
    cudnnTensorDescriptor_t, cudnnConvolutionBwdDataAlgo_t, size_t* bytes) {
  *bytes = 2 * kWorkspaceBytes;
  return {};
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnConvolutionDescriptor_t,
    cudnnFilterDescriptor_t, cudnnConvolutionBwdFilterAlgo_t, size_t* bytes) {
  *bytes = 3 * kWorkspaceBytes;
  return {};
}
cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t xd, const void* x,
                                      cudnnFilterDescriptor_t wd, const void* w,
                                      cudnnConvolutionDescriptor_t conv, cudnnConvolutionFwdAlgo_t,
                                      void* workspace, size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t yd, void* y) {
  return convolve(2, {xd, wd, yd}, {x, w, y}, conv, handle, alpha, beta, workspace, bytes);
}
cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t wd, const void* w,
                                           cudnnTensorDescriptor_t yd, const void* y,
                                           cudnnConvolutionDescriptor_t conv,
                                           cudnnConvolutionBwdDataAlgo_t, void* workspace,
                                           size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t xd, void* x) {
  return convolve(0, {xd, wd, yd}, {x, w, y}, conv, handle, alpha, beta, workspace, bytes);
}
cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t xd, const void* x,
                                             cudnnTensorDescriptor_t yd, const void* y,
                                             cudnnConvolutionDescriptor_t conv,
                                             cudnnConvolutionBwdFilterAlgo_t, void* workspace,
                                             size_t bytes, const void* beta,
                                             cudnnFilterDescriptor_t wd, void* w) {
  return convolve(1, {xd, wd, yd}, {x, w, y}, conv, handle, alpha, beta, workspace, bytes);
}

cufftResult cufftCreate(cufftHandle* plan) {
  static std::atomic<int> count;
  plan_for(*plan = ++count);
  return {};
}
cufftResult cufftSetAutoAllocation(cufftHandle, int) { return {}; }
cufftResult cufftMakePlanMany(cufftHandle plan, int rank, int* length, int* in, int, int, int* out,
                              int, int, cufftType type, int batch, size_t* bytes) {
  RULE(rank == 1 && !in && !out);
  plan_for(plan) = {{}, *length, batch, type};
  *bytes = kWorkspaceBytes;
  return {};
}
cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  plan_for(plan).stream = stream;
  return {};
}
cufftResult cufftSetWorkArea(cufftHandle plan, void* workspace) {
  plan_for(plan).workspace = workspace;
  return {};
}
cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* from, cufftComplex* to, int direction) {
  return transform<float>(plan_for(plan), CUFFT_C2C, from, to, direction);
}
cufftResult cufftExecZ2Z(cufftHandle plan, cufftDoubleComplex* from, cufftDoubleComplex* to,
                         int direction) {
  return transform<double>(plan_for(plan), CUFFT_Z2Z, from, to, direction);
}
cufftResult cufftDestroy(cufftHandle plan) {
  plan_for(plan).owner = nullptr;
  return {};
}

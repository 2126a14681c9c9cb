#include "routine.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <string_view>
#include <utility>

namespace proa_cuda {
namespace {

struct Type {
  std::string_view name;
  cudaDataType type;
  int64_t bytes;
};
constexpr std::array kTypes = {Type{"float16", CUDA_R_16F, 2}, Type{"bfloat16", CUDA_R_16BF, 2},
                               Type{"float32", CUDA_R_32F, 4}, Type{"float64", CUDA_R_64F, 8}};

int64_t padded(int64_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace

int64_t count_elements(const ProaArray& array) {
  return std::accumulate(array.sizes, array.sizes + array.rank, int64_t{1}, std::multiplies{});
}

bool is_packed(const ProaArray& array, const std::vector<int>& order) {
  int64_t stride = count_elements(array);
  return std::ranges::all_of(order, [&](int axis) {
    stride /= array.sizes[axis];
    return array.sizes[axis] == 1 || array.strides[axis] == stride;
  });
}

Routine::Routine(const ProaCall& call) {
  const auto* found = std::ranges::find(kTypes, call.dtype, &Type::name);
  require(found != kTypes.end(), "floating-point numbers");
  type_ = found->type;
  element_bytes_ = found->bytes;
  const bool is_unary = call.kind == PROA_FFT || call.kind == PROA_INVERSE_FFT;
  for (int place : {0, 1, 2}) {
    if (place == 1 && is_unary) continue;
    const ProaArray& array = place == 2 ? call.result : call.operands[place];
    int64_t span = 1;
    for (int axis = 0; axis < array.rank; ++axis) {
      const int64_t reach = (array.sizes[axis] - 1) * array.strides[axis];
      require(reach >= 0, "strides that are not negative");
      span += reach;
    }
    require(std::max(span, count_elements(array)) <= INT32_MAX, "32-bit indices");
    array_bytes[place] = span * element_bytes_;
  }
}

bool Routine::uses_tf32() const { return type_ == CUDA_R_32F && allows_tf32(); }

const void* Routine::scale(int value) const {
  static constexpr std::array<float, 2> kSingles = {0, 1};
  static constexpr std::array<double, 2> kDoubles = {0, 1};
  return type_ == CUDA_R_64F ? static_cast<const void*>(&kDoubles[value]) : &kSingles[value];
}

std::unique_ptr<Routine> Runner::prepare(const ProaCall& call) {
  try {
    if (call.kind == PROA_MATMUL) return prepare_matmul(call);
    if (call.kind == PROA_FFT || call.kind == PROA_INVERSE_FFT) return prepare_fft(call);
    require(call.kind <= PROA_CONV_WEIGHT_GRAD, "a call that it knows");
    // cuDNN refuses some convolutions only when they are run, which would be too late to decline.
    std::unique_ptr<Routine> conv = prepare_conv(call);
    const int64_t operand_bytes = padded(std::max(conv->array_bytes[0], conv->array_bytes[1]));
    const CUdeviceptr room = device_.allocate(nullptr, operand_bytes + conv->array_bytes[2]);
    try {
      run(nullptr, *conv, {room, room, room + operand_bytes});
    } catch (...) {
      device_.release(room);
      throw;
    }
    device_.release(room);
    return conv;
  } catch (const Error& error) {
    if (error.status == PROA_OUT_OF_MEMORY) throw;
    throw Error(error.what(), PROA_DECLINED);
  }
}

void Runner::run(CUstream stream, const Routine& routine, const Three<CUdeviceptr>& addresses) {
  // An array at an odd address is copied to the workspace, so one algorithm serves every address
  // and gives the same bits. So is the result, whose gaps must be copied back as they were.
  const auto is_staged = [&](int place) { return addresses[place] % kAlignment != 0; };
  Three<int64_t> offsets{};
  int64_t bytes = padded(routine.workspace_bytes);
  for (int place : {0, 1, 2}) {
    offsets[place] = bytes;
    if (is_staged(place)) bytes += padded(routine.array_bytes[place]);
  }
  const std::lock_guard guard(mutex_);
  const CUdeviceptr workspace = bytes > 0 ? reserve(stream, bytes) : 0;
  const auto copy = [&](CUdeviceptr to, CUdeviceptr from, int place) {
    check(driver().cuMemcpyDtoDAsync(to, from, routine.array_bytes[place], stream));
  };
  Three<void*> arrays{};
  for (int place : {0, 1, 2}) {
    const CUdeviceptr address = is_staged(place) ? workspace + offsets[place] : addresses[place];
    if (is_staged(place)) copy(address, addresses[place], place);
    arrays[place] = std::bit_cast<void*>(address);
  }
  routine.enqueue(stream, arrays, std::bit_cast<void*>(workspace));
  if (is_staged(2)) copy(addresses[2], workspace + offsets[2], 2);
}

CUdeviceptr Runner::reserve(CUstream stream, int64_t bytes) {
  Workspace& workspace = workspaces_[stream];
  if (bytes > workspace.bytes) {
    if (!workspace.is_recorded) clear(workspace);
    workspace.blocks.push_back(workspace.is_recorded ? device_.allocate_now(bytes)
                                                     : device_.allocate(stream, bytes));
    workspace.bytes = bytes;
  }
  return workspace.blocks.back();
}

void Runner::clear(Workspace& workspace) {
  for (const CUdeviceptr block : std::exchange(workspace, {}).blocks) device_.release(block);
}

void Runner::begin_recording(CUstream stream) {
  const std::lock_guard guard(mutex_);
  workspaces_[stream].is_recorded = true;
}

std::vector<CUdeviceptr> Runner::end_recording(CUstream stream) {
  const std::lock_guard guard(mutex_);
  return workspaces_.extract(stream).mapped().blocks;
}

void Runner::trim() {
  const std::lock_guard guard(mutex_);
  for (auto& [stream, workspace] : workspaces_) {
    if (!workspace.is_recorded) clear(workspace);
  }
}

}  // namespace proa_cuda

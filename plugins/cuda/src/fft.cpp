// Fourier transforms, through cuFFT.
#include <cufft.h>

#include <numeric>

#include "routine.h"

namespace proa_cuda {
namespace {

struct Cufft {
  Library library{"libcufft.so.12"};
  PROA_IMPORT(cufftCreate);
  PROA_IMPORT(cufftDestroy);
  PROA_IMPORT(cufftSetAutoAllocation);
  PROA_IMPORT(cufftMakePlanMany);
  PROA_IMPORT(cufftSetStream);
  PROA_IMPORT(cufftSetWorkArea);
  PROA_IMPORT(cufftExecC2C);
  PROA_IMPORT(cufftExecZ2Z);

  static void check(cufftResult result) {
    if (result != CUFFT_SUCCESS) throw Error("cuFFT error " + std::to_string(result));
  }
};

struct Plan {
  Plan() { Cufft::check(api.cufftCreate(&handle)); }
  Plan(const Plan&) = delete;
  ~Plan() { api.cufftDestroy(handle); }

  const Cufft& api = loaded<Cufft>();
  cufftHandle handle = 0;
};

class Fft final : public Routine {
 public:
  explicit Fft(const ProaCall& call)
      : Routine(call), direction_(call.kind == PROA_FFT ? CUFFT_FORWARD : CUFFT_INVERSE) {
    std::vector<int> row_major(call.result.rank);
    std::iota(row_major.begin(), row_major.end(), 0);
    require(is_packed(call.operands[0], row_major) && is_packed(call.result, row_major),
            "row-major arrays");
    require(element_bytes_ >= 4, "single or double precision");
    int length = call.result.sizes[call.result.rank - 2];
    require(length > 1, "more work to win");

    plan_ = std::make_unique<Plan>();
    Cufft::check(plan_->api.cufftSetAutoAllocation(plan_->handle, 0));
    Cufft::check(
        plan_->api.cufftMakePlanMany(plan_->handle, 1, &length, nullptr, 1, length, nullptr, 1,
                                     length, type_ == CUDA_R_64F ? CUFFT_Z2Z : CUFFT_C2C,
                                     count_elements(call.result) / 2 / length, &workspace_bytes));
    has_device_memory = true;
  }

  void enqueue(CUstream stream, const Three<void*>& arrays, void* workspace) const override {
    const auto& [api, plan] = *plan_;
    Cufft::check(api.cufftSetStream(plan, stream));
    if (workspace_bytes > 0) Cufft::check(api.cufftSetWorkArea(plan, workspace));
    if (type_ == CUDA_R_64F) {
      Cufft::check(api.cufftExecZ2Z(plan, static_cast<cufftDoubleComplex*>(arrays[0]),
                                    static_cast<cufftDoubleComplex*>(arrays[2]), direction_));
    } else {
      Cufft::check(api.cufftExecC2C(plan, static_cast<cufftComplex*>(arrays[0]),
                                    static_cast<cufftComplex*>(arrays[2]), direction_));
    }
  }

 private:
  int direction_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace

std::unique_ptr<Routine> prepare_fft(const ProaCall& call) { return std::make_unique<Fft>(call); }

}  // namespace proa_cuda

// The CPU as a Device: which skeleton serves which step.
#include <utility>

#include "device/cpu/calls.h"
#include "device/cpu/nest_kernel.h"

namespace proa {
namespace {

template <class P, class... Others>
std::unique_ptr<Launch> bind_as(const Primitive& primitive, cpu::Operands operands,
                                const BoundView& result, std::span<const int64_t> symbols) {
  if (const auto* found = dynamic_cast<const P*>(&primitive)) {
    P bound = *found;
    if constexpr (std::derived_from<P, attributes::Convolving>) {
      for (Dim& amount : bound.geometry.padding) amount = amount.evaluate(symbols);
    }
    return cpu::bind(std::as_const(bound), operands, result);
  }
  if constexpr (sizeof...(Others) > 0) {
    return bind_as<Others...>(primitive, operands, result, symbols);
  }
  PROA_UNREACHABLE("the CPU has no skeleton for {}", primitive.describe());
}

class CpuDevice final : public Device {
 public:
  std::unique_ptr<Kernel> compile(const LoopNest& nest) override { return cpu::compile_nest(nest); }

  std::unique_ptr<Launch> bind(const Primitive& primitive, std::span<const BoundView> operands,
                               const BoundView& result, std::span<const int64_t> symbols) override {
    return bind_as<Matmul, Conv, ConvInputGrad, ConvWeightGrad, Fft, ArgSort, TruePositions>(
        primitive, operands, result, symbols);
  }
};

}  // namespace

Device& cpu_device() {
  static CpuDevice device;
  return device;
}

}  // namespace proa

// The CPU as a Device: which skeleton serves which step.
#include <algorithm>

#include "device/cpu/calls.h"
#include "device/cpu/extern.h"
#include "device/cpu/nest_kernel.h"
#include "device/cpu/suppress.h"

namespace proa {
namespace {

template <class P, class... Others>
std::unique_ptr<Launch> bind_as(const Primitive& primitive, cpu::Operands operands,
                                const BoundView& result) {
  if (const auto* found = dynamic_cast<const P*>(&primitive)) {
    return cpu::bind(*found, operands, result);
  }
  if constexpr (sizeof...(Others) > 0) {
    return bind_as<Others...>(primitive, operands, result);
  }
  PROA_UNREACHABLE("the CPU has no skeleton for {}", primitive.describe());
}

class CallKernel final : public Kernel {
 public:
  explicit CallKernel(const Call& call) : call_(call) {}

  std::unique_ptr<Launch> bind(std::span<const int64_t> symbols) const override {
    const BoundView result = proa::bind(call_.result.value(), symbols);
    if (std::ranges::count(result.shape, 0) > 0) return nullptr;
    std::vector<BoundView> operands;
    for (const View& operand : call_.operands) operands.push_back(proa::bind(operand, symbols));
    return bind_as<Fft, ArgSort, TruePositions, Suppress, Extern>(*call_.primitive, operands,
                                                                  result);
  }

 private:
  const Call& call_;
};

class CpuDevice final : public Device {
 public:
  CpuDevice() : Device(0, "cpu", 0) {}

  std::unique_ptr<Kernel> compile(const LoopNest& nest) override { return cpu::compile_nest(nest); }
  std::unique_ptr<Kernel> compile(const Call& call, Weight* weight) override {
    if (auto contraction = cpu::compile_contraction(call, weight)) return contraction;
    return std::make_unique<CallKernel>(call);
  }
};

}  // namespace

Device& cpu_device() {
  // Never destroyed, since other threads may still be running at exit.
  static CpuDevice& device = *new CpuDevice;
  return device;
}

}  // namespace proa

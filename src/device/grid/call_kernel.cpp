// Carries out a Call: by the plugin's library, by generated kernels, or on the host.
#include <algorithm>

#include "device/grid/kernels.h"
#include "device/grid/product_kernel.h"
#include "graph/evaluate.h"
#include "graph/primitives.h"

namespace proa::grid {
namespace {

/// A call's operands, and then its result.
using Views = std::vector<BoundView>;

int64_t bytes_of(const BoundView& view) { return element_count(view.shape) * size_of(view.dtype); }

std::optional<ProaCallKind> library_kind(const Primitive* primitive) {
  if (dynamic_cast<const Matmul*>(primitive)) return PROA_MATMUL;
  if (dynamic_cast<const Conv*>(primitive)) return PROA_CONV;
  if (dynamic_cast<const ConvInputGrad*>(primitive)) return PROA_CONV_INPUT_GRAD;
  if (dynamic_cast<const ConvWeightGrad*>(primitive)) return PROA_CONV_WEIGHT_GRAD;
  const auto* fft = dynamic_cast<const Fft*>(primitive);
  if (!fft) return std::nullopt;
  return fft->inverse ? PROA_INVERSE_FFT : PROA_FFT;
}

class LibraryLaunch final : public Launch {
 public:
  LibraryLaunch(const Accelerator& device, ProaRoutine* routine, Views views)
      : device_(device),
        routine_(device.own(routine, device.plugin().destroy_routine)),
        views_(std::move(views)) {}

  void run(std::byte* const* buffers) const override {
    std::array<ProaAddress, 3> addresses{};
    for (size_t i = 0; i < views_.size(); ++i) addresses[i] = address_of(views_[i].data(buffers));
    device_.call("run a routine", device_.plugin().run, device_.stream(), routine_.get(),
                 addresses.data(), addresses[views_.size() - 1]);
  }
  int64_t work() const override { return bytes_of(views_.front()) + bytes_of(views_.back()); }
  bool only_queues() const override { return true; }

 private:
  const Accelerator& device_;
  std::shared_ptr<ProaRoutine> routine_;
  Views views_;
};

/// Runs the CPU's launch, whose buffers are copies of the packed `views`.
class HostLaunch final : public Launch {
 public:
  HostLaunch(const Accelerator& device, std::unique_ptr<Launch> launch, Views views)
      : device_(device), launch_(std::move(launch)), views_(std::move(views)) {}

  void run(std::byte* const* buffers) const override {
    std::vector<std::vector<std::byte>> copies;
    std::vector<std::byte*> addresses;
    for (const BoundView& view : views_) {
      addresses.push_back(copies.emplace_back(bytes_of(view)).data());
      if (&view == &views_.back()) break;
      device_.download(addresses.back(), view.data(buffers), bytes_of(view));
    }
    launch_->run(addresses.data());
    device_.upload(views_.back().data(buffers), addresses.back(), bytes_of(views_.back()));
  }
  int64_t work() const override { return launch_->work(); }

 private:
  const Accelerator& device_;
  std::unique_ptr<Launch> launch_;
  Views views_;
};

class CallKernel final : public Kernel {
 public:
  CallKernel(const Accelerator& device, const Call& call)
      : device_(device), call_(call), kind_(library_kind(call.primitive.get())), copied_(call) {
    if (kind_ && kind_ != PROA_FFT && kind_ != PROA_INVERSE_FFT) return;
    int buffer = 0;
    const auto renumber = [&](View& view) { view.buffer = buffer++, view.offset = 0; };
    std::ranges::for_each(copied_.operands, renumber);
    renumber(copied_.result.value());
    on_host_ = cpu_device().compile(copied_, nullptr);
  }

  std::unique_ptr<Launch> bind(std::span<const int64_t> symbols) const override {
    Views views;
    for (const View& operand : call_.operands) views.push_back(proa::bind(operand, symbols));
    views.push_back(proa::bind(call_.result.value(), symbols));
    if (bytes_of(views.back()) == 0) return nullptr;
    if (ProaRoutine* routine = offer(views, symbols)) {
      return std::make_unique<LibraryLaunch>(device_, routine, views);
    }
    if (on_host_) return std::make_unique<HostLaunch>(device_, on_host_->bind(symbols), views);
    return bind_products(
        device_, products_of(*call_.primitive, symbols, views[0], views[1], views[2]), call_.room);
  }

 private:
  /// Null unless the plugin's library takes the call.
  ProaRoutine* offer(const Views& views, std::span<const int64_t> symbols) const {
    if (!kind_ || !device_.plugin().prepare) return nullptr;
    const std::string dtype = to_text(views[0].dtype);
    ProaCall call{.kind = *kind_, .dtype = dtype.c_str()};
    for (size_t i = 0; i < views.size(); ++i) {
      if (std::ranges::count(views[i].shape, 0) > 0) return nullptr;
      (i + 1 < views.size() ? call.operands[i] : call.result) = {
          static_cast<int32_t>(views[i].shape.size()), views[i].shape.data(),
          views[i].strides.data()};
    }
    Ints padding;
    if (const auto* conv = dynamic_cast<const attributes::Convolving*>(call_.primitive.get())) {
      padding = evaluate(conv->geometry.padding, symbols);
      call.strides = conv->geometry.strides.data();
      call.dilations = conv->geometry.dilations.data();
      call.padding = padding.data();
      call.groups = conv->geometry.groups.evaluate(symbols);
    }
    ProaRoutine* routine = nullptr;
    return device_.call("prepare a routine", device_.plugin().prepare, &call, &routine) ? routine
                                                                                        : nullptr;
  }

  const Accelerator& device_;
  const Call& call_;
  std::optional<ProaCallKind> kind_;
  /// The call as the host makes it, with a buffer for each array.
  Call copied_;
  std::unique_ptr<Kernel> on_host_;
};

}  // namespace

std::unique_ptr<Kernel> compile_call(const Accelerator& device, const Call& call) {
  return std::make_unique<CallKernel>(device, call);
}

}  // namespace proa::grid

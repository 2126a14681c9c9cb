// The Kernel of a contraction: binds its views, and hands them to matmul or to the convolutions.
#include <algorithm>

#include "core/error.h"
#include "device/cpu/calls.h"
#include "device/cpu/contraction/conv.h"
#include "device/cpu/contraction/epilogue.h"
#include "device/cpu/contraction/matmul.h"

namespace proa::cpu {
namespace {

bool sizes_vary(const Call& call) {
  const auto varies = [](const View& view) {
    return !std::ranges::all_of(view.shape,
                                [](const Dim& dim) { return dim.constant().has_value(); });
  };
  return varies(*call.result) || std::ranges::any_of(call.operands, varies);
}

bool columns_vary(const Call& call) {
  return call.operands[0].shape.back().constant() && !call.result->shape.back().constant();
}

class Contraction final : public Kernel {
 public:
  /// A matmul has no geometry.
  Contraction(const Call& call, Weight* weight, const ConvGeometry* geometry = nullptr,
              ConvPass pass = ConvPass::Forward)
      : call_(call),
        site_(call.epilogue, weight, sizes_vary(call), !geometry && columns_vary(call)),
        geometry_(geometry),
        pass_(pass) {
    PROA_INVARIANT(call.epilogue.operands.size() <= kMostEpilogueOperands,
                   "an epilogue has {} operands", call.epilogue.operands.size());
  }

  std::unique_ptr<Launch> bind(std::span<const int64_t> symbols) const override {
    const BoundView c = proa::bind(*call_.result, symbols);
    if (std::ranges::count(c.shape, 0) > 0) return nullptr;
    const BoundView a = proa::bind(call_.operands[0], symbols);
    const BoundView b = proa::bind(call_.operands[1], symbols);
    const auto start_of = [&](const View& view) {
      return Start(view.buffer, view.offset.evaluate(symbols) * size_of(view.dtype));
    };
    Arrays arrays{&site_,
                  Start(a),
                  Start(b),
                  Start(c),
                  {a.dtype, call_.rounded[0].value_or(a.dtype)},
                  {b.dtype, call_.rounded[1].value_or(b.dtype)}};
    for (const View& view : call_.epilogue_operands)
      arrays.epilogue_operands.push_back(start_of(view));
    if (call_.operands.size() > 2) {
      const View& scales = call_.operands[2];
      arrays.scales = {start_of(scales), scales.dtype,
                       b.shape[0] / scales.shape[0].evaluate(symbols)};
    }
    Room room(call_.room);
    if (is_half(c.dtype))
      arrays.half_result = std::exchange(arrays.c, room.take_like(c, DType::Float32));
    if (!geometry_) return std::move(room).around(bind_matmul(std::move(arrays), a, b, c));
    const BoundView& x = pass_ == ConvPass::InputGrad ? c : a;
    const BoundView& w = pass_ == ConvPass::WeightGrad ? c : b;
    const BoundView& y = pass_ == ConvPass::Forward ? c : pass_ == ConvPass::InputGrad ? a : b;
    auto launch = bind_conv(std::move(arrays), shape_of(*geometry_, symbols, x, w, y), pass_, room);
    return std::move(room).around(std::move(launch));
  }

 private:
  const Call& call_;
  Site site_;
  const ConvGeometry* geometry_;
  ConvPass pass_;
};

}  // namespace

std::unique_ptr<Kernel> compile_contraction(const Call& call, Weight* weight) {
  const Primitive* const primitive = call.primitive.get();
  if (dynamic_cast<const Matmul*>(primitive)) return std::make_unique<Contraction>(call, weight);
  const auto* const conv = dynamic_cast<const attributes::Convolving*>(primitive);
  if (!conv) return nullptr;
  const ConvPass pass = dynamic_cast<const Conv*>(primitive)            ? ConvPass::Forward
                        : dynamic_cast<const ConvInputGrad*>(primitive) ? ConvPass::InputGrad
                                                                        : ConvPass::WeightGrad;
  return std::make_unique<Contraction>(call, weight, &conv->geometry, pass);
}

}  // namespace proa::cpu

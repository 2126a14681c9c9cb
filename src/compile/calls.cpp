// Plans the steps that a skeleton or a library carries out.
#include <algorithm>

#include "compile/axis_order.h"
#include "compile/number_checks.h"
#include "compile/planner.h"
#include "compile/stem.h"
#include "graph/extern.h"
#include "graph/primitives.h"
#include "graph/queries.h"
#include "graph/suppress.h"

namespace proa {
namespace {

bool is_convolution(const Value& value) {
  return value.as<Conv>() || value.as<ConvInputGrad>() || value.as<ConvWeightGrad>();
}

bool reads_any_image(const Value& value) {
  const auto* conv = value.as<Conv>();
  if (!conv || !has_constant_shape(value.input(1))) return false;
  const Ints filter = evaluate(value.input(1).shape(), {});
  return is_stem(conv->geometry.groups.constant().value_or(0), filter[1],
                 std::span(filter).subspan(2), conv->geometry.strides.back());
}

/// Whether `product` can read or write the view in place: see Call.
bool has_rows(const Value& product, const View& view) {
  if (product.as<Matmul>()) return view.shape.back().is(1) || view.strides.back().is(1);
  if (!is_product(product)) return false;
  const Ints order = channels_last(std::ssize(view.shape));
  const auto pixel = std::find_if(order.rbegin() + 1, order.rend(),
                                  [&](int64_t axis) { return !view.shape[axis].is(1); });
  if (pixel == order.rend() || !provable(view.strides[*pixel] >= view.shape[1])) return false;
  View wide = view;
  wide.shape[1] = view.strides[*pixel];
  if (view.shape[1].is(1)) wide.strides[1] = 1;
  return is_dense(wide, order);
}

}  // namespace

bool Planner::is_call(const Value& value) {
  return value.as<Matmul>() || is_convolution(value) || value.as<Fft>() || value.as<ArgSort>() ||
         value.as<TruePositions>() || value.as<Suppress>() || value.as<Extern>();
}

void Planner::emit(Call call) {
  hazards_.add(call);
  plan_.steps.emplace_back(std::move(call));
}

Call Planner::effect_step(const Value& effect) {
  Graph alone{.effects = {effect}};
  Call step;
  const auto is_for_host = [&](const Value& value) {
    if (!value.as<Input>()) return provable(value.numel() <= 2) && !value.as<ReadSize>();
    alone.inputs.push_back(value);
    return plan_.numbers.contains(step.operands.emplace_back(hold(value)).buffer);
  };
  if (machine_ == Machine::Grid && std::ranges::all_of(alone.sorted(), is_for_host)) {
    step.primitive = std::make_shared<const CheckOfNumbers>(std::move(alone));
    return step;
  }
  hold_together(effect.inputs());
  step = {effect.shared_primitive()};
  for (const Value& operand : effect.inputs())
    step.operands.push_back(addressable(operand, hold(operand)));
  return step;
}

Ints Planner::order_of_filter(const Value& convolution) const {
  const Value& filter = convolution.as<ConvWeightGrad>() ? convolution : convolution.input(1);
  const Dim& groups =
      dynamic_cast<const attributes::Convolving&>(convolution.primitive()).geometry.groups;
  // Neighbouring threads of a depthwise convolution take neighbouring channels.
  const bool is_depthwise = filter.dim(1).is(1) && !groups.is(1);
  return machine_ == Machine::Cores || is_depthwise ? filter_order(filter.rank())
                                                    : channels_last(filter.rank());
}

void Planner::call(const Value& value, const Place& place) {
  const auto found = fusions_.products.find(value.node());
  const FusedProduct fused = found != fusions_.products.end()
                                 ? found->second
                                 : FusedProduct{.product = value, .origins = {value.origin()}};
  const Value& core = fused.product;
  const int64_t rank = core.rank();
  const auto order_for = [&](bool is_filter, int64_t its_rank) {
    if (!is_convolution(core)) return all_axes(its_rank);
    return is_filter ? order_of_filter(core) : channels_last(rank);
  };
  const bool gives_filter = core.as<ConvWeightGrad>() != nullptr;
  const Ints result_order = order_for(gives_filter, rank);
  // Element operands are held packed, and must lie like the result.
  const bool has_elements =
      std::ranges::count(fused.epilogue.operands, Epilogue::Access::Element) > 0;
  if (!is_dense(place.view, result_order) && (has_elements || !has_rows(core, place.view))) {
    const Place packed = allocate(value.type(), result_order);
    call(value, packed);
    held_.emplace(value.node(), packed.view);
    return compute(value, place);
  }
  Call step{.primitive = core.shared_primitive(),
            .result = place.view,
            .epilogue = fused.epilogue,
            .origins = fused.origins};
  for (const Value& operand : core.inputs()) {
    const bool is_second = step.operands.size() == 1;
    step.has_weight = is_second && is_product(core) && is_weight(operand, core);
    const Ints order = order_for(is_second && !gives_filter, operand.rank());
    const bool may_be_view = !is_second && (is_held(operand) || is_move(operand));
    const std::optional<View> image = may_be_view ? view_of(operand) : std::nullopt;
    const bool as_it_lies = core.as<Matmul>() || step.has_weight ||
                            (!is_second && machine_ == Machine::Cores && reads_any_image(core)) ||
                            (image && has_rows(core, *image));
    step.operands.push_back(
        addressable(operand, as_it_lies ? hold(operand) : hold_packed(operand, order)));
  }
  for (const Value& operand : fused.operands) {
    step.epilogue_operands.push_back(hold_packed(operand, result_order));
  }
  if (machine_ == Machine::Grid) step.room = allocate({DType::UInt8, {0}}, {0}).view.buffer;
  emit(std::move(step));
}

bool Planner::is_weight(const Value& operand, const Value& product) {
  const Value* source = &operand;
  while (!is_held(*source) && is_move(*source)) source = &source->input(0);
  const auto is_fixed = [&](const std::optional<View>& view) {
    return view && view->buffer < std::ssize(fixed_) && fixed_[view->buffer];
  };
  if (!is_held(*source) || !is_fixed(view_of(*source))) return false;
  const std::optional<View> view = view_of(operand);
  if (!is_fixed(view) || !view->offset.constant()) return false;
  return std::ranges::all_of(all_axes(operand.rank()), [&](int64_t axis) {
    // One matrix may serve a whole batch.
    if (product.as<Matmul>() && axis < operand.rank() - 2) {
      return view->shape[axis].is(1) || view->strides[axis].is(0);
    }
    return provable(view->shape[axis] > 0) && view->shape[axis].constant() &&
           view->strides[axis].constant();
  });
}

}  // namespace proa

// Plans the steps that a skeleton or a library carries out.
#include <algorithm>

#include "compile/axis_order.h"
#include "compile/narrow.h"
#include "compile/number_checks.h"
#include "compile/planner.h"
#include "compile/stem.h"
#include "graph/extern.h"
#include "graph/prim.h"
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

/// Whether the product's second operand could be a weight, if it lay so.
bool has_fixed_sizes(const View& view, const Value& product) {
  return view.offset.constant() && std::ranges::all_of(all_axes(product.rank()), [&](int64_t axis) {
           // One matrix may serve a whole batch.
           if (product.as<Matmul>() && axis < product.rank() - 2) {
             return view.shape[axis].is(1) || view.strides[axis].is(0);
           }
           return provable(view.shape[axis] > 0) && view.shape[axis].constant() &&
                  view.strides[axis].constant();
         });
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
    if (core.as<Fft>() && machine_ == Machine::Cores) return order_of(core);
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
    if (is_second && is_product(core) && add_weight(core, step)) continue;
    add_operand(core, order_for(is_second && !gives_filter, operand.rank()), step);
  }
  for (const Value& operand : fused.operands) {
    step.epilogue_operands.push_back(hold_packed(operand, result_order));
  }
  const auto is_narrow = [](const Value& x) { return is_half(x.dtype()); };
  if (machine_ == Machine::Grid || is_narrow(value) ||
      std::ranges::any_of(core.inputs(), is_narrow)) {
    step.room = allocate({DType::UInt8, {0}}, {0}).view.buffer;
  }
  emit(std::move(step));
}

void Planner::add_operand(const Value& product, const Ints& order, Call& step) {
  const size_t index = step.operands.size();
  Value operand = product.input(index);
  const auto* conv = product.as<attributes::Convolving>();
  const bool is_stem = index == 0 && machine_ == Machine::Cores &&
                       operand.dtype() == product.dtype() && reads_any_image(product);
  // What is in memory is rounded as it is packed. A depthwise convolution packs no image.
  if (machine_ == Machine::Cores && index < 2 && is_half(operand.dtype()) &&
      !(conv && index == 0 && !conv->geometry.groups.is(1))) {
    const Value wide = before_cast(operand, [&](const Value& cast) {
      const Value* source = &cast.input(0);
      while (!is_held(*source) && is_move(*source)) source = &source->input(0);
      return source->dtype() == DType::Float32 && !is_stored(cast) && is_stored(*source);
    });
    if (!wide.is(operand)) step.rounded[index] = operand.dtype();
    operand = made_.emplace_back(wide);
  }
  const bool may_be_view = index == 0 && (is_held(operand) || is_move(operand));
  const std::optional<View> image = may_be_view ? view_of(operand) : std::nullopt;
  const bool has_scales = product.inputs().size() > 2;
  const bool as_it_lies =
      product.as<Matmul>() ? !has_scales : is_stem || (image && has_rows(product, *image));
  step.operands.push_back(
      addressable(operand, as_it_lies ? hold(operand) : hold_packed(operand, order)));
}

bool Planner::add_weight(const Value& product, Call& step) {
  const Value& operand = product.input(1);
  const DType dtype = product.as<Matmul>() ? operand.dtype() : product.dtype();
  const std::optional<View> view = dtype == operand.dtype() && is_weight(operand, product)
                                       ? hold(operand)
                                       : derived_weight(product, dtype, step);
  PROA_INVARIANT(view || product.inputs().size() == 2, "levels with scales are no weight");
  if (!view) return false;
  step.has_weight = true;
  if (dtype != operand.dtype()) step.rounded[1] = operand.dtype();
  step.operands.push_back(*view);
  return true;
}

std::optional<View> Planner::derived_weight(const Value& product, DType dtype, Call& step) {
  const Value& operand = product.input(1);
  const Value& matrix = unexpanded(operand);
  if (!fixed_values_.contains(matrix.node()) || matrix.numel().is(0)) return std::nullopt;
  Graph recipe{.outputs = {prim::cast(matrix, dtype)}};
  std::ranges::copy_if(recipe.sorted(), std::back_inserter(recipe.inputs),
                       [](const Value& x) { return x.as<Input>(); });
  if (recipe.inputs.size() != 1) return std::nullopt;
  const View& source = held_.at(recipe.inputs[0].node());
  const auto is_constant = [](const Dim& size) { return size.constant().has_value(); };
  if (!is_constant(source.offset) || !std::ranges::all_of(source.strides, is_constant))
    return std::nullopt;
  Planner planner(recipe, 0, {{source, preference(recipe.inputs[0])}}, {}, machine_);
  const auto plan = std::make_shared<const Plan>(planner.plan({Destination()}));
  View view = plan->outputs[0];
  if (!matrix.is(operand)) view = moved_view(operand, view).value();
  if (!has_fixed_sizes(view, product)) return std::nullopt;
  view.buffer = source.buffer, view.dtype = dtype;
  step.recipe = plan;
  return view;
}

bool Planner::is_weight(const Value& operand, const Value& product) {
  const Value* source = &operand;
  while (!is_held(*source) && is_move(*source)) source = &source->input(0);
  const auto is_fixed = [&](const std::optional<View>& view) {
    return view && view->buffer < std::ssize(fixed_) && fixed_[view->buffer];
  };
  if (!is_held(*source) || !is_fixed(view_of(*source))) return false;
  const std::optional<View> view = view_of(operand);
  return is_fixed(view) && has_fixed_sizes(*view, product);
}

}  // namespace proa

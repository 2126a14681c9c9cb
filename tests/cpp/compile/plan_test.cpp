// Counts of steps and buffers, which catch a lost optimisation without a clock.
#include "compile/plan.h"

#include <gtest/gtest.h>

#include "compile/axis_order.h"
#include "compile/passes.h"
#include "graph/prim.h"
#include "graph/primitives.h"

namespace proa {
namespace {

using Kind = Destination::Kind;

class PlanTest : public testing::Test {
 protected:
  Value input(const Shape& shape, Ints order = {}) {
    if (order.empty()) order = all_axes(std::ssize(shape));
    Ints free;
    const Ints strides = evaluate(dense_strides(shape, order), sizes_.values());
    layouts_.push_back(Layout::of(evaluate(shape, sizes_.values()), strides, free));
    return inputs_.emplace_back(prim::input({DType::Float32, shape}));
  }

  Plan plan(const Values& outputs, std::vector<Destination> destinations = {}) {
    destinations.resize(outputs.size());
    return make_plan({inputs_, outputs, scope_.effects}, static_cast<int>(sizes_.values().size()),
                     layouts_, destinations);
  }

  static const LoopNest& nest(const Plan& plan, size_t step) {
    return std::get<LoopNest>(plan.steps.at(step));
  }

  SizeScope sizes_;
  GraphScope scope_;
  const Dim n_ = sizes_.size(3), c_ = sizes_.size(5), h_ = sizes_.size(7), w_ = sizes_.size(9);
  Values inputs_;
  std::vector<Layout> layouts_;
};

TEST_F(PlanTest, PackedAxesShareOneLoop) {
  const Value x = input({n_, c_, h_, w_});
  EXPECT_EQ(nest(plan({prim::exp(x) * 2}), 0).depth, 1);
  EXPECT_EQ(nest(plan({x + input({c_, 1, 1})}), 0).depth, 3);
}

TEST_F(PlanTest, RepeatedElementsAreComputedOnce) {
  const Value x = input({n_, 1});
  const Value y = simplify({inputs_, {prim::exp(prim::expand(x, {n_, c_}))}}).outputs[0];
  ASSERT_TRUE(y.as<Expand>());
  EXPECT_TRUE(same(y.input(0).shape(), x.shape()));
}

TEST_F(PlanTest, RanksAndOffsetsShareTheirCode) {
  const Value x = input({n_, c_, h_});
  const Value row = prim::slice(x, 0, {1, 1});
  EXPECT_EQ(to_text(nest(plan({-x}), 0)), to_text(nest(plan({-row}), 0)));
}

TEST_F(PlanTest, ARowsReductionsFuseWithTheirUsers) {
  const Value x = input({n_, c_});
  const Value top = prim::reduce(x, Combine::Max, {1});
  const Value powers = prim::exp(x - top);
  EXPECT_EQ(plan({powers / prim::sum(powers, {1}), top}).steps.size(), 1);
}

TEST_F(PlanTest, SiblingColumnSumsShareAPass) {
  const Value x = input({n_, c_, h_, w_}, channels_last(4));
  const Ints axes{0, 2, 3};
  const Plan both = plan({prim::sum(x, axes), prim::sum(x * x, axes)});
  ASSERT_EQ(both.steps.size(), 2);
  EXPECT_EQ(nest(both, 0).stores.size(), 2);
}

TEST_F(PlanTest, ResultsFollowTheirOperandsLayout) {
  const Value x = input({n_, c_, h_, w_}, channels_last(4));
  const Value plain = input({n_, c_, h_, w_});
  EXPECT_TRUE(is_dense(plan({plain + x}).outputs[0], channels_last(4)));
  EXPECT_TRUE(is_dense(plan({x + 1}, {{.order = all_axes(4)}}).outputs[0], all_axes(4)));
}

TEST_F(PlanTest, ABiasJoinsItsMatmul) {
  const Value product = prim::matmul(input({n_, c_}), input({c_, h_}));
  EXPECT_EQ(plan({product + input({h_})}).steps.size(), 1);
}

TEST_F(PlanTest, AConvolutionAsksForItsFiltersOrder) {
  const Value x = input({n_, c_, h_, w_}, channels_last(4));
  const Value w = input({c_, c_, n_, n_});
  const Plan conv = plan({prim::conv(x, w, {{1, 1}, {1, 1}, {0, 0}}, {h_ - n_ + 1, w_ - n_ + 1})});
  EXPECT_TRUE(conv.better_orders[0].empty());
  EXPECT_EQ(conv.better_orders[1], filter_order(4));
}

TEST_F(PlanTest, AnUpdateInPlaceTouchesOnlyItsRegion) {
  const Value x = input({n_, c_});
  const Plan set = plan({prim::update(x, {{1, 1}, {0, c_}}, input({c_}))}, {{Kind::Input, 0}});
  EXPECT_EQ(set.steps.size(), 1);
  EXPECT_EQ(set.buffer_bytes.size(), 2);
}

TEST_F(PlanTest, AnInputThatIsStillNeededIsOverwrittenLast) {
  const Value x = input({n_, c_});
  EXPECT_EQ(plan({x * 2}, {{Kind::Input, 0}}).steps.size(), 1);
  EXPECT_EQ(plan({prim::flip(x, {1}) * 2}, {{Kind::Input, 0}}).steps.size(), 2);
}

TEST_F(PlanTest, NestedConcatsMoveEachElementOnce) {
  const Value x = input({n_, c_});
  const Value wide = prim::concat({x, -x}, 1);
  EXPECT_EQ(plan({prim::concat({wide, prim::concat({x, x}, 1)}, 0)}).buffer_bytes.size(), 2);
}

TEST_F(PlanTest, MovesAreViewsWhereStridesAllow) {
  const Value x = input({n_, c_, h_});
  const Value turned = prim::permute(x, {2, 0, 1});
  const Graph graph{inputs_,
                    {prim::reshape(turned, {h_, n_ * c_}), prim::reshape(turned, {h_ * n_, c_})}};
  EXPECT_TRUE(output_as_view(graph, 0, 4, layouts_));
  EXPECT_FALSE(output_as_view(graph, 1, 4, layouts_));
}

}  // namespace
}  // namespace proa

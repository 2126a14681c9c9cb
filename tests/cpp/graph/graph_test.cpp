#include "graph/graph.h"

#include <gtest/gtest.h>

#include "graph/differentiate.h"
#include "graph/primitives.h"

namespace proa {
namespace {

class GraphTest : public testing::Test {
 protected:
  Value matrix() { return prim::input({DType::Float32, {sizes_.size(6), sizes_.size(4)}}); }

  SizeScope sizes_;
  GraphScope scope_;
};

TEST_F(GraphTest, PrintsEachValueOnce) {
  const Value x = matrix();
  const Value y = prim::exp(x);
  EXPECT_EQ(to_text(Graph{{x}, {y * y}}),
            "%0: float32[s0, s1] = input 0\n"
            "%1: float32[s0, s1] = exp %0\n"
            "%2: float32[s0, s1] = mul %1 %1\n"
            "return %2\n");
}

TEST_F(GraphTest, TheVerifierFindsAStrayInput) {
  const Value x = matrix();
  EXPECT_NO_THROW(verify({{x}, {x + 1}}));
  EXPECT_THROW(verify({{matrix()}, {x + 1}}), Error);
}

TEST_F(GraphTest, BackwardReadsOnlyWhatItNeeds) {
  const Value x = matrix();
  const Value y = prim::tanh(x + 1);
  const Value grad = prim::input(y.type());
  const Graph backward{{x, y, grad}, differentiate({{x}, {y}}, {grad}, {true})};
  EXPECT_EQ(backward.inputs_read(), (std::vector{false, true, true}));
}

TEST_F(GraphTest, ComparisonsAndDetachPassNoGradient) {
  const Value x = matrix();
  const Graph graph{{x}, {x > 0, prim::detach(x), prim::cast(x, DType::Int32)}};
  EXPECT_EQ(differentiable_outputs(graph, {true}), (std::vector{false, false, true}));
}

TEST_F(GraphTest, TheGradientsOfASplitAreJoinedNotSummed) {
  const Value x = prim::input({DType::Float32, {50, sizes_.size(4)}});
  Values rows;
  Values grads;
  for (int64_t row = 0; row < 50; ++row) {
    rows.push_back(prim::slice(x, 0, {row, 1}));
    grads.push_back(prim::input(rows.back().type()));
  }
  const Value grad = differentiate({{x}, rows}, grads, {true})[0];
  ASSERT_TRUE(grad.as<Concat>());
  EXPECT_EQ(grad.inputs().size(), 50);
}

TEST_F(GraphTest, ALongChainIsWalkedAndFreedWithoutRecursion) {
  const Value x = prim::input({DType::Float32, {}});
  Value y = x;
  for (int step = 0; step < 200000; ++step) y = -y;
  EXPECT_EQ((Graph{{x}, {y}}.sorted().size()), 200001);
}

}  // namespace
}  // namespace proa

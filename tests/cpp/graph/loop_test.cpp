// Loops against the same turns written out, by plain evaluation.
#include "graph/loop.h"

#include <gtest/gtest.h>

#include <random>

#include "graph/differentiate.h"
#include "graph/evaluate.h"
#include "graph/primitives.h"

namespace proa {
namespace {

prim::LoopResults unrolled(Values carried, const Values& sequences, bool reversed,
                           const prim::LoopBody& body) {
  const int64_t turns = sequences[0].dim(0).constant().value();
  std::vector<Values> items;
  for (int64_t turn = 0; turn < turns; ++turn) {
    const Range place{reversed ? turns - 1 - turn : turn, 1};
    const Values results = body(carried, {prim::squeeze(prim::slice(sequences[0], 0, place), {0})});
    std::copy_n(results.begin(), carried.size(), carried.begin());
    items.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      items[i].insert(reversed ? items[i].begin() : items[i].end(), prim::unsqueeze(results[i], 0));
    }
  }
  prim::LoopResults results{.last = carried};
  for (const Values& each : items) results.stacked.push_back(prim::concat(each, 0));
  return results;
}

/// A random network around a loop, and its gradients of the first and second order.
std::vector<Array> derivatives(unsigned seed, decltype(prim::loop)* loop) {
  std::mt19937 random(seed);
  const auto pick = [&](const Values& values) { return values[random() % values.size()]; };
  const SizeScope sizes;
  const GraphScope scope;
  const auto input = [](Shape shape) { return prim::input({DType::Float64, std::move(shape)}); };
  const Value x = input({1 + seed % 3, 2, 3}), h = input({2, 3}), w = input({3, 3}), b = input({3});
  const Value shared = prim::sin(h);
  const auto body = [&, own_seed = random()](const Values& carried, const Values& items) {
    random.seed(own_seed);
    Values values{carried[0], carried[1], items[0], shared};
    for (int step = 0; step < 5; ++step) {
      const Value one = pick(values), other = pick(values);
      values.push_back(pick({prim::matmul(one, w), one * other, prim::tanh(one + b), one + other}));
      if (random() % 3 == 0) prim::keep(values.back());
    }
    return Values{values.back(), pick(values), pick(values)};
  };
  const prim::LoopResults results = loop({h, prim::full_like(h, 1)}, {x}, seed % 2 == 0, body);

  const Values inputs{x, h, w, b};
  Values outputs{pick(results.stacked) * pick(results.stacked) + pick(results.last)};
  for (size_t begin = 0, order = 1; order <= 2; ++order) {
    Value total = prim::constant(0, DType::Float64);
    for (; begin < outputs.size(); ++begin)
      total = total + prim::sum_to(prim::sin(outputs[begin]), {});
    // What is kept is known to the gradient, as in a trace.
    Graph graph{inputs, scope.kept};
    std::erase_if(graph.outputs, [&](const Value&) { return seed % 4 == 0; });
    Values given(graph.outputs.size());
    graph.outputs.push_back(total);
    given.push_back(prim::full_like(total, 1));
    const Values grads = differentiate(graph, given, std::vector(inputs.size(), true));
    for (size_t i = 0; i < grads.size(); ++i) {
      outputs.push_back(grads[i].defined() ? grads[i] : prim::full_like(inputs[i], 0));
    }
  }
  verify({inputs, outputs});

  std::vector<Array> arrays;
  for (const Value& each : inputs) {
    Array& array = arrays.emplace_back(Array{each.dtype(), evaluate(each.shape(), {})});
    while (std::ssize(array.elements) < element_count(array.shape)) {
      array.elements.emplace_back(static_cast<double>(random() % 1000) / 1000 - 0.5);
    }
  }
  Ints symbols;
  return evaluate({inputs, outputs}, arrays, symbols);
}

TEST(Loop, AgreesWithItsTurnsToTheSecondOrder) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const std::vector<Array> got = derivatives(seed, prim::loop);
    const std::vector<Array> wanted = derivatives(
        seed,
        [](const Values& first, const Values& sequences, bool reversed,
           const prim::LoopBody& body) { return unrolled(first, sequences, reversed, body); });
    for (size_t k = 0; k < wanted.size(); ++k) {
      ASSERT_EQ(got[k].shape, wanted[k].shape);
      for (size_t i = 0; i < wanted[k].elements.size(); ++i) {
        const double value = wanted[k].elements[i].real();
        ASSERT_NEAR(got[k].elements[i].real(), value, 1e-9 * (1 + std::abs(value)))
            << "seed " << seed << ", output " << k;
      }
    }
  }
}

TEST(Loop, TheGradientOfAWeightIsOneProductOutside) {
  SizeScope sizes;
  const GraphScope scope;
  const Value x = prim::input({DType::Float32, {sizes.size(9), sizes.size(4), 3}});
  const Value w = prim::input({DType::Float32, {3, 3}});
  const auto body = [&](const Values& h, const Values& items) {
    return Values{prim::tanh(prim::matmul(h[0], w) + items[0])};
  };
  const Value y = prim::loop({prim::full({x.dim(1), 3}, 0, x.dtype())}, {x}, false, body).last[0];
  const Value grad = differentiate({{x, w}, {y}}, {prim::input(y.type())}, {false, true})[1];
  ASSERT_TRUE(grad.as<Matmul>());
  EXPECT_TRUE(grad.input(0).dim(1).same(x.dim(0) * x.dim(1)));
}

}  // namespace
}  // namespace proa

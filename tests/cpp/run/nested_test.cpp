// Bands and loops at sizes that make several blocks, which the kernel fuzzer seldom reaches.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "device/cpu/threads.h"
#include "graph/differentiate.h"
#include "graph/loop.h"
#include "graph/prim.h"
#include "run/executable.h"

namespace proa {
namespace {

using Floats = std::vector<float>;

class NestedTest : public testing::Test {
 protected:
  Value input(const Shape& shape) {
    return inputs_.emplace_back(prim::input({DType::Float32, shape}));
  }
  /// As an output, it keeps a band from forming around it.
  Value inner(const Value& x) { return inner_.emplace_back(x); }

  Value attention() {
    const Dim batch = sizes_.size(2), queries = sizes_.size(3), keys = sizes_.size(4);
    const auto heads = [&](const Dim& length) {
      return prim::permute(input({batch, length, 3, 8}), {0, 2, 1, 3});
    };
    const Value q = heads(queries), k = heads(keys), v = heads(keys);
    Value scores = inner(prim::matmul(q, prim::move_axis(k, 2, 3))) + input({batch, 1, 1, keys});
    const Shape shape = scores.shape();
    scores = prim::select(prim::positions(shape, 3) <= prim::positions(shape, 2), scores, -1e9);
    const Value powers = prim::exp(scores - prim::reduce(scores, Combine::Max, {3}));
    return prim::permute(prim::matmul(powers / prim::sum(powers, {3}), v), {0, 2, 1, 3});
  }

  Plan plan(const Values& outputs) const {
    std::vector<Layout> layouts;
    for (const Value& x : inputs_) {
      layouts.push_back({all_axes(x.rank()), std::vector(x.rank(), Layout::Stride::Packed)});
    }
    std::vector<Destination> destinations;
    for (const Value& output : outputs) destinations.push_back({.order = all_axes(output.rank())});
    return make_plan({inputs_, outputs}, static_cast<int>(sizes_.values().size()), layouts,
                     destinations);
  }

  Floats run(const Values& outputs, const Ints& symbols, int threads) const {
    std::mt19937 random(1);
    std::vector<Floats> arrays;
    std::vector<std::byte*> addresses;
    for (const Value& x : inputs_) {
      Floats& array = arrays.emplace_back(x.numel().evaluate(symbols));
      for (float& element : array) element = static_cast<float>(random() % 1001) / 2000 - 0.25F;
      addresses.push_back(reinterpret_cast<std::byte*>(array.data()));
    }
    const cpu::ThreadLimit limit(threads);
    std::vector<Buffer> results(outputs.size());
    BoundExecutable(std::make_shared<const Executable>(plan(outputs), cpu_device()), symbols)
        .run(addresses, results);
    const auto* first = reinterpret_cast<const float*>(results[0].data());
    return {first, first + outputs[0].numel().evaluate(symbols)};
  }

  /// `y` is one nested step, is close to the first of `apart`, and no thread count changes it.
  void check(const Value& y, const Values& apart, const std::vector<Ints>& cases) const {
    const auto is_cut = [](const Step& step) {
      const auto* nested = std::get_if<Nested>(&step);
      return nested && !nested->extents.empty();
    };
    ASSERT_EQ(std::ranges::count_if(plan({y}).steps, is_cut), 1);
    ASSERT_EQ(std::ranges::count_if(plan(apart).steps, is_cut), 0);
    for (const Ints& symbols : cases) {
      SCOPED_TRACE(to_text(symbols));
      const Floats wanted = run(apart, symbols, 1), got = run({y}, symbols, 1);
      for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], wanted[i], 1e-4) << i;
      for (const int threads : {2, 5}) ASSERT_TRUE(run({y}, symbols, threads) == got) << threads;
    }
  }
  void check(const Value& y, const std::vector<Ints>& cases) {
    inner_.insert(inner_.begin(), y);
    check(y, inner_, cases);
  }

  SizeScope sizes_;
  GraphScope scope_;
  Values inputs_, inner_;
};

TEST_F(NestedTest, AttentionGoesByHeadsAndRows) {
  check(attention(), {{2, 2, 2}, {7, 21, 30}, {3, 65, 64}, {3, 301, 290}, {2, 97, 1500}});
}

TEST_F(NestedTest, AttentionTakesMemoryInProportionToTheLength) {
  const Plan whole = plan({attention()});
  const auto bytes_at = [&](int64_t length) {
    Ints symbols{2, length, length};
    Dims sizes = whole.buffer_bytes;
    const auto& band = std::get<Nested>(whole.steps.back());
    sizes.insert(sizes.end(), band.body->buffer_bytes.begin(), band.body->buffer_bytes.end());
    // No block has twice the rows that it should.
    symbols.insert(symbols.end(), {1, 1, 2 * band.block.evaluate(symbols)});
    return std::accumulate(sizes.begin(), sizes.end(), Dim()).evaluate(symbols);
  };
  EXPECT_LE(bytes_at(8000), 4 * bytes_at(2000));
  EXPECT_LT(bytes_at(8000), 8000 * 8000 / 3);
}

TEST_F(NestedTest, ANetworkGoesByItsBatch) {
  const Dim batch = sizes_.size(2), width = sizes_.size(3);
  Value x = input({batch, 4, 9, width});
  for (const int64_t channels : {8, 16}) {
    const Value w = input({channels, x.dim(1), 3, 3});
    x = inner(prim::tanh(prim::conv(x, w, {{1, 1}, {1, 1}, {1, 1}}, {9, width})));
    x = x * prim::tanh(prim::sum(x, {2, 3}));
  }
  x = prim::reshape(prim::permute(x, {0, 2, 3, 1}), {batch * 9 * width, 16});
  x = prim::matmul(prim::tanh(prim::matmul(x, input({16, 40}))), input({40, 5}));
  check(prim::reshape(x, {batch, 9 * width, 5}), {{2, 2}, {23, 15}, {5, 70}, {3, 900}});
}

TEST_F(NestedTest, ALoopGoesByItsRows) {
  const Dim batch = sizes_.size(2);
  const Value x = input({3, batch, 200}), w = input({200, 200});
  const Value first = input({batch, 200});
  const auto body = [&](const Values& h, const Values& items) {
    return Values{prim::tanh(prim::matmul(h[0], w) + items[0])};
  };
  Values h{first};
  for (const int64_t turn : {2, 1, 0}) {
    h = body(h, {prim::squeeze(prim::slice(x, 0, {turn, 1}), {0})});
  }
  check(prim::loop({first}, {x}, true, body).last[0], h, {{2}, {7}, {41}, {87}});
}

TEST_F(NestedTest, ASmallBatchIsHalvedBothWays) {
  const Dim batch = sizes_.size(2);
  const Value x = input({3, batch, 200}), w = input({200, 200}), bias = input({200});
  const auto body = [&](const Values& h, const Values& items) {
    return Values{prim::tanh(prim::matmul(h[0], w) + bias) * items[0]};
  };
  const Value y = prim::loop({input({batch, 200})}, {x}, false, body).last[0];
  const Values grads = differentiate({{w, bias}, {y}}, {y}, {true, true});
  int loops = 0;
  for (const Step& step : plan(grads).steps) {
    const auto* nested = std::get_if<Nested>(&step);
    if (!nested) continue;
    ++loops;
    EXPECT_EQ(nested->extents.size(), 1);
    EXPECT_EQ(nested->block.evaluate(Ints{12}), 6);
  }
  EXPECT_EQ(loops, 2);
}

}  // namespace
}  // namespace proa

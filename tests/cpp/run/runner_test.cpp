// What a program costs, counted in plans, kernels, compiles and bytes; and that it is right.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "device/kernel_cache.h"
#include "fuzz_graphs.h"
#include "programs.h"
#include "run/executable.h"

namespace proa::testing {
namespace {

using program::ArrayAccess;
using program::Assign;

struct Outcome {
  std::vector<Packed> outputs;
  int64_t kernels, plans = 0, arena_bytes = 0;
  std::vector<std::string> shapes;
};

Outcome run(const Runner& runner, std::vector<Packed> inputs) {
  Outcome outcome{.kernels = -steps_run()};
  outcome.outputs = runner.run(std::move(inputs), [&](const PlanReport& report) {
    ++outcome.plans;
    outcome.arena_bytes += report.arena_bytes;
    for (const auto& [place, sizes] : report.generated_shapes)
      outcome.shapes.push_back(spelling(sizes));
  });
  outcome.kernels += steps_run();
  return outcome;
}

Variable size_of_axis(ProgramWriter& op, Variable x, int64_t axis) {
  return op("slice",
            {op("shape64", {x}), list({0}), list({axis}), list({axis + 1}), list({}), list({0})});
}

Variable conv_norm(ProgramWriter& op, Variable x, int64_t from, int64_t to, int64_t taps,
                   int64_t stride = 1, int64_t groups = 1) {
  const int64_t terms = from / groups * taps * taps;
  const float bound = 1.5F / std::sqrt(static_cast<float>(terms));
  x = op("conv2d",
         {x, op.parameter({to, from / groups, taps, taps}, -bound, bound), list({stride, stride}),
          list({taps / 2, taps / 2}), "EXPLICIT", list({1, 1}), groups});
  return op("batch_norm", {x, op.parameter({to}), op.parameter({to}, 0.5, 2), op.parameter({to}),
                           op.parameter({to}), true});
}

Variable doubled(ProgramWriter& op, Variable x) {
  return op("nearest_interp",
            {x, {}, {}, {}, "NCHW", -1, -1, -1, list({2.0, 2.0}), "nearest", false});
}

TEST(Runner, AShapeSubgraphLaunchesNoKernel) {
  ProgramWriter op;
  const Variable x = op.input({-1, -1, -1});
  const Variable height = op("cast", {size_of_axis(op, x, 1), DType::Int32});
  const Variable last = op("gather", {op("shape64", {x}), op("full", {list({}), 2, DType::Int64})});
  const Variable area = op("multiply", {op("cast", {height, DType::Int64}), last});
  const Variable shape = op("stack", {list({size_of_axis(op, x, 0), area})});
  const Runner runner =
      op.finish({op("relu", {op("reshape", {op("exp", {x}), shape})}), shape, height});

  const Outcome outcome = run(runner, {random_floats({2, 3, 5}, 0)});
  EXPECT_EQ(outcome.plans, 1);
  EXPECT_EQ(outcome.kernels, 1);
  EXPECT_EQ(outcome.shapes, std::vector<std::string>{"[s0, s1*s2]"});
  EXPECT_EQ(outcome.outputs[0].shape, (Ints{2, 15}));
  EXPECT_EQ(numbers(outcome.outputs[1]), (std::vector<double>{2, 15}));
  EXPECT_EQ(numbers(outcome.outputs[2]), std::vector<double>{3});
}

TEST(Runner, SizesMayGoThroughFloats) {
  ProgramWriter op;
  const Variable x = op.input({-1});
  const Variable share = op("scale", {op("cast", {op("shape64", {x}), DType::Float32}), 0.3});
  const Variable count = op("cast", {op("ceil", {share}), DType::Int64});
  const Runner runner = op.finish({op("exp", {op("slice", {x, list({0}), list({0}), count})})});
  for (const auto& [size, wanted] : {std::pair{21, 7}, {55, 17}, {2, 1}, {9, 3}}) {
    const Outcome outcome = run(runner, {random_floats({size}, 0)});
    EXPECT_EQ(outcome.kernels, 1);
    EXPECT_EQ(outcome.outputs[0].shape, Ints{wanted});
  }
}

TEST(Runner, PositionsFromAShapeFuse) {
  ProgramWriter op;
  const Variable x = op.input({-1, -1});
  const auto number = [&](int value) { return op("full", {list({1}), value, DType::Int64}); };
  const Variable places =
      op("arange", {number(0), size_of_axis(op, x, 1), number(1), DType::Int64});
  const Variable spread = op("expand", {op("cast", {places, DType::Float32}), op("shape64", {x})});
  const Outcome outcome =
      run(op.finish({op("add", {x, spread})}), {random_floats({2, 3}, 0, 0, 0)});
  EXPECT_EQ(outcome.plans, 1);
  EXPECT_EQ(outcome.kernels, 1);
  EXPECT_EQ(numbers(outcome.outputs[0]), (std::vector<double>{0, 1, 2, 0, 1, 2}));
}

TEST(Runner, AResidualBlockIsItsConvolutions) {
  ProgramWriter op;
  const Variable x = op("transpose", {op.input({-1, -1, -1, 16}), list({0, 3, 1, 2})});
  Variable y = op("hardswish", {conv_norm(op, x, 16, 32, 1)});
  y = op("add", {op("multiply", {y, op.parameter({1})}), op.parameter({1})});
  y = op("relu", {op("add", {conv_norm(op, y, 32, 16, 3), x})});
  const Runner runner = op.finish({op("transpose", {y, list({0, 2, 3, 1})})});
  EXPECT_EQ(run(runner, {random_floats({2, 9, 7, 16}, 0)}).kernels, 2);
}

TEST(Runner, ATableOfConstantsCostsNoStep) {
  ProgramWriter op;
  const Variable places = op("cast", {op.parameter({40 * 40}, 0, 9), DType::Int64});
  const Variable bias =
      op("reshape", {op("gather", {op.parameter({9, 3}), places}), list({1, 40, 40, 3})});
  const Variable scores =
      op("add", {op.input({-1, 3, 40, 40}), op("transpose", {bias, list({0, 3, 1, 2})})});
  op.finish({op("softmax", {scores, -1})})
      .run({random_floats({1, 3, 40, 40}, 0)},
           [](const PlanReport& report) { EXPECT_EQ(report.plan.steps.size(), 1); });
}

TEST(Runner, ANewSizeCompilesNothing) {
  ProgramWriter op;
  const Variable half = op("relu", {conv_norm(op, op.input({-1, 3, -1, -1}), 3, 32, 3, 2)});
  const Variable quarter = conv_norm(op, conv_norm(op, half, 32, 32, 3, 2, 32), 32, 32, 1);
  const Runner runner =
      op.finish({conv_norm(op, op("add", {half, doubled(op, quarter)}), 32, 32, 3)});
  const auto made = [] { return kernel_counts().compiled + kernel_counts().read_from_disk; };
  runner.run({random_floats({2, 3, 32, 48}, 0)});
  const int64_t before = made();
  for (const Ints& shape : {Ints{3, 3, 16, 8}, {2, 3, 200, 164}, {7, 3, 12, 400}}) {
    runner.run({random_floats(shape, 0)});
    EXPECT_EQ(made(), before) << to_text(shape);
  }
  EXPECT_THROW(runner.run({random_floats({2, 3, 10, 8}, 0)}), Error);
}

TEST(Runner, AChainNeedsRoomForTwoOfItsLinks) {
  ProgramWriter op;
  Variable x = op.input({-1, 64});
  for (int layer = 0; layer < 300; ++layer)
    x = op("tanh", {op("matmul", {x, op.parameter({64, 64})})});
  const Outcome outcome = run(op.finish({x}), {random_floats({10, 64}, 0)});
  EXPECT_EQ(outcome.kernels, 300);
  EXPECT_LE(outcome.arena_bytes, 2 * 10 * 64 * 4);
}

TEST(Runner, ATableOfAllPairsIsNeverStored) {
  ProgramWriter op;
  const Variable x = op.input({-1, 1});
  const Variable gaps = op("abs", {op("subtract", {x, op("transpose", {x, list({1, 0})})})});
  const Variable shares = op("divide", {gaps, op("sum", {gaps, list({0})})});
  const Runner runner = op.finish({op("sum", {shares, list({1})})});
  EXPECT_LT(run(runner, {random_floats({2000, 1}, 0)}).arena_bytes, 2000 * 2000);
}

TEST(Runner, ASizeFromDataStartsAnotherPlan) {
  ProgramWriter op;
  const Variable x = op.input({-1});
  const Variable below =
      op("nonzero", {op("less_than", {x, op("full", {list({}), 0, DType::Float32})})});
  const Runner runner = op.finish({op("reshape", {op("gather", {x, below}), list({1, -1})})});
  for (const auto& [low, high] : {std::pair{-1.0F, 1.0F}, {1, 2}, {-2, -1}}) {
    const Packed input = random_floats({100}, 0, low, high);
    std::vector<double> wanted = numbers(input);
    std::erase_if(wanted, [](double value) { return value >= 0; });
    EXPECT_EQ(numbers(runner.run({input})[0]), wanted);
  }
}

TEST(Runner, ALoopFillsAnArray) {
  ProgramWriter op;
  const Variable x = op.input({-1, 2});
  const Variable rows = size_of_axis(op, x, 0);
  const Variable array = op.variable();
  const Variable turn = op("full", {list({}), 0, DType::Int64});
  const Variable goes_on = op("less_than", {turn, rows});
  op.add(ArrayAccess{ArrayAccess::Kind::Create, {}, array});
  op.add(program::While{goes_on, op.block([&] {
                          const Variable next = op("scale", {turn, 1, 1});
                          const Variable row = op("slice", {x, list({0}), turn, next});
                          op.add(ArrayAccess{ArrayAccess::Kind::Write, {array, turn, row}, array});
                          op.add(Assign{{turn, goes_on}, {next, op("less_than", {next, rows})}});
                        })});
  const Runner runner = op.finish({op("concat", {array, 0})});
  for (const int64_t count : {5, 1, 40}) {
    const Packed input = random_floats({count, 2}, 0);
    EXPECT_EQ(numbers(runner.run({input})[0]), numbers(input));
  }
}

TEST(Runner, ALoopComputesAnUnchangingProductOnce) {
  ProgramWriter op;
  const Variable x = op.input({-1, -1});
  const Variable weight = op.parameter({4, 4});
  const Variable turns = size_of_axis(op, x, 0);
  const Variable turn = op("full", {list({}), 0, DType::Int64});
  const Variable total = op("full", {list({}), 0, DType::Float32});
  const Variable goes_on = op("less_than", {turn, turns});
  const auto projected = [&](Variable from) { return op("matmul", {op("tanh", {from}), weight}); };
  op.add(program::While{goes_on, op.block([&] {
                          const Variable next = op("scale", {turn, 1, 1});
                          const Variable sum = op("add", {total, projected(x)});
                          // This one changes, though it only reads what the loop assigns later.
                          projected(op("add", {total, x}));
                          op.add(Assign{{turn, goes_on, total},
                                        {next, op("less_than", {next, turns}), sum}});
                        })});
  const Runner runner = op.finish({total});
  const std::string text = to_text(runner.program());
  EXPECT_LT(text.find("matmul"), text.find("while"));
  EXPECT_GT(text.rfind("matmul"), text.find("while"));

  const Packed once = runner.run({random_floats({1, 4}, 0, 1, 1)})[0];
  const Packed often = runner.run({random_floats({8, 4}, 0, 1, 1)})[0];
  EXPECT_NEAR(numbers(often)[0], 8 * numbers(once)[0], 1e-5);
  // With no turn, the product that does not fit is never made.
  EXPECT_EQ(numbers(runner.run({random_floats({0, 5}, 0)})[0]), std::vector<double>{0});
}

TEST(Runner, FoldingKeepsInfinitiesAndWholeQuotients) {
  const auto result = [](const char* last, double shift, double divisor) {
    ProgramWriter op;
    const auto number = [&](double value) {
      return op("full", {list({1}), value, DType::Float32});
    };
    const Variable product = op("matmul", {op.input({-1, 1}), op.parameter({1, 1}, 1, 1)});
    const Variable by = op("multiply", {op.parameter({1}, 1, 1), number(divisor)});
    const Variable quotient = op("divide", {op("add", {product, number(shift)}), by});
    return numbers(op.finish({op(last, {quotient})}).run({random_floats({2, 1}, 0, 41, 41)})[0])[0];
  };
  EXPECT_EQ(result("floor", 0, 41), 1);
  EXPECT_EQ(result("tanh", -1, 0), 1);
  EXPECT_EQ(result("exp", -INFINITY, 8), 0);
}

/// Arithmetic on the sizes of an input, through integers and floats.
Runner random_size_arithmetic(uint64_t seed, bool op_by_op) {
  fuzz::Random random(seed);
  ProgramWriter op(op_by_op);
  const Variable x = op.input({-1, -1, -1});
  program::Variables sizes{size_of_axis(op, x, 0), size_of_axis(op, x, 1)};
  for (int step = 0; step < 12; ++step) {
    const DType dtype = random.one_of({DType::Int32, DType::Int64, DType::Float32});
    const auto as = [&](Variable size) { return op("cast", {size, dtype}); };
    const Variable a = as(random.one_in(2) ? sizes.back() : random.one_of(sizes));
    const Variable number = op("full", {list({}), random.one_of({-3, 2, 7, 32, 1 << 27}), dtype});
    const Variable b = random.one_in(2) ? number : as(random.one_of(sizes));
    const char* name = random.one_of({"add", "subtract", "multiply", "maximum", "less_than"});
    const Variable y =
        random.one_in(3)
            ? op(is_float(dtype) ? "divide" : random.one_of({"floor_divide", "remainder"}),
                 {a, number})
            : op(name, {a, b});
    sizes.push_back(op("cast", {y, DType::Int64}));
  }
  return op.finish({op("stack", {list({sizes.begin(), sizes.end()})})});
}

TEST(Runner, ArithmeticOnSizesAgreesWithKernels) {
  const char* count = std::getenv("PROA_FUZZ_COUNT");
  for (uint64_t seed = 0; seed < (count ? std::stoull(count) / 20 : 25); ++seed) {
    const Runner whole = random_size_arithmetic(seed, false);
    const Runner singly = random_size_arithmetic(seed, true);
    for (const Ints& shape :
         {Ints{6, 6, 0}, {64, 9, 0}, {1, 5, 0}, {3, 0, 0}, {70001, 50000, 0}, {2, 2, 0}}) {
      const Packed x = Packed::empty(DType::Float32, shape);
      ASSERT_EQ(numbers(whole.run({x})[0]), numbers(singly.run({x})[0]))
          << "seed " << seed << ", shape " << to_text(shape) << "\n"
          << to_text(whole.program());
    }
  }
}

TEST(Runner, ASizeMayOverflowToTheLeastInteger) {
  ProgramWriter op;
  const Variable size = op("cast", {size_of_axis(op, op.input({-1}), 0), DType::Float64});
  const Runner runner = op.finish({op("cast", {op("scale", {size, -0x1p61}), DType::Int64})});
  for (const auto& [count, wanted] : {std::pair{2, INT64_MIN / 2}, {4, INT64_MIN}}) {
    const Packed result = runner.run({random_floats({count}, 0)})[0];
    EXPECT_EQ(Scalar::load(result.dtype, result.data()).integer(), wanted);
  }
}

TEST(Runner, ARemainderMayBeTakenAgainAndAgain) {
  ProgramWriter op;
  Variable size = size_of_axis(op, op.input({-1}), 0);
  int64_t wanted = 12;
  for (int step = 0; step < 100; ++step, wanted = (wanted * 3 + 2) % 7) {
    size = op("remainder", {op("scale", {size, 3, 2}), op("full", {list({}), 7, DType::Int64})});
  }
  EXPECT_EQ(numbers(op.finish({size}).run({random_floats({12}, 0)})[0])[0], wanted);
}

TEST(Runner, AnErrorNamesItsOpAndLeavesTheRunnerUsable) {
  ProgramWriter op;
  const Variable ids = op("cast", {op.input({-1}), DType::Int64});
  const Runner runner = op.finish({op("embedding", {ids, op.parameter({10, 4})})});
  try {
    runner.run({random_floats({3}, 0, 12, 12)});
    ADD_FAILURE() << "an index outside the table passed";
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).starts_with("embedding: ")) << error.what();
  }
  EXPECT_EQ(runner.run({random_floats({3}, 0, 0, 9)})[0].shape, (Ints{3, 4}));
}

/// Images of one size, so that any two can be joined.
Runner random_network(uint64_t seed, bool op_by_op) {
  fuzz::Random random(seed);
  ProgramWriter op(op_by_op);
  struct Image {
    Variable x;
    int64_t channels;
  };
  std::vector<Image> images{{op.input({-1, 3, -1, -1}), 3}};
  for (int64_t step = random.between(3, 12); step > 0; --step) {
    auto [x, channels] = random.one_in(4) ? random.one_of(images) : images.back();
    const Image other = random.one_of(images);
    switch (random.between(0, 10)) {
      case 0: x = conv_norm(op, x, channels, channels, random.one_of({3, 5}), 1, channels); break;
      case 1: x = op(random.one_of({"relu", "hardswish", "tanh", "swish"}), {x}); break;
      case 2: x = op("scale", {x, 0.5, -1, random.one_in(2)}); break;
      case 3: {
        const Variable constant = op.parameter({random.one_of<int64_t>({1, channels}), 1, 1}, 1, 2);
        x = op(random.one_of({"add", "subtract", "multiply", "divide"}), {x, constant});
        break;
      }
      case 4:
        x = op("add", {x, other.channels == channels
                              ? other.x
                              : conv_norm(op, other.x, other.channels, channels, 1)});
        break;
      case 5:
        x = op("concat", {list({x, other.x}), 1});
        channels += other.channels;
        break;
      case 6: {
        const Variable means = op("mean", {x, list({2, 3}), true});
        x = op("multiply", {x, op("sigmoid", {conv_norm(op, means, channels, channels, 1)})});
        break;
      }
      case 7: {
        Variable rows = op("transpose", {op("reshape", {x, list({0, 0, -1})}), list({0, 2, 1})});
        rows = op("add", {op("matmul", {rows, op.parameter({channels, channels}, -0.3, 0.3)}),
                          op.parameter({channels})});
        if (random.one_in(2)) rows = op("softmax", {rows, -1});
        x = op("reshape", {op("transpose", {rows, list({0, 2, 1})}), op("shape64", {x})});
        break;
      }
      case 8:
        x = op("slice", {x, list({1}), list({channels / 2}), list({channels})});
        channels -= channels / 2;
        break;
      default: {
        const int64_t more = random.one_of({1, 8, 16, 24, 70});
        x = conv_norm(op, x, std::exchange(channels, more), more, random.one_of({1, 3}));
      }
    }
    images.push_back({x, channels});
  }
  return op.finish({images.back().x, random.one_of(images).x});
}

TEST(Runner, RandomNetworksAgreeWithTheirOpsRunSingly) {
  const char* count = std::getenv("PROA_FUZZ_COUNT");
  for (uint64_t seed = 0; seed < (count ? std::stoull(count) / 20 : 25); ++seed) {
    const Runner whole = random_network(seed, false);
    const Runner singly = random_network(seed, true);
    for (const Ints& shape :
         {Ints{2, 3, 9, 12}, {3, 3, 5, 2}, {1, 3, 1 + static_cast<int64_t>(seed % 2) * 20, 6}}) {
      const std::vector<Packed> got = whole.run({random_floats(shape, seed)});
      const std::vector<Packed> wanted = singly.run({random_floats(shape, seed)});
      for (size_t output = 0; output < got.size(); ++output) {
        ASSERT_EQ(got[output].shape, wanted[output].shape);
        const auto is_near = [](double a, double b) {
          return std::abs(a - b) <= 1e-4 * (1 + std::abs(b));
        };
        ASSERT_TRUE(std::ranges::equal(numbers(got[output]), numbers(wanted[output]), is_near))
            << "seed " << seed << ", shape " << to_text(shape) << "\n"
            << to_text(whole.program());
      }
    }
  }
}

}  // namespace
}  // namespace proa::testing

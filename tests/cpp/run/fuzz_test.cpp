// Compares the kernels of random graphs with the plain evaluation, in random sizes and layouts.
//
// PROA_FUZZ_SEED is the first graph's seed, PROA_FUZZ_COUNT the number of graphs, and
// PROA_FUZZ_STEPS the most builders in one. PROA_CPU_TARGET chooses the instruction set, and
// TEST_DEVICE an accelerator.
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <numeric>

#include "../device/test_device.h"
#include "compile/passes.h"
#include "device/accelerator.h"
#include "device/cpu/threads.h"
#include "fuzz_graphs.h"
#include "fuzz_oracle.h"
#include "fuzzing.h"
#include "graph/loop.h"
#include "graph/primitives.h"
#include "run/executable.h"

namespace proa::fuzz {
namespace {

/// Mostly small numbers, often with ties; at times the extremes, or any bits.
Scalar random_element(Random& random, DType dtype, int64_t style) {
  if (is_complex(dtype)) {
    return {random_element(random, real_of(dtype), style).real(),
            random_element(random, real_of(dtype), style).real()};
  }
  if (dtype == DType::Bool) return random.one_in(2);
  if (style == 0 && random.one_in(6)) {
    if (is_float(dtype))
      return random.one_of<double>({NAN, INFINITY, -INFINITY, -0.0, 1e30, 1e-40});
    return random.one_of({Scalar::lowest(dtype), Scalar::highest(dtype), Scalar(random.bits())});
  }
  if (!is_float(dtype) || style == 1) return random.between(-4, 9);
  return std::ldexp(static_cast<double>(random.between(-(3LL << 50), 3LL << 50)), -50);
}

Array read(const BoundView& view, const std::byte* start) {
  Array array{view.dtype, view.shape, {}};
  for_each_index(view.shape, [&](const Ints& index) {
    const int64_t at =
        std::inner_product(index.begin(), index.end(), view.strides.begin(), view.offset);
    array.elements.push_back(Scalar::load(view.dtype, start + at * size_of(view.dtype)));
  });
  return array;
}

/// How an input lies in memory, for any sizes.
struct Arrangement {
  Ints order;
  /// By axis, the distance between neighbours, where 1 is packed.
  Ints steps;

  Arrangement(Random& random, int64_t rank)
      : order(random.one_in(2) ? all_axes(rank) : random.permutation(rank)), steps(rank, 1) {
    if (!random.one_in(3)) return;
    for (int64_t& step : steps) step = random.one_of({1, 1, 1, 2, -1, -2, 0});
  }
  bool repeats() const { return std::ranges::count(steps, 0) > 0; }
};

/// An input's memory, which has spare elements at both ends.
struct Storage {
  Storage(Random& random, DType dtype, const Ints& shape, const Arrangement& arrangement)
      : view{0, dtype, shape, Ints(shape.size()), random.between(1, 3)} {
    int64_t extent = 1;
    for (auto axis = arrangement.order.rbegin(); axis != arrangement.order.rend(); ++axis) {
      const int64_t step = arrangement.steps[*axis];
      const int64_t size = std::max<int64_t>(shape[*axis], 1);
      view.strides[*axis] = extent * step;
      if (step < 0) view.offset -= (size - 1) * extent * step;
      if (step != 0) extent *= size * std::abs(step);
    }
    bytes.resize((extent + 6) * size_of(dtype));
    const int64_t style = random.between(0, 7);
    for (size_t at = 0; at < bytes.size(); at += size_of(dtype)) {
      random_element(random, dtype, style).to(dtype).store(dtype, &bytes[at]);
    }
  }
  std::byte* first() { return bytes.data() + view.offset * size_of(view.dtype); }
  /// Copies it to a device, with the first element `lead` elements past an aligned address.
  std::byte* upload(Accelerator& device, int64_t lead) {
    const int64_t before = first() - bytes.data();
    const int64_t start = (-before & 15) + lead * size_of(view.dtype);
    copy = Buffer::allocate(device, start + std::ssize(bytes));
    copied = copy.data() + start;
    device.upload(copied, bytes.data(), std::ssize(bytes));
    return copied + before;
  }

  /// The bytes, with those of the input's own elements cleared.
  std::vector<std::byte> gaps() const {
    std::vector<std::byte> rest = bytes;
    for_each_index(view.shape, [&](const Ints& index) {
      const int64_t at =
          std::inner_product(index.begin(), index.end(), view.strides.begin(), view.offset);
      Scalar().store(view.dtype, &rest[at * size_of(view.dtype)]);
    });
    return rest;
  }

  BoundView view;
  std::vector<std::byte> bytes;
  bool is_number = false;
  Buffer copy;
  std::byte* copied = nullptr;
};

/// Roughly how many steps the plain evaluation takes.
double plain_cost(const Graph& graph, const Ints& symbols) {
  const auto count = [&](const Value& x, int64_t first_axis) {
    double product = 1;
    for (int64_t axis = first_axis; axis < x.rank(); ++axis) {
      product *= std::max(static_cast<double>(x.dim(axis).evaluate(symbols)), 1.0);
    }
    return product;
  };
  double cost = 0;
  for (const Value& x : graph.inputs) cost += count(x, 0);
  for (const Value& x : graph.sorted()) {
    cost += count(x, 0);
    if (std::ranges::any_of(graph.inputs, [&](const Value& input) { return input.is(x); }))
      continue;
    if (x.as<Matmul>()) cost += count(x, 0) * count(x.input(0), x.rank() - 1);
    if (const auto* loop = x.as<Recurrence>()) {
      const auto turns = static_cast<double>(loop->turns.evaluate(symbols));
      cost += (turns + 1) * plain_cost(loop->body, symbols);
    }
    if (x.as<Fft>()) cost += count(x, 0) * count(x, x.rank() - 2) / 8;
    if (x.as<Conv>()) cost += count(x, 0) * count(x.input(1), 1);
    if (x.as<ConvInputGrad>()) cost += count(x.input(0), 0) * count(x.input(1), 1);
    if (x.as<ConvWeightGrad>()) cost += count(x.input(1), 0) * count(x, 1);
  }
  return cost;
}

struct Tally {
  int64_t runs = 0;
  int64_t repeated_runs = 0;
  /// The sum over runs of the share of elements that could have been anything.
  double unknown = 0;
};

/// One graph, with its inputs' arrangements and its outputs' destinations.
class Trial {
 public:
  Trial(int64_t seed, Tally& tally)
      : random_(seed),
        made_(random_graph(random_, setting("PROA_FUZZ_STEPS", 8))),
        graph_(made_.graph),
        tally_(tally) {
    report += to_text(graph_);
    verify(graph_);
    for (const Value& input : graph_.inputs) arrangements_.emplace_back(random_, input.rank());
    for (const Value& output : graph_.outputs) destinations_.push_back(destination_for(output));
  }

  void run() {
    const std::string heading = report;
    for (const double budget : {3e3, 2e4, random_.one_in(4) ? 5e5 : 2e4}) {
      report = heading;
      if (const std::optional<Ints> symbols = draw_symbols(budget)) run_at(*symbols);
    }
  }

 private:
  Destination destination_for(const Value& output) {
    for (int i = 0; i < std::ssize(graph_.inputs); ++i) {
      const Destination over{Destination::Kind::Input, i};
      const Value& input = graph_.inputs[i];
      if (input.dtype() == output.dtype() && same(input.shape(), output.shape()) &&
          !arrangements_[i].repeats() && std::ranges::count(destinations_, over) == 0 &&
          random_.one_in(2)) {
        return over;
      }
    }
    return {.order = random_.one_in(3) ? all_axes(output.rank()) : Ints()};
  }

  /// Sizes round the vector widths and beyond, shrunk at random until they fit the budget.
  std::optional<Ints> draw_symbols(double budget) {
    Ints symbols = made_.symbols;
    for (int64_t& size : symbols) {
      if (size == 0) continue;  // It comes from the data.
      size = random_.one_of({2, 3, 4, 8, 16, 32, 64}) + random_.between(-1, 1);
      if (budget > 1e5) size *= random_.between(1, random_.one_of({8, 64, 4096}));
      size = std::max<int64_t>(size, 2);
    }
    for (int tries = 0; tries < 200; ++tries) {
      if (fits(symbols, budget))
        return accelerator_ && !random_.one_in(3) ? in_packs(symbols) : symbols;
      int64_t& size = symbols[random_.between(0, std::ssize(symbols) - 1)];
      if (size > 2) size = std::max<int64_t>(size * 2 / 3, 2);
    }
    return std::nullopt;
  }
  /// An accelerator's fastest kernels are for multiples of 8.
  Ints in_packs(const Ints& symbols) const {
    Ints whole = symbols;
    for (int64_t& size : whole) size -= size > 8 ? size % 8 : 0;
    return fits(whole, INFINITY) ? whole : symbols;
  }
  bool fits(const Ints& symbols, double budget) const {
    try {
      return plain_cost(graph_, symbols) <= budget &&
             std::ranges::all_of(made_.guards, [&](auto& guard) { return guard.holds(symbols); });
    } catch (const Error&) {  // A size overflowed.
      return false;
    }
  }

  void run_at(Ints symbols) {
    const auto symbol_count = static_cast<int>(symbols.size());
    std::vector<Storage> inputs;
    std::vector<Array> arrays;
    std::vector<Layout> layouts;
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      const Value& input = graph_.inputs[i];
      const Ints shape = evaluate(input.shape(), symbols);
      Storage& storage = inputs.emplace_back(random_, input.dtype(), shape, arrangements_[i]);
      arrays.push_back(read(storage.view, storage.bytes.data()));
      layouts.push_back(Layout::of(shape, storage.view.strides, symbols));
      layouts.back().is_number = storage.is_number =
          accelerator_ && shape.empty() && !is_written(i) && random_.one_in(2);
      report += format("input {}: shape {}, strides {}\n", i, shape, storage.view.strides);
    }
    report += format("symbols {}\n", symbols);
    for (const Destination& to : destinations_) {
      report += to.kind == Destination::Kind::Input ? format("output over input {}\n", to.input)
                : !to.order.empty()                 ? "output plain\n"
                                                    : "output fresh\n";
    }
    const bool simplifies = random_.one_in(3);
    const Graph planned = simplifies ? hold_shared_values(simplify(graph_)) : graph_;
    if (simplifies) report += "simplified:\n" + to_text(planned);
    Plan plan = make_plan(planned, symbol_count, layouts, destinations_, device_.machine());
    report += to_text(plan);
    const auto executable = std::make_shared<const Executable>(std::move(plan), device_);

    std::optional<std::vector<Estimate>> wanted;
    try {
      Ints plain_symbols = symbols;
      wanted = estimate(graph_, arrays, plain_symbols);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Index) throw;
      return expect_failed_check(BoundExecutable(executable, symbols), inputs, symbols);
    }
    if (!wanted) return;

    cpu::set_thread_count(1);
    const BoundExecutable alone(executable, symbols);
    const std::vector<Array> got = launch(alone, inputs, symbols);
    for (size_t k = 0; k < got.size(); ++k) compare(k, got[k], (*wanted)[k]);
    if (alone.work() < 10000) return;
    ++tally_.repeated_runs;
    cpu::set_thread_count(static_cast<int>(random_.between(2, 5)));
    const std::vector<Array> again =
        launch(BoundExecutable(executable, symbols), inputs, symbols, 1);
    // Which of two NaNs an accelerator passes on is up to its compiler.
    const auto is_same = [&](const Scalar& a, const Scalar& b) {
      const auto plain = [&](double x) { return accelerator_ && std::isnan(x) ? NAN : x; };
      return a.integer() == b.integer() &&
             Scalar(plain(a.real()), plain(a.imag())).same({plain(b.real()), plain(b.imag())});
    };
    for (size_t k = 0; k < got.size(); ++k) {
      expect(std::ranges::equal(got[k].elements, again[k].elements, is_same),
             "output {} changes with the number of threads, or with alignment", k);
    }
  }

  bool is_written(size_t input) const {
    return std::ranges::count(destinations_,
                              Destination{Destination::Kind::Input, static_cast<int>(input)}) > 0;
  }

  /// Runs on a copy of the inputs, and checks that only what was asked for is written.
  std::vector<Array> launch(const BoundExecutable& bound, const std::vector<Storage>& given,
                            Ints symbols, int64_t lead = 0) const {
    std::vector<Storage> inputs = given;
    std::vector<std::byte*> addresses;
    for (Storage& input : inputs) {
      const bool moves = accelerator_ && !input.is_number;
      addresses.push_back(moves ? input.upload(*accelerator_, lead) : input.first());
    }
    std::vector<Buffer> buffers(destinations_.size());
    bound.run(addresses, buffers, &symbols);
    for (Storage& input : inputs) {
      if (input.copy)
        read_memory(device_, input.bytes.data(), input.copied, std::ssize(input.bytes));
    }

    std::vector<Array> outputs;
    for (size_t k = 0; k < buffers.size(); ++k) {
      const Destination& to = destinations_[k];
      if (to.kind == Destination::Kind::Input) {
        outputs.push_back(read(inputs[to.input].view, inputs[to.input].bytes.data()));
        continue;
      }
      const BoundView view = proa::bind(bound.executable().plan().outputs[k], symbols);
      const int64_t bytes = element_count(view.shape) * size_of(view.dtype);
      expect(buffers[k] && buffers[k].bytes() >= bytes, "output {} lacks its {} bytes", k, bytes);
      std::vector<std::byte> result(bytes);
      if (bytes > 0) read_memory(device_, result.data(), buffers[k].data(), bytes);
      outputs.push_back(read(view, result.data()));
      const Shape shape(view.shape.begin(), view.shape.end());
      const View fixed{0, view.dtype, shape, Dims(view.strides.begin(), view.strides.end()), 0};
      expect(to.order.empty() || bytes == 0 || is_dense(fixed, all_axes(std::ssize(shape))),
             "output {} is not row-major", k);
    }
    for (int i = 0; i < std::ssize(inputs); ++i) {
      expect(
          is_written(i) ? inputs[i].gaps() == given[i].gaps() : inputs[i].bytes == given[i].bytes,
          "memory in or round input {} was overwritten", i);
    }
    return outputs;
  }

  void expect_failed_check(const BoundExecutable& bound, const std::vector<Storage>& inputs,
                           const Ints& symbols) const {
    try {
      launch(bound, inputs, symbols);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Index) return;
      throw;
    }
    expect(false, "a check that should fail did not");
  }

  void compare(size_t output, const Array& got, const Estimate& wanted) {
    expect(got.dtype == wanted.value.dtype && got.shape == wanted.value.shape,
           "output {} is {} {}, not {} {}", output, got.dtype, got.shape, wanted.value.dtype,
           wanted.value.shape);
    ++tally_.runs;
    for (size_t i = 0; i < got.elements.size(); ++i) {
      expect(wanted.admits(i, got.elements[i]), "element {} of output {} is {}, not {} within {}",
             i, output, got.elements[i], wanted.value.elements[i], wanted.slack_at(i));
      if (std::isinf(wanted.slack_at(i))) {
        tally_.unknown += 1 / static_cast<double>(got.elements.size());
      }
    }
  }

  template <class... Values>
  static void expect(bool ok, std::string_view pattern, const Values&... values) {
    if (!ok) throw std::logic_error(format(pattern, values...));
  }

  Device& device_ = test_device();
  Accelerator* accelerator_ = Accelerator::of(device_);
  Random random_;
  RandomGraph made_;
  const Graph& graph_;
  Tally& tally_;
  std::vector<Arrangement> arrangements_;
  std::vector<Destination> destinations_;
};

TEST(Fuzz, KernelsAgreeWithPlainEvaluation) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    std::signal(signal, print_report_and_die);
  }
  const int threads = cpu::thread_count();
  const int64_t first = setting("PROA_FUZZ_SEED", 0);
  const int64_t count = setting("PROA_FUZZ_COUNT", test_device().is_cpu() ? 800 : 60);
  Tally tally;
  for (int64_t seed = first; seed < first + count; ++seed) {
    report = format("PROA_FUZZ_SEED={} PROA_FUZZ_COUNT=1\n", seed);
    try {
      Trial(seed, tally).run();
    } catch (const std::exception& error) {
      ADD_FAILURE() << "seed " << seed << ": " << error.what() << "\n" << report;
    }
  }
  cpu::set_thread_count(threads);
  report.clear();

  // The fuzzer itself must stay sharp.
  std::cout << format("{} outputs compared, {} of them unknown; {} runs repeated\n", tally.runs,
                      std::lround(tally.unknown), tally.repeated_runs);
  if (count < 100) return;
  EXPECT_GT(tally.runs, 2 * count);
  EXPECT_GT(tally.repeated_runs, count / 10);
  EXPECT_LT(tally.unknown, 0.1 * static_cast<double>(tally.runs));
}

}  // namespace
}  // namespace proa::fuzz

#include <algorithm>
#include <cstring>
#include <mutex>

#include "core/short_array.h"
#include "device/grid/kernels.h"
#include "device/grid/nest_source.h"

namespace proa::grid {
namespace {

using Share = Variant::Share;

/// One variant's text, which is compiled when it is first wanted.
struct Program {
  Arguments arguments;
  std::string source;
  Accelerator::Code code;
};

/// All that one launch needs, but for the addresses.
struct Setup {
  const Program* program;
  int64_t groups;
  Ints numbers;
};

class Programs {
 public:
  Programs(const Accelerator& on, const LoopNest& nest) : device(on), schedule(nest) {}

  /// The best variant that these sizes allow. Nothing if there is nothing to do.
  std::optional<Setup> set_up(std::span<const int64_t> symbols, bool may_pack) {
    Sizes sizes(schedule, symbols, device.info().compute_units);
    Variant variant = sizes.variant();
    const std::lock_guard lock(mutex_);
    const auto holds = [&](const auto& condition) { return condition(sizes); };
    if (variant.share == Share::Packed &&
        !(may_pack && std::ranges::all_of(written(variant).arguments.conditions, holds))) {
      variant.share = Share::Several;
    }
    sizes.share_out(variant.share);
    if (sizes.groups == 0) return std::nullopt;
    Program& program = written(variant);
    if (!program.code) program.code = device.code_for(program.source);
    Setup setup{&program, sizes.groups, {}};
    for (const auto& number : program.arguments.numbers) setup.numbers.push_back(number(sizes));
    return setup;
  }

  const Accelerator& device;
  const Schedule schedule;

 private:
  Program& written(Variant variant) {
    if (!programs_.contains(variant)) {
      Program program;
      program.source = nest_source(schedule, variant, program.arguments);
      programs_.emplace(variant, std::move(program));
    }
    return programs_.at(variant);
  }

  std::mutex mutex_;
  std::map<Variant, Program> programs_;
};

class NestLaunch final : public Launch {
 public:
  NestLaunch(std::shared_ptr<Programs> programs, Setup best, std::span<const int64_t> symbols)
      : programs_(std::move(programs)),
        best_(std::move(best)),
        symbols_(symbols.begin(), symbols.end()),
        work_(programs_->schedule.nest.work.evaluate(symbols)) {}

  void run(std::byte* const* buffers) const override {
    const auto is_aligned = [&](const Arguments::Buffer& buffer) {
      return (address_of(buffers[buffer.buffer]) & (buffer.alignment - 1)) == 0;
    };
    if (std::ranges::all_of(best_.program->arguments.buffers, is_aligned))
      return launch(best_, buffers);
    std::call_once(has_unpacked_, [&] { unpacked_ = programs_->set_up(symbols_, false).value(); });
    launch(unpacked_, buffers);
  }
  int64_t work() const override { return work_; }
  bool only_queues() const override { return true; }

 private:
  void launch(const Setup& setup, std::byte* const* buffers) const {
    const Arguments& arguments = setup.program->arguments;
    ShortArray<ProaAddress, 64> addresses(arguments.buffers.size());
    std::ranges::transform(
        arguments.buffers, addresses.data(),
        [&](const Arguments::Buffer& buffer) { return address_of(buffers[buffer.buffer]); });
    ShortArray<int64_t, 128> numbers(setup.numbers.size());
    std::ranges::copy(setup.numbers, numbers.data());
    for (const auto& [number, buffer, offset, bytes] : arguments.words) {
      std::memcpy(numbers.data() + number, buffers[buffer] + offset, bytes);
    }
    programs_->device.launch(setup.program->code, setup.groups, kGroupSize,
                             {addresses.data(), arguments.buffers.size()},
                             {numbers.data(), setup.numbers.size()});
  }

  std::shared_ptr<Programs> programs_;
  Setup best_;
  Ints symbols_;
  int64_t work_;
  /// For addresses that do not suit `best_`.
  mutable std::once_flag has_unpacked_;
  mutable Setup unpacked_{};
};

class NestKernel final : public Kernel {
 public:
  NestKernel(const Accelerator& device, const LoopNest& nest)
      : programs_(std::make_shared<Programs>(device, nest)) {}

  std::unique_ptr<Launch> bind(std::span<const int64_t> symbols) const override {
    std::optional<Setup> best = programs_->set_up(symbols, true);
    return best ? std::make_unique<NestLaunch>(programs_, std::move(*best), symbols) : nullptr;
  }

 private:
  std::shared_ptr<Programs> programs_;
};

}  // namespace

std::unique_ptr<Kernel> compile_nest(const Accelerator& device, const LoopNest& nest) {
  return std::make_unique<NestKernel>(device, nest);
}

}  // namespace proa::grid

#include "model/report.h"

#include <algorithm>
#include <map>

#include "model/report_step.h"

namespace proa::model {
namespace {

/// A kernel's first runs fault its pages in, and a median needs a few.
constexpr size_t kLeastRuns = 3;

void add_labels(const program::Block& block, std::set<std::string>& labels) {
  for (const auto& [action, label] : block) {
    if (!label.empty()) labels.insert(label);
    if (const auto* branch = std::get_if<program::If>(&action)) {
      add_labels(branch->then, labels);
      add_labels(branch->otherwise, labels);
    } else if (const auto* loop = std::get_if<program::While>(&action)) {
      add_labels(loop->body, labels);
    }
  }
}

PlanFacts describe_plan(const PlanReport& run) {
  PlanFacts facts{&run.plan, static_cast<int64_t>(run.end - run.begin)};
  for (size_t id = 0; id < run.symbol_meanings.size(); ++id) {
    facts.symbols.push_back({spelling(Dim::symbol(static_cast<int>(id), 0)),
                             run.symbol_meanings[id], run.symbols.at(id)});
  }
  for (const auto& [place, sizes] : run.generated_shapes) {
    facts.generated_shapes.push_back({run.block[place].label, spelling(sizes)});
  }
  facts.steps = describe_steps(run);
  return facts;
}

double seconds_to_run(const Runner& runner, const std::vector<Packed>& inputs) {
  const double start = seconds_now();
  runner.run(inputs);
  return seconds_now() - start;
}

}  // namespace

std::vector<std::string> op_labels(const program::Program& program) {
  // An op of the file may have become several instructions.
  std::set<std::string> labels;
  add_labels(program.body, labels);
  return {labels.begin(), labels.end()};
}

RunFacts describe_run(const Runner& runner, const std::vector<Packed>& inputs) {
  RunFacts facts{.first_seconds = seconds_to_run(runner, inputs)};
  const auto describe = [&](const PlanReport& run) {
    const auto known = std::ranges::find(facts.plans, &run.plan, &PlanFacts::identity);
    PlanFacts& plan =
        known == facts.plans.end() ? facts.plans.emplace_back(describe_plan(run)) : *known;
    ++plan.runs;
    plan.arena_bytes = std::max(plan.arena_bytes, run.arena_bytes);
    count_work(run, plan.steps);
  };
  for (const Packed& output : runner.run(inputs, describe)) {
    facts.output_shapes.push_back(output.shape);
  }
  return facts;
}

void time_steps(const Runner& runner, const std::vector<Packed>& inputs, double seconds,
                const Machine& machine, RunFacts& facts) {
  const double end = seconds_now() + seconds;
  while (facts.seconds.size() < kLeastRuns || seconds_now() < end) {
    std::map<const Plan*, std::vector<double>> totals;
    runner.run(inputs, [&](const PlanReport& run) {
      std::vector<double>& total = totals[&run.plan];
      total.resize(run.seconds.size());
      std::ranges::transform(total, run.seconds, total.begin(), std::plus());
    });
    for (PlanFacts& plan : facts.plans) {
      const std::vector<double>& total = totals[plan.identity];
      for (size_t index = 0; index < std::min(total.size(), plan.steps.size()); ++index) {
        double& least = plan.steps[index].seconds;
        least = least > 0 ? std::min(least, total[index]) : total[index];
      }
    }
    facts.seconds.push_back(seconds_to_run(runner, inputs));
  }
  for (PlanFacts& plan : facts.plans) {
    for (StepFacts& step : plan.steps) {
      step.limit = machine.limit(step.least_flops / step.passes, step.bytes / step.passes);
      step.limit.seconds *= step.passes;
    }
  }
}

}  // namespace proa::model

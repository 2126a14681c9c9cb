// What one step of a plan is, and how much work it does.
#pragma once

#include "model/report.h"

namespace proa::model {

/// All but the figures, for each of the plan's steps.
std::vector<StepFacts> describe_steps(const PlanReport& run);
/// Adds this run's arithmetic and bytes.
void count_work(const PlanReport& run, std::vector<StepFacts>& steps);

}  // namespace proa::model

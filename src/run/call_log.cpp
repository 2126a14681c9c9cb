#include "run/call_log.h"

#include <unistd.h>

#include <chrono>
#include <utility>

#include "ops/signature.h"
#include "run/trace.h"

namespace proa {
namespace {

// Never freed, since other threads may still run while the process exits.
auto* const logged_calls = new std::vector<LoggedCall>;

int64_t now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

std::vector<LoggedCall> take_logged_calls() { return std::exchange(*logged_calls, {}); }

CallTimer::CallTimer(const OpCall& call) {
  entry_.name = call.op ? format("{}{}", name_of(*call.op), call.twin ? "_" : "")
                        : format("{}_grad", call.forward->trace->name);
  for (const CallInput& input : call.inputs) {
    if (!input.tensor) continue;
    const Geometry& geometry = input.tensor->geometry;
    entry_.input_shapes.emplace_back(geometry.size.begin(), geometry.size.begin() + geometry.rank);
  }
  entry_.thread = gettid();
  entry_.start_ns = now_ns();
}

void CallTimer::log() {
  entry_.end_ns = now_ns();
  entry_.live_bytes = pool_counts(cpu_device()).live_bytes;
  if (logs_calls) logged_calls->push_back(std::move(entry_));
}

}  // namespace proa

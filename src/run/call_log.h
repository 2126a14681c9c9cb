// The profiler's record of calls.
#pragma once

#include <string>
#include <vector>

#include "run/op_call.h"

namespace proa {

struct LoggedCall {
  std::string name;
  /// On the steady clock.
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  /// The system's id of the calling thread.
  int64_t thread = 0;
  std::vector<std::vector<int64_t>> input_shapes;
  /// What tensors hold of the host's memory once the call has ended.
  int64_t live_bytes = 0;
};

/// Like the log, it is used under the runtime's lock.
inline bool logs_calls = false;
/// Empties the log.
std::vector<LoggedCall> take_logged_calls();

/// Times one call, from before it runs.
class CallTimer {
 public:
  explicit CallTimer(const OpCall& call);
  void log();

 private:
  LoggedCall entry_;
};

}  // namespace proa

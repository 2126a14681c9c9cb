// What the fuzzers share: their settings, and a report that outlives a crash.
#pragma once

#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <tuple>

namespace proa {

/// What is being tried, kept up to date so that a crash can print it too.
inline std::string report;

inline void print_report_and_die(int signal) {
  std::ignore = write(STDERR_FILENO, report.data(), report.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

inline int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text ? std::stoll(text) : otherwise;
}

}  // namespace proa

#include "device/cpu/quota.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "core/rounding.h"

namespace proa::cpu {
namespace {

/// The least positive limit that `read` finds in the folder of the process's group or of one above
/// it. It is also told whether that is a group of version 2.
template <class Read>
int64_t least_limit(const std::string& controller, const Read& read) {
  int64_t least = INT64_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool version2 = line.starts_with("0::");
    const bool is_named =
        line.find(controller + ',') != line.npos || line.find(controller + ':') != line.npos;
    if (!version2 && !is_named) continue;
    const std::string root = "/sys/fs/cgroup" + (version2 ? "" : '/' + controller);
    std::string group = line.substr(std::min(line.find('/'), line.size()));
    if (!group.ends_with('/')) group += '/';
    for (; !group.empty(); group.resize(group.rfind('/') + 1)) {
      if (const int64_t limit = read(root + group, version2); limit > 0) {
        least = std::min(least, limit);
      }
      group.pop_back();
    }
  }
  return least;
}

}  // namespace

int64_t core_quota() {
  return least_limit("cpu", [](const std::string& folder, bool version2) {
    int64_t quota = 0, period = 0;
    if (version2) {
      std::ifstream(folder + "cpu.max") >> quota >> period;
    } else {
      std::ifstream(folder + "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? divide_up(quota, period) : 0;
  });
}

int64_t usable_memory() {
  const int64_t limit = least_limit("memory", [](const std::string& folder, bool version2) {
    int64_t bytes = 0;
    std::ifstream(folder + (version2 ? "memory.max" : "memory.limit_in_bytes")) >> bytes;
    return bytes;
  });
  return std::min<int64_t>(limit, sysconf(_SC_PHYS_PAGES) * getpagesize());
}

}  // namespace proa::cpu

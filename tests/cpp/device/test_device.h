// The device that TEST_DEVICE names, as "opencl" or "gpu:1".
#pragma once

#include "device/environment.h"
#include "device/plugin.h"

namespace proa {

/// The CPU, if it names none.
inline Device& test_device() {
  const std::string name = text_setting("TEST_DEVICE");
  if (name.empty()) return cpu_device();
  const size_t colon = name.find(':');
  return open_device(name.substr(0, colon),
                     colon == std::string::npos ? 0 : std::stoi(name.substr(colon + 1)));
}

}  // namespace proa

// Finds and loads the libraries that drive accelerators.
#pragma once

#include <string>

#include "device/device.h"
#include "proa/device_plugin.h"

namespace proa {

/// Says where the plugin for a kind of device is. PROA_PLUGIN_PATH is searched first.
void register_plugin(const std::string& kind, const std::string& path);

/// Loaded at the first call, with null for whatever an older plugin lacks. These all raise a
/// ValueError that says why there is no such thing.
const ProaPlugin& plugin_for(const std::string& kind);
int device_count(const std::string& kind);
/// "cpu" is the CPU, whatever the index. Devices last as long as the process.
Device& open_device(const std::string& kind, int index);

/// Where tensors are made when nothing says otherwise. It starts as the CPU, and is the CPU again
/// in a forked child.
Device& default_device();
void set_default_device(Device& device);

}  // namespace proa

#include "device/plugin.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <map>
#include <sstream>

#include "core/error.h"
#include "device/accelerator.h"
#include "device/environment.h"

namespace proa {
namespace {

struct Registry {
  std::recursive_mutex mutex;
  std::map<std::string, std::string> paths;
  std::map<std::string, ProaPlugin> plugins;
  std::vector<Accelerator*> devices;
  /// Null for the CPU.
  std::atomic<Device*> chosen = nullptr;
  /// A driver that has started does not work in a forked child.
  bool is_forked = false;
};
// Never destroyed, since other threads may still be running at exit.
Registry& registry = *new Registry;

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  std::construct_at(&registry.mutex);
  registry.chosen = nullptr;
  registry.is_forked = !registry.plugins.empty();
  for (Accelerator* device : registry.devices) device->abandon();
});

std::string path_for(const std::string& kind) {
  const bool is_name = std::ranges::all_of(
      kind, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
  std::istringstream folders(is_name ? text_setting("PROA_PLUGIN_PATH") : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::string path = format("{}/libproa_{}.so", folder, kind);
    if (std::error_code ignored; !folder.empty() && std::filesystem::exists(path, ignored))
      return path;
  }
  const auto found = registry.paths.find(kind);
  if (found == registry.paths.end()) {
    fail(ErrorKind::Value, "no plugin for the device '{}' is installed, or in PROA_PLUGIN_PATH",
         kind);
  }
  return found->second;
}

ProaPlugin load(const std::string& path) {
  const auto expect = [&](bool ok, std::string_view fault) {
    if (!ok) fail(ErrorKind::Value, "the device plugin '{}' {}", path, fault);
  };
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) expect(false, format("cannot be loaded: {}", dlerror()));
  const auto entry =
      reinterpret_cast<decltype(&proa_device_plugin)>(dlsym(library, "proa_device_plugin"));
  const ProaPlugin* table = entry ? entry() : nullptr;
  expect(table != nullptr, "has no proa_device_plugin");
  expect(table->version == PROA_PLUGIN_VERSION,
         format("is for version {} of the interface, and this proa has version {}", table->version,
                PROA_PLUGIN_VERSION));
  ProaPlugin p{};
  std::memcpy(&p, table, std::min<size_t>(table->bytes, sizeof p));
  expect(p.prelude && p.last_error && p.count_devices && p.open && p.allocate && p.release &&
             p.upload && p.download && p.copy && p.zero && p.synchronize && p.load && p.unload &&
             p.launch,
         "lacks a function that every plugin must have");
  const auto is_whole = [](auto... functions) { return (functions && ...) || (!functions && ...); };
  expect(is_whole(p.allocate_host, p.release_host) &&
             is_whole(p.create_stream, p.record_event, p.destroy_event, p.await_event,
                      p.query_event, p.synchronize_event, p.seconds_between) &&
             is_whole(p.begin_recording, p.end_recording, p.replay, p.destroy_recording) &&
             is_whole(p.prepare, p.run, p.destroy_routine),
         "has only a part of a set of functions");
  return p;
}

}  // namespace

void register_plugin(const std::string& kind, const std::string& path) {
  const std::lock_guard guard(registry.mutex);
  registry.paths[kind] = path;
}

const ProaPlugin& plugin_for(const std::string& kind) {
  const std::lock_guard guard(registry.mutex);
  const auto found = registry.plugins.find(kind);
  if (found != registry.plugins.end()) return found->second;
  return registry.plugins.emplace(kind, load(path_for(kind))).first->second;
}

int device_count(const std::string& kind) {
  const std::lock_guard guard(registry.mutex);
  if (registry.is_forked) {
    fail(ErrorKind::Value,
         "the device '{}' cannot be used in a forked child; use the 'spawn' start method", kind);
  }
  const ProaPlugin& plugin = plugin_for(kind);
  int32_t count = 0;
  if (plugin.count_devices(&count) != PROA_OK) {
    fail(ErrorKind::Value, "there is no '{}' device: {}", kind, plugin.last_error());
  }
  return count;
}

Device& open_device(const std::string& kind, int index) {
  if (kind == "cpu") return cpu_device();
  const std::lock_guard guard(registry.mutex);
  std::vector<Accelerator*>& devices = registry.devices;
  for (Accelerator* device : devices) {
    if (device->kind() == kind && device->index() == index) return *device;
  }
  if (const int count = device_count(kind); index < 0 || index >= count) {
    fail(ErrorKind::Value, "there is no device '{}:{}': this machine has {} of that kind", kind,
         index, count);
  }
  const int number = static_cast<int>(devices.size()) + 1;
  if (number == Device::kMostDevices) {
    fail(ErrorKind::Value, "cannot open '{}:{}': a process can use {} accelerators", kind, index,
         number - 1);
  }
  return *devices.emplace_back(new Accelerator(number, kind, index, plugin_for(kind)));
}

Device& default_device() {
  Device* chosen = registry.chosen;
  return chosen ? *chosen : cpu_device();
}

void set_default_device(Device& device) { registry.chosen = &device; }

}  // namespace proa

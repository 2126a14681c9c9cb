// Devices, with their memory and streams, and tensors on their way between them.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <bit>

#include "device/accelerator.h"
#include "device/plugin.h"
#include "python/objects.h"
#include "run/lock.h"
#include "run/transfer.h"
#include "run/window.h"

namespace proa::python {
namespace {

/// Python knows a stream by this, as other libraries do.
using StreamHandle = uintptr_t;

ProaStream* stream_at(StreamHandle handle) { return std::bit_cast<ProaStream*>(handle); }

Accelerator& accelerator(Device& device) {
  require(!device.is_cpu(), "this needs an accelerator, got the CPU");
  return *Accelerator::of(device);
}

/// For what orders, awaits or counts a device's work, none of which may still wait in a window.
Accelerator& caught_up(Device& device) {
  run_pending_calls();
  return accelerator(device);
}

/// A point in a stream's work.
struct Mark {
  Accelerator& device;
  std::shared_ptr<ProaEvent> event;

  const ProaPlugin& plugin() const { return device.plugin(); }
};

Mark mark(Device& device, StreamHandle stream) {
  Accelerator& on = caught_up(device);
  ProaEvent* event = nullptr;
  on.call("record an event", on.plugin().record_event, stream_at(stream), &event);
  return {on, on.own(event, on.plugin().destroy_event)};
}

void synchronize_mark(const Mark& mark) {
  const Unlocked unlocked;
  mark.device.call("wait for an event", mark.plugin().synchronize_event, mark.event.get());
}

void await_mark(Device& device, StreamHandle stream, const Mark& mark) {
  // A plugin is given only a device's own events, so the host waits for any other.
  if (&device != &mark.device) return synchronize_mark(mark);
  mark.device.call("await an event", mark.plugin().await_event, stream_at(stream),
                   mark.event.get());
}

double seconds_between(const Mark& start, const Mark& end) {
  require(&start.device == &end.device, "cannot time from an event of {} to one of {}",
          start.device.name(), end.device.name());
  synchronize_mark(start);
  synchronize_mark(end);
  double seconds = 0;
  start.device.call("time events", start.plugin().seconds_between, start.event.get(),
                    end.event.get(), &seconds);
  return seconds;
}

/// Its handle, and what keeps others from being given it.
std::pair<StreamHandle, nb::capsule> create_stream(Device& device, bool is_urgent) {
  using Owner = std::shared_ptr<ProaStream>;
  auto* owner = new Owner(accelerator(device).create_stream(is_urgent));
  return {std::bit_cast<StreamHandle>(owner->get()),
          nb::capsule(owner, [](void* held) noexcept { delete static_cast<Owner*>(held); })};
}

nb::dict info_of(Device& device) {
  const ProaDeviceInfo& info = accelerator(device).info();
  nb::dict named;
  named["name"] = static_cast<const char*>(info.name);
  named["major"] = info.major;
  named["minor"] = info.minor;
  named["total_memory"] = info.memory_bytes;
  named["multi_processor_count"] = info.compute_units;
  return named;
}

nb::dict memory_of(Device& device) {
  const PoolCounts counts = pool_counts(caught_up(device));
  nb::dict named;
  named["allocated"] = counts.live_bytes;
  named["reserved"] = counts.live_bytes + counts.idle_bytes;
  named["max_allocated"] = counts.peak_live_bytes;
  named["max_reserved"] = counts.peak_bytes;
  return named;
}

}  // namespace

void bind_devices(nb::module_& module) {
  nb::class_<Mark>(module, "Mark")
      .def("has_happened",
           [](const Mark& self) {
             return self.device.call("query an event", self.plugin().query_event, self.event.get());
           })
      .def("synchronize", synchronize_mark)
      .def("seconds_until", seconds_between);

  nb::class_<Device>(module, "Device")
      .def_prop_ro("kind", &Device::kind)
      .def_prop_ro("index", &Device::index)
      .def_prop_ro("name", &Device::name)
      .def_prop_ro("dlpack_type", [](Device& self) { return accelerator(self).info().dlpack_type; })
      .def("info", info_of)
      .def("memory", memory_of)
      .def("reset_peaks", reset_peaks)
      .def("empty_pool", empty_pool)
      .def_prop_rw(
          "stream",
          [](Device& self) { return std::bit_cast<StreamHandle>(accelerator(self).stream()); },
          [](Device& self, StreamHandle stream) { caught_up(self).set_stream(stream_at(stream)); })
      .def("create_stream", create_stream)
      .def("mark", mark)
      .def("await_mark", await_mark)
      .def("synchronize",
           [](Device& self) {
             const Accelerator& device = caught_up(self);
             const Unlocked unlocked;
             device.synchronize();
           })
      .def("synchronize_stream", [](Device& self, StreamHandle stream) {
        const Accelerator& device = caught_up(self);
        const Unlocked unlocked;
        device.call("wait for a stream", device.plugin().synchronize, stream_at(stream));
      });

  constexpr auto lasting = nb::rv_policy::reference;
  module.def("register_plugin", register_plugin);
  module.def("device_count", device_count);
  module.def("open_device", open_device, lasting);
  module.def("default_device", default_device, lasting);
  module.def("set_default_device", set_default_device);
  module.def("device_of", [](const Tensor& x) -> Device& { return x->device(); }, lasting);
  module.def("is_page_locked", [](const Tensor& x) { return x->storage->is_page_locked; });
  module.def("moved_to", moved_to);
  module.def("page_locked", page_locked);
}

}  // namespace proa::python

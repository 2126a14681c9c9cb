"""Where a program's time goes: op calls, data loading, steps and named ranges."""

from proa._modules import lazy_names
from proa.profiler.events import RecordEvent, TracerEventType

# The data loader imports this package, and needs none of these.
_SOURCES = {
    "profiler": "Profiler ProfilerState ProfilerTarget make_scheduler",
    "files": "export_chrome_tracing export_protobuf load_profiler_result",
    "tables": "SortedKeys SummaryView",
}

__getattr__ = lazy_names(
    __name__,
    {name: f"{__name__}.{module}" for module, names in _SOURCES.items() for name in names.split()},
)

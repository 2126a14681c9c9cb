"""The CUDA plugin's table of functions, as proa/device_plugin.h declares it, through ctypes."""

import ctypes as c
import os
from importlib.metadata import entry_points
from pathlib import Path

FAILED, OUT_OF_MEMORY, DECLINED, NOT_READY = 1, 2, 3, 4
# Each is a pointer or an integer, so it can be passed as a word.
FUNCTIONS = """count_devices open allocate release upload download copy zero synchronize load unload
launch compile allocate_host release_host create_stream record_event destroy_event await_event
query_event synchronize_event seconds_between begin_recording end_recording replay
destroy_recording prepare run destroy_routine trim"""
Write = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_size_t)


class Table(c.Structure):
    _fields_ = (
        ("version", c.c_uint32),
        ("bytes", c.c_uint32),
        ("prelude", c.c_char_p),
        ("last_error", c.CFUNCTYPE(c.c_char_p)),
        *((name, c.c_void_p) for name in FUNCTIONS.split()),
    )


class Refusal(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def find_library():
    """Where proa would find it, or None."""
    for folder in filter(None, os.environ.get("PROA_PLUGIN_PATH", "").split(":")):
        if (path := Path(folder, "libproa_gpu.so")).exists():
            return str(path)
    return next((each.load()() for each in entry_points(group="proa.devices", name="gpu")), None)


class Plugin:
    def __init__(self, path):
        entry = c.CDLL(path).proa_device_plugin
        entry.restype = c.POINTER(Table)
        self.table = entry().contents
        assert self.table.bytes == c.sizeof(Table)

    def call(self, name, *arguments):
        has_status = not name.startswith(("release", "unload", "destroy"))
        function = c.CFUNCTYPE(c.c_int if has_status else None)(getattr(self.table, name))
        if status := function(*(c.c_int64(a) if isinstance(a, int) else a for a in arguments)):
            raise Refusal(status, self.table.last_error().decode())

    def make(self, name, *arguments):
        """For a function whose last parameter takes its result."""
        result = c.c_uint64()
        self.call(name, *arguments, c.byref(result))
        return result.value

    def compile(self, target, source):
        """Gives the code and the compiler's warnings."""
        code = []
        write = Write(lambda _, data, size: code.append(c.string_at(data, size)))
        self.call("compile", target.encode(), self.table.prelude + source.encode(), write, None)
        return code[0], self.table.last_error().decode().strip()

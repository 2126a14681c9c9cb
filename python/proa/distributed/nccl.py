"""NCCL: the back end for the memory of NVIDIA's GPUs. Its work goes to proa's current stream."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_int, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from proa import _core
from proa._types import dtype, element_size
from proa.distributed.backend import Block, ReduceOp, Routes, Steps

if TYPE_CHECKING:
    from proa.distributed.communication.group import Group

# The values of ncclDataType_t and ncclRedOp_t in nccl.h.
_BYTE = 1
_INTEGERS = {dtype.INT8: 0, dtype.UINT8: _BYTE, dtype.INT32: 2, dtype.INT64: 4}
_TYPES = {**_INTEGERS, dtype.FLOAT16: 6, dtype.FLOAT32: 7, dtype.FLOAT64: 8, dtype.BFLOAT16: 9}
_OPS = {ReduceOp.SUM: 0, ReduceOp.PROD: 1, ReduceOp.MAX: 2, ReduceOp.MIN: 3, ReduceOp.AVG: 4}


class _UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_char * 128),)


_PARAMETERS = {
    "ncclGetUniqueId": [c_void_p],
    "ncclCommInitRank": [c_void_p, c_int, _UniqueId, c_int],
    "ncclAllReduce": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclBroadcast": [c_void_p, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclSend": [c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclRecv": [c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p],
    "ncclGroupStart": [],
    "ncclGroupEnd": [],
}


@functools.cache
def _library() -> ctypes.CDLL:
    nvidia = find_spec("nvidia")
    roots = (nvidia and nvidia.submodule_search_locations) or []
    packaged = [path for root in roots for path in Path(root).glob("nccl/lib/libnccl.so.2")]
    try:
        library = ctypes.CDLL(str(packaged[0]) if packaged else "libnccl.so.2")
    except OSError as error:
        raise ImportError(
            "tensors on GPUs travel by NCCL; install it with `pip install nvidia-nccl-cu13`"
        ) from error
    for name, parameters in _PARAMETERS.items():
        getattr(library, name).argtypes = parameters
    library.ncclGetErrorString.restype = ctypes.c_char_p
    return library


def _call(name: str, *arguments: object) -> None:
    if result := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name}: {_library().ncclGetErrorString(result).decode()}")


def _make_current(index: int) -> None:
    """NCCL takes the thread's device. proa's plugin uses that device's primary context too."""
    driver, device, context = ctypes.CDLL("libcuda.so.1"), c_int(), c_void_p()
    if result := (
        driver.cuDeviceGet(byref(device), index)
        or driver.cuDevicePrimaryCtxRetain(byref(context), device)
        or driver.cuCtxSetCurrent(context)
    ):
        raise RuntimeError(f"cannot select gpu:{index} for NCCL: CUDA error {result}")


class Nccl:
    """A communicator. All ranks of the group make it together, each for one GPU."""

    def __init__(self, group: Group, device: _core.Device) -> None:
        self.device, self._handle, unique = device, c_void_p(), _UniqueId()
        _library()
        if group.rank == 0:
            _call("ncclGetUniqueId", byref(unique))
        block = ctypes.addressof(unique), ctypes.sizeof(unique)
        group._collective("the start of NCCL", group._host.broadcast(block, 0))
        _make_current(device.index)
        _call("ncclCommInitRank", byref(self._handle), group.nranks, unique, group.rank)

    def _queue(self, name: str, *arguments: object) -> Steps:
        _call(name, *arguments, self._handle, self.device.stream)
        return ()

    def can_reduce(self, element: dtype, op: int) -> bool:
        # As with MPI, nothing says that the greatest and the least keep a NaN.
        keeps_nan = element in _INTEGERS or op not in (ReduceOp.MAX, ReduceOp.MIN)
        return element in _TYPES and keeps_nan

    def all_reduce(self, block: Block, element: dtype, op: int) -> Steps:
        address, count = block[0], block[1] // element_size(element)
        return self._queue("ncclAllReduce", address, address, count, _TYPES[element], _OPS[op])

    def broadcast(self, block: Block, root: int) -> Steps:
        return self._queue("ncclBroadcast", block[0], *block, _BYTE, root)

    def exchange(self, sends: Routes, receives: Routes, tag: int = 0) -> Steps:
        _call("ncclGroupStart")
        for name, routes in (("ncclSend", sends), ("ncclRecv", receives)):
            for peer, block in routes:
                self._queue(name, *block, _BYTE, peer)
        _call("ncclGroupEnd")
        return ()

"""Parameters."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from proa import _core, _types
from proa._core import Tensor
from proa._modules import lazy_names
from proa._types import as_dtype
from proa.device.place import CPUPlace, Place, place_of
from proa.framework.settings import capturing, in_dynamic_mode
from proa.framework.settings import get_flags as get_flags

_numbers = itertools.count()


class EagerParamBase(Tensor):
    """A tensor that a layer owns and an optimizer updates.

    `EagerParamBase(shape, dtype)` holds zeros, and `EagerParamBase(tensor)` that tensor's elements.
    """

    is_parameter = True
    # The initializer that LazyGuard put off.
    _postponed: Any = None

    def __init__(
        self,
        shape: Sequence[int] | Tensor | None = None,
        dtype: object = None,
        *,
        data: Tensor | None = None,
        requires_grad: bool = True,
        name: str | None = None,
        trainable: bool = True,
        optimize_attr: dict[str, Any] | None = None,
        regularizer: Any = None,
        do_model_average: bool | None = None,
        need_clip: bool = True,
        is_distributed: bool = False,
    ) -> None:
        if isinstance(shape, Tensor):
            data, requires_grad = shape, requires_grad if dtype is None else bool(dtype)
        elif data is None:
            chosen = _core.default_dtype() if dtype is None else as_dtype(dtype)
            data = _core.zeros([0] if shape is None else [int(size) for size in shape], chosen)
        self.data = data
        self.name = name or f"_eager_param_base_{next(_numbers)}"
        self.persistable = True
        self.stop_gradient = not (trainable and requires_grad)
        self.optimize_attr = {"learning_rate": 1.0} if optimize_attr is None else optimize_attr
        self.regularizer = regularizer
        self.do_model_average = do_model_average
        self.need_clip = need_clip
        self.is_distributed = is_distributed

    @property
    def trainable(self) -> bool:
        """Whether it gets a gradient."""
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        if not isinstance(trainable, bool):
            raise ValueError(f"trainable must be a bool, got {trainable!r}")
        self.stop_gradient = not trainable

    def _is_initialized(self) -> bool:
        return (self._postponed is None or _core.has_memory(self)) and super()._is_initialized()

    def initialize(self) -> None:
        """Runs the initializer that `LazyGuard` put off."""
        if self._postponed is None:
            raise ValueError(f"initialize: {self.name} has no initializer waiting")
        self._postponed(self, None)
        self._postponed = None

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class _EveryParameter(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, EagerParamBase)


class Parameter(metaclass=_EveryParameter):
    """Makes a parameter of zeros in the program `block`. Every parameter is an instance."""

    def __new__(
        cls, block: Any, shape: Sequence[int], dtype: object, type: object = None, **kwargs: Any
    ) -> Any:
        if type is not None and not str(type).endswith(("DENSE_TENSOR", "LOD_TENSOR")):
            raise NotImplementedError(f"Parameter: type must be a dense tensor's, got {type}")
        with capturing(None):
            parameter = EagerParamBase(shape, dtype, **kwargs)
        return block.add_parameter(parameter, lambda x, _: x.detach().zero_())


in_dygraph_mode = in_dynamic_mode
_get_paddle_place = place_of


def convert_np_dtype_to_dtype_(np_dtype: object) -> _types.dtype:
    """The dtype that a NumPy dtype, or its name, stands for."""
    return as_dtype(np_dtype)


def in_pir_mode() -> bool:
    """Whether ops are recorded in a program."""
    return not in_dynamic_mode()


def in_dynamic_or_pir_mode() -> bool:
    """Whether programs are not in Paddle 2's format, which none is."""
    return True


def use_pir_api() -> bool:
    """Whether programs are in Paddle 3's format."""
    return True


@contextlib.contextmanager
def _no_check_dy2st_diff() -> Iterator[None]:
    """Allows writes through views under `to_static`, which proa always does."""
    yield


_stride_in_no_check_dy2st_diff = _no_check_dy2st_diff


class _dygraph_tracer:
    """The part of Paddle's tracer that programs use: whether ops are recorded."""

    _has_grad = property(lambda _: _core.grad_enabled(), lambda _, on: _core.set_grad_enabled(on))


def _current_expected_place() -> Place:
    return place_of(None)


_current_expected_place_ = _current_expected_place


def cpu_places(device_count: int | None = None) -> list[Place]:
    """That many CPU places; by default, as many as the variable CPU_NUM says, or one."""
    return [CPUPlace()] * (int(os.getenv("CPU_NUM", 1)) if device_count is None else device_count)


__getattr__ = lazy_names(
    __name__,
    dict.fromkeys(
        ["Program", "Variable", "default_main_program", "default_startup_program", "program_guard"],
        "proa.static",
    ),
)

"""The mode in which ops cast their tensors, and the casting of a model's weights."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from proa import _core, nn
from proa._core import Tensor
from proa._types import find_dtype
from proa.amp import amp_lists
from proa.autograd import engine
from proa.device.place import place_of, rebind
from proa.framework.settings import capturing, casting, get_flags
from proa.nn.layer.batch_norm import _BatchStatistics
from proa.nn.layer.norm import _InstanceNormBase
from proa.optimizer import Optimizer

_HALVES = ("float16", "bfloat16")


class _State(threading.local):
    arguments: dict[str, Any] | None = None
    #: That of the last `auto_cast`, whether or not it is still open.
    last_dtype = "float32"


state = _State()


def casts_on(device: object = None) -> bool:
    return not place_of(device).is_cpu_place() or bool(*get_flags("FLAGS_amp_on_cpu").values())


def takes_effect(name: str) -> bool:
    """Whether float16 is used on the default device. If not, it warns."""
    if not casts_on():
        warnings.warn(
            f"{name} has no effect on the CPU without FLAGS_amp_on_cpu; "
            'auto_cast(dtype="bfloat16") has, and needs no scaler',
            stacklevel=3,
        )
    return casts_on()


def _name(dtype: Any) -> str:
    return str(find_dtype(dtype) or dtype).rpartition(".")[2].lower()


@functools.cache  # Which also keeps each mode alive for the threads and programs that use it.
def _mode(
    level: str, dtype: str, white: frozenset[str], black: frozenset[str], promote: bool, cpu: bool
) -> Any:
    precision = _core.Precision
    unlisted = {"OD": precision.full, "O2": precision.widest if promote else precision.half}
    rules = amp_lists.rules(white, black, unlisted.get(level, precision.widest))
    return _core.Autocast(find_dtype(dtype), cpu, rules)


@contextlib.contextmanager
def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: str = "O1",
    dtype: Any = "float16",
    use_promote: bool = True,
) -> Iterator[None]:
    """Inside it, the ops of the white list run in `dtype`, and those of the black list in float32.

    The others run in float32 at level OD. At O1 and O2 they do so if one of their tensors is
    float32, unless it is O2 without `use_promote`. O2 has a shorter black list, and O0 is off.
    """
    arguments = dict(locals())
    level, dtype = level.upper(), _name(dtype)
    white, black = frozenset(custom_white_list or ()), frozenset(custom_black_list or ())
    if level not in ("O0", "OD", "O1", "O2"):
        raise ValueError(f"auto_cast: level must be O0, OD, O1 or O2, got {level!r}")
    if enable and dtype not in _HALVES:
        raise ValueError(f"auto_cast: dtype must be float16 or bfloat16, got {dtype}")
    if white & black:
        raise ValueError(f"auto_cast: both custom lists have {sorted(white & black)}")
    mode = None
    if enable and level != "O0" and (dtype == "bfloat16" or takes_effect("auto_cast in float16")):
        white = (white | amp_lists.white_list()[dtype][level]) - black
        black = (black | amp_lists.black_list()[dtype][level]) - white
        on_cpu = casts_on("cpu") or place_of(None).is_cpu_place()
        mode = _mode(level, dtype, white, black, bool(use_promote), on_cpu)
    outer, state.arguments, state.last_dtype = state.arguments, arguments, dtype
    try:
        with casting(mode):
            yield
    finally:
        state.arguments = outer


amp_guard = auto_cast


def autocast(
    device_type: str | None,
    dtype: Any = "float16",
    enabled: bool = True,
    cache_enabled: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """PyTorch's spelling of `auto_cast` at O1. All devices share one mode."""
    return auto_cast(enabled, dtype=dtype)


def amp_state() -> dict[str, Any] | None:
    """The arguments of the innermost `auto_cast` that is open."""
    return state.arguments


def is_autocast_enabled(device_type: object = None) -> bool:
    """Whether ops are casting their tensors. All devices share one mode."""
    return _core.autocast() is not None


def get_autocast_dtype(device_type: object = None) -> str:
    """The half dtype of the mode, or float16 if it is off."""
    return _name(_core.autocast().dtype) if is_autocast_enabled() else "float16"


_with_master_grads: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def _widen_gradients() -> None:
    """Later gradients are then added in float32."""
    for param in _with_master_grads.values():
        if param.grad is not None and _name(param.grad.dtype) in _HALVES:
            param.grad = param.grad.detach().astype("float32")


engine.after_backward.append(_widen_gradients)


def _listed(what: str, given: Any, kind: type) -> list[Any]:
    items = given if isinstance(given, list) else [given]
    for item in items:
        if not isinstance(item, kind) and not hasattr(item, "_inner_opt"):  # One of fleet's.
            error = RuntimeError if items is given else TypeError
            raise error(f"decorate: {what} must be a {kind.__name__} or a list, got {item!r}")
    return items


@capturing(None)
def _cast_weights(layers: list[nn.Layer], dtype: str, excluded: Any) -> None:
    kept: list[type] = [_BatchStatistics]
    if dtype == "float16":
        kept += [nn.LayerNorm, _InstanceNormBase]
    skipped = set()
    for item in excluded if isinstance(excluded, list) else [excluded] * (excluded is not None):
        if isinstance(item, nn.Layer):
            skipped |= set(map(id, item.sublayers(include_self=True)))
        elif isinstance(item, type) and issubclass(item, nn.Layer):
            kept.append(item)
        else:
            raise TypeError(f"decorate: excluded_layers must be layers or classes, got {item!r}")
    for layer in layers:
        is_kept = id(layer) in skipped or isinstance(layer, tuple(kept))
        if not is_kept and getattr(layer, "_cast_to_low_precision", True):
            for tensor in layer.parameters(False) + layer.buffers(False):
                if tensor.is_floating_point():
                    rebind(tensor, dtype=dtype)
            layer._dtype = dtype


@capturing(None)
def _cast_state(dtype: str, saved: dict[str, Tensor]) -> None:
    for key, tensor in saved.items():
        if tensor.is_floating_point() and _name(tensor.dtype) != dtype:
            saved[key] = tensor.detach().astype(dtype)
            saved[key].name = tensor.name


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: Any = "float16",
    master_weight: bool | None = None,
    save_dtype: Any = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """At O2, casts the models' weights to `dtype`, all but those of norms and `excluded_layers`.

    The optimizers keep float32 copies, unless `master_weight` is False. `master_grad` gathers the
    gradients in float32, and `save_dtype` is that of `state_dict()`. Returns what it was given.
    """
    dtype, save_dtype = _name(dtype), save_dtype and _name(save_dtype)
    if level not in ("O1", "O2") or dtype not in _HALVES:
        raise ValueError(f"decorate: takes O1 or O2 and a half dtype, got {level!r} and {dtype}")
    if save_dtype not in (None, *_HALVES, "float32", "float64"):
        raise ValueError(f"decorate: save_dtype must be a float dtype, got {save_dtype}")
    if level == "O2" and (dtype == "bfloat16" or casts_on()):
        roots = _listed("models", models, nn.Layer)
        layers = [layer for root in roots for layer in root.sublayers(include_self=True)]
        trainers = [] if optimizers is None else _listed("optimizers", optimizers, Optimizer)
        read = getattr(_core.open_graph(), "kept", {})
        if any(id(x) in read for root in roots for x in root.parameters()):
            raise RuntimeError("decorate: O2 must come before the program calls the models")
        _cast_weights(layers, dtype, excluded_layers)
        for optimizer in trainers:
            optimizer._multi_precision = master_weight is not False
            optimizer._devices.clear()  # One that has taken steps looks for its state again.
        for layer in layers:
            if master_grad:
                _with_master_grads.update({id(param): param for param in layer.parameters(False)})
            if save_dtype is not None:
                layer.register_state_dict_hook(functools.partial(_cast_state, save_dtype))
    return models if optimizers is None else (models, optimizers)


amp_decorate = decorate

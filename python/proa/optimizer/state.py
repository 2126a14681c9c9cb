"""The tensors that an optimizer keeps for each parameter, under the names that .pdopt files use."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import proa
from proa import _core
from proa.device.place import rebind
from proa.framework.settings import capturing

if TYPE_CHECKING:
    from proa import Tensor


def is_half(tensor: Tensor) -> bool:
    return tensor.dtype in (proa.float16, proa.bfloat16)


class Accumulators:
    """The part of Optimizer that makes, saves and restores state.

    State is made at a parameter's first step, so what is loaded before then waits for it.
    """

    def __init__(self) -> None:
        self._multi_precision = False
        self._accumulators: dict[str, dict[str, Tensor]] = defaultdict(dict)
        self._master_weights: dict[str, Tensor] = {}
        self._waiting: dict[str, Tensor] = {}
        self._waiting_masters: dict[str, Tensor] = {}
        self._may_start_afresh: set[str] | None = None

    def _create_master_weight(self, param: Tensor) -> Tensor:
        if param.name not in self._master_weights:
            master = param.detach().cast("float32")
            if param.name in self._waiting_masters:
                _restore(param.name, master, self._waiting_masters[param.name])
                del self._waiting_masters[param.name]
            master.name, master.persistable = f"{param.name}_fp32_master_0", True
            self._master_weights[param.name] = master
        return _beside(param, self._master_weights[param.name])

    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: Any = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: object = None,
        device: object = None,
    ) -> Tensor:
        """The state `name` of `param`, which starts as what was loaded, or else as `fill_value`."""
        if param.name in self._accumulators[name]:
            return self._get_accumulator(name, param)
        key = f"{param.name}_{name}_0"
        shape = param.shape if shape is None else shape
        state = proa.full(shape, fill_value, dtype or param.dtype, device=param.place)
        state.name, state.persistable = key, True
        if key in self._waiting:
            _restore(key, state, self._waiting[key])
            del self._waiting[key]
        elif self._may_start_afresh is not None and (
            param.name.removesuffix("_fp32_master_0") not in self._may_start_afresh
        ):
            raise _missing(key, self._waiting)
        self._accumulators[name][param.name] = state
        return state

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        if param.name not in self._accumulators.get(name, ()):
            raise LookupError(f"the parameter {param.name} has no accumulator {name!r}")
        return _beside(param, self._accumulators[name][param.name])

    def _get_accumulator_master(self, name: str, param: Tensor) -> Tensor:
        has_master = param.name in self._master_weights
        return self._get_accumulator(
            name, self._create_master_weight(param) if has_master else param
        )

    def _live_state(self) -> dict[str, Tensor]:
        return {
            state.name: state for kind in self._accumulators.values() for state in kind.values()
        }

    def _saved_state(self) -> dict[str, Any]:
        saved: dict[str, Any] = self._live_state() | self._waiting
        if masters := self._master_weights | self._waiting_masters:
            saved["master_weights"] = masters
        return saved

    @capturing(None)
    def _load_state(self, saved: Mapping[str, Any], params: Iterable[Tensor]) -> None:
        """Takes copies. Nothing changes unless all the state made so far can be restored."""
        # Paddle ends each key with a count of the optimizers that the parameter has had.
        loaded = {
            re.sub(r"_\d+$", "_0", key): _copy_of(value)
            for key, value in saved.items()
            if key not in ("LR_Scheduler", "master_weights", "StructuredToParameterName@@")
        }
        masters = {k: _copy_of(v) for k, v in saved.get("master_weights", {}).items()}
        # A parameter that had not been trained when the state was saved has none. That is told
        # from state for a model with other names by every key having an owner.
        names = {param.name for param in params}
        owners = {_owner(key, names) for key in loaded}
        live = self._live_state()
        for key, state in live.items():
            if key not in loaded:
                raise _missing(key, loaded)
            _check_shape(key, state, loaded[key])
        shared = [name for name in masters if name in self._master_weights]
        for name in shared:
            _check_shape(name, self._master_weights[name], masters[name])

        for key, state in live.items():
            _restore(key, state, loaded.pop(key))
        for name in shared:
            _restore(name, self._master_weights[name], masters.pop(name))
        self._waiting, self._waiting_masters = loaded, masters
        self._may_start_afresh = (set() if None in owners else names - owners) if owners else None


def _beside(param: Tensor, state: Tensor) -> Tensor:
    """State follows a parameter that has moved."""
    if _core.device_of(state) is not _core.device_of(param):
        rebind(state, _core.device_of(param))
    return state


def _copy_of(value: Any) -> Tensor:
    return proa.to_tensor(value, place=getattr(value, "place", "cpu"))


def _owner(key: str, names: set[str]) -> str | None:
    while key and key not in names:
        key = key.rpartition("_")[0]
    return key or None


def _missing(key: str, loaded: Mapping[str, Tensor]) -> AssertionError:
    return AssertionError(
        f"set_state_dict: the optimizer needs {key}, and the state given has {list(loaded)[:3]} "
        "and the like. Keys hold parameters' names, which count the layers made so far: build "
        "the model in the same order, or under paddle.utils.unique_name.guard()"
    )


def _check_shape(key: str, state: Tensor, value: Tensor) -> None:
    if state.shape != value.shape:
        raise AssertionError(
            f"set_state_dict: {key} has shape {list(value.shape)}, "
            f"but the optimizer needs {list(state.shape)}"
        )


def _restore(key: str, state: Tensor, value: Tensor) -> None:
    _check_shape(key, state, value)
    state.set_value(value.astype(state.dtype))

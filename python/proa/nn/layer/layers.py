"""`Layer`, the base class of every model."""

from __future__ import annotations

import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import proa
from proa import Tensor, _core
from proa.device.place import accelerator_of, place_of, rebind
from proa.framework.settings import capturing, in_declarative_mode
from proa.nn.initializer import Initializer
from proa.nn.layer.arguments import aliases
from proa.nn.layer.hooks import Hook, HookRemoveHelper, Hooks, add_hook, call_with_hooks
from proa.nn.layer.tree import LayerTree
from proa.nn.param_attr import AttrLike
from proa.nn.parameter import Parameter, make_parameter
from proa.utils import unique_name

__all__ = ["Layer", "in_declarative_mode"]

Self = TypeVar("Self", bound="Layer")

_WORD_BREAK = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _LayerHelper:
    """Where model code asks a layer for the default dtype."""

    @staticmethod
    def get_default_dtype() -> str:
        return proa.get_default_dtype()


class Layer(LayerTree):
    """A function with parameters. A subclass makes those in `__init__`, and defines `forward`.

    >>> class Scale(nn.Layer):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.gain = self.create_parameter([1])
    ...
    ...     def forward(self, x):
    ...         return self.gain * x
    >>> list(Scale().state_dict())
    ['gain']
    """

    _helper = _LayerHelper()
    # The attributes that `repr` lists.
    _shown: ClassVar[Sequence[str]] = ()

    def __init__(self, name_scope: str | None = None, dtype: Any = "float32") -> None:
        super().__init__()
        if name_scope is None:
            name_scope = _WORD_BREAK.sub("_", type(self).__name__).lower()
        self.training = True
        self._full_name = unique_name.generate(name_scope)
        self._dtype = dtype
        self._forward_pre_hooks: Hooks = OrderedDict()
        self._forward_post_hooks: Hooks = OrderedDict()
        self._state_dict_hooks: Hooks = OrderedDict()

    def full_name(self) -> str:
        """The name that its parameters' names start with, such as `linear_3`."""
        return self._full_name

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: AttrLike = None,
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: Any = None,
    ) -> Any:
        """A new parameter, or None if `attr` is False. Assign it to an attribute to keep it."""
        dtype = proa.get_default_dtype() if dtype is None else dtype
        owner = self._full_name
        return make_parameter(owner, shape, dtype, attr, is_bias, default_initializer, device)

    # Calling.

    # In a window, it calls `forward`, or `_call_with_hooks` if there are any.
    __call__: Callable[..., Any] = _core.call_layer
    _call_with_hooks = call_with_hooks

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookRemoveHelper:
        """Runs `hook(layer, inputs)` before each call. What it returns replaces the inputs."""
        return add_hook(self._forward_pre_hooks, hook, prepend, with_kwargs)

    def register_forward_post_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookRemoveHelper:
        """Runs `hook(layer, inputs, outputs)` after each call. It may return new outputs."""
        return add_hook(self._forward_post_hooks, hook, prepend, with_kwargs, always_call)

    register_forward_hook = register_forward_post_hook

    # Training.

    def train(self: Self, mode: bool = True) -> Self:
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        return self

    def eval(self: Self) -> Self:
        # An override of `train` need not take a mode.
        return Layer.train(self, False)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        for parameter in self.parameters():
            parameter.clear_gradient(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self.clear_gradients(not set_to_none)

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    # State.

    @aliases(prefix="structured_name_prefix")
    def state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Tensor]:
        """The parameters and persistable buffers themselves, under each of their dotted paths."""
        state = OrderedDict() if destination is None else destination
        skipped = self._non_persistable_buffer_names_set
        buffers = [each for each in self._buffers.items() if each[0] not in skipped]
        for name, tensor in [*self._parameters.items(), *buffers]:
            if tensor is not None:
                state[structured_name_prefix + name] = tensor if keep_vars else tensor.detach()
        for name, child in self._sub_layers.items() if include_sublayers else ():
            if child is not None:
                prefix = f"{structured_name_prefix}{name}."
                state = Layer.state_dict(child, state, True, prefix, use_hook, keep_vars)
        for hook in self._state_dict_hooks.values() if use_hook else ():
            if (result := hook(state)) is not None:
                state = result
        return state

    def to_static_state_dict(self) -> dict[str, Tensor]:
        """`state_dict`, with the buffers that are not persistable too."""
        return OrderedDict([*self.state_dict().items(), *self.named_buffers()])

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, Any]:
        """`state_dict`, with each tensor's place in the whole that the ranks hold between them."""
        own = self.state_dict(include_sublayers=False)
        state = proa.distributed.build_sharded_state_dict(own, None, structured_name_prefix)
        for name, child in self._sub_layers.items():
            if child is not None:
                state |= child.sharded_state_dict(f"{structured_name_prefix}{name}.")
        return state

    def full(
        self, aoa_config: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> Iterable[tuple[str, Tensor]]:
        """The keys and whole tensors that the rules of `aoa_config` make of its state."""
        from proa.distributed.flex_checkpoint.loading import full_param

        return full_param(self.sharded_state_dict(), aoa_config, **kwargs)

    def register_state_dict_hook(self, hook: Hook) -> HookRemoveHelper:
        """Runs `hook(state)` at the end of `state_dict`. It may return another dict."""
        return add_hook(self._state_dict_hooks, hook)

    @capturing(None)
    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copies in the values, and returns the keys that are missing and unexpected.

        A value of the wrong shape is skipped with a warning, and counts as both.
        """
        missing, loads = [], {}
        for path, target in Layer.state_dict(self, use_hook=False).items():
            key = path if use_structured_name else target.name
            if key not in state_dict:
                problem = "it is not found in the provided dict"  # Libraries filter on these words.
            elif (value := _as_tensor(state_dict[key])).shape != target.shape:
                problem = f"its shape is {list(target.shape)}, not {list(value.shape)}"
            elif value.dtype != target.dtype:
                raise AssertionError(
                    f"set_state_dict: {key} has dtype {target.dtype}, not {value.dtype}"
                )
            else:
                loads[key] = target, value
                continue
            warnings.warn(f"Skip loading for {key}: {problem}.", stacklevel=2)
            missing.append(key)
        for target, value in loads.values():
            target.set_value(value)
        return missing, [key for key in state_dict if key not in loads]

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """PyTorch's `set_state_dict`: with `strict`, the keys must agree."""
        if assign:
            raise NotImplementedError("load_state_dict: assign=True is not supported")
        keys = IncompatibleKeys(*self.set_state_dict(state_dict))
        if strict and any(keys):
            raise RuntimeError(
                f"load_state_dict: {type(self).__name__} misses the keys {keys.missing_keys}, "
                f"and does not expect {keys.unexpected_keys}"
            )
        return keys

    # Dtypes and devices. Each tensor stays the same object, so optimizers still hold it.

    def _cast(
        self: Self, dtype: Any, wanted: Callable[[Tensor], bool], excluded: Any = None
    ) -> Self:
        excluded = tuple(excluded) if isinstance(excluded, Iterable) else excluded or ()
        for layer in self.sublayers(include_self=True):
            if not isinstance(layer, excluded):
                for tensor in filter(wanted, layer.parameters(False) + layer.buffers(False)):
                    rebind(tensor, dtype=dtype)
                layer._dtype = dtype
        return self

    @capturing(None)
    def to(
        self: Self,
        device: Any = None,
        dtype: Any = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Moves every parameter, gradient and buffer to `device`, and casts it to `dtype`."""
        if device is not None:
            place = place_of(device)
            for tensor in self.parameters() + self.buffers():
                rebind(tensor, place, blocking=blocking is not False and not non_blocking)
        return self if dtype is None else self._cast(dtype, lambda tensor: True)

    def cpu(self: Self) -> Self:
        return self.to("cpu")

    def cuda(self: Self, device: Any = None) -> Self:
        return self.to(accelerator_of(device))

    def type(self: Self, dst_type: Any) -> Self:
        return self.to(dtype=dst_type)

    def astype(self: Self, dtype: Any = None) -> Self:
        """Casts the parameters, and the buffers that hold floats."""
        if dtype is None:
            raise ValueError("astype: dtype must not be None")
        return self._cast(dtype, lambda each: isinstance(each, Parameter) or _holds_floats(each))

    def double(self: Self) -> Self:
        return self._cast("float64", _holds_floats)

    def half(self: Self) -> Self:
        return self.float16()

    def float(self: Self, excluded_layers: Any = None) -> Self:
        return self._cast(proa.float32, _holds_floats, excluded_layers)

    def float16(self: Self, excluded_layers: Any = None) -> Self:
        return self._cast(proa.float16, _holds_floats, excluded_layers)

    def bfloat16(self: Self, excluded_layers: Any = None) -> Self:
        return self._cast(proa.bfloat16, _holds_floats, excluded_layers)

    # Printing.

    def extra_repr(self) -> str:
        """The settings that `repr` shows after the class's name."""
        settings = {name.lstrip("_"): getattr(self, name) for name in self._shown}
        return ", ".join(f"{k}={v}" for k, v in settings.items() if k != "name" or v is not None)

    def __repr__(self) -> str:
        def indented(lines: Iterable[str]) -> str:
            return "".join(f"\n{line}".replace("\n", "\n  ") for line in lines)

        settings = self.extra_repr()
        text = indented([settings]) + "\n" if "\n" in settings else settings
        if self._sub_layers:
            text += (
                indented(f"({name}): {each!r}" for name, each in self._sub_layers.items()) + "\n"
            )
        return f"{type(self).__name__}({text})"


def _holds_floats(tensor: Tensor) -> bool:
    return tensor.is_floating_point()


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else proa.to_tensor(value)

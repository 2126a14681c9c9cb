"""Making and naming parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import _core
from proa.base.framework import EagerParamBase as Parameter
from proa.device.place import rebind
from proa.framework.settings import capturing
from proa.nn.initializer import Constant, Initializer, XavierUniform
from proa.nn.initializer.base import global_initializer
from proa.nn.initializer.lazy_init import postponing
from proa.nn.param_attr import AttrLike, ParamAttr
from proa.utils import unique_name

__all__ = ["Parameter", "create_parameter"]


def make_parameter(
    owner: str,
    shape: Sequence[int],
    dtype: Any,
    attr: AttrLike,
    is_bias: bool,
    default_initializer: Initializer | None,
    device: object = None,
) -> Any:
    """A parameter named after `owner`, or None if `attr` is False."""
    settings = ParamAttr._to_attr(attr)
    if settings is False:
        return None
    if not isinstance(settings, ParamAttr):
        raise TypeError(f"create_parameter: attr must describe one parameter, got {attr!r}")
    graph = _core.open_graph()
    name = settings.name or unique_name.generate(f"{owner}.{'b' if is_bias else 'w'}")
    if settings.name and graph is None:
        unique_name.claim(name)

    parameter = Parameter(list(shape), dtype, name=name, trainable=settings.trainable)
    if device is not None:
        with capturing(None):
            rebind(parameter, device)
    parameter.optimize_attr = {"learning_rate": settings.learning_rate}
    parameter.regularizer = settings.regularizer
    parameter.do_model_average = settings.do_model_average
    parameter.need_clip = settings.need_clip

    initializer = settings.initializer or global_initializer(is_bias) or default_initializer
    if initializer is None:
        if not parameter.is_floating_point():
            raise TypeError(f"create_parameter: dtype {dtype} needs a default_initializer")
        initializer = Constant() if is_bias else XavierUniform()
    if graph is not None:
        return graph.add_parameter(parameter, initializer)
    if postponing.get():
        parameter._postponed = initializer
    else:
        initializer(parameter, None)
    return parameter


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: AttrLike = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A parameter that belongs to no layer. By default a bias is zero and a weight is Xavier's."""
    owner = name or unique_name.generate("create_parameter")
    attr = name if attr is None else attr
    return make_parameter(owner, shape, dtype, attr, is_bias, default_initializer)

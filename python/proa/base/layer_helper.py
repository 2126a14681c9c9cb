"""What functions that act as layers make their parameters with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from proa.nn.parameter import make_parameter
from proa.utils import unique_name


class LayerHelper:
    """Names the parameters of one call after `layer_type`, or else after the keyword `name`."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs
        self.name = kwargs.get("name") or unique_name.generate(layer_type)

    def create_parameter(
        self,
        attr: Any,
        shape: Sequence[int],
        dtype: Any = None,
        is_bias: bool = False,
        default_initializer: Any = None,
    ) -> Any:
        """None if `attr` is False."""
        return make_parameter(self.name, shape, dtype, attr, is_bias, default_initializer)

    def append_op(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Only the programs of Paddle 2 take ops this way."""
        raise NotImplementedError(
            f"{self.layer_type}: ops cannot be added by name; call the function, or that in _C_ops"
        )

    create_variable_for_type_inference = append_op

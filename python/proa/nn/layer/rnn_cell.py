"""One step of a recurrent network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import proa
from proa import Tensor, _C_ops
from proa.nn.initializer import Constant, Uniform
from proa.nn.layer.arguments import check_choice, check_positive, refusal, size_of
from proa.nn.layer.layers import Layer
from proa.nn.param_attr import AttrLike, ParamAttr
from proa.utils import flatten

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


class RNNCellBase(Layer):
    """Maps (inputs, states) to (outputs, new states). States may be nested in tuples."""

    @property
    def state_shape(self) -> Any:
        """The shape of each state, without the batch axis."""
        raise NotImplementedError(f"{type(self).__name__} must define state_shape")

    @property
    def state_dtype(self) -> Any:
        """The dtype of all states, or of each."""
        parameters = self.parameters()
        return parameters[0].dtype if parameters else proa.get_default_dtype()

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: Any = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States full of `init_value`, for a batch as large as `batch_ref`'s."""
        first = flatten(batch_ref)[0]
        batch = size_of(first, batch_dim_idx)

        def filled(sizes: Any, dtype: Any) -> Any:
            if all(isinstance(size, int) for size in sizes):
                whole = [batch, *(sizes[1:] if sizes[0] == -1 else sizes)]
                return proa.full(whole, init_value, dtype, device=first.place)
            dtypes = dtype if isinstance(dtype, list | tuple) else [dtype] * len(sizes)
            return type(sizes)(map(filled, sizes, dtypes))

        return filled(shape or self.state_shape, self.state_dtype if dtype is None else dtype)


class _StandardCell(RNNCellBase):
    """A cell of one of the kinds that `_C_ops.rnn` runs along a whole sequence."""

    _mode: str

    def __init__(
        self,
        gates: int,
        input_size: int,
        hidden_size: int,
        attrs: list[AttrLike],
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        check_positive(self, hidden_size=hidden_size)
        self.input_size = input_size
        self.hidden_size = hidden_size
        rows = gates * hidden_size
        self.weight_ih = self._create([rows, input_size], attrs[0])
        self.weight_hh = self._create([rows, proj_size or hidden_size], attrs[1])
        self.bias_ih = self._create([rows], attrs[2], is_bias=True)
        self.bias_hh = self._create([rows], attrs[3], is_bias=True)

    def _create(self, shape: list[int], attr: AttrLike, is_bias: bool = False) -> Any:
        if attr is False:  # Checkpoints hold a parameter that is switched off, as a constant.
            attr = ParamAttr(initializer=Constant(0.0 if is_bias else 1.0), trainable=False)
        bound = 1 / math.sqrt(self.hidden_size)
        return self.create_parameter(shape, attr, None, is_bias, Uniform(-bound, bound))

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        if states is None:
            states = self.get_initial_states(inputs)
        new = _C_ops.rnn_step(inputs, flatten(states), _weight_list([self]), self._mode)
        return new[0], new if len(new) > 1 else new[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


def _weight_list(cells: Sequence[Any]) -> list[Tensor]:
    """The cells' parameters, in the order that `_C_ops.rnn` takes them."""
    weights = [each for cell in cells for each in (cell.weight_ih, cell.weight_hh)]
    weights += [each for cell in cells for each in (cell.bias_ih, cell.bias_hh)]
    return weights + [cell.weight_ho for cell in cells if getattr(cell, "proj_size", 0)]


class SimpleRNNCell(_StandardCell):
    """h = activation(W_ih x + b_ih + W_hh h + b_hh)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        check_choice(self, "activation", activation, ("tanh", "relu"))
        attrs = [weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr]
        super().__init__(1, input_size, hidden_size, attrs)
        self.activation = activation
        self._mode = f"RNN_{activation.upper()}"

    def extra_repr(self) -> str:
        activation = "" if self.activation == "tanh" else f", activation={self.activation}"
        return super().extra_repr() + activation


class LSTMCell(_StandardCell):
    """The states are (h, c). The gates are in the order input, forget, candidate, output."""

    _mode = "LSTM"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        if proj_size and not 0 < proj_size < hidden_size:
            raise refusal(self, "proj_size", f"from 0 to {hidden_size - 1}", proj_size)
        attrs = [weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr]
        super().__init__(4, input_size, hidden_size, attrs, proj_size)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._create([hidden_size, proj_size], weight_hh_attr)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)


class GRUCell(_StandardCell):
    """The gates are in the order reset, update, candidate."""

    _mode = "GRU"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        attrs = [weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr]
        super().__init__(3, input_size, hidden_size, attrs)

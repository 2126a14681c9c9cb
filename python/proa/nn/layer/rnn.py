"""Recurrent networks: cells run along a sequence, in both directions and in stacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import proa
from proa import Tensor, _C_ops
from proa.nn.layer.arguments import check_choice, check_positive, check_rank, refusal, size_of
from proa.nn.layer.container import LayerList
from proa.nn.layer.layers import Layer
from proa.nn.layer.rnn_cell import GRUCell, LSTMCell, SimpleRNNCell, _StandardCell, _weight_list
from proa.nn.layer.rnn_cell import RNNCellBase as RNNCellBase
from proa.nn.layer.settings import settings
from proa.nn.param_attr import AttrLike
from proa.utils import flatten, map_structure, pack_sequence_as

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "SimpleRNN"]


def _within(sequence_length: Tensor, inputs: Tensor, time_major: bool) -> Tensor:
    """[steps, batch]: whether each sequence reaches each step."""
    steps, batch = (size_of(inputs, axis) for axis in ((0, 1) if time_major else (1, 0)))
    if proa.in_dynamic_mode() and sequence_length.shape != [batch]:
        raise ValueError(
            f"RNN: sequence_length must have shape [{batch}], got {list(sequence_length.shape)}"
        )
    positions = proa.arange(steps, device=inputs.place)
    return positions.unsqueeze(1) < sequence_length.astype("int64")


def _choose(condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """`where`, for a condition on the leading axes."""
    return proa.where(condition[(..., *[None] * (chosen.ndim - condition.ndim))], chosen, other)


def _is_unaltered(cell: Layer) -> bool:
    """Whether nothing but a standard cell's own step would run if it were called."""
    has_hooks = cell._forward_pre_hooks or cell._forward_post_hooks
    return getattr(cell.forward, "__func__", None) is _StandardCell.forward and not has_hooks


def _run_cells(
    cells: Sequence[Any],
    inputs: Tensor,
    states: list[Tensor],
    time_major: bool,
    sequence_length: Tensor | None = None,
    directions: int = 1,
    dropout: float = 0.0,
) -> tuple[Tensor, list[Tensor]]:
    """Standard cells along a sequence, as one op. Each state is [cells, batch, size]."""
    first = cells[0]
    outputs, _, *states = _C_ops.rnn(
        inputs if time_major else inputs.transpose([1, 0, 2]), states, _weight_list(cells),
        sequence_length, None, dropout, directions == 2, first.input_size, first.hidden_size,
        len(cells) // directions, first._mode, 0, not dropout,
    )  # fmt: skip
    return outputs if time_major else outputs.transpose([1, 0, 2]), states


def _captured_loop(
    take_step: Callable[..., Any], inputs: Any, states: Any, time: int, count: Tensor, reverse: bool
) -> tuple[Any, Any]:
    """The steps as a loop of a program, which leaves their count free."""

    def step_after(done: Any, states: Any) -> tuple[Any, Any]:
        t = count - 1 - done if reverse else done
        return take_step(t, map_structure(lambda x: x[:, t] if time else x[t], inputs), states)

    def turn(done: Tensor, states: Any) -> tuple[Tensor, Any]:
        outputs, states = step_after(done, states)
        for array, output in zip(arrays, flatten(outputs), strict=True):
            array.append(output)
        return done + 1, states

    # The first step tells how many outputs there are.
    first, states = step_after(0, states)
    arrays = [proa.tensor.create_array(y.dtype, [y]) for y in flatten(first)]
    _, states = proa.static.nn.while_loop(lambda done, _: done < count, turn, [1, states])
    stacks = [proa.stack(array, time) for array in arrays]
    return pack_sequence_as(first, [y.flip(time) if reverse else y for y in stacks]), states


def _unroll(
    cell: Any,
    inputs: Any,
    states: Any,
    sequence_length: Tensor | None,
    time_major: bool,
    is_reverse: bool,
    kwargs: dict[str, Any],
) -> tuple[Any, Any]:
    time = 0 if time_major else 1
    if states is None:
        states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1 - time)
    if _is_unaltered(cell) and sequence_length is None and not kwargs:
        stacks = [each.unsqueeze(0) for each in flatten(states)]
        inputs = inputs.flip(time) if is_reverse else inputs
        stacked, stacks = _run_cells([cell], inputs, stacks, time_major)
        last = tuple(each.squeeze(0) for each in stacks)
        return stacked.flip(time) if is_reverse else stacked, last if len(last) > 1 else last[0]

    first = flatten(inputs)[0]
    count = size_of(first, time)
    running = None if sequence_length is None else _within(sequence_length, first, time_major)

    def take_step(t: Any, given: Any, states: Any) -> tuple[Any, Any]:
        output, new_states = cell(given, states, **kwargs)
        if running is not None:
            new_states = map_structure(partial(_choose, running[t]), new_states, states)
        return output, new_states

    if isinstance(count, Tensor):
        return _captured_loop(take_step, inputs, states, time, count, is_reverse)
    if count == 0:  # One step on zeros tells the outputs' shapes.
        outputs, _ = cell(map_structure(lambda x: x.sum(time), inputs), states, **kwargs)
        return map_structure(lambda y: y.unsqueeze(time).slice([time], [0], [0]), outputs), states

    # Indexing step by step would give each step a gradient as large as the whole sequence.
    steps: Sequence[Any]
    if isinstance(inputs, Tensor):
        steps = inputs.unbind(time)
    else:
        columns = zip(*(each.unbind(time) for each in flatten(inputs)), strict=True)
        steps = [pack_sequence_as(inputs, column) for column in columns]

    outputs = [None] * count
    for t in reversed(range(count)) if is_reverse else range(count):
        outputs[t], states = take_step(t, steps[t], states)
    return map_structure(lambda *each: proa.stack(each, time), *outputs), states


@settings
class RNN(Layer):
    """Runs a cell along a sequence, and returns (all outputs, the last states).

    Past its `sequence_length`, a sequence keeps its states.
    """

    cell: Layer
    is_reverse: bool = False
    time_major: bool = False

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        return _unroll(
            self.cell,
            inputs,
            initial_states,
            sequence_length,
            self.time_major,
            self.is_reverse,
            kwargs,
        )


class BiRNN(Layer):
    """Runs one cell forwards and one backwards. Outputs are joined, and states come in pairs."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        if cell_bw.input_size != cell_fw.input_size:
            raise refusal(self, "cell_bw's input_size", str(cell_fw.input_size), cell_bw.input_size)
        self.cell_fw = cell_fw
        self.cell_bw = cell_bw
        self.time_major = time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Tensor | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        states_fw, states_bw = (None, None) if initial_states is None else initial_states
        shared = sequence_length, self.time_major
        outputs_fw, states_fw = _unroll(self.cell_fw, inputs, states_fw, *shared, False, kwargs)
        outputs_bw, states_bw = _unroll(self.cell_bw, inputs, states_bw, *shared, True, kwargs)
        outputs = map_structure(lambda *both: proa.concat(both, -1), outputs_fw, outputs_bw)
        return outputs, (states_fw, states_bw)


class RNNBase(LayerList):
    """A stack of RNNs or BiRNNs, with dropout between them.

    Each state is [layers * directions, batch, size]. Outputs past `sequence_length` are zero.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        proj_size: int = 0,
    ) -> None:
        super().__init__()
        cell_types: dict[str, Callable[..., Layer]] = {
            "LSTM": partial(LSTMCell, proj_size=proj_size),
            "GRU": GRUCell,
            "RNN_TANH": partial(SimpleRNNCell, activation="tanh"),
            "RNN_RELU": partial(SimpleRNNCell, activation="relu"),
        }
        check_choice(self, "mode", mode, cell_types)
        check_choice(self, "direction", direction, ("forward", "bidirect", "bidirectional"))
        check_positive(self, num_layers=num_layers)
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.num_directions = 1 if direction == "forward" else 2
        self.time_major = time_major
        self.dropout = dropout
        self.proj_size = proj_size
        self.state_components = 2 if mode == "LSTM" else 1

        attrs = {
            "weight_ih_attr": weight_ih_attr,
            "weight_hh_attr": weight_hh_attr,
            "bias_ih_attr": bias_ih_attr,
            "bias_hh_attr": bias_hh_attr,
        }
        names = [name.removesuffix("_attr") for name, attr in attrs.items() if attr is not False]
        for level in range(num_layers):
            width = self.num_directions * (proj_size or hidden_size) if level else input_size
            cells = [
                cell_types[mode](width, hidden_size, **attrs) for _ in range(self.num_directions)
            ]
            if self.num_directions == 1:
                self.append(RNN(cells[0], False, time_major))
            else:
                self.append(BiRNN(cells[0], cells[1], time_major))
            # Checkpoints list each weight under a flat name as well.
            for cell, suffix in zip(cells, ("", "_reverse"), strict=False):
                for name in names:
                    self.add_parameter(f"{name}_l{level}{suffix}", getattr(cell, name))

    def flatten_parameters(self) -> None:
        """A hint for cuDNN. Kernels here read each weight where it is."""

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        check_rank(self, inputs, 3)
        cells = [cell for level in self for cell in level.children()]
        if initial_states is None:
            batch = size_of(inputs, 1 if self.time_major else 0)
            sizes = flatten(cells[0].state_shape)
            states = [
                proa.zeros([len(cells), batch, size], inputs.dtype, device=inputs.place)
                for size in sizes
            ]
        else:
            states = flatten(initial_states)
        if [each.shape[:1] for each in states] != [[len(cells)]] * self.state_components:
            expected = f"{self.state_components} of shape [{len(cells)}, batch, size]"
            raise refusal(self, "initial_states", expected, [list(each.shape) for each in states])
        dropout = self.dropout if self.training else 0.0
        outputs, states = _run_cells(
            cells, inputs, states, self.time_major, sequence_length, self.num_directions, dropout
        )
        return outputs, tuple(states) if len(states) > 1 else states[0]

    def extra_repr(self) -> str:
        usual = {"num_layers": 1, "time_major": False, "dropout": 0}
        unusual = [f", {k}={getattr(self, k)}" for k in usual if getattr(self, k) != usual[k]]
        return f"{self.input_size}, {self.hidden_size}{''.join(unusual)}"


class SimpleRNN(RNNBase):
    """A stack of SimpleRNNCells."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        check_choice(self, "activation", activation, ("tanh", "relu"))
        super().__init__(
            f"RNN_{activation.upper()}", input_size, hidden_size, num_layers, direction, time_major,
            dropout, weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr,
        )  # fmt: skip
        self.activation = activation


class LSTM(RNNBase):
    """A stack of LSTMCells. Its states are (h, c).

    >>> outputs, (hidden, cell) = nn.LSTM(8, 16, direction="bidirect")(paddle.ones([4, 10, 8]))
    >>> outputs.shape, hidden.shape
    (paddle.Size([4, 10, 32]), paddle.Size([2, 4, 16]))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(
            "LSTM", input_size, hidden_size, num_layers, direction, time_major, dropout,
            weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr, proj_size,
        )  # fmt: skip


class GRU(RNNBase):
    """A stack of GRUCells."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: AttrLike = None,
        weight_hh_attr: AttrLike = None,
        bias_ih_attr: AttrLike = None,
        bias_hh_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            "GRU", input_size, hidden_size, num_layers, direction, time_major, dropout,
            weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr,
        )  # fmt: skip

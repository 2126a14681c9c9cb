"""Decoding a sequence step by step, and beam search."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import proa
from proa import Tensor
from proa.nn import functional as F
from proa.utils.nest import flatten, map_structure, pack_sequence_as

__all__ = ["BeamSearchDecoder", "Decoder", "dynamic_decode"]

# The logarithm of no chance. It is finite, so that it can be added to.
_NEVER = -1e9


class Decoder:
    """What `dynamic_decode` runs. Inputs, states and outputs are nests of tensors."""

    def initialize(self, inits: Any) -> tuple[Any, Any, Tensor]:
        """The first inputs and states, and which sequences are finished."""
        raise NotImplementedError

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, the next states and inputs, and which sequences are finished."""
        raise NotImplementedError

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        """The last word on the outputs, which have the steps first, and on the states."""
        return outputs, final_states

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` remembers what has finished, as it must if it reorders the sequences."""
        return False


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` likeliest sequences of a recurrent cell."""

    class OutputWrapper(NamedTuple):
        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Callable[..., Any],
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Tensor], Any] | None = None,
        output_fn: Callable[[Any], Tensor] | None = None,
    ) -> None:
        self.cell = cell
        self.start_token = start_token
        self.end_token = end_token
        self.beam_size = beam_size
        self.embedding_fn = embedding_fn
        self.output_fn = output_fn

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """Each item of a batch, once for each beam."""
        return x.repeat_interleave(beam_size, 0)

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        return x.unflatten(0, [-1, self.beam_size])

    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1)

    def _expand_to_beam_size(self, x: Tensor) -> Tensor:
        return x.unsqueeze(1).repeat_interleave(self.beam_size, 1)

    def _embedded(self, ids: Tensor) -> Any:
        return ids if self.embedding_fn is None else self.embedding_fn(ids)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, StateWrapper, Tensor]:
        states = map_structure(self._expand_to_beam_size, initial_cell_states)
        first = flatten(states)[0]
        zeros = proa.zeros_like(first[(slice(None),) * 2 + (0,) * (first.ndim - 2)], "int64")
        # All beams start alike, so only the first may grow.
        log_probs = ((zeros + 1).cumsum(1) > 1).astype(proa.get_default_dtype()) * _NEVER
        state = self.StateWrapper(states, log_probs, zeros != 0, zeros)
        return self._embedded(zeros + self.start_token), state, state.finished

    def _beam_search_step(
        self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: StateWrapper
    ) -> tuple[OutputWrapper, StateWrapper]:
        words = logits.shape[-1]
        ended = proa.full_like(logits, _NEVER)
        ended[..., self.end_token] = 0
        gains = proa.where(beam_state.finished.unsqueeze(2), ended, F.log_softmax(logits))
        scores, best = (gains + beam_state.log_probs.unsqueeze(2)).flatten(1).topk(self.beam_size)
        parents, ids = best // words, best % words

        def inherited(x: Tensor) -> Tensor:
            return x.take_along_axis(parents[(...,) + (None,) * (x.ndim - 2)], 1)

        finished = inherited(beam_state.finished)
        return self.OutputWrapper(scores, ids, parents), self.StateWrapper(
            map_structure(inherited, next_cell_states),
            scores,
            finished | (ids == self.end_token),
            inherited(beam_state.lengths) + (~finished).astype("int64"),
        )

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, ...]:
        merged = map_structure(self._merge_batch_beams, (inputs, states.cell_states))
        logits, cell_states = map_structure(self._split_batch_beams, self.cell(*merged, **kwargs))
        if self.output_fn is not None:
            logits = self.output_fn(logits)
        outputs, states = self._beam_search_step(time, logits, cell_states, states)
        return outputs, states, self._embedded(outputs.predicted_ids), states.finished

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        return F.gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states

    @property
    def tracks_own_finished(self) -> bool:
        return True


def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Steps `decoder` until all is finished, or `max_step_num` + 1 times.

    Returns its outputs, its last states, and with `return_length` the lengths. `impute_finished`
    keeps the states of what has finished as they are.
    """

    def advance(time: Tensor, inputs: Any, states: Any, done: Tensor, lengths: Tensor) -> Any:
        outputs, after, inputs, now_done = decoder.step(time, inputs, states, **kwargs)
        if decoder.tracks_own_finished:
            return outputs, [time + 1, inputs, after, now_done, getattr(after, "lengths", lengths)]
        done = done | now_done

        def held(old: Tensor, new: Tensor) -> Tensor:
            return proa.where(done[(...,) + (None,) * (new.ndim - done.ndim)], old, new)

        after = map_structure(held, states, after) if impute_finished else after
        return outputs, [time + 1, inputs, after, done, lengths + (~done).astype("int64")]

    def goes_on(time: Tensor, inputs: Any, states: Any, done: Tensor, lengths: Tensor) -> Tensor:
        return ~done.all() if max_step_num is None else ~done.all() & (time[0] <= max_step_num)

    def turn(*state: Any) -> Any:
        outputs, following = advance(*state)
        for steps, output in zip(histories, flatten(outputs), strict=True):
            steps.append(output)
        return following

    inputs, states, done = decoder.initialize(inits)
    lengths = proa.zeros_like(done, "int64")
    first, state = advance(lengths.sum().reshape([1]), inputs, states, done, lengths)
    histories = [proa.tensor.create_array(x.dtype, [x]) for x in flatten(first)]
    _, _, states, _, lengths = proa.static.nn.while_loop(goes_on, turn, state, is_test)
    outputs = pack_sequence_as(first, [proa.stack(steps) for steps in histories])
    outputs, states = decoder.finalize(outputs, states, lengths)
    if not output_time_major:
        outputs = map_structure(lambda x: x.swapaxes(0, 1), outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)

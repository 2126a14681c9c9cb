"""Steps of the tape whose forward and backward are written in Python."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable
from typing import Any

from proa import _core
from proa._core import Tensor
from proa.autograd.mode import no_grad
from proa.framework.settings import casting


class PyLayerContext:
    """Carries what `forward` leaves for `backward`, in these methods or as attributes."""

    _saved: tuple[Any, ...] = ()
    _constants: tuple[Tensor, ...] = ()
    materialize_grads = grad_in_dtype_consistent = True

    def save_for_backward(self, *tensors: Any) -> None:
        """Keeps tensors with the values that they have when `forward` returns."""
        self._saved = tensors

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return self._saved

    saved_tensors = property(saved_tensor)

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """These results will need no gradient."""
        self._constants = args

    def mark_not_inplace(self, *args: Tensor) -> None:
        """These inputs, if they are returned, become new tensors. Every result does so anyway."""

    def set_grad_in_dtype_consistent(self, flag: bool) -> None:
        """With False, `backward` gets another layer's gradients in the dtype that it returned."""
        self.grad_in_dtype_consistent = flag

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros, or else None, for a result that has no gradient."""
        self.materialize_grads = value


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _tensors_in(values: Iterable[Any]) -> list[Tensor]:
    """The tensors among the values, and in those that are lists."""
    return [item for value in values for item in _items(value) if isinstance(item, Tensor)]


def _replace_tensors(values: Iterable[Any], tensors: Iterable[Any]) -> list[Any]:
    """The values, with the next of `tensors` for each one that `_tensors_in` finds."""
    supply = iter(tensors)

    def replace(item: Any) -> Any:
        return next(supply) if isinstance(item, Tensor) else item

    return [
        type(value)(map(replace, value)) if type(value) in (list, tuple) else replace(value)
        for value in values
    ]


class _Backward:
    """Calls a layer's `backward` for the tape, which knows only flat lists of tensors."""

    def __init__(
        self, layer: type[PyLayer], context: PyLayerContext, inputs: list[Any], outputs: list[Any]
    ) -> None:
        self.layer = layer
        self.context = context
        self.counts = [count for value in inputs if (count := len(_tensors_in([value])))]
        self.saved = self._outline(context._saved)
        results = set(map(id, _tensors_in(outputs)))
        self.originals = [
            None if id(x) in results else weakref.ref(x) for x in _tensors_in(context._saved)
        ]
        self.outputs = self._outline(value for value in outputs if _tensors_in([value]))

    @staticmethod
    def _outline(values: Iterable[Any]) -> list[Any]:
        """The values, with zeros that take no memory in place of the tensors."""
        values = list(values)
        return _replace_tensors(
            values, (_core.zeros(x.shape, x.dtype, _core.device_of(x)) for x in _tensors_in(values))
        )

    def __call__(self, saved: list[Tensor], gradients: list[Tensor | None]) -> list[Tensor | None]:
        if self.context.materialize_grads:
            pairs = zip(gradients, _tensors_in(self.outputs), strict=True)
            gradients = [zeros.clone() if given is None else given for given, zeros in pairs]
        # What nothing has written to comes back as the object that it was, attributes and all.
        for index, reference in enumerate(self.originals):
            original = reference() if reference else None
            if original is not None and _core.is_snapshot_of(saved[index], original):
                saved[index] = original
        self.context._saved = tuple(_replace_tensors(self.saved, saved))
        try:
            returned = self.layer.backward(self.context, *_replace_tensors(self.outputs, gradients))
        finally:
            self.context._saved = ()
        return self._flattened(returned)

    def _flattened(self, returned: Any) -> list[Tensor | None]:
        values = _items(returned)
        flat = [item for value in values for item in _items(value)]
        if len(flat) != sum(self.counts) and len(values) == len(self.counts):
            pairs = zip(values, self.counts, strict=True)
            flat = [
                x for value, n in pairs for x in ([None] * n if value is None else _items(value))
            ]
        if len(flat) != sum(self.counts):
            raise ValueError(
                f"{self.layer.__name__}.backward must return one gradient for each of the "
                f"{sum(self.counts)} tensors that forward took, got {len(flat)}"
            )
        return flat


class PyLayer:
    """Subclass it with static `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply`.

    `backward` takes a gradient for each tensor that `forward` returned, and returns one for each
    tensor that `forward` took.

    >>> class StraightThrough(paddle.autograd.PyLayer):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         return x.round()
    ...
    ...     @staticmethod
    ...     def backward(ctx, gradient):
    ...         return gradient
    >>> x = paddle.to_tensor(0.7, stop_gradient=False)
    >>> StraightThrough.apply(x).backward()
    >>> x.grad.item()
    1.0
    """

    @staticmethod
    def forward(ctx: PyLayerContext, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a PyLayer must define forward")

    @staticmethod
    def backward(ctx: PyLayerContext, *args: Any) -> Any:
        raise NotImplementedError("a PyLayer must define backward")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward` without recording it, and puts `backward` on the tape in its place."""
        context = PyLayerContext()
        if (graph := _core.open_graph()) is not None:
            return cls._captured(graph, context, args, kwargs)
        with no_grad():
            returned = cls.forward(context, *args, **kwargs)
        inputs, outputs = [*args, *kwargs.values()], _items(returned)
        sources, results = _tensors_in(inputs), _tensors_in(outputs)
        if not results:
            raise ValueError(f"{cls.__name__}.forward must return a tensor, got {returned!r}")
        if not _core.grad_enabled() or all(x.stop_gradient for x in sources):
            return returned
        recorded = _core.record_layer(
            _Backward(cls, context, inputs, outputs),
            sources,
            results,
            [all(x is not constant for constant in context._constants) for x in results],
            _tensors_in(context._saved),
            not context.grad_in_dtype_consistent,
        )
        context._saved = context._constants = ()
        outputs = _replace_tensors(outputs, recorded)
        if isinstance(returned, Tensor):
            return outputs[0]
        return outputs if isinstance(returned, list) else tuple(outputs)

    @classmethod
    def _captured(
        cls, graph: Any, context: PyLayerContext, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """A program calls `apply` when it runs. A file gets the ops of `forward`."""
        forward = functools.partial(graph.converted(cls.forward), context, *args, **kwargs)
        if graph.for_export:
            return forward()
        returned, _ = graph.block(forward)
        inputs = [*args, *kwargs.values()]
        sources = _tensors_in(inputs)
        stops = not _core.grad_enabled() or all(x.stop_gradient for x in sources)
        results = [graph.like(x, stops) for x in _tensors_in(_items(returned))]

        @casting(_core.autocast())
        def apply(given: list[Tensor]) -> list[Tensor]:
            values = _replace_tensors(inputs, given)
            named = dict(zip(kwargs, values[len(args) :], strict=True))
            return _tensors_in(_items(cls.apply(*values[: len(args)], **named)))

        graph.call(cls.__name__, apply, sources, results)
        outputs = _replace_tensors(_items(returned), results)
        return outputs[0] if isinstance(returned, Tensor) else type(returned)(outputs)

"""The base classes of distributions, and what their formulas share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import proa
from proa import Tensor
from proa._types import COMPLEXES, FLOATS, dtype_name, find_dtype

Shape = Sequence[int]
#: A tensor, an array, a number or a list of numbers.
Data = Any


def as_tensors(*given: Data) -> list[Tensor]:
    """Floats, with the dtype and the device of the first that has them. Tensors stay themselves."""
    ranked = sorted(given, key=lambda x: not isinstance(x, Tensor))
    dtypes = [find_dtype(getattr(x, "dtype", None)) for x in ranked]
    dtype = next((each for each in dtypes if each in FLOATS), proa.get_default_dtype())
    place = ranked[0].place if isinstance(ranked[0], Tensor) else None

    def convert(x: Data) -> Tensor:
        if isinstance(x, Tensor):
            return x if x.dtype in FLOATS | COMPLEXES else x.astype(dtype)
        is_complex = not isinstance(x, float | int) and proa.to_tensor(x).is_complex()
        return proa.to_tensor(x, None if is_complex else dtype, place)

    return [convert(x) for x in given]


def repeated(x: Tensor, shape: Shape) -> Tensor:
    """`x` once for each sample. It reads no size of `x`, since a program may not know them."""
    return x.expand([*shape, *[-1] * x.ndim]) if len(shape) else x


def open_uniform(like: Tensor) -> Tensor:
    """Uniform numbers that are neither 0 nor 1."""
    return proa.rand_like(like).clip(min=proa.finfo(like.dtype).eps / 4)


def sum_last(x: Tensor, count: int) -> Tensor:
    return x.sum(list(range(-count, 0))) if count > 0 else x


def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """x * log(y), which is 0 where both are."""
    return x * proa.where((x == 0) & (y == 0), 1.0, y).log()


def check_type(owner: object, name: str, value: object, wanted: type) -> None:
    if not isinstance(value, wanted):
        raise TypeError(
            f"{type(owner).__name__}: {name} must be a {wanted.__name__}, "
            f"got {type(value).__name__}"
        )


def require(owner: object, holds: object, message: str) -> None:
    if not holds:
        raise ValueError(f"{type(owner).__name__}: {message}")


def check_positive(owner: object, **parameters: Tensor) -> None:
    """A program has no values to check."""
    for name, x in parameters.items():
        if proa.in_dynamic_mode() and not (x > 0).all():
            require(owner, False, f"{name} must be positive, got {x.min().item()}")


class Distribution:
    """A batch of distributions. A sample's shape is the one asked for, the batch's, the event's."""

    #: A parameter of some distributions, and a method of others.
    probs: Any

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)
        super().__init__()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    def sample(self, shape: Shape = ()) -> Tensor:
        """Draws, with no gradient."""
        with proa.no_grad():
            return self.rsample(shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        """Draws that pass gradients to the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of `prob`."""
        raise self._lacks("log_prob")

    def prob(self, value: Tensor) -> Tensor:
        """The density at `value`, or its probability if the distribution is discrete."""
        return self.log_prob(value).exp()

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._lacks("entropy")

    def kl_divergence(self, other: Distribution) -> Tensor:
        """KL(self || other), for another of the same family."""
        family = next(cls for cls in type(self).__mro__ if "_kl" in vars(cls))
        check_type(self, "other", other, family)
        return self._kl(other)

    def _kl(self, other: Any) -> Tensor:
        raise self._lacks("kl_divergence")

    def _lacks(self, what: str) -> Exception:
        return NotImplementedError(f"{type(self).__name__} does not define {what}")

    def _extend_shape(self, sample_shape: Shape) -> tuple[int, ...]:
        return (*sample_shape, *self._batch_shape, *self._event_shape)

    def _bind(self, *given: Data, event_rank: int = 0) -> list[Tensor]:
        """The parameters as tensors of one shape, which gives the batch's and the event's."""
        tensors = as_tensors(*given)
        whole = proa.broadcast_tensors([x.astype(tensors[0].dtype) for x in tensors])[0]
        # One that has the shape stays itself, so that a distribution follows its training.
        eager = proa.in_dynamic_mode()
        tensors = [x if eager and x.shape == whole.shape else x.expand_as(whole) for x in tensors]
        first = self._first = tensors[0]
        split = first.ndim - event_rank
        require(self, split >= 0, "the parameter must have at least 1 axis, got shape []")
        self.dtype = dtype_name(first.dtype)
        Distribution.__init__(self, first.shape[:split], first.shape[split:])
        return tensors

    def _value(self, value: Data) -> Tensor:
        """`value` in the parameters' dtype."""
        return as_tensors(self._first, value)[1].astype(self._first.dtype)


class ExponentialFamily(Distribution):
    """A density of exp(natural parameters . statistics - log normalizer + carrier measure).

    A subclass that gives the three terms below has an entropy and a KL divergence.
    """

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        raise self._lacks("_natural_parameters")

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Data:
        raise self._lacks("_mean_carrier_measure")

    def entropy(self) -> Tensor:
        return self._cross_entropy(self) - self._mean_carrier_measure

    def _cross_entropy(self, other: ExponentialFamily) -> Tensor:
        """The mean of -log(other), less the carrier. The statistics' means are the slopes."""
        with proa.enable_grad():
            own = [x.clone() for x in self._natural_parameters]
            for x in own:
                x.stop_gradient = False
            means = proa.grad(self._log_normalizer(*own).sum(), own, create_graph=True)
        natural = other._natural_parameters
        terms = (
            sum_last(x * m, len(self.event_shape)) for x, m in zip(natural, means, strict=True)
        )
        return other._log_normalizer(*natural) - sum(terms)

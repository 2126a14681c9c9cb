"""Windows. Each takes the places 0 to n - 1 of a symmetric one, for n of 2 or more."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import proa
from proa import Tensor


def _centred(n: Tensor) -> Tensor:
    return n - (len(n) - 1) / 2


def _reach(n: Tensor) -> Tensor:
    """1 at both ends, and 0 in the middle."""
    return _centred(n).abs() / ((len(n) - 1) / 2)


def _cosines(phase: Tensor, weights: Sequence[float]) -> Tensor:
    return proa.add_n([weight * (k * math.pi * phase).cos() for k, weight in enumerate(weights)])


def _bohman(n: Tensor) -> Tensor:
    angle = math.pi * (1 - _reach(n))
    return (angle.sin() - angle * angle.cos()) / math.pi


def _kaiser(n: Tensor, beta: float) -> Tensor:
    return (beta * (1 - _reach(n) ** 2).clip(min=0).sqrt()).i0() / proa.full_like(n, beta).i0()


def _tukey(n: Tensor, alpha: float = 0.5) -> Tensor:
    if alpha <= 0:
        return proa.ones_like(n)
    return (1 - (math.pi * ((1 - _reach(n)) / min(alpha, 1)).clip(max=1)).cos()) / 2


def _exponential(n: Tensor, center: float | None = None, tau: float = 1.0) -> Tensor:
    return (-(_centred(n) if center is None else n - center).abs() / tau).exp()


def _taylor(n: Tensor, nbar: int = 4, sll: float = 30, norm: bool = True) -> Tensor:
    """The first `nbar` - 1 zeros of its spectrum hold the side lobes `sll` decibels down."""
    level, lobes = (math.acosh(10 ** (sll / 20)) / math.pi) ** 2, range(1, nbar)
    zeros = [nbar**2 * (level + (k - 0.5) ** 2) / (level + (nbar - 0.5) ** 2) for k in lobes]
    weights = [1.0] + [
        (-1) ** (m + 1)
        * math.prod(1 - m * m / zero for zero in zeros)
        / math.prod(1 - m * m / (k * k) for k in lobes if k != m)
        for m in lobes
    ]
    return _cosines(2 * _centred(n) / len(n), weights) / (sum(weights) if norm else 1)


_WINDOWS: dict[str, Callable[..., Tensor]] = {
    "bartlett": lambda n: 1 - _reach(n),
    "blackman": lambda n: _cosines(_reach(n), [0.42, 0.5, 0.08]),
    "bohman": _bohman,
    "cosine": lambda n: (math.pi * _centred(n) / len(n)).cos(),
    "exponential": _exponential,
    "gaussian": lambda n, std: (-((_centred(n) / std) ** 2) / 2).exp(),
    "general_cosine": lambda n, a: _cosines(_reach(n), a),
    "general_gaussian": lambda n, p, sig: (-((_centred(n) / sig).abs() ** (2 * p)) / 2).exp(),
    "general_hamming": lambda n, alpha: _cosines(_reach(n), [alpha, 1 - alpha]),
    "hamming": lambda n: _cosines(_reach(n), [0.54, 0.46]),
    "hann": lambda n: _cosines(_reach(n), [0.5, 0.5]),
    "kaiser": _kaiser,
    "nuttall": lambda n: _cosines(_reach(n), [0.3635819, 0.4891775, 0.1365995, 0.0106411]),
    "taylor": _taylor,
    "triang": lambda n: 1 - _centred(n).abs() / ((len(n) + 1) // 2),
    "tukey": _tukey,
}


def get_window(
    window: str | tuple[Any, ...], win_length: int, fftbins: bool = True, dtype: Any = "float64"
) -> Tensor:
    """A window, by SciPy's name or by a tuple of that and its parameters. `fftbins` is periodic."""
    name, *parameters = window if isinstance(window, tuple) else (window,)
    if name not in list(_WINDOWS):
        raise ValueError(f"get_window: window must be one of {', '.join(_WINDOWS)}, got {name!r}")
    if not parameters and name.startswith(("exponential", "gaussian", "general", "kaiser")):
        raise ValueError(f"get_window: {name!r} needs parameters; pass a tuple")
    if win_length < 0 or win_length % 1:
        raise ValueError(f"get_window: win_length must be a count, got {win_length}")
    length = int(win_length)
    if length <= 1:
        return proa.ones([length], dtype)
    places = proa.arange(length + bool(fftbins), dtype="float64")
    return _WINDOWS[name](places, *parameters)[:length].astype(dtype)

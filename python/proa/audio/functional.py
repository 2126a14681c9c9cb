"""Scales of pitch and loudness, and the matrices of spectral features."""

from __future__ import annotations

import math
from typing import Any

import proa
from proa import Tensor
from proa.audio.window import get_window
from proa.nn import functional as F

__all__ = [
    "compute_fbank_matrix",
    "create_dct",
    "fft_frequencies",
    "get_window",
    "hz_to_mel",
    "mel_frequencies",
    "mel_to_hz",
    "power_to_db",
]

# Slaney's scale is linear up to a knee, and then has 27 mels to a factor of 6.4.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, math.log(6.4) / 27
_HTK_MELS = 2595 / math.log(10)


def _at_most(x: Any, limit: float) -> Any:
    return x.clip(max=limit) if isinstance(x, Tensor) else min(x, limit)


def hz_to_mel(freq: Any, htk: bool = False) -> Any:
    """A number or a tensor, on Slaney's scale or on HTK's."""
    log: Any = proa.log1p if isinstance(freq, Tensor) else math.log1p
    if htk:
        return _HTK_MELS * log(freq / 700)
    low = _at_most(freq, _KNEE_HZ)
    return low * (_KNEE_MEL / _KNEE_HZ) + log((freq - low) / _KNEE_HZ) / _LOG_STEP


def mel_to_hz(mel: Any, htk: bool = False) -> Any:
    """The inverse of `hz_to_mel`."""
    if htk:
        return 700 * (math.e ** (mel / _HTK_MELS) - 1)
    low = _at_most(mel, _KNEE_MEL)
    return low * (_KNEE_HZ / _KNEE_MEL) * math.e ** ((mel - low) * _LOG_STEP)


def mel_frequencies(
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float = 11025.0,
    htk: bool = False,
    dtype: Any = "float32",
) -> Tensor:
    """Frequencies that are evenly spaced in mels."""
    mels = proa.linspace(hz_to_mel(f_min, htk), hz_to_mel(f_max, htk), n_mels, "float64")
    return mel_to_hz(mels, htk).astype(dtype)


def fft_frequencies(sr: float, n_fft: int, dtype: Any = "float32") -> Tensor:
    """`n_fft` // 2 + 1 frequencies, from 0 to half of the sample rate."""
    return proa.linspace(0, sr / 2, n_fft // 2 + 1, dtype)


def compute_fbank_matrix(
    sr: float,
    n_fft: int,
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float | None = None,
    htk: bool = False,
    norm: str | float | None = "slaney",
    dtype: Any = "float32",
) -> Tensor:
    """A triangle for each mel band. "slaney" gives each an area of 1; p, a p-norm of 1."""
    corners = mel_frequencies(n_mels + 2, f_min, sr / 2 if f_max is None else f_max, htk, "float64")
    low, peak, high = corners[:-2, None], corners[1:-1, None], corners[2:, None]
    hz = fft_frequencies(sr, n_fft, "float64")
    weights = proa.minimum((hz - low) / (peak - low), (high - hz) / (high - peak)).clip(min=0)
    if norm == "slaney":
        weights = weights * 2 / (high - low)
    elif isinstance(norm, str):
        raise ValueError(
            f"compute_fbank_matrix: norm must be 'slaney', a number or None, got {norm!r}"
        )
    elif norm is not None:
        weights = F.normalize(weights, norm, -1)
    return weights.astype(dtype)


def power_to_db(
    spect: Tensor, ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0
) -> Tensor:
    """Decibels over `ref_value`. Powers are raised to `amin`, and to `top_db` under the largest."""
    if amin <= 0 or ref_value <= 0 or (top_db or 0) < 0:
        raise ValueError(
            "power_to_db: amin and ref_value must be positive, and top_db not negative, "
            f"got {amin}, {ref_value} and {top_db}"
        )
    levels = 10 * (spect.clip(min=amin).log10() - math.log10(max(ref_value, amin)))
    return levels if top_db is None else proa.maximum(levels, levels.max() - top_db)


def create_dct(
    n_mfcc: int, n_mels: int, norm: str | None = "ortho", dtype: Any = "float32"
) -> Tensor:
    """The first columns of the matrix of the DCT-II, as [n_mels, n_mfcc]."""
    if norm not in (None, "ortho"):
        raise ValueError(f"create_dct: norm must be 'ortho' or None, got {norm!r}")
    if n_mfcc < 0 or n_mels <= 0:
        raise ValueError(f"create_dct: n_mfcc and n_mels must be counts, got {n_mfcc} and {n_mels}")
    band, order = proa.arange(n_mels, dtype="float64"), proa.arange(n_mfcc, dtype="float64")
    scale = ((order.sign() + 1) / n_mels).sqrt() if norm else 2
    return ((math.pi / n_mels * (band[:, None] + 0.5) * order).cos() * scale).astype(dtype)

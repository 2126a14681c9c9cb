"""Frames, short-time Fourier transforms, and the best path through tags."""

import itertools

import numpy as np
from harness import COMPLEX, FLOATS, WIDE_FLOATS, Case, Op, Raises, T


def frame(x, frame_length, hop_length, axis=-1):
    starts = range(0, x.shape[axis] - frame_length + 1, hop_length)
    return np.stack([x.take(range(s, s + frame_length), axis) for s in starts], axis)


def overlap_add(x, hop_length, axis=-1):
    frames = x if axis == 0 else x.T
    out = np.zeros(((len(frames) - 1) * hop_length + frames.shape[1], *frames.shape[2:]), x.dtype)
    for i, piece in enumerate(frames):
        out[i * hop_length :][: len(piece)] += piece
    return out if axis == 0 else out.T


def column(window, length, n_fft):
    window = np.ones(length or n_fft) if window is None else window
    slack = n_fft - len(window)
    return np.pad(window, (slack // 2, slack - slack // 2))[:, None]


def stft(
    x,
    n_fft,
    hop=None,
    length=None,
    window=None,
    center=True,
    mode="reflect",
    ortho=False,
    onesided=None,
):
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(n_fft // 2 * center,) * 2], mode)
    frames = frame(padded, n_fft, hop or n_fft // 4) * column(window, length, n_fft)
    transform = np.fft.fft if onesided is False or np.iscomplexobj(frames) else np.fft.rfft
    return transform(frames, axis=-2, norm="ortho" if ortho else None)


def istft(
    x,
    n_fft,
    hop,
    size=None,
    window=None,
    center=True,
    ortho=False,
    onesided=True,
    length=None,
    whole=False,
):
    weights, margin = column(window, size, n_fft), n_fft // 2 * center
    frames = (np.fft.ifft if whole else np.fft.irfft)(x, n_fft, -2, "ortho" if ortho else None)
    out = overlap_add(frames * weights, hop)
    kept = slice(margin, margin + length if length else out.shape[-1] - margin)
    return out[..., kept] / overlap_add(np.tile(weights**2, x.shape[-1]), hop)[kept]


def viterbi_decode(potentials, moves, lengths, edges=True):
    def score(steps, tags):
        inner = sum(steps[range(len(tags)), tags]) + sum(moves[tags[:-1], tags[1:]])
        return inner + edges * (moves[-1, tags[0]] + moves[-2, tags[-1]])

    best = [
        max((score(steps, tags), tags) for tags in itertools.product(range(len(moves)), repeat=n))
        for steps, n in zip(potentials, lengths, strict=True)
    ]
    paths = [tags + (0,) * (max(lengths) - len(tags)) for _, tags in best]
    return np.array([worth for worth, _ in best]), np.array(paths)


ROWS = [
    Op(
        "signal.frame",
        frame,
        [Case(T(2, 9), 4, 2), Case(T(8, 2, 3), 3, 4, 0), Case(T(7), 3, 2, 0)],
        [Raises(ValueError, "1 to 3 samples", Case(T(3), 4, 1))],
        (*WIDE_FLOATS, "int64", "complex64"),
    ),
    Op(
        "signal.overlap_add",
        overlap_add,
        [Case(T(2, 4, 3), 2), Case(T(3, 2, 4, 2), 3, 0)],
        [Raises(ValueError, "0 or -1", Case(T(3, 3), 1, 1))],
        (*FLOATS, "int64", "complex64"),
    ),
    Op(
        "signal.stft",
        stft,
        [
            Case(T(2, 11), 8),
            Case(T(9), 5, 2, 4, T(4), True, "constant", True, False),
            Case(T(9), 4, 3, None, None, False),
        ],
        [Raises(ValueError, "window must have shape", Case(T(9), 4, 2, 3, T(4)))],
        (*WIDE_FLOATS, "complex64"),
        grad=1,
    ),
    Op(
        "signal.istft",
        istft,
        [
            Case(T(2, 3, 4), 4, 2),
            Case(T(3, 4), 5, 2, 4, np.array([1, 2, 3, 1], "float32"), True, True, True, 5),
            Case(T(4, 3), 4, 3, None, None, False, False, False, None, True),
        ],
        [Raises(ValueError, "NOLA", Case(T(3, 4), 4, 4, 2))],
        COMPLEX,
        grad=1,
    ),
    Op(
        "text.viterbi_decode",
        viterbi_decode,
        [
            Case(T(3, 4, 3), T(3, 3), np.array([3, 1, 2])),
            Case(T(1, 1, 2), T(2, 2), np.array([1]), False),
        ],
        [Raises(ValueError, "lengths", Case(T(1, 2, 3), T(3, 3), np.array([3])))],
        WIDE_FLOATS,
        grad=0,
    ),
]

"""Padding, resizing and sampling."""

import numpy as np
from harness import ALL, Case, Op, Raises, T
from scipy import ndimage
from table.nn_window import adaptive_avg_pool, in_any_format

PAD_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(x, amounts, mode="constant", value=0, data_format="NC", pad_from_left_axis=True):
    pairs = np.reshape(amounts, (-1, 2)).tolist()
    if len(pairs) < x.ndim or not pad_from_left_axis:
        pairs = pairs[::-1] + [[0, 0]] * (data_format[1] != "C")
    pairs = np.array([[0, 0]] * (x.ndim - len(pairs)) + pairs)
    options = {"constant_values": value} if mode == "constant" else {"mode": PAD_MODES[mode]}
    out = np.pad(x, np.maximum(pairs, 0), **options)
    cuts = np.maximum(-pairs, 0)
    return out[tuple(map(slice, cuts[:, 0], out.shape - cuts[:, 1]))]


@in_any_format
def pixel_shuffle(x, r):
    n, c, h, w = x.shape
    x = x.reshape(n, c // r**2, r, r, h, w).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(n, c // r**2, h * r, w * r)


@in_any_format
def pixel_unshuffle(x, r):
    n, c, h, w = x.shape
    parts = [x[..., i::r, j::r] for i in range(r) for j in range(r)]
    return np.stack(parts, 2).reshape(n, c * r * r, h // r, w // r)


@in_any_format
def channel_shuffle(x, groups):
    return x[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()]


def filter_weight(offset, mode, a):
    d = abs(offset)
    if mode != "bicubic":
        return np.maximum(1 - d, 0)
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
    return np.select([d < 1, d < 2], [near, far])


def resizing_matrix(size, count, step, mode, align_corners=False, align_mode=0, antialias=False):
    places = np.arange(count)[:, None]
    if align_corners:
        step = (size - 1) / max(count - 1, 1)
    if antialias:
        offsets = np.arange(size) + 0.5 - (places + 0.5) * step
        weights = filter_weight(offsets / max(step, 1), mode, -0.5)
        return weights / weights.sum(1, keepdims=True)
    from_start = count == 1 and (align_corners or mode not in ("linear", "trilinear"))
    step = 1 if count == size else 0 if from_start else step
    if mode == "nearest":
        return np.floor(places.astype("float32") * np.float32(step)) == np.arange(size)
    half = 0.5 * (not align_corners and (mode == "bicubic" or align_mode == 0))
    reach = np.arange(-3, size + 3)
    weights = filter_weight(reach - ((places + half) * step - half), mode, -0.75)
    return weights @ (reach.clip(0, size - 1)[:, None] == np.arange(size))


@in_any_format
def interpolate(x, size=None, scale_factor=None, mode="nearest", *args, **kwargs):
    space = np.array(x.shape[2:])
    counts = np.array(size or np.floor(space * np.float32(scale_factor) + 1e-4), int)
    if mode == "area":
        return adaptive_avg_pool(x, counts)
    from_sizes = size or kwargs.pop("recompute_scale_factor", False)
    steps = space / counts if from_sizes else 1 / np.broadcast_to(scale_factor, len(space))
    for old, new, step in zip(space, counts, steps, strict=True):
        x = np.tensordot(x, resizing_matrix(old, new, step, mode, *args, **kwargs), (2, 1))
    return x


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=True):
    space = np.array(x.shape[2:])
    unit = (grid[..., ::-1] + 1) / 2
    pixels = unit * (space - 1) if align_corners else unit * space - 0.5
    outside = {"zeros": "grid-constant", "border": "nearest"}.get(
        padding_mode, "mirror" if align_corners else "reflect"
    )
    out = np.empty([*x.shape[:2], *grid.shape[1:-1]])
    for n, c in np.ndindex(x.shape[:2]):
        places = np.moveaxis(pixels[n], -1, 0)
        out[n, c] = ndimage.map_coordinates(x[n, c], places, order=mode != "nearest", mode=outside)
    return out


X1, X2, X3 = T(2, 3, 5), T(2, 3, 5, 7), T(1, 2, 3, 4, 5)
MANY_CHANNELS = T(2, 19, 5, 7)
GRID = T(2, 4, 6, 2, low=-1.8, high=1.8)


def affine_grid(theta, out_shape, align_corners=True):
    steps = [np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) for n in out_shape[2:]]
    points = np.meshgrid(*steps, indexing="ij")[::-1]
    return np.einsum("k...,nik->n...i", np.stack([*points, np.ones_like(points[0])]), theta)


def temporal_shift(x, seg_num, shift_ratio=0.25):
    late, early = int(x.shape[1] * shift_ratio), int(x.shape[1] * 2 * shift_ratio)
    clips = np.pad(x.reshape(-1, seg_num, *x.shape[1:]), [(0, 0), (1, 1), *[(0, 0)] * 3])
    parts = clips[:, :-2, :late], clips[:, 2:, late:early], clips[:, 1:-1, early:]
    return np.concatenate(parts, 2).reshape(x.shape)


CORNER = np.array([[[[0, 1], [4, 5]]]])

ROWS = [
    Op(
        "nn.functional.pad",
        pad,
        dtypes=ALL,
        cases=[
            Case(X2, [1, 2, 0, 3], value=1),
            Case(X2, [2, 3, 4, 1], "reflect"),
            Case(X2, [2, 0, 1, 9], "replicate", data_format="NHWC"),
            Case(X1, [7, -1], "circular"),
            Case(X3, [1, 0, 0, 2, 1, 1], "reflect"),
            Case(X1, [1, 0, 0, 2, 3, -1], value=-2.5),
            Case(X1, [1, 0, 0, 2, 3, -1], pad_from_left_axis=False),
            Case(X2, [2, 1]),
            Case(X2, [0, 0, 0, 0], "reflect"),
            Case(T(2, dtype="int64"), [1, 1], value=2**62 + 1),
        ],
        errors=[
            Raises(ValueError, "a pair", Case(X1, [1, 2, 3])),
            Raises(ValueError, "spatial", Case(X2, [1, 1], "reflect")),
            Raises(ValueError, "reflects", Case(X1, [5, 0], "reflect")),
            Raises(ValueError, "removes", Case(X1, [-3, -3])),
            Raises(ValueError, "nothing to repeat", Case(T(1, 1, 0), [1, 1], "circular")),
            Raises(ValueError, "mode", Case(X1, [1, 1], "edge")),
        ],
        kernels=1,
    ),
    Op(
        "nn.functional.pixel_shuffle",
        pixel_shuffle,
        cases=[Case(T(2, 12, 3, 5), 2), Case(T(2, 3, 5, 18), 3, data_format="NHWC")],
        errors=[Raises(ValueError, "upscale_factor", Case(X2, 2))],
        kernels=1,
    ),
    Op(
        "nn.functional.pixel_unshuffle",
        pixel_unshuffle,
        cases=[Case(T(2, 3, 4, 6), 2), Case(T(2, 3, 6, 5), 3, data_format="NHWC")],
        errors=[Raises(ValueError, "downscale_factor", Case(X2, 2))],
        kernels=1,
    ),
    Op(
        "nn.functional.channel_shuffle",
        channel_shuffle,
        [Case(T(2, 6, 3, 4), 2), Case(T(1, 2, 3, 6), 3, data_format="NHWC")],
        [Raises(ValueError, "divide", Case(T(2, 6, 3, 4), 4))],
    ),
    Op(
        "nn.functional.interpolate",
        interpolate,
        cases=[
            Case(MANY_CHANNELS, [8, 11], mode="bilinear"),
            Case(X2, scale_factor=2),
            Case(MANY_CHANNELS, [3, 12]),
            Case(X3, scale_factor=[1.5, 0.7, 2]),
            Case(X2, [9, 4], None, "bilinear", True),
            Case(X2, None, 1.3, "bilinear", align_mode=1),
            Case(X2, None, 1.5, "bilinear", recompute_scale_factor=True),
            Case(X2, [1, 3], mode="bilinear"),
            Case(T(2, 5, 7, 3), [4, 9], mode="bicubic", data_format="NHWC"),
            Case(X2, [7, 9], None, "bicubic", True),
            Case(X1, [8], mode="linear", data_format="NCW"),
            Case(X1, [1], mode="linear", data_format="NCW"),
            Case(X3, [4, 3, 7], mode="trilinear"),
            Case(X2, [2, 4], mode="area"),
            Case(T(1, 2, 9, 17), [11, 4], mode="bilinear", antialias=True),
            Case(T(1, 2, 9, 17), [1, 6], mode="bicubic", antialias=True),
            Case(T(1, 2, 9, 17), None, 0.4, "bicubic", antialias=True),
            Case(T(1, 2, 9, 17), [4, 6], None, "bilinear", True, antialias=True),
            Case(T(1, 2, 3, 4, dtype="int64"), [5, 7]),
            Case(np.uint8([[[[0, 255]]]]), [1, 4], mode="bicubic").using(
                reference=lambda *args, **kwargs: (
                    interpolate(*args, **kwargs).clip(0, 255).astype("uint8")
                )
            ),
        ],
        errors=[
            Raises(ValueError, "exactly one", Case(X2)),
            Raises(ValueError, "exactly one", Case(X2, [2, 2], 2)),
            Raises(ValueError, "size", Case(X2, [2, 2, 2])),
            Raises(ValueError, "size", Case(X2, [2, -1])),
            Raises(ValueError, "positive", Case(X2, None, np.nan)),
            Raises(ValueError, "leaves nothing", Case(X2, None, 0.1)),
            Raises(ValueError, "align_corners", Case(X2, [2, 2], align_corners=True)),
            Raises(ValueError, "antialias", Case(X2, [2, 2], antialias=True)),
            Raises(ValueError, "axes", Case(X2, [2, 2], mode="trilinear")),
        ],
    ),
    Op(
        "nn.functional.upsample",
        interpolate,
        cases=[Case(X2, scale_factor=[2, 3]), Case(X2, [9, 4], None, "bilinear", True)],
        errors=[Raises(ValueError, "mode", Case(X2, [2, 2], mode="cubic"))],
        kernels=1,
    ),
    Op(
        "nn.functional.grid_sample",
        grid_sample,
        cases=[
            Case(X2, GRID),
            Case(MANY_CHANNELS, GRID, padding_mode="border", align_corners=False),
            Case(X2, GRID, padding_mode="reflection"),
            Case(X2, GRID, padding_mode="reflection", align_corners=False),
            Case(X2, GRID, "nearest", align_corners=False),
            Case(X3, T(1, 2, 3, 4, 3, low=-1.2, high=1.2)),
            Case(T(1, 1, 2, 2), T.of([[[[np.nan, 0], [0, 1e30], [-np.inf, 0]]]])).using(
                reference=lambda x, grid: np.zeros((1, 1, 1, 3)), grad=0
            ),
        ],
        errors=[
            Raises(ValueError, "grid must be", Case(X2, T(2, 4, 6, 3))),
            Raises(ValueError, "padding_mode", Case(X2, GRID, padding_mode="wrap")),
        ],
    ),
    Op(
        "nn.functional.affine_grid",
        affine_grid,
        cases=[
            Case(T(2, 2, 3), [2, 1, 4, 5]),
            Case(T(2, 2, 3), [2, 1, 1, 5]),
            Case(T(2, 2, 3), [-1, -1, 4, 5]),
            Case(T(1, 3, 4), [1, 2, 3, 2, 4], False),
        ],
        errors=[Raises(ValueError, "theta must have", Case(T(2, 2, 3), [3, 1, 4, 5]))],
    ),
    Op(
        "nn.functional.temporal_shift",
        temporal_shift,
        cases=[Case(T(6, 8, 2, 3), 3), Case(T(2, 5, 2, 2), 1, 0.3), Case(T(4, 3, 1, 2), 4, 0.1)],
        errors=[Raises(ValueError, "seg_num", Case(T(6, 8, 2, 3), 4))],
        dtypes=ALL,
    ),
    Op(
        "_C_ops.unpool",
        lambda x, *_: np.einsum("ncij,ik,jl->nckl", x, np.eye(2, 4), np.eye(2, 4)),
        cases=[
            Case(T(1, 1, 2, 2), CORNER, [2, 2], [2, 2], [0, 0], size, "NCHW")
            for size in ([4, 4], [])
        ],
        errors=[
            Raises(
                IndexError, "indices", Case(T(1, 1, 2, 2), CORNER, [2], [2], [0], [2, 2], "NCHW")
            )
        ],
    ),
]

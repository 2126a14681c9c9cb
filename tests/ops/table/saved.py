"""The ops as model files name them. Each is compared with functions that have rows of their own.

tests/oracle/model_zoo.py compares them with real Paddle, on random arguments.
"""

import numpy as np
from harness import WIDE_FLOATS, Case, Op, Raises, T, paddle
from trial import flattened, mapped, to_array

F = paddle.nn.functional
HERE = paddle.base.framework._current_expected_place()
SINGLE, INT32 = paddle.float32, paddle.int32
X, IMAGE, VOLUME, CHANCES = T(3, 4), T(2, 4, 5, 6), T(1, 2, 4, 3, 5), T(3, 4, low=0.1, high=0.9)
FIXED, WHOLE, PLACES = (
    T(3, 4, low=0, high=1, grad=False),
    T(3, 4, dtype="int32"),
    np.array([[2, 0, 1, 1]] * 3),
)
NO_INTEGERS = object()
MADE = {"dtypes": ("float32",), "grad": 0}


def saved(name, same, *cases, bad, **options):
    """`same` takes tensors. A case is a Case, or the list of its arguments.

    `bad` is a place among the first case's arguments, a wrong value for it and a word of the error;
    or NO_INTEGERS; or None.
    """

    def reference(*arguments):
        results = flattened(same(*mapped(paddle.to_tensor, np.ndarray, arguments)))
        return [to_array(result) for result in results]

    cases = [case if isinstance(case, Case) else Case(*case) for case in cases]
    if bad is NO_INTEGERS:
        bad = [Raises(RuntimeError, "int32", Case(WHOLE, *cases[0].args[1:]))]
    elif bad:
        place, value, word = bad
        wrong = Case(*cases[0].args[:place], value, *cases[0].args[place + 1 :])
        bad = [Raises(ValueError, word, wrong)]
    return Op(
        f"_C_ops.{name}", reference, cases, bad, **{"dtypes": WIDE_FLOATS, "grad": 1} | options
    )


def drawn(name, same, case, bad):
    """With one seed, it draws what the function does."""
    return saved(
        name, lambda *given: (paddle.seed(1), same(*given))[1], case, bad=bad, random=True, **MADE
    )


def padding(amounts, algorithm):
    return amounts if algorithm == "EXPLICIT" else algorithm


def conv(x, weight, strides, amounts, algorithm, groups, dilations, data_format):
    function = F.conv2d if x.ndim == 4 else F.conv3d
    return function(
        x, weight, None, strides, padding(amounts, algorithm), dilations, groups, data_format
    )


def conv_transpose(x, weight, strides, amounts, extra, size, algorithm, groups, dilations, form):
    function = F.conv2d_transpose if x.ndim == 4 else F.conv3d_transpose
    return function(
        x,
        weight,
        None,
        strides,
        padding(amounts, algorithm),
        0 if size else extra or 0,
        groups=groups,
        dilation=dilations,
        output_size=size or None,
        data_format=form,
    )


def pool(x, kernel, strides, amounts, ceil, exclusive, form, kind, whole, adaptive, algorithm):
    name = f"{kind}_pool{x.ndim - 2}d"
    if whole or adaptive:
        return getattr(F, f"adaptive_{name}")(x, 1 if whole else kernel)
    options = {"exclusive": exclusive} if kind == "avg" else {}
    return getattr(F, name)(
        x, kernel, strides, padding(amounts, algorithm), ceil_mode=ceil, data_format=form, **options
    )


def pool_with_index(x, kernel, strides, amounts, whole, adaptive, ceil):
    if whole or adaptive:
        return getattr(F, f"adaptive_max_pool{x.ndim - 2}d")(x, 1 if whole else kernel, True)
    return getattr(F, f"max_pool{x.ndim - 2}d")(x, kernel, strides, amounts, True, ceil)


def resizing(name, x, mode, *more):
    rank, antialias = len(x.shape) - 2, "antialias" in name
    sizes = [3, 7, 4][-rank:]

    def same(
        x, out_size, size_tensor, scale_tensor, form, d, h, w, scale, mode, corners, align_mode
    ):
        factors = scale if scale_tensor is None else scale_tensor.tolist()
        return F.interpolate(
            x,
            None if factors else sizes,
            factors or None,
            mode,
            corners,
            align_mode,
            antialias=antialias,
        )

    def case(out_size=None, size_tensor=None, scale_tensor=None, integers=(-1, -1, -1), scale=()):
        return (
            x,
            out_size,
            size_tensor,
            scale_tensor,
            "NCHW",
            *integers,
            list(scale),
            mode,
            False,
            0,
        )

    return saved(
        name,
        same,
        case(integers=(3, 7, 4)),
        case(scale=[2.0] * rank),
        case(np.array(sizes, "int32")),
        case(size_tensor=[np.array([size], "int32") for size in sizes]),
        case(scale_tensor=np.array([1.5] * rank, "float32")),
        *more,
        bad=(7, 0, "at least 1"),
    )


def batch_norm(x, mean, variance, scale, bias, is_test, momentum, epsilon, form, *flags):
    out = F.batch_norm(x, mean, variance, scale, bias, not is_test, momentum, epsilon, form)
    batch = [x.mean([0, 2, 3]), (x.var([0, 2, 3], False) + epsilon).rsqrt()]
    return out, mean, variance, [] if is_test else batch, mean, variance


def norm_case(is_test):
    statistics = T(4, grad=False), T(4, low=1, grad=False)
    return IMAGE, *statistics, T(4), T(4), is_test, 0.75, 1e-5, "NCHW", False, False


def spectral(weight, u, v, dim, turns, eps):
    matrix = weight.moveaxis(dim, 0).flatten(1)
    for _ in range(turns):
        v = F.normalize(u @ matrix, axis=0)
        u = F.normalize(matrix @ v, axis=0)
    return weight / (u @ matrix @ v), u, v


def running(function, x, axis, exclusive, reverse, start):
    out = function(x.flip(axis) if reverse else x, axis)
    if exclusive:
        first = paddle.full_like(out.slice([axis], [0], [1]), start)
        out = paddle.concat([first, out.slice([axis], [0], [-1])], axis)
    return out.flip(axis) if reverse else out


def assigned(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def embedding(x, weight, row, sparse):
    return F.embedding(x, weight, None if row == -1 else row)


def logit_loss(x, label, weight, normalize, ignored):
    losses = (1 - label) * x + (1 if weight is None else weight) * F.softplus(-x)
    kept = (label != ignored).cast(x.dtype)
    return losses * kept / (kept.sum() if normalize else 1)


ROWS = [
    # Elementwise.
    saved(
        "clip",
        paddle.clip,
        [X, -0.5, 1.0],
        Case(WHOLE, -2.5, 1e30).using(reference=lambda x, *_: x.clip(-2), grad=0),
        bad=(1, 2.0, "above max"),
    ),
    saved(
        "trunc_divide",
        lambda x, y: (x / y).trunc(),
        [X, CHANCES],
        bad=(1, T(5), "broadcast"),
        grad=0,
    ),
    saved("increment", lambda x, step: x + step, [T(1), 2.0], bad=(0, X, "one element")),
    saved("silu", F.silu, [X], bad=NO_INTEGERS),
    saved("hardtanh", F.hardtanh, [X, -0.5, 1.0], bad=NO_INTEGERS),
    saved(
        "mish",
        lambda x, top: x * F.softplus(x, 1, top).tanh(),
        [X, 0.5],
        [X, 20.0],
        bad=NO_INTEGERS,
    ),
    saved(
        "prelu",
        lambda x, alpha, form, mode: paddle.where(x > 0, x, x * alpha),
        [X, T(1, 4), "NCHW", "element"],
        [X, T(4), "NHWC", "channel"],
        [X, T(1), "NCHW", "all"],
        bad=(1, T(3), "each element"),
    ),
    saved(
        "assert",
        lambda cond, data: [],
        [np.array([True]), [X]],
        [np.array(True), None],
        bad=(0, np.array([False]), "assertion failed"),
        grad=0,
    ),
    saved(
        "dropout",
        lambda x, _, p, is_test, mode, *seed: x * (1 if mode.startswith("up") else 1 - p),
        [X, None, 0.25, True, "downgrade_in_infer", 0, False],
        [X, None, 0.25, True, "upscale_in_train", 0, False],
        bad=(4, "up", "mode"),
    ),
    drawn(
        "dropout",
        lambda x, *_: F.dropout(x),
        [T(40), None, 0.5, False, "upscale_in_train", 0, False],
        (2, 2.0, "from 0 to 1"),
    ),
    # Creation.
    saved(
        "full",
        lambda shape, value, *_: paddle.full(shape, value),
        [[2, 3], 1.5, SINGLE, HERE],
        bad=(0, [-2], "negative"),
        **MADE,
    ),
    saved(
        "full_",
        lambda x, shape, value, *_: [paddle.full(shape, value)] * 2,
        [X, [2], 1.5, SINGLE, HERE],
        bad=(1, [-2], "negative"),
        updates=[0],
        **MADE,
    ),
    saved(
        "full_like",
        lambda x, value, dtype, _: paddle.full_like(x, value, dtype),
        [X, 2.5, INT32, HERE],
        bad=(1, X, "one element"),
        grad=0,
    ),
    saved("fill", paddle.full_like, [X, 2.5], bad=(1, X, "one element"), grad=0),
    saved(
        "full_with_tensor",
        lambda value, shape, _: value.expand(shape),
        [T(1), [2, 3], SINGLE],
        bad=(0, X, "one element"),
        **MADE,
    ),
    saved(
        "full_int_array",
        lambda value, *_: paddle.to_tensor(value),
        [[2, -1, 7], paddle.int64, HERE],
        bad=None,
        **MADE,
    ),
    saved(
        "full_batch_size_like",
        lambda x, *_: paddle.full([x.shape[1], 2], 1.5),
        [X, [-1, 2], SINGLE, 1.5, 1, 0, HERE],
        bad=(4, 2, "input_dim_idx"),
        **MADE,
    ),
    *[
        saved(
            name,
            lambda shape, *_, name=name: getattr(paddle, name)(shape),
            [[2, 3], SINGLE, HERE],
            bad=(0, [-2], "negative"),
            **MADE,
        )
        for name in ("zeros", "ones")
    ],
    *[
        saved(
            name,
            lambda x, dtype, _, name=name: getattr(paddle, name)(x, dtype),
            [X, INT32, HERE],
            bad=None,
            grad=0,
        )
        for name in ("zeros_like", "ones_like")
    ],
    saved(
        "eye",
        lambda rows, *_: paddle.eye(rows),
        [3, -1, SINGLE, HERE],
        bad=(1, -2, "negative"),
        **MADE,
    ),
    saved(
        "linspace",
        lambda a, b, count, *_: paddle.linspace(a, b, count),
        [T(1), T(1), np.array([5]), SINGLE, HERE],
        bad=(2, -1, "negative"),
        **MADE,
    ),
    saved("shape", lambda x: paddle.shape(x).cast("int32"), [X], bad=None, grad=0),
    saved("sequence_mask", F.sequence_mask, [PLACES, 3, INT32], bad=None, grad=0),
    drawn(
        "uniform",
        lambda *given: paddle.uniform(*given[:4]),
        [[9], SINGLE, -1.0, 2.0, 0, HERE],
        (0, [-2], "negative"),
    ),
    drawn(
        "gaussian",
        lambda shape, mean, std, *_: paddle.normal(mean, std, shape),
        [[9], 1.0, 2.0, 0, SINGLE, HERE],
        (0, [-2], "negative"),
    ),
    drawn(
        "randint",
        lambda *given: paddle.randint(*given[:4]),
        [-3, 90, [9], INT32, HERE],
        (1, -3, "above low"),
    ),
    drawn(
        "randperm",
        lambda n, dtype, _: paddle.randperm(n, dtype),
        [9, INT32, HERE],
        (0, -2, "negative"),
    ),
    # Shapes and places.
    saved(
        "slice",
        lambda x, *_: x[-1, 1:3],
        [X, [0, 1], [-1, 1], [0, 3], [-1, 1], [0]],
        bad=(2, [5, 1], "one place"),
    ),
    saved("split", paddle.split, [X, [1, -1], 1], bad=(1, [1, 2], "sections")),
    saved("split_with_num", paddle.split, [X, 2, 1], bad=(1, 3, "equal parts")),
    saved("unstack", lambda x, axis, _: x.unstack(axis), [X, 1, 4], [X, 0, 0], bad=(2, 3, "num")),
    saved(
        "expand_as",
        lambda x, y, shape: x.expand([3, 4]),
        [T(4), None, [3, 4]],
        [T(4), FIXED, [-1, 4]],
        bad=(2, [3], "broadcast"),
    ),
    saved(
        "repeat_interleave",
        lambda *given: paddle.repeat_interleave(*given[:3]),
        [X, 2, 1, -1],
        bad=(3, 5, "output_size"),
    ),
    saved(
        "repeat_interleave_with_tensor_index",
        lambda *given: paddle.repeat_interleave(*given[:3]),
        [X, PLACES[0], 1, 4],
        bad=(3, 5, "output_size"),
    ),
    saved(
        "pad",
        lambda x, amounts, value: F.pad(x, amounts, value=value),
        [X, [1, 0, 2, 1], 0.5],
        bad=(1, [1, 1], "pair"),
    ),
    saved(
        "pad3d",
        F.pad,
        [VOLUME, [1, 0, 2, 1, 0, 1], "reflect", 0.0, "NCDHW"],
        [VOLUME, [1, 0, 2, 1, 0, 1], "constant", 0.5, "NDHWC"],
        bad=(1, [1, 1], "6 numbers"),
    ),
    saved("take_along_axis", paddle.take_along_axis, [X, PLACES, 0], bad=(2, 2, "axis")),
    saved(
        "put_along_axis",
        paddle.put_along_axis,
        [X, PLACES, X, 1, "add", False],
        bad=(4, "or", "reduce"),
    ),
    saved(
        "index_add",
        lambda x, index, value, axis: x.index_add(index, axis, value),
        [X, PLACES[0], X, 1],
        bad=(3, 0, "shape"),
    ),
    saved(
        "set_value",
        lambda x, *_: assigned(x, np.s_[1, 0:4:2], paddle.to_tensor([1.5, 2.5])),
        [X, [1, 0], [2, 4], [1, 2], [0, 1], [0], [], [2], [1.5, 2.5]],
        bad=(7, [3], "fill"),
    ),
    saved(
        "set_value_with_tensor",
        lambda x, value, *_: assigned(x, np.s_[:, None, -1], value),
        [X, T(3, 1), [-1], [4], [1], [1], [1], [1]],
        bad=(1, T(2), "broadcast"),
    ),
    *[
        saved(
            name,
            embedding,
            [PLACES, X, -1, False],
            [PLACES, X, 1, False],
            bad=(2, 3, "padding_idx"),
            grad=grad,
        )
        for name, grad in (("embedding", 1), ("embedding_with_scaled_gradient", 0))
    ],
    # Reductions and ranks.
    saved("mean_all", paddle.mean, [X], bad=(0, T(0, dtype="int32"), "no elements")),
    *[
        saved(
            name,
            lambda x, axes, keep, every, same=same: same(
                x, axis=None if every else axes, keepdim=keep
            ),
            [X, [1], True, False],
            [X, [1], False, True],
            bad=(1, [2], "axis"),
        )
        for name, same in (
            ("prod", paddle.prod),
            ("logsumexp", paddle.logsumexp),
            ("frobenius_norm", paddle.linalg.vector_norm),
        )
    ],
    *[
        saved(
            name,
            lambda x, axis, keep, flat, dtype, name=name: getattr(x, name)(
                None if flat else axis, keep, dtype
            ),
            [X, 1, True, False, INT32],
            [X, 1, False, True, INT32],
            bad=(1, 2, "axis"),
            grad=0,
        )
        for name in ("argmax", "argmin")
    ],
    *[
        saved(
            name,
            lambda x, axes, keep, unbiased, _, name=name: getattr(x, name)(axes, unbiased, keep),
            [X, [1], True, True, 1.0],
            [X, [0], False, False, 0.0],
            bad=(1, [2], "axis"),
        )
        for name in ("var", "std")
    ],
    saved(
        "cumsum",
        lambda x, axis, flat, *flags: running(
            paddle.cumsum, x.flatten() if flat else x, axis, *flags, 0
        ),
        [X, 1, False, True, True],
        [X, -1, True, False, True],
        [X, 0, False, True, False],
        bad=(1, 2, "axis"),
    ),
    saved(
        "cumprod",
        lambda *given: running(paddle.cumprod, *given, 1),
        [X, 1, True, True],
        bad=(1, 2, "axis"),
    ),
    saved(
        "p_norm",
        lambda x, p, axis, _, keep, flat: paddle.linalg.vector_norm(
            x, p, None if flat else axis, keep
        ),
        [X, 3.0, 1, 1e-12, True, False],
        [X, 2.0, 1, 1e-12, False, True],
        bad=(2, 2, "axis"),
    ),
    saved("squared_l2_norm", lambda x: x.square().sum().reshape([1]), [X], bad=NO_INTEGERS),
    saved(
        "norm",
        lambda x, axis, eps, _: (x / (n := (x.square().sum(axis, keepdim=True) + eps).sqrt()), n),
        [X, 1, 0.5, False],
        bad=(1, 2, "axis"),
    ),
    saved(
        "argsort",
        lambda *given: (paddle.sort(*given), paddle.argsort(*given)),
        [X, 0, True, False],
        bad=(1, 2, "axis"),
    ),
    saved(
        "median",
        lambda x, axes, keep, mode: x.median(axes[0], keep, mode),
        [X, [1], False, "min"],
        bad=(1, [0, 1], "one axis"),
    ),
    saved(
        "unique",
        lambda x, *_: x.unique(True, True, True),
        [WHOLE, True, True, True, [], paddle.int64],
        bad=(4, [0, 1], "one axis"),
        **MADE,
    ),
    saved(
        "unique_consecutive",
        lambda x, *_: x.unique_consecutive(True, True, 1),
        [PLACES, True, True, [1], paddle.int64],
        bad=(3, [2], "axis"),
        **MADE,
    ),
    # Products and transforms.
    saved(
        "einsum",
        lambda xs, equation: paddle.einsum(equation, *xs),
        [[X, T(4, 2)], "ij,jk->ki"],
        bad=(0, [X, T(4, 2, dtype="int32")], "dtype"),
    ),
    saved(
        "linear_v2",
        lambda x, weight, bias, flip: F.linear(x, weight.T if flip else weight, bias),
        [X, T(2, 4), T(2), True],
        bad=(3, False, "row"),
    ),
    saved(
        "fft_c2c",
        lambda x, axes, norm, _: paddle.fft.ifftn(x, None, axes, norm),
        [X, [0], "ortho", False],
        bad=(2, "no", "norm"),
        dtypes=("complex64", "complex128"),
    ),
    saved(
        "fft_r2c",
        lambda x, axes, norm, _, half: (paddle.fft.rfftn if half else paddle.fft.fftn)(
            x, None, axes, norm
        ),
        [X, [0, 1], "forward", True, True],
        [X, [1], "backward", True, False],
        bad=(2, "no", "norm"),
    ),
    saved(
        "fft_c2r",
        lambda x, axes, norm, _, n: paddle.fft.irfft(x, n or None),
        [X, [1], "backward", False, 7],
        [X, [1], "backward", False, 0],
        bad=(4, -1, "positive"),
        dtypes=("complex64", "complex128"),
    ),
    # Networks.
    saved(
        "conv2d",
        lambda *given: conv(*given[:5], given[6], given[5], given[7]),
        [IMAGE, T(2, 2, 3, 2), [2, 1], [1, 0, 2, 1], "EXPLICIT", [1, 2], 2, "NCHW"],
        [IMAGE, T(2, 6, 3, 3), [2, 2], [9, 9], "SAME", [1, 1], 1, "NHWC"],
        bad=(4, "FULL", "padding_algorithm"),
    ),
    saved(
        "depthwise_conv2d",
        conv,
        [IMAGE, T(4, 1, 3, 3), [1, 1], [1, 1], "VALID", 4, [2, 1], "NCHW"],
        bad=(5, 2, "channels"),
    ),
    saved(
        "conv3d",
        conv,
        [VOLUME, T(3, 2, 2, 2, 2), [1, 1, 2], [1, 0, 1], "EXPLICIT", 1, [2, 1, 1], "NCDHW"],
        bad=(5, 2, "groups"),
    ),
    saved(
        "conv2d_transpose",
        conv_transpose,
        [IMAGE, T(4, 1, 3, 2), [2, 2], [1, 0], [1, 0], [], "EXPLICIT", 2, [1, 1], "NCHW"],
        [IMAGE, T(4, 1, 3, 2), [2, 2], [0, 0], [], [12, 13], "EXPLICIT", 1, [1, 1], "NCHW"],
        bad=(5, [4, 4], "output_size"),
    ),
    saved(
        "conv3d_transpose",
        conv_transpose,
        [VOLUME, T(2, 1, 2, 2, 2), [2, 1, 1], [0, 0, 1], [], [], "EXPLICIT", 1, [1, 1, 1], "NCDHW"],
        bad=(7, 3, "groups"),
    ),
    saved(
        "pool2d",
        pool,
        [IMAGE, [3, 2], [2, 2], [1, 0], True, False, "NHWC", "avg", False, False, "EXPLICIT"],
        [IMAGE, [3, 3], [2, 2], [0, 0], False, True, "NCHW", "max", False, False, "SAME"],
        [IMAGE, [2, 4], [1, 1], [0, 0], False, True, "NCHW", "avg", False, True, "EXPLICIT"],
        [IMAGE, [2, 2], [2, 2], [1, 1], False, True, "NCHW", "max", True, False, "EXPLICIT"],
        bad=(7, "min", "pooling_type"),
    ),
    saved(
        "pool3d",
        pool,
        [
            VOLUME,
            [2, 2, 2],
            [1, 1, 2],
            [1, 0, 0],
            False,
            True,
            "NCDHW",
            "avg",
            False,
            False,
            "EXPLICIT",
        ],
        bad=(1, [2, 2], "kernel_size"),
    ),
    saved(
        "max_pool2d_with_index",
        pool_with_index,
        [IMAGE, [3, 2], [2, 2], [1, 0], False, False, True],
        [IMAGE, [3, 2], [1, 1], [0, 0], False, True, False],
        bad=(2, [0, 0], "stride"),
    ),
    saved(
        "max_pool3d_with_index",
        pool_with_index,
        [VOLUME, [2] * 3, [2] * 3, [0] * 3, False, False, False],
        bad=(2, [0] * 3, "stride"),
    ),
    resizing(
        "nearest_interp",
        IMAGE,
        "nearest",
        Case(T(1, 1, 1, 4), None, None, None, "NCHW", -1, 1, 3, [], "nearest", True, 1).using(
            reference=lambda x, *_: x[..., [0, 2, 3]]
        ),
    ),
    resizing("linear_interp", T(2, 3, 5), "linear"),
    resizing("bilinear_interp", IMAGE, "bilinear"),
    resizing("bicubic_interp", IMAGE, "bicubic"),
    resizing("trilinear_interp", VOLUME, "trilinear"),
    resizing("interp_antialias", IMAGE, "bilinear"),
    saved(
        "batch_norm",
        batch_norm,
        norm_case(True),
        Case(*norm_case(False)).using(grad=0),
        bad=(3, T(3), "channels"),
        updates=[1, 2],
    ),
    saved(
        "layer_norm",
        lambda x, scale, bias, eps, first: F.layer_norm(x, x.shape[first:], scale, bias, eps),
        [IMAGE, T(30), T(30), 1e-3, 2],
        bad=(4, 4, "begin_norm_axis"),
    ),
    saved(
        "group_norm",
        lambda x, scale, bias, eps, groups, form: F.group_norm(x, groups, eps, scale, bias, form),
        [IMAGE, T(6), T(6), 1e-3, 2, "NHWC"],
        bad=(4, 4, "divide"),
    ),
    saved(
        "instance_norm",
        lambda x, scale, bias, eps: F.instance_norm(x, weight=scale, bias=bias, eps=eps),
        [IMAGE, T(4), None, 1e-3],
        bad=(1, T(3), "channels"),
    ),
    saved(
        "rms_norm",
        lambda x, scale, shape, eps: F.rms_norm(x, shape, scale, eps),
        [X, T(4), [4], 1e-3],
        bad=(2, [3], "normalized_shape"),
    ),
    saved(
        "affine_channel",
        lambda x, scale, bias, _: x * scale + bias,
        [X, T(4), T(4), "AnyLayout"],
        bad=(1, T(3), "channels"),
    ),
    saved(
        "spectrally_normalized",
        spectral,
        [IMAGE, T(4), T(60), 1, 2, 1e-12],
        bad=(4, -1, "power_iters"),
        grad=0,
    ),
    saved(
        "spectral_norm",
        lambda *given: spectral(*given)[0],
        [X, T(3), T(4), 0, 0, 1e-12],
        bad=(3, 2, "dim"),
    ),
    # Losses.
    saved(
        "bce_loss",
        lambda x, label: F.binary_cross_entropy(x, label, None, "none"),
        [CHANCES, FIXED],
        bad=(0, X, "from 0 to 1"),
    ),
    saved(
        "huber_loss",
        lambda x, label, delta: F.smooth_l1_loss(x, label, "none", delta),
        [X, X, 0.5],
        bad=(2, -1.0, "delta"),
    ),
    saved(
        "sigmoid_cross_entropy_with_logits",
        logit_loss,
        [X, FIXED, FIXED, False, -100],
        [X, T.of(PLACES, grad=False), None, True, 2],
        bad=(1, T(4), "shape"),
    ),
    saved(
        "cross_entropy_with_softmax",
        lambda x, label, *_: (F.softmax(x), F.cross_entropy(x, label, None, 0, "none")),
        [X, PLACES[:, :1], False, True, True, 0, -1],
        bad=(6, 2, "axis"),
    ),
    saved(
        "temporal_shift",
        lambda x, count, share, form: F.temporal_shift(x, count, share, data_format=form),
        [IMAGE, 2, 0.25, "NHWC"],
        bad=(1, 3, "seg_num"),
    ),
    saved(
        "nll_loss",
        lambda x, label, weight, *rest: (F.nll_loss(x, label, weight, *rest), weight[label].sum()),
        [X, PLACES[:, 0], T(4, low=1, grad=False), -100, "mean"],
        bad=(4, "all", "reduction"),
    ),
]

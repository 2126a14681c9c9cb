"""Random arguments for the ops of `paddle._C_ops`. A NumPy array stands for a tensor."""

import numpy as np

#: Stands for `paddle.CPUPlace()`.
PLACE = object()


class Draw:
    """One seed gives the same attributes for every `n`, the size that a model leaves free."""

    def __init__(self, seed, n):
        self.choices, self.data, self.n = (
            np.random.default_rng(seed),
            np.random.default_rng(seed),
            n,
        )

    def int(self, low, high):
        """From `low` to `high`, both included."""
        return int(self.choices.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def real(self, low=0.125, high=2.0):
        return float(np.float32(self.choices.uniform(low, high)))

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def flag(self):
        return self.pick(False, True)

    def maybe(self, value):
        return self.pick(None, value)

    def shape(self, least=1, most=4):
        return [self.n, *self.ints(most, 1, 4)][: self.int(least, most)]

    def axis(self, x):
        return self.int(-x.ndim, x.ndim - 1)

    def axes(self, x, least=0):
        chosen = self.choices.permutation(x.ndim)[: self.int(least, x.ndim)]
        return [int(axis) - self.pick(0, x.ndim) for axis in chosen]

    def floats(self, *shape):
        return np.asarray(self.data.standard_normal(shape) * 3, "float32")

    def between(self, low, high, *shape, dtype="float32"):
        values = self.data.uniform(low, high, shape)
        return np.asarray(np.floor(values) if "int" in dtype else values, dtype)

    def below(self, high, *shape):
        return self.between(0, high, *shape, dtype=self.pick("int64", "int32"))

    def of(self, dtype, *shape):
        if dtype == "bool":
            return self.between(0, 1, *shape) < 0.5
        if dtype == "complex64":
            return np.asarray(self.floats(*shape) + 1j * self.floats(*shape), dtype)
        return self.between(-9, 9, *shape, dtype=dtype)

    def x(self, *dtypes, least=1, most=4):
        return self.of(self.pick(*dtypes or FLOATS), *self.shape(least, most))

    def like(self, x):
        return self.of(x.dtype.name, *x.shape)

    def partner(self, x):
        """It broadcasts to `x`."""
        return self.of(x.dtype.name, *[self.pick(n, n, 1) for n in x.shape[self.int(0, x.ndim) :]])

    def image(self, rank, channels, data_format="NC", least=5):
        space = [size + self.n for size in self.ints(rank, least, least + 3)]
        shape = [channels, *space] if data_format[1] == "C" else [*space, channels]
        return self.floats(self.n, *shape)

    def format(self, rank):
        space = "DHW"[-rank:]
        return self.pick(f"NC{space}", f"N{space}C")

    def paddings(self, rank, most=2):
        return self.ints(self.pick(rank, rank, 2 * rank), 0, most)

    def algorithm(self):
        return self.pick("EXPLICIT", "EXPLICIT", "SAME", "VALID")


FLOATS = ("float32", "float32", "float64")
INTEGERS = ("int64", "int32")
REALS = FLOATS + INTEGERS
CALLS = {}
#: The ops that draw, of which only the shapes and dtypes compare.
RANDOM = [
    "uniform",
    "randint",
    "randperm",
    "gaussian",
    "truncated_gaussian_random",
    "bernoulli",
    "multinomial",
    "poisson",
    "standard_gamma",
    "binomial",
]


def calls(names, arguments=None):
    """Registers the function that draws the arguments of these ops."""
    if arguments is None:
        return lambda function: calls(names, function)
    CALLS.update(dict.fromkeys(names.split(), arguments))
    return arguments


def pair(d, *dtypes):
    return (x := d.x(*dtypes, least=0)), d.partner(x)


def nonzero_pair(d):
    x, y = pair(d, *REALS)
    return x, np.where(y == 0, 3, y).astype(y.dtype)


def positive(d):
    return d.between(0.1, 0.9, *d.shape(0))


# Elementwise.

calls(
    "relu relu6 swish silu hardswish sigmoid tanh exp expm1 sin cos tan atan sinh cosh asinh erf "
    "floor ceil trunc reciprocal softsign logsigmoid tanh_shrink mean_all squared_l2_norm",
    lambda d: [d.x(least=0)],
)
calls("sqrt rsqrt log log2 log10 log1p asin acos atanh", lambda d: [positive(d)])
calls(
    "abs square sign isnan isinf isfinite assign numel shape shape64 is_empty",
    lambda d: [d.x(*REALS, least=0)],
)
calls("real imag conj angle as_real", lambda d: [d.x("complex64")])
calls(
    "add subtract multiply maximum minimum fmax fmin equal not_equal less_than less_equal "
    "greater_than greater_equal",
    lambda d: pair(d, *REALS),
)
calls("divide floor_divide remainder trunc_divide", nonzero_pair)
calls("logical_and logical_or logical_xor", lambda d: pair(d, "bool", "int64"))
calls("bitwise_and bitwise_or bitwise_xor", lambda d: pair(d, "bool", *INTEGERS))
calls("logical_not bitwise_not", lambda d: [d.x("bool", *INTEGERS)])
calls("elementwise_pow", lambda d: [x := positive(d), d.partner(x) / 4])
calls("pow", lambda d: d.pick([positive(d), d.real(-2, 3)], [d.x(*REALS), d.pick(1.0, 2.0, 3.0)]))
calls(
    "scale",
    lambda d: [d.x(*REALS), d.pick(-1.0, 2.0, d.real()), d.pick(0.0, 3.0, d.real()), d.flag()],
)
calls("clip", lambda d: [d.x(*REALS), d.pick(-3.0, -3.5, -2147483648.0), d.pick(2.0, 2.5, 1e9)])
calls("increment", lambda d: [d.of(d.pick(*REALS), 1), 2.0])
calls("cast", lambda d: [d.x(*REALS, "bool"), d.pick(*REALS, "bool")])
calls("where", lambda d: [d.like(x := d.x(*REALS)) > 0, x, d.like(x)])
calls("masked_fill", lambda d: [x := d.x(*REALS), d.partner(x) > 0, d.of(x.dtype.name)])
calls("add_n", lambda d: [[x := d.x(*REALS), d.like(x), d.like(x)][: d.int(1, 3)]])
calls("leaky_relu elu celu hardshrink softshrink mish", lambda d: [d.x(), d.real()])
calls("hardsigmoid thresholded_relu softplus", lambda d: [d.x(), d.real(), d.real()])
calls("hardtanh", lambda d: [d.x(), -d.real(), d.real()])
calls("gelu", lambda d: [d.x(), d.flag()])
calls("swiglu", lambda d: [x := d.floats(d.n, 6), d.maybe(d.like(x))])
calls(
    "dropout",
    lambda d: [
        d.x(),
        None,
        d.real(0, 1),
        True,
        d.pick("upscale_in_train", "downgrade_in_infer"),
        3,
        d.flag(),
    ],
)


@calls("prelu")
def prelu(d):
    x = d.floats(d.n, 3, 4, 3)
    mode, shape = d.pick(("all", [1]), ("channel", [3]), ("element", [1, 3, 4, 3]))
    return x, d.floats(*shape), d.format(2), mode


# Creation.

calls("full", lambda d: [d.ints(d.int(0, 3), 0, 3), d.real(-5, 5), d.pick(*REALS, "bool"), PLACE])
calls("full_like", lambda d: [d.x(*REALS), d.real(-5, 5), d.pick(*REALS, "bool"), PLACE])
calls("full_with_tensor", lambda d: [d.floats(1), d.ints(2, 1, 3), d.pick(*REALS)])
calls("full_int_array", lambda d: [d.ints(d.int(0, 3), -5, 5), "int64", PLACE])
calls(
    "full_batch_size_like",
    lambda d: [x := d.x(), [2, 3], d.pick(*REALS), 2.0, d.int(0, x.ndim - 1), d.int(0, 1), PLACE],
)
calls("zeros ones", lambda d: [d.ints(2, 1, 3), d.pick(*REALS), PLACE])
calls("zeros_like ones_like", lambda d: [d.x(), d.pick(*REALS), PLACE])
calls("eye", lambda d: [d.int(1, 4), d.pick(-1, 2, 5), d.pick(*REALS), PLACE])
calls("tril triu", lambda d: [d.x(*REALS, least=2), d.int(-2, 2)])
calls("diag", lambda d: [d.x(most=2), d.int(0, 1), d.pick(0.0, 2.0)])
calls("meshgrid", lambda d: [[d.floats(d.n), d.floats(3), d.floats(2)][: d.int(1, 3)]])
calls("one_hot", lambda d: [d.below(5, *d.shape(0)), d.int(5, 7)])
calls("sequence_mask", lambda d: [d.below(5, *d.shape()), d.pick(-1, 3, 6), d.pick(*REALS)])
calls("uniform", lambda d: [d.ints(2, 1, 3), d.pick(*FLOATS), -1.0, 2.0, d.int(0, 2), PLACE])
calls("gaussian", lambda d: [d.ints(2, 1, 3), 1.0, 2.0, d.int(0, 2), d.pick(*FLOATS), PLACE])
calls(
    "truncated_gaussian_random", lambda d: [[3], 1.0, 2.0, d.int(0, 2), -2.0, 2.0, "float32", PLACE]
)
calls("randint", lambda d: [-3, 9, d.ints(2, 1, 3), d.pick(*INTEGERS), PLACE])
calls("randperm", lambda d: [5, d.pick(*REALS), PLACE])


@calls("arange")
def arange(d):
    dtype = d.pick(*REALS)
    ends = d.pick([-2, d.n + 4, 1], [d.n, -7, -2], [0, d.n * 3, 2 if dtype in INTEGERS else 0.5])
    return *[np.array([end], dtype) for end in ends], dtype, PLACE


calls(
    "linspace",
    lambda d: [d.floats(1), d.floats(1), np.array([d.n + d.int(0, 3)], "int32"), "float32", PLACE],
)

# Shapes.

calls("reshape", lambda d: [d.floats(d.n, 4, 6), d.pick([-1], [0, -1], [0, 2, 0, 2], [-1, 3, 8])])
calls("flatten", lambda d: [x := d.x(least=2), d.int(0, 1), d.pick(-1, 1, x.ndim - 1)])
calls("squeeze", lambda d: [x := d.floats(d.n, 1, 3, 1), d.axes(x, 1)])
calls("unsqueeze", lambda d: [x := d.x(), d.axes(x, 1)[:2]])
calls("transpose", lambda d: [x := d.x(), d.axes(x, x.ndim)])
calls("flip", lambda d: [x := d.x(), d.axes(x)])
calls("roll", lambda d: [x := d.x(), d.ints(max(len(axes := d.axes(x)), 1), -7, 7), axes])
calls("tile", lambda d: [d.x(), d.ints(d.int(1, 4), 1, 3)])
calls("expand", lambda d: [d.floats(d.n, 1), d.pick([-1, 3], [2, -1, -1], [2, -1, 4])])
calls(
    "expand_as",
    lambda d: [d.floats(1, 3), *d.pick((d.floats(2, d.n, 3), [2, -1, 3]), (None, [4, 3]))],
)
calls("broadcast_tensors", lambda d: [list(pair(d))])
calls("concat", lambda d: [[x := d.x(*REALS), d.like(x), d.like(x)][: d.int(1, 3)], d.axis(x)])
calls("stack", lambda d: [[x := d.x(*REALS, least=0), d.like(x)], d.int(-x.ndim - 1, x.ndim)])
calls("split", lambda d: [d.floats(d.n, 6), d.pick([6], [1, 5], [2, -1, 1]), 1])
calls("split_with_num", lambda d: [d.floats(d.n, 6), d.pick(1, 2, 3), 1])
calls("unbind", lambda d: [d.floats(d.n, 3, 2), d.pick(1, -1)])
calls("unstack", lambda d: [d.floats(d.n, 3, 3), d.pick(1, -1), 3])
calls("repeat_interleave", lambda d: [x := d.x(), d.int(1, 3), d.axis(x), -1])
calls(
    "repeat_interleave_with_tensor_index", lambda d: [d.floats(d.n, 2), d.below(3, d.n) + 1, 0, -1]
)
calls("pad", lambda d: [x := d.x(), d.ints(2 * x.ndim, 0, 2), d.real()])
calls(
    "pad3d",
    lambda d: [
        d.image(3, 2, form := d.format(3), 2),
        d.ints(6, 0, 2),
        d.pick("constant", "reflect", "replicate", "circular"),
        d.real(),
        form,
    ],
)
calls("pixel_shuffle", lambda d: [d.image(2, 8, form := d.format(2)), 2, form])
calls("channel_shuffle", lambda d: [d.image(2, 6, form := d.format(2)), d.pick(2, 3), form])
calls("shuffle_channel", lambda d: [d.image(2, 6), d.pick(2, 3)])

# Indexing.


def sliced(d):
    """A tensor; axes, starts, ends and steps for it; and the axes that take a single index."""
    x = d.floats(d.n + 3, 5, 4)
    axes = sorted(axis % 3 for axis in d.axes(x, 1))
    single = [axis for axis in axes if d.int(0, 2) == 0]
    bounds = []
    for axis in axes:
        start = d.int(-4, 3)
        if axis in single:
            bounds.append((start, start + 1 or 2**31 - 1, 1))
        else:
            bounds.append((start, d.pick(4, 9, 2**31 - 1, 2**63 - 1), d.int(1, 3)))
    return x, axes, *map(list, zip(*bounds, strict=True)), single


@calls("slice")
def slice_(d):
    x, axes, starts, ends, _, single = sliced(d)
    return x, axes, starts, ends, [-1] * len(axes), single


@calls("strided_slice")
def strided_slice(d):
    x, axes, starts, ends, steps, _ = sliced(d)
    return (
        x,
        axes,
        *d.pick((starts, ends, steps), (starts, [-(2**31)] * len(axes), [-step for step in steps])),
    )


@calls("set_value")
def set_value(d):
    x, axes, starts, ends, steps, single = sliced(d)
    row = 2 not in axes and d.flag()
    return (
        x,
        starts,
        ends,
        steps,
        axes,
        single,
        [],
        [4 if row else 1],
        [1.5, 2.0, 3.0, 4.0][: 4 if row else 1],
    )


@calls("set_value_with_tensor")
def set_value_with_tensor(d):
    x, axes, starts, ends, steps, single = sliced(d)
    none_axes = d.pick([], [], [0], [1, 1], [2])
    index = [slice(None)] * 3
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[axis] = start if axis in single else slice(start, end, step)
    for axis in reversed(none_axes):
        index.insert(axis, None)
    return x, d.partner(x[tuple(index)]), starts, ends, steps, axes, single, none_axes


calls(
    "gather",
    lambda d: [x := d.floats(d.n, 3, 4), d.below(2, *d.pick([], [d.n + 2], [3, 1])), d.axis(x)],
)
calls("index_select", lambda d: [x := d.floats(d.n, 3, 4), d.below(2, d.n + 2), d.axis(x)])
calls("gather_nd", lambda d: [d.floats(d.n, 3, 4), d.below(2, *d.shape(0, 2), d.int(1, 3))])
calls("index_sample", lambda d: [d.floats(d.n, 5), d.below(5, d.n, 3)])
calls("take_along_axis", lambda d: [d.floats(d.n, 3, 4), d.below(2, d.n, 3, 4), d.int(0, 2)])
calls(
    "put_along_axis",
    lambda d: [
        d.floats(d.n, 3, 4),
        d.below(2, d.n, 3, 4),
        d.floats(d.n, 3, 4),
        d.int(0, 2),
        d.pick("assign", "add", "mul", "amax"),
        d.flag(),
    ],
)
calls("scatter", lambda d: [d.floats(d.n + 2, 3), d.below(4, d.n), d.floats(d.n, 3), d.flag()])
calls("scatter_nd_add", lambda d: [d.floats(4, 3), d.below(4, d.n, 1), d.floats(d.n, 3)])
calls("index_add", lambda d: [d.floats(d.n, 4), d.below(4, 3), d.floats(d.n, 3), d.pick(1, -1)])
calls(
    "index_put",
    lambda d: [
        d.floats(4, 3, 2),
        [d.below(3, 2, d.n).astype("int64") for _ in range(2)],
        d.floats(2),
        d.flag(),
    ],
)
calls("masked_select", lambda d: [x := d.x(), d.like(x) > 0])
calls("nonzero", lambda d: [d.x("bool", "int64")])
calls("embedding", lambda d: [d.below(5, *d.shape()), d.floats(5, 3), d.int(-1, 4), False])

# Reductions and ranks.

calls(
    "sum", lambda d: [x := d.x(*REALS, "bool"), d.axes(x), d.pick(None, None, "float64"), d.flag()]
)
calls("mean", lambda d: [x := d.x(), d.axes(x), d.flag()])
calls("max min amax amin", lambda d: [x := d.x(*REALS), d.axes(x), d.flag()])
calls("all any", lambda d: [x := d.x("bool"), d.axes(x), d.flag()])
calls("logsumexp", lambda d: [x := d.x(), axes := d.axes(x), d.flag(), len(axes) in (0, x.ndim)])
calls("prod frobenius_norm", lambda d: [x := d.x(most=3), d.axes(x, 1), d.flag(), d.flag()])
calls(
    "argmax argmin", lambda d: [x := d.x(*REALS), d.maybe(d.axis(x)), d.flag(), d.pick(*INTEGERS)]
)
calls(
    "cumsum",
    lambda d: [x := d.x(*REALS), -1 if (flat := d.flag()) else d.axis(x), flat, d.flag(), d.flag()],
)
calls("cumprod", lambda d: [x := d.x(), d.axis(x), d.flag(), d.flag()])
calls(
    "p_norm",
    lambda d: [
        x := d.x(),
        d.pick(0.0, 1.0, 2.0, 2.5, np.inf, -np.inf),
        d.axis(x),
        1e-12,
        d.flag(),
        d.flag(),
    ],
)
calls("norm", lambda d: [x := d.x(), d.axis(x), d.real(), False])
calls("topk", lambda d: [x := d.floats(d.n, 3, 5), d.int(1, 2), d.axis(x), d.flag(), True])
calls("argsort", lambda d: [x := d.x(), d.axis(x), d.flag(), d.flag()])
calls("softmax log_softmax", lambda d: [x := d.x(), d.axis(x)])
calls(
    "var std",
    lambda d: [x := d.floats(d.n + 1, 3, 4), d.axes(x), d.flag(), d.flag(), d.pick(0.0, 1.0, 2.0)],
)
calls("median", lambda d: [x := d.x(), d.axes(x)[:1], d.flag(), d.pick("avg", "min")])
calls(
    "unique",
    lambda d: [d.below(3, d.n + 3, 2), True, True, True, d.pick([], [0]), d.pick(*INTEGERS)],
)
calls(
    "unique_consecutive",
    lambda d: [d.below(2, d.n + 3, 2), True, True, d.pick([], [0]), d.pick(*INTEGERS)],
)

# Products and transforms.


@calls("matmul")
def matmul(d):
    flips = d.flag(), d.flag()
    x, y = d.floats(*d.pick([], [d.n], [d.n, 2]), 3, 4), d.floats(*d.pick([], [1]), 4, 5)
    return *[
        np.swapaxes(a, -1, -2).copy() if flip else a for a, flip in zip((x, y), flips, strict=True)
    ], *flips


calls("bmm", lambda d: [d.floats(d.n, 3, 4), d.floats(d.n, 4, 2)])
calls("linear_v2", lambda d: [d.floats(*d.shape(1, 2), 3), d.floats(3, 3), d.floats(3), d.flag()])
calls(
    "einsum",
    lambda d: [[d.floats(d.n, 3, 4), d.floats(d.n, 4, 2)], d.pick("bij,bjk->bik", "bij,bjk->k")],
)


def transform(d, dtype):
    x = d.of(dtype, d.n + 2, 5, 6)
    return x, [axis % 3 for axis in d.axes(x, 1)], d.pick("backward", "forward", "ortho"), d.flag()


calls("fft_c2c", lambda d: transform(d, "complex64"))
calls("fft_r2c", lambda d: [*transform(d, "float32"), d.flag()])
calls(
    "fft_c2r",
    lambda d: [
        d.of("complex64", d.n, 3, 5),
        d.pick([2], [1, 2]),
        d.pick("backward", "ortho"),
        d.flag(),
        d.pick(0, 8, 9),
    ],
)

# Networks.


def convolution(d, rank, depthwise=False):
    """Image, filter, strides, paddings, algorithm, groups, dilations and format."""
    form, groups = d.format(rank), 4 if depthwise else d.pick(1, 2)
    return (
        d.image(rank, 4, form),
        d.floats(4, 4 // groups, *d.ints(rank, 1, 3)),
        d.ints(rank, 1, 3),
        d.paddings(rank),
        d.algorithm(),
        groups,
        d.ints(rank, 1, 2),
        form,
    )


calls("conv2d", lambda d: [*(a := convolution(d, 2))[:5], a[6], a[5], a[7]])
calls("depthwise_conv2d", lambda d: convolution(d, 2, True))
calls("conv3d", lambda d: convolution(d, 3))


def transposed(d, rank, depthwise=False):
    x, weight, strides, paddings, algorithm, groups, dilations, form = convolution(
        d, rank, depthwise
    )
    extra = d.pick([], [d.int(0, stride - 1) for stride in strides])
    return x, weight, strides, paddings, extra, [], algorithm, groups, dilations, form


calls("depthwise_conv2d_transpose", lambda d: transposed(d, 2, True))
calls("conv3d_transpose", lambda d: transposed(d, 3))
calls(
    "conv2d_transpose",
    lambda d: (
        transposed(d, 2)
        if d.int(0, 3)
        else [
            d.floats(d.n, 2, 4, 5),
            d.floats(2, 3, 3, 3),
            [2, 2],
            [1, 1],
            d.pick([], [1, 1]),
            [d.int(7, 8), d.int(9, 10)],
            "EXPLICIT",
            1,
            [1, 1],
            "NCHW",
        ]
    ),
)


def pool(d, rank):
    form, kind = d.format(rank), d.pick("sliding", "sliding", "adaptive", "global")
    # Paddle's max pooling here is never adaptive, and it differs on a window with no pixel.
    kernel, reduce = d.ints(rank, 2, 4), d.pick("avg", "avg" if kind == "adaptive" else "max")
    return (
        d.image(rank, 2, form),
        kernel,
        [d.int(1, size - 1) for size in kernel],
        d.paddings(rank, 1),
        d.flag(),
        d.flag(),
        form,
        reduce,
        kind == "global",
        kind == "adaptive",
        d.algorithm(),
    )


calls("pool2d", lambda d: pool(d, 2))
calls("pool3d", lambda d: pool(d, 3))
calls(
    "max_pool2d_with_index",
    lambda d: [
        d.image(2, 2),
        d.ints(2, 3, 4),
        d.ints(2, 1, 2),
        d.ints(2, 0, 1),
        *d.pick((False, False), (True, False), (False, True)),
        d.flag(),
    ],
)


def resizing(method, rank):
    def draw(d):
        form, sizes = d.format(2), d.ints(rank, 1, 14)
        factors = [d.pick(0.5, 0.75, 1.0, 1.5, 2.0, 3.0) for _ in range(rank)]
        way = d.pick("out_size", "size_tensor", "scale_tensor", "scale", "integers")
        return (
            d.image(rank, d.pick(2, 8), form, 3),
            np.array(sizes, "int32") if way == "out_size" else None,
            [np.array([size], "int32") for size in sizes] if way == "size_tensor" else None,
            np.array(factors, "float32") if way == "scale_tensor" else None,
            form,
            *([-1] * 3 + sizes * (way == "integers"))[-3:],
            factors if way == "scale" else [],
            method,
            d.flag(),
            d.int(0, 1),
        )

    return draw


for _method, _rank in {
    "nearest": 2,
    "linear": 1,
    "bilinear": 2,
    "trilinear": 3,
    "bicubic": 2,
}.items():
    calls(f"{_method}_interp", resizing(_method, _rank))

calls(
    "affine_grid",
    lambda d: [d.floats(2, rank := d.int(2, 3), rank + 1), [2, *d.ints(rank + 1, 2, 5)], d.flag()],
)
calls("inverse", lambda d: [d.floats(d.n, size := d.int(1, 6), size) + np.eye(size, dtype="f") * 9])
calls("crop", lambda d: [d.floats(d.n, 7), [1, d.pick(-1, 3)], d.ints(2, 0, 1)])
calls("temporal_shift", lambda d: [d.image(2, 9, form := d.format(2)), 1, d.real(0.1, 0.45), form])
calls("fake_quantize_dequantize_abs_max", lambda d: [d.x("float32"), d.int(2, 8), d.int(0, 1)])
calls(
    "fake_channel_wise_quantize_dequantize_abs_max",
    lambda d: [d.floats(d.n, 3, 4), d.int(2, 8), d.int(0, 1), d.int(0, 1)],
)
calls(
    "grid_sample",
    lambda d: [
        d.image(2, 2),
        d.between(-1.3, 1.3, d.n, 3, 4, 2),
        d.pick("bilinear", "nearest"),
        d.pick("zeros", "border", "reflection"),
        d.flag(),
    ],
)
calls(
    "batch_norm",
    lambda d: [
        d.image(2, 3, form := d.format(2)),
        d.floats(3),
        d.between(0.5, 2, 3),
        d.maybe(d.floats(3)),
        d.maybe(d.floats(3)),
        d.flag(),
        d.real(0, 1),
        d.real(0, 0.001),
        form,
        d.flag(),
        d.flag(),
    ],
)
calls(
    "layer_norm",
    lambda d: [
        x := d.floats(d.n, 3, 4),
        d.maybe(d.floats(size := d.pick(4, 12))),
        d.maybe(d.floats(size)),
        d.real(0, 0.001),
        x.ndim - (1 if size == 4 else 2),
    ],
)
calls(
    "group_norm",
    lambda d: [
        d.image(2, 6, form := d.format(2)),
        d.maybe(d.floats(6)),
        d.maybe(d.floats(6)),
        d.real(),
        d.pick(1, 2, 6),
        form,
    ],
)
calls(
    "instance_norm",
    lambda d: [d.image(2, 3), d.maybe(d.floats(3)), d.maybe(d.floats(3)), d.real(0, 0.001)],
)
calls(
    "affine_channel", lambda d: [d.image(2, 3, form := d.format(2)), d.floats(3), d.floats(3), form]
)

calls(
    "spectral_norm",
    lambda d: [d.floats(3, 3, 2), d.floats(3), d.floats(6), d.int(0, 1), d.int(0, 3), 1e-12],
)

# Losses.

calls("bce_loss", lambda d: [d.between(0, 1, d.n, 3), d.between(0, 1, d.n, 3)])
calls("huber_loss", lambda d: [d.floats(d.n, 3), d.floats(d.n, 3), d.real()])
calls(
    "sigmoid_cross_entropy_with_logits",
    lambda d: [
        d.floats(d.n, 3),
        d.below(3, d.n, 3).astype("float32"),
        d.maybe(d.between(0, 2, d.n, 3)),
        d.flag(),
        d.pick(-100, 2),
    ],
)
calls(
    "nll_loss",
    lambda d: [
        d.floats(d.n, 4),
        d.below(4, d.n).astype("int64"),
        d.maybe(d.between(1, 2, 4)),
        d.pick(-100, 1),
        d.pick("mean", "sum", "none"),
    ],
)


@calls("cross_entropy_with_softmax")
def cross_entropy_with_softmax(d):
    x, axis, soft = d.between(0.1, 1, d.n, 3, 3), d.pick(1, 2, -1), d.flag()
    label = d.between(0, 1, *x.shape) if soft else d.below(3, *x.sum(axis, keepdims=True).shape)
    return x, label, soft, d.flag(), True, -100 if soft else d.pick(-100, 1), axis


calls("lgamma gammaln digamma erfinv i0 i0e i1 i1e poisson standard_gamma", lambda d: [positive(d)])
calls("polygamma", lambda d: [positive(d), d.int(1, 3)])
calls("gammaincc", lambda d: [d.between(0.1, 9, d.n, 3), d.between(0.1, 9, d.n, 3)])
calls("binomial", lambda d: [d.below(9, d.n).astype("float32"), d.between(0, 1, d.n)])
calls("copysign heaviside nextafter", pair)
calls("stanh", lambda d: [d.x(), d.real(), d.real()])
calls("cummax cummin", lambda d: [x := d.x(*REALS), d.axis(x), "int64"])
calls("logcumsumexp", lambda d: [x := d.x(), d.axis(x), False, False, d.flag()])
calls("mode", lambda d: [x := d.x(*REALS), d.axis(x), d.flag()])
calls("nanmedian", lambda d: [x := d.x(), d.axes(x)[:1], d.flag(), d.pick("avg", "min")])
calls("histogram", lambda d: [d.x(), None, d.int(1, 5), -d.real(), 9.0, d.flag()])
calls("renorm", lambda d: [x := d.x(least=2), d.pick(1.0, 2.0), d.int(0, x.ndim - 1), d.real()])
calls("reduce_as", lambda d: [x := d.x(), d.partner(x)])
calls("diag_embed", lambda d: [d.x(most=3), d.int(-2, 2), d.pick(0, -2), -1])
calls("fill_diagonal", lambda d: [d.floats(d.n + 4, 3), d.real(), d.int(-1, 1), d.flag()])
calls("fill_diagonal_tensor", lambda d: [d.floats(d.n, 3, 4), d.floats(d.n, 3), d.int(0, 1), 1, 2])
calls("tril_indices triu_indices", lambda d: [*d.ints(2, 1, 4), d.int(-2, 2), "int64", PLACE])
calls(
    "logspace",
    lambda d: [d.floats(1), d.floats(1), np.int32([4]), d.between(1, 2, 1), "float32", PLACE],
)
calls(
    "range_v2",
    lambda d: [d.between(0, 1, 1), d.between(2, 9, 1), d.between(1, 2, 1), "float32", PLACE],
)
calls(
    "baddbmm",
    lambda d: [d.floats(d.n, 2, 2), d.floats(d.n, 2, 3), d.floats(d.n, 3, 2), d.real(), d.real()],
)
calls(
    "multiplex",
    lambda d: [[d.floats(d.n, 3), d.floats(d.n, 3)], d.below(2, d.n, 1).astype("int32")],
)
calls("shard_index", lambda d: [d.below(20, d.n, 1), 20, 3, d.int(0, 2), -1])


def _edges(d):
    return [d.below(d.n, 6).astype("int64") for _ in range(2)]


def _pooled_boxes(d, channels):
    corners = d.between(-2, 9, 3, 2)
    boxes = np.concatenate([corners, corners + d.between(0, 9, 3, 2)], 1)
    return d.floats(2, channels, d.n + 4, 7), boxes, np.array([1, 2], "int32")


def _reduction(d):
    return d.pick("SUM", "MEAN", "MAX", "MIN")


calls("frame", lambda d: [d.floats(d.n + 5, 9), d.int(1, 5), d.int(1, 4), d.pick(0, -1)])
calls("overlap_add", lambda d: [d.floats(d.n, 5, 4), d.int(1, 4), d.pick(0, -1)])
calls("roi_pool", lambda d: [*_pooled_boxes(d, 3), *d.ints(2, 1, 7), d.real()])
calls("psroi_pool", lambda d: [*_pooled_boxes(d, 12), 2, 3, 2, d.real()])
calls("segment_pool", lambda d: [d.floats(6, d.n), np.sort(_edges(d)[0]), _reduction(d)])
calls("send_u_recv", lambda d: [d.floats(d.n, 3), *_edges(d), _reduction(d), [d.pick(0, 40)]])
calls("send_uv", lambda d: [d.floats(d.n, 3), d.floats(d.n, 1), *_edges(d), d.pick("ADD", "MUL")])
calls(
    "send_ue_recv",
    lambda d: [
        d.floats(d.n, 3),
        d.floats(6, 1),
        *_edges(d),
        d.pick("ADD", "MUL"),
        _reduction(d),
        [0],
    ],
)
calls(
    "viterbi_decode",
    lambda d: [d.floats(d.n, 5, 4), d.floats(4, 4), d.below(5, d.n).astype("int64") + 1, d.flag()],
)
calls(
    "yolo_loss",
    lambda d: [
        *(
            d.floats(d.n, 14, 4, 4) / 3,
            d.between(0, 0.9, d.n, 5, 4),
            d.below(2, d.n, 5).astype("int32"),
        ),
        *(d.maybe(d.between(0, 1, d.n, 5)), [4, 5, 12, 9, 20, 25], d.pick([0, 1], [2, 1]), 2),
        *(d.real(0.1, 0.7), 8, d.flag(), d.real(1, 1.2)),
    ],
)

"""Rows for what the op table lacks: functions written in Python, and classes.

A class's case has the data by position, and the constructor's arguments by keyword.
"""

import functools
import operator
import zlib

import numpy as np
from harness import ALL, Case, Op, T, paddle
from trial import flattened, mapped, resolve

#: Values to try for the parameters of these names.
CHOICES = {
    "dtype": ALL,
    "reduction": ["mean", "sum", "none"],
    "padding_mode": ["zeros", "reflect", "replicate", "circular", "border", "reflection"],
    "norm": ["backward", "forward", "ortho"],
    "window": ["hann", "hamming", "blackman", "triang", "bohman", "cosine", ("gaussian", 2.0)],
    "pad_mode": ["reflect", "constant"],
    "direction": ["forward", "bidirect"],
    "activation": ["relu", "tanh", "gelu"],
    "weight_decay": [None, 0.0, 0.1],
    "last_epoch": [-1, 0, 3],
    "bias_attr": [False],
    "weight_attr": [False],
    **dict.fromkeys(["dropout", "attn_dropout", "act_dropout", "dropout_p"], (0.0,)),
}
#: The families whose tensors stay floats.
ONLY_FLOATS = ("optimizers", "distributions", "transforms", "media")


def fixed(key, shape, dtype="float32"):
    """The same numbers on both frameworks, from 0.25 to 0.75 either side of zero."""
    rng = np.random.default_rng(zlib.crc32(key.encode()))
    signs = 1 if "variance" in key else rng.choice([-1, 1], shape)
    return paddle.to_tensor(np.asarray(rng.uniform(0.25, 0.75, shape) * signs, dtype))


def use_layer(kind, *inputs, **settings):
    layer = kind(**settings)
    for key, value in sorted(layer.state_dict().items()):
        value.set_value(fixed(key, value.shape, value.numpy().dtype))
    # The weights' gradients come from a pass of their own, since the runner takes the inputs'.
    copies = mapped(
        lambda x: x.detach().requires_grad_(x.is_floating_point()), paddle.Tensor, inputs
    )
    out = flattened(layer(*copies))[0]
    out.backward(fixed("seed", out.shape).astype(out.dtype))
    weights = [p for _, p in sorted(layer.named_parameters()) if not p.stop_gradient]
    slopes = [paddle.zeros_like(p) if p.grad is None else p.grad.clone().detach() for p in weights]
    trained = layer(*inputs)
    layer.eval()
    state = {key: value.detach() for key, value in sorted(layer.state_dict().items())}
    return trained, layer(*inputs), slopes, state


def use_optimizer(kind, start, **settings):
    weight = paddle.create_parameter(start.shape, start.dtype)
    if decay := settings.pop("decay", None):
        settings["weight_decay"] = getattr(paddle.regularizer, decay)(0.125)
    weight.set_value(start.detach())
    if clip := settings.pop("grad_clip", None):
        settings["grad_clip"] = getattr(paddle.nn, clip)(0.5)
    group = settings.pop("group", None)
    optimizer = kind(parameters=[{"params": [weight], **group} if group else weight], **settings)
    for step in range(7):
        (weight * weight * fixed(str(step), start.shape).astype(start.dtype)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    state = optimizer.state_dict()
    return weight.detach(), {key.removeprefix(weight.name): state[key] for key in sorted(state)}


def use_schedule(kind, **settings):
    schedule, rates = kind(**settings), []
    for step in range(25):
        rates.append(float(schedule()))
        schedule.step(*[1 + step % 7 / 9] * (kind.__name__ == "ReduceOnPlateau"))
    return rates, {key: v for key, v in schedule.state_dict().items() if key.startswith("last")}


def use_distribution(kind, member, value, **settings):
    law = kind(**settings)
    if member == "kl":
        halved = {k: v * 0.5 if paddle.is_tensor(v) else v for k, v in settings.items()}
        return paddle.distribution.kl_divergence(law, kind(**halved))
    if member == "sample":
        return law.sample([2]).detach().isnan(), law.batch_shape, law.event_shape
    found = getattr(law, member)
    takes_value = member not in ("entropy", "mean", "variance")
    return found(value) if takes_value else found() if callable(found) else found


def rows(use, names, *cases):
    """`use` gets the class and then the case's arguments."""

    def call(name, /, *args, **kwargs):
        return use(resolve(name), *args, **kwargs)

    return [Op(name, cases=cases, call=functools.partial(call, name)) for name in names]


def layers(names, *inputs, **settings):
    return rows(use_layer, [f"nn.{name}" for name in names.split()], Case(*inputs, **settings))


def spatial(names, **settings):
    """Each name in 1, 2 and 3 dimensions. The channels fit first or last."""
    return [
        row
        for rank, x in enumerate([T(2, 4, 4), T(2, 4, 5, 4), T(2, 4, 3, 5, 4)], 1)
        for row in layers(names.replace("#", f"{rank}D"), x, **settings)
    ]


def schedules(names, **settings):
    return rows(use_schedule, [f"optimizer.lr.{name}" for name in names.split()], Case(**settings))


def laws(names, value, more="", **settings):
    members = f"log_prob prob entropy mean variance kl sample {more}".split()
    cases = [Case(member, value, **settings) for member in members]
    return rows(use_distribution, [f"distribution.{name}" for name in names.split()], *cases)


def use_transform(kind, x, **settings):
    transform = kind(**settings)
    return (y := transform.forward(x)), transform.inverse(y), transform.forward_log_det_jacobian(x)


def through_sparse(name, *args):
    sparse = [x.to_sparse_coo(x.ndim) if paddle.is_tensor(x) else x for x in args]
    return resolve(name)(*sparse).to_dense()


def sparse(names, *args):
    paths = [f"sparse.{name}" for name in names.split()]
    return [Op(p, cases=[Case(*args)], call=functools.partial(through_sparse, p)) for p in paths]


def operators(names, *cases):
    return [
        Op(f"Tensor.__{n}__", cases=cases, call=getattr(operator, f"__{n}__"))
        for n in names.split()
    ]


def function(name, *args, **kwargs):
    return Op(name, cases=[Case(*args, **kwargs)])


X, IMAGE, STEPS = T(3, 4), T(2, 4, 6, 4), T(2, 3, 4)
POSITIVE, SHARE = T(3, 4, low=0.5), T(3, 4, low=0.1, high=0.9)
LABELS, SIGNS = np.array([1, 0, 3]), T.of(np.resize([1, -1, -1], (3, 4)), grad=False)
COUNTS, RATE = T.of(np.resize([0, 1, 3], (3, 4)), grad=False), {"learning_rate": 0.1}
PICTURE = T(3, 6, 8, low=0, high=1, grad=False)
OPTIMIZERS = "SGD Momentum Adam AdamW Adamax Adagrad Adadelta RMSProp Lamb NAdam RAdam Rprop ASGD"
TRANSFORMS = "Exp Sigmoid Tanh StickBreaking"
HOLES = T.of(np.resize([0, 1.5, 0, 0, 2, 0.5, 3], (3, 4)), grad=False)
OPERANDS = [Case(X, y) for y in (X, T(4), T(), T(dtype="float64"), 2, 1.5, True, 1j, np.float32(2))]
OPERANDS += [Case(2, X), Case(1.5, X), Case(T(dtype="int64"), X)]
WHOLE = [Case(T(3, 4, low=0), y) for y in (T(4, low=0, high=5), 2, True)] + [Case(3, T(4, low=0))]
PAIR, CHOSEN, S = np.array([1, 0]), np.array([True, False, True]), np.s_
INDICES = [1, S[1:], S[..., 1], S[:, None, ::2], S[::-1, 1, 1:3], [1, 0], [[0], [1]], True]
INDICES += [PAIR, np.array(1), S[PAIR, 1], S[:, PAIR, PAIR], S[PAIR, :, PAIR], S[0, :, [1, 2]]]
INDICES += [S[:, CHOSEN], S[1, CHOSEN, 1:], [True, False], S[..., PAIR, None], (), range(2)]

COMPOSED = {
    "layers": [
        *layers("CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU", X),
        *layers("LogSigmoid LogSoftmax Mish PReLU ReLU ReLU6 SELU Sigmoid Silu Softmax", X),
        *layers("Softplus Softshrink Softsign Swish Tanh Tanhshrink ThresholdedReLU", X),
        *layers("Flatten Softmax2D Identity", IMAGE),
        *layers("Maxout ChannelShuffle", IMAGE, groups=2),
        *layers("Linear", STEPS, in_features=4, out_features=5),
        *layers("Bilinear", X, X, in1_features=4, in2_features=4, out_features=2),
        *layers("Embedding", LABELS, num_embeddings=5, embedding_dim=3, padding_idx=1),
        *spatial("Conv# Conv#Transpose", in_channels=4, out_channels=6, kernel_size=2),
        *spatial("MaxPool# AvgPool#", kernel_size=2, stride=2),
        *spatial("AdaptiveAvgPool# AdaptiveMaxPool#", output_size=3),
        *spatial("BatchNorm# InstanceNorm#", num_features=4),
        *spatial("Pad# ZeroPad#", padding=1),
        *layers("LPPool1D", STEPS, norm_type=2.0, kernel_size=2),
        *layers("LPPool2D", IMAGE, norm_type=2.0, kernel_size=2),
        *layers("BatchNorm", IMAGE, num_channels=4),
        *layers("GroupNorm", IMAGE, num_groups=2, num_channels=4),
        *layers("LayerNorm", STEPS, normalized_shape=[3, 4]),
        *layers("LocalResponseNorm", IMAGE, size=3),
        *layers("Upsample UpsamplingBilinear2D UpsamplingNearest2D", IMAGE, scale_factor=1.5),
        *layers("PixelShuffle", IMAGE, upscale_factor=2),
        *layers("PixelUnshuffle", IMAGE, downscale_factor=2),
        *layers("Unfold", IMAGE, kernel_sizes=2),
        *layers("Fold", T(2, 8, 6), output_sizes=[3, 4], kernel_sizes=2),
        *layers("Unflatten", X, axis=1, shape=[2, -1]),
        *layers("SimpleRNN GRU LSTM", STEPS, input_size=4, hidden_size=5),
        *layers("SimpleRNN GRU LSTM", STEPS, None, np.array([3, 1]), input_size=4, hidden_size=5),
        *layers("SimpleRNNCell GRUCell LSTMCell", X, input_size=4, hidden_size=5),
        *layers("MultiHeadAttention", STEPS, STEPS, STEPS, T(3, 3), embed_dim=4, num_heads=2),
        *layers("TransformerEncoderLayer", STEPS, d_model=4, nhead=2, dim_feedforward=6, dropout=0),
        *layers(
            "TransformerDecoderLayer",
            STEPS,
            STEPS,
            d_model=4,
            nhead=2,
            dim_feedforward=6,
            dropout=0,
        ),
        *layers("L1Loss MSELoss SmoothL1Loss CosineSimilarity PairwiseDistance", X, X),
        *layers("BCELoss BCEWithLogitsLoss KLDivLoss PoissonNLLLoss", SHARE, SHARE),
        *layers("CrossEntropyLoss NLLLoss MultiMarginLoss", X, LABELS),
        *layers("HingeEmbeddingLoss SoftMarginLoss MultiLabelSoftMarginLoss", X, SIGNS),
        *layers("GaussianNLLLoss", X, X, POSITIVE),
        *layers("CosineEmbeddingLoss", X, X, np.array([1, -1, 1])),
        *layers("CTCLoss", T(5, 2, 4), *(np.int32([[1, 2], [3, 3]]), np.array([5, 4]), PAIR + 1)),
        *layers("HSigmoidLoss", X, LABELS, feature_size=4, num_classes=5),
        *layers("MaxUnPool1D", T(1, 2, 2), np.int32([[[0, 3], [1, 2]]]), kernel_size=2),
        *layers("FractionalMaxPool2D", IMAGE, output_size=3, random_u=0.3),
        *layers("SpectralNorm", X, weight_shape=[3, 4]),
        *layers("MarginRankingLoss", X, X, SIGNS),
        *layers("TripletMarginLoss TripletMarginWithDistanceLoss", X, X, X),
    ],
    "optimizers": rows(
        use_optimizer,
        [f"optimizer.{name}" for name in OPTIMIZERS.split()],
        *[Case(X, **RATE)] * 4,
        *(Case(X, **RATE, decay=name) for name in ("L1Decay", "L2Decay")),
        *(Case(X, **RATE, group={name: 0.25}) for name in ("learning_rate", "weight_decay")),
        *(Case(X, **RATE, grad_clip=f"ClipGradBy{by}") for by in ("Value", "Norm", "GlobalNorm")),
    ),
    "schedules": [
        *schedules("NaturalExpDecay InverseTimeDecay ExponentialDecay", **RATE, gamma=0.5),
        *schedules("NoamDecay", d_model=16, warmup_steps=5),
        *schedules("PiecewiseDecay", boundaries=[3, 9], values=[0.5, 0.2, 0.1]),
        *schedules("PolynomialDecay", **RATE, decay_steps=7),
        *schedules("LinearWarmup", **RATE, warmup_steps=5, start_lr=0.0, end_lr=0.2),
        *schedules("MultiStepDecay", **RATE, milestones=[3, 9]),
        *schedules("StepDecay", **RATE, step_size=4),
        *schedules("LinearLR", **RATE, total_steps=9),
        *schedules("OneCycleLR", max_learning_rate=0.5, total_steps=30),
        *schedules("CyclicLR", base_learning_rate=0.1, max_learning_rate=0.5, step_size_up=4),
        *schedules("CosineAnnealingDecay", **RATE, T_max=7),
        *schedules("CosineAnnealingWarmRestarts", **RATE, T_0=4),
        *schedules("ReduceOnPlateau", **RATE, patience=2),
    ],
    "distributions": [
        *laws("Normal LogNormal", POSITIVE, "probs", loc=X, scale=POSITIVE),
        *laws("Laplace Gumbel Cauchy", X, "cdf", loc=X, scale=POSITIVE),
        *laws("StudentT", X, df=POSITIVE, loc=X, scale=POSITIVE),
        *laws("Uniform", SHARE, "probs", low=T(3, 4, low=-1, high=0), high=POSITIVE),
        *laws("Exponential", SHARE, "cdf icdf", rate=POSITIVE),
        *laws("Gamma", POSITIVE, concentration=POSITIVE, rate=POSITIVE),
        *laws("Chi2", POSITIVE, df=POSITIVE),
        *laws("Beta", SHARE, alpha=POSITIVE, beta=POSITIVE),
        *laws("Dirichlet", T.of([0.1, 0.2, 0.3, 0.4]), concentration=POSITIVE),
        *laws("Bernoulli ContinuousBernoulli", SHARE, "cdf", probs=SHARE),
        *laws("Geometric", COUNTS, "cdf pmf", probs=SHARE),
        *laws("Poisson", COUNTS, rate=POSITIVE),
        *laws("Binomial", COUNTS, total_count=5, probs=SHARE),
        *laws("Categorical", LABELS, "probs", logits=POSITIVE),
        *laws("Multinomial", T.of([1, 0, 3, 1], grad=False), total_count=5, probs=SHARE),
    ],
    "transforms": [
        *rows(use_transform, [f"distribution.{n}Transform" for n in TRANSFORMS.split()], Case(X)),
        *rows(use_transform, ["distribution.AffineTransform"], Case(X, loc=X, scale=X)),
        *rows(use_transform, ["distribution.PowerTransform"], Case(POSITIVE, power=POSITIVE)),
    ],
    "operators": [
        *operators("add sub mul truediv floordiv mod pow lt le eq ne", *OPERANDS) * 3,
        *operators("and or xor lshift rshift", *(c.using(dtypes=ALL[4:]) for c in WHOLE)),
        *operators("neg pos abs invert", Case(X)),
        *operators("matmul", Case(STEPS, T(4, 2)), Case(T(3), X)),
        *operators("getitem", *(Case(STEPS, index) for index in INDICES)) * 8,
        *(
            Op("Tensor.__setitem__", cases=cases, call=operator.setitem, updates=[0])
            for value in (2.5, 1, T(), T(1), T(4)) * 2
            for cases in [[Case(STEPS, index, value) for index in INDICES]]
        ),
    ],
    "sparse_functions": [
        *sparse("sin tanh sqrt square abs log1p expm1 neg coalesce nn.functional.relu", HOLES),
        *sparse("add subtract multiply", HOLES, HOLES),
        *sparse("pow", HOLES, 2.0),
        *sparse("transpose", HOLES, [1, 0]),
        *sparse("reshape", HOLES, [2, -1]),
        *sparse("sum", HOLES, 1),
        *sparse("slice", HOLES, [1], [1], [3]),
    ],
    "functions": [
        function("diag_embed", X),
        function("histogramdd", T(9, 2, grad=False), bins=3),
        function("view", X, [2, 6]),
        function("view_as", X, T(2, 6)),
        function("as_strided", X, [2, 3], [1, 2]),
        function("to_tensor", [1, 2.5]),
        function("arange", 1, 9, 2),
        function("Tensor.to", X, "float64"),
        function("Tensor.type_as", X, T(2, dtype="int32")),
        function("Tensor.item", X, 1, 2),
        function("Tensor.tolist", X),
        function("Tensor.copy_", X, X),
        function("Tensor.resize_", X, [2, 3]),
        function("assign", X),
        function("asarray", X),
        function("metric.accuracy", X, LABELS[:, None]),
        function("nn.functional.triplet_margin_with_distance_loss", X, X, X),
    ],
    "media": [
        function("audio.functional.hz_to_mel", POSITIVE),
        function("audio.functional.mel_to_hz", POSITIVE),
        function("audio.functional.mel_frequencies", 8),
        function("audio.functional.compute_fbank_matrix", 16000, 32, 6),
        function("audio.functional.power_to_db", POSITIVE),
        function("audio.functional.create_dct", 3, 6),
        function("audio.functional.get_window", "hann", 8),
        *rows(
            use_layer,
            [
                f"audio.features.{name}"
                for name in ("Spectrogram", "MelSpectrogram", "LogMelSpectrogram", "MFCC")
            ],
            Case(T(2, 90), n_fft=32, hop_length=8),
        ),
        function("vision.transforms.normalize", PICTURE, [0.1, 0.2, 0.3], [0.5, 0.6, 0.7]),
        function("vision.transforms.resize", PICTURE, [4, 5]),
        function("vision.transforms.center_crop", PICTURE, 3),
        function("vision.transforms.pad", PICTURE, [1, 2]),
        function("vision.transforms.rotate", PICTURE, 25.0),
        function("vision.transforms.to_grayscale", PICTURE),
        function("vision.transforms.adjust_contrast", PICTURE, 0.4),
        function("vision.transforms.adjust_hue", PICTURE, 0.2),
    ],
}

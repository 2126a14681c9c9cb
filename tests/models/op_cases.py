"""Small programs that between them use the ops of real models. `make.py` saves them."""

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import sparse as S
from paddle.base.layer_helper import LayerHelper
from paddle.vision import ops as vision

RANDOM = np.random.default_rng(0)
CASES = {}


def floats(*shape):
    return (RANDOM.integers(-31, 32, shape) / 16).astype("float32")


def distinct(*shape):
    """Between 0 and 1, and without ties."""
    count = int(np.prod(shape))
    return ((RANDOM.permutation(count) + 0.5) / count).reshape(shape).astype("float32")


def boxes(*shape):
    corner = distinct(*shape, 2) * 8
    return np.concatenate([corner, corner + 2 + distinct(*shape, 2) * 6], -1)


def ints(*values, dtype="int64"):
    return np.array(values, dtype)


def sparse_network(indices, values, weight, bias):
    x = S.nn.functional.subm_conv3d(S.sparse_coo_tensor(indices, values, [1, 3, 3, 3, 2]), weight)
    norm = [bias, bias * 2, bias, bias, True, 0.9, 1e-5, "NHWC", True, False]
    x = S.nn.functional.relu(paddle._C_ops.sparse_batch_norm_(x, *norm)[0])
    return S.nn.functional.conv3d(x, weight, bias, stride=2, padding=1).to_dense()


def both(name, function, *inputs):
    CASES[name] = function, inputs, (".json", ".pdmodel")


def new(name, function, *inputs):
    CASES[name] = function, inputs, (".json",)


def old(name, function, *inputs):
    CASES[name] = function, inputs, (".pdmodel",)


def op(kind, inputs, outputs=None, **attributes):
    """An op that only older versions of Paddle put into a program. `outputs` has their dtypes."""
    helper = LayerHelper(kind)
    outputs = outputs or {"Out": "float32"}
    results = {slot: helper.create_variable_for_type_inference(outputs[slot]) for slot in outputs}
    helper.append_op(type=kind, inputs=inputs, outputs=results, attrs=attributes)
    return list(results.values())


def each(names, *arguments, module=paddle, **keywords):
    return [getattr(module, name)(*arguments, **keywords) for name in names.split()]


def size(value):
    return paddle.full([1], value, "int32")


def assigned(x, i):
    x = paddle.static.setitem(x * 1, (0, slice(1, 3)), 7.0)
    return paddle.static.setitem(x, (slice(None), i[0]), x[:, 0] + 1)


def reported(x):
    def checked():
        paddle.static.nn.control_flow.Assert(x.abs().sum() > 0, [x])
        return paddle.static.Print(x + 1)

    return paddle.static.nn.cond(x.max() > 0, checked, lambda: x)


X, Y, CUBE, IMAGE = floats(3, 4), distinct(3, 4) + 0.5, distinct(2, 3, 4), floats(1, 4, 4, 5)
INDEX = ints(2, 0, 1)

# fmt: off
both("unary", lambda x: each("abs exp floor ceil sin cos tanh square isnan sign erf round", x), X)
both("roots", lambda y: each("sqrt rsqrt log reciprocal", y), Y)
both("activations", lambda x: each(
    "relu relu6 sigmoid hardsigmoid hardswish swish silu gelu elu leaky_relu mish softplus selu "
    "softshrink hardshrink hardtanh softmax log_softmax", x * 4, module=F), X)
both("prelu", lambda x, w: F.prelu(x, w), IMAGE, floats(4))
new("swiglu", lambda x, y: F.swiglu(x, y), X, Y)
both("binary", lambda x, y: each(
    "add subtract multiply divide maximum minimum remainder equal not_equal less_than less_equal "
    "greater_than greater_equal atan2", x, y), X, Y)
both("powers", lambda x, y, i: [y**x, x**2, i // 2, paddle.add_n([x, y]), paddle.clip(x, -1, 0.5),
    paddle.clip(x, y.min()), paddle.scale(x, y[0, :1], 2.0, False), paddle.increment(i[:1] * 1)],
    X, Y, INDEX)
both("logic", lambda x, y: [each("logical_and logical_or bitwise_and bitwise_or", x > 0, y > 1),
    each("logical_not bitwise_not all any", x > 0), paddle.where(x > 0, x, y)], X, Y)
both("reductions", lambda x: [each("sum mean max min prod logsumexp argmax", x),
    each("sum mean max min prod amax argmin", x, 1, keepdim=True), x.sum([0, 2], "float64"),
    x.cumsum(1), x.cumsum(), paddle.norm(x, 2, 1), F.normalize(x), x.numel()], CUBE)
both("creation", lambda x: [paddle.full([2, size(3)], 2**40 + 1, "int64"), paddle.full_like(x, 3),
    paddle.full([2], -float("inf")), paddle.full([2], x[0, :1]), paddle.arange(paddle.shape(x)[1]),
    paddle.linspace(0, 1, 5), paddle.assign(np.array([[1.5, np.inf]], "float32")), paddle.eye(2, 3),
    paddle.assign(ints(2**40, -1)), paddle.assign(np.array([True, False])), x.cast("int32"),
    paddle.shape(paddle.uniform([2, size(3)])), paddle.shape(paddle.randint(5, shape=[4])),
    paddle.shape(paddle.randn([2]))], X)
both("shapes", lambda x: [x.reshape([0, -1]), x.reshape([size(4), -1]), x.flatten(1),
    x.reshape(paddle.shape(x)[::-1]), x.transpose([2, 0, 1]), x.unsqueeze([0, -1]).squeeze(0),
    x.tile([1, size(2), 1]), x[:1].expand([2, -1, 4]), x[0].expand_as(x), x.flip([1]),
    x.roll([1, 2], [0, 2]), x.repeat_interleave(2, 1)], CUBE)
both("lists", lambda x: [paddle.concat([x, x], 1), paddle.concat([x]), paddle.stack([x, x], -1),
    x.split(2, 1), x.split([1, -1], 1), x.unbind(0), paddle.unstack(x, 1),
    paddle.meshgrid(x[0], x[:, 0]), paddle.broadcast_tensors([x, x[0]])], X)
both("slices", lambda x, i: [x[1], x[:, 1:3], x[i[2]], x[:, i[2]:], x[:, ::2, ::-1], x[1, ::2],
    x[1, 2, 3], x[:, i[2]::-1]], CUBE, INDEX)
both("assigned", assigned, X, INDEX)
both("gathers", lambda x, i: [paddle.gather(x, i, 1), paddle.gather_nd(x, i[:2].unsqueeze(0)),
    paddle.index_select(x, i, 1), paddle.index_sample(x, i.unsqueeze(1)), F.embedding(i, x, 1),
    paddle.take_along_axis(x, i.unsqueeze(1), 1), paddle.scatter(x, i, x), F.one_hot(i, 3),
    paddle.scatter_nd_add(x, i.unsqueeze(1), x), paddle.index_put(x, [i, i], x[:, 0]),
    paddle.put_along_axis(x, i.unsqueeze(1), x[:, 1:2], 1), x.masked_fill(x > 0, 5)], X, INDEX)
both("search", lambda y: [y.topk(2), y.topk(size(1), 0), y.argsort(1, True), y.sort(),
    paddle.nonzero(y > 1), y.masked_select(y > 1), y.tril(1), y.triu(), y.diag()], Y)
both("unique", lambda i: paddle.unique(i, True, True, True), ints(3, 1, 3, 2))
both("products", lambda x, c: [paddle.matmul(c, x, transpose_y=True), x[0] @ x[1],
    paddle.bmm(c, c.transpose([0, 2, 1])), paddle.einsum("bij,kj->bik", c, x)], X, CUBE)
both("fourier", lambda x: paddle.fft.rfft(x).real(), X)
both("convolutions", lambda x, w: [F.conv2d(x, w.tile([1, 4, 1, 1]), stride=2, padding=1),
    F.conv2d(x, w, groups=4, padding="SAME"), F.conv2d_transpose(x, w, stride=2),
    F.conv2d_transpose(x, w, groups=4, output_size=[9, 11], stride=2)], IMAGE, floats(4, 1, 3, 3))
both("pools", lambda x: [F.max_pool2d(x, 2, ceil_mode=True), F.avg_pool2d(x, 3, 1, 1),
    F.adaptive_avg_pool2d(x, 2), F.max_pool2d(x, 2, return_mask=True), F.unfold(x, 2),
    F.pixel_shuffle(x, 2), F.channel_shuffle(x, 2)], distinct(1, 4, 4, 5))
both("norms", lambda x, w: [F.batch_norm(x, w * 1, w * w, w, w), F.layer_norm(x, [4, 5]),
    paddle.nn.GroupNorm(2, 4)(x), F.instance_norm(x, weight=w, bias=w),
    F.dropout(x, training=False, mode="downscale_in_infer")], IMAGE, distinct(4))
both("pads", lambda x: [F.pad(x, [1, 0, 0, 2], value=3.0), F.pad(x, [1, 1, 1, 1], "reflect"),
    F.pad(x, [0, 1, 0, 0, 1, 0, 0, 0])], IMAGE)
both("resize", lambda x: [F.interpolate(x, scale_factor=1.5), F.interpolate(x, [size(3), size(7)]),
    F.interpolate(x, [3, 3], mode="bilinear"), F.interpolate(x, [5, 6], mode="bicubic"),
    F.interpolate(x, paddle.shape(x)[1:3], mode="bilinear", align_corners=True),
    F.interpolate(x[0], [7], mode="linear", data_format="NCW")], IMAGE)
both("sampling", lambda x, grid: F.grid_sample(x, grid), IMAGE, floats(1, 2, 3, 2) / 2)
both("losses", lambda x, p, i: [F.binary_cross_entropy(p, 1 - p), F.cross_entropy(x, i),
    F.binary_cross_entropy_with_logits(x, p), F.smooth_l1_loss(x, p)], X, distinct(3, 4), INDEX)
both("deformable", lambda x, offset, w, mask: [vision.deform_conv2d(x, offset, w, mask=mask),
    vision.deform_conv2d(x, offset, w)],
    IMAGE, floats(1, 8, 3, 4), floats(2, 4, 2, 2), distinct(1, 4, 3, 4))
both("regions", lambda x, b, n: [vision.roi_align(x, b, n, 2, 0.25), vision.nms(b, 0.2),
    vision.distribute_fpn_proposals(b, 2, 3, 3, 5, rois_num=n)],
    IMAGE, boxes(5), ints(5, dtype="int32"))
both("anchors", lambda x, s, b: [vision.prior_box(x, x, [2.0], [3.0], [2.0]),
    vision.box_coder(b, [0.1, 0.1, 0.2, 0.2], b),
    vision.yolo_box(x.tile([1, 2, 1, 1])[:, :, :, :4], s, [3, 4], 3, 0.1, 8)],
    IMAGE, ints([32, 32], dtype="int32"), boxes(3))
both("proposals", lambda s, d, image, a: vision.generate_proposals(
    s, d, image, a, a * 0 + 0.1, 6, 4, return_rois_num=True),
    distinct(1, 2, 2, 2), floats(1, 8, 2, 2), np.float32([[16, 16]]), boxes(2, 2, 2))
both("matrix_nms", lambda b, s: vision.matrix_nms(b, s, 0.1, 0.1, 5, 6, return_index=True),
    boxes(1, 6), distinct(1, 3, 6))
both("reported", reported, X)
both("rare", lambda x, y, i: [each("fmax fmin isclose allclose", x, y), paddle.pow(y, 1.5),
    each("isinf isfinite trunc amin", x), y.kthvalue(2), paddle.dot(x[0], y[0]),
    paddle.index_add(x, i, 0, y), paddle.searchsorted(y.sort(), x), paddle.norm(x, "fro", [0, 1]),
    F.sequence_mask(i, 3), F.fold(x.T.unsqueeze(0), [2, 4], 2)], X, Y, INDEX)
both("volumes", lambda x, w: [F.conv3d(x, w), F.conv3d_transpose(x, w), F.avg_pool3d(x, 2),
    F.max_pool3d(x, 2, return_mask=True),
    F.interpolate(x, [2, 3, 4], mode="trilinear", data_format="NCDHW")],
    distinct(1, 2, 2, 2, 3), floats(2, 2, 1, 2, 2))
new("ranks", lambda x, t: [paddle.linalg.matrix_rank(x), paddle.linalg.matrix_rank(x, 1.5),
    paddle.linalg.matrix_rank(x, t), paddle.linalg.matrix_rank(x, atol=0.1, rtol=t / 4),
    paddle.linalg.matrix_rank(x @ x.T, hermitian=True)], X, np.float32(2))
new("classes", lambda x, i: [paddle.metric.accuracy(x, i.unsqueeze(1), 2),
    F.class_center_sample(i, 4, 1), x.floor().random_(3, 4)], X, ints(3, 0, 3))
new("sparse_values", lambda i, v: [y.to_dense() for x in [S.sparse_coo_tensor(i, v, [3, 4])]
    for y in [S.tanh(x), S.neg(x), S.pow(x, 2), S.divide(x, 4.0), S.cast(x, "int32", "float64"),
     S.nn.functional.leaky_relu(x, 0.25), S.nn.functional.softmax(x), S.transpose(x, [1, 0]),
     S.reshape(x, [2, -1]), S.slice(x, [1], [1], [-1]), S.sum(x, 1), S.sum(x, 0, keepdim=True),
     S.sum(x)]], ints([0, 0, 1, 2], [1, 3, 0, 2]), floats(4))
new("sparse_pairs", lambda i, j, v: [[f(x, y).to_dense() for f in (S.add, S.subtract, S.multiply)] +
    [S.coalesce(y).values(), S.coalesce(y).indices()] for x, y in
    [[S.sparse_coo_tensor(k, v, [3, 4]) for k in (i, j)]]],
    ints([0, 1, 2], [1, 0, 2]), ints([0, 1, 2], [1, 3, 2]), floats(3))
new("sparse_network", sparse_network, ints([0] * 4, [0, 1, 1, 2], [1, 1, 2, 0], [0, 1, 1, 2],
    dtype="int32"), floats(4, 2), floats(3, 3, 3, 2, 2), distinct(2))
old("first_nms", lambda b, s: op("multiclass_nms", {"BBoxes": b, "Scores": s},
    score_threshold=0.1, nms_top_k=5, keep_top_k=6), boxes(1, 6), distinct(1, 3, 6))
old("multiclass_nms", lambda b, s: op("multiclass_nms3", {"BBoxes": b, "Scores": s},
    {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}, score_threshold=0.1,
    nms_top_k=5, keep_top_k=6, normalized=False), boxes(1, 6), distinct(1, 3, 6))
old("broadcast_axis", lambda c, x: [op("elementwise_add", {"X": c, "Y": x[:, 0]}, axis=1),
    op("elementwise_mul", {"X": x[0, :2], "Y": c}, axis=0),
    op("elementwise_sub", {"X": c, "Y": x}, axis=1)], CUBE, X)
old("first_products", lambda c, x: [op("mul", {"X": c, "Y": x.reshape([12, 1])}),
    op("mul", {"X": c, "Y": x.T}, x_num_col_dims=2),
    op("matmul", {"X": c, "Y": x}, transpose_Y=True, alpha=0.5)], CUBE, X)
old("first_movement", lambda c, i: [op("expand", {"X": c}, expand_times=[1, 2, 1]),
    [op("flatten2", {"X": c}, {"Out": "float32", "XShape": "float32"}, axis=a)[0] for a in (0, 2)],
    op("top_k", {"X": c}, {"Out": "float32", "Indices": "int64"}, k=2),
    op("lookup_table", {"W": c[0], "Ids": i.unsqueeze(1)}), op("mean", {"X": c}),
    op("shuffle_channel", {"X": c.reshape([1, 6, 2, 2])}, group=2),
    op("reduce_sum", {"X": c}, dim=[1], reduce_all=True, keep_dim=True),
    op("fill_constant_batch_size_like", {"Input": c}, shape=[-1, 5], value=2.0)], CUBE, INDEX)
old("first_resize", lambda x: [op(f"{method}_interp", {"X": x}, interp_method=method,
    align_corners=False, **sizes) for method in ("nearest", "bilinear")
    for sizes in ({"scale": 1.7}, {"out_h": 3, "out_w": 7})], IMAGE)

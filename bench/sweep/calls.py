"""The sweep's calls: each row of the op table with its first case, and with a large one.

The large case multiplies every size above 1 by one factor, until a tensor has a million elements.
Where that does not fit, LARGE has a Case, or a tuple of what replaces the case's tensors.
"""

import copy
import importlib
import math
import pathlib
import sys

import numpy as np
import scipy.linalg

from sweep.engine import Call, Operand, flattened, mapped

TESTS = pathlib.Path(__file__).resolve().parents[2] / "tests" / "ops"
sys.path.append(str(TESTS))
from harness import INEXACT, Case, Op, T  # noqa: E402
from trial import draw, stored  # noqa: E402

ELEMENTS = 10**6
RANDOM = np.random.default_rng(0)
#: `_C_ops` rows respell a public row or are the runtime's own, but for these.
OWN_ROWS = """_step _interp interp_antialias elementwise_pow pow_operator getitem setitem pad3d .rnn
reverse_axes depthwise_conv2d max_pool2d_with_index spectral_norm nms nms3 proposals roi_align
roi_pool deformable_conv box_coder prior_box yolo_box yolo_loss dirichlet places coo_indices matmul
csr_crows matmul_terms coo_softmax channel_wise_quantize_dequantize_abs_max"""
#: Paddle has no kernel for the CPU, or no such function, and PyTorch has none either.
NO_PEER = """fused_rotary_position_embedding margin_cross_entropy upper_triangle weight_quantize
weight_dequantize weight_only_linear llm_int8_linear moe_permute moe_unpermute fill_diagonal
top_p_sampling fused_rms_norm_ext fused_matmul_bias fused_bias_act"""
#: Their values are arbitrary, though they draw none.
UNCOMPARED = ("empty", "empty_like", "_lowrank", "sample_neighbors")
NO_GRADIENT = ("is_empty", "numel", "rank", "where_")


def ints(high: int, *shape: int, low: int = 0, dtype: str = "int64") -> T:
    return T(*shape, dtype=dtype, low=low, high=high)


def some(count: int, size: int) -> np.ndarray:
    """Distinct indices, since it is arbitrary which of two writes to one place wins."""
    return RANDOM.permutation(size)[:count]


def boxes(*shape: int, side: float = 600) -> T:
    corners = RANDOM.uniform(0, 0.7 * side, (*shape, 2))
    ends = corners + RANDOM.uniform(0.05, 0.3, (*shape, 2)) * side
    return T.of(np.concatenate([corners, ends], -1), grad=False)


def definite(*shape: int) -> np.ndarray:
    """Symmetric, with eigenvalues that are well apart, from 1 to 10."""
    vectors = np.linalg.qr(RANDOM.normal(size=(*shape, shape[-1])))[0]
    matrix = vectors * np.linspace(1, 10, shape[-1]) @ vectors.mT
    return (matrix + matrix.mT) / 2


def factored(size: int) -> tuple[T, np.ndarray]:
    lu, pivots = scipy.linalg.lu_factor(definite(size))
    return T.of(lu), (pivots + 1).astype("int32")


def thin(rows: int, columns: int, share: float) -> T:
    values = RANDOM.normal(size=(rows, columns)) * (RANDOM.random((rows, columns)) < share)
    return T.of(values, grad=False)


def pooled(*shape: int) -> tuple[T, np.ndarray]:
    """What a max pooling by 2 gives: values, and their places in the plane."""
    corners = np.indices(shape[2:]) * 2
    places = np.ravel_multi_index(tuple(corners), [2 * size for size in shape[2:]])
    return T(*shape), np.broadcast_to(places, shape)


def lstm(*shape: int, inputs: int, hidden: int) -> Case:
    sizes = [(4 * hidden, inputs), (4 * hidden, hidden), (4 * hidden,), (4 * hidden,)]
    return Case(T(*shape, inputs), *(T(*size, low=-0.1, high=0.1, grad=False) for size in sizes))


def each(names: str, case: object, prefix: str = "") -> dict:
    return {prefix + name: case for name in names.split()}


def sparse_cases(n: int, share: float) -> dict:
    return {
        **each(
            "coo_places coo_matmul_terms", Case(thin(n, n, share), thin(n, n, share)), "_C_ops."
        ),
        **each("coo_indices csr_places csr_crows coo_softmax", Case(thin(n, n, share)), "_C_ops."),
        "_C_ops.coo_matmul": Case(thin(n, n, share), T(n, min(n, 64), grad=False)),
        "_C_ops.coo_masked_matmul": Case(thin(n, n, share), *[T(n, n, grad=False)] * 2),
    }


PLACES = np.array([[3, 1], [0, 2], [1, 2]])
#: Where a row's case is for a wrapper of the op, or has what a peer refuses.
TINY = {
    **sparse_cases(4, 0.5),
    **each("cholesky eigh eigvalsh", Case(T.of(definite(2, 3))), "linalg."),
    "index_select": Case(T(3, 4), np.array([2, 0, 3]), 1),
    "index_add": Case(T(3, 4), np.array([2, 0, 2]), 0, T(3, 4)),
    "scatter": Case(T(3, 4), np.array([2, 0]), T(2, 4)),
    "take_along_axis": Case(T(3, 4), PLACES, 1),
    "put_along_axis": Case(T(3, 4), PLACES, T(3, 2), 1),
    "scatter_add": Case(T(3, 4), 1, PLACES, T(3, 2)),
    "scatter_reduce": Case(T(3, 4), 1, PLACES, T(3, 2), "prod"),
    "geometric.send_ue_recv": Case(T(3, 2), T(4), ints(3, 4), ints(3, 4), "mul", "sum"),
    "unique": Case(ints(6, 4, 5), return_inverse=True, return_counts=True),
    "multiplex": Case([T(3, 4), T(3, 4)], ints(2, 3, 1, dtype="int32")),
    "nn.functional.log_loss": Case(*[T(76, 1, low=0.05, high=0.95)] * 2),
    "linalg.ormqr": Case(T(3, 3), T(3), T(3, 2)),
    "linalg.lu_unpack": Case(*factored(3)),
    "_C_ops.rnn_step": lstm(2, inputs=4, hidden=3),
    "_C_ops.rnn": lstm(3, 2, inputs=4, hidden=3),
    "linalg.lu_solve": Case(T(3, 2), *factored(3)),
    "_C_ops.getitem": Case(T(3, 4), np.s_[::2, None, 1]),
    "_C_ops.setitem": Case(T(3, 4), np.s_[1, 1::2], T(2)),
}
N, FLAT, SQUARE = 1000, T(ELEMENTS), [1000, 1000]
LINE, IMAGE, VOLUME = (16, 64, 1000), (8, 48, 56, 56), (4, 16, 20, 28, 28)
SMALL_IMAGE, MATRIX, DEFINITE = (8, 48, 28, 28), T(2, 128, 128), T.of(definite(2, 128))
BATCH = T.of(definite(2000, 4))
EDGES, ROIS = ints(4000, 30000), (boxes(64, side=100), np.full(2, 32, "int32"))
GRAPH = (EDGES, np.linspace(0, 30000, 4001).astype("int64"))
CLASSES, LABELS = T(4000, 250), ints(250, 4000)
LARGE = {
    **sparse_cases(N, 0.01),
    **each("zeros ones empty rand", Case(SQUARE)),
    **each("Tensor.new_zeros Tensor.new_ones", Case(T(4), SQUARE)),
    **each("arange fft.fftfreq fft.rfftfreq randperm", Case(ELEMENTS)),
    **each("tril_indices triu_indices eye", Case(N, N)),
    **each("diag diagflat combinations", Case(T(N))),
    **each("expand broadcast_to", Case(T(N, 1), [2, N, 500])),
    **each("reshape view", Case(T(100, 100, 100), [100, -1])),
    **each("as_complex view_as_complex", ((N, 500, 2),)),
    **each("unique compat.unique unique_consecutive", (ints(N, 400, 500, dtype="int32"),)),
    **each("sum mean max min", (T(30000, 32), np.arange(30000) // 10), "geometric.segment_"),
    **each("fft ifft rfft ihfft", ((N, 1024),), "fft."),
    **each("fft2 ifft2 rfft2 ihfft2", ((16, 256, 256),), "fft."),
    **each("fftn ifftn rfftn ihfftn", ((64, 128, 128),), "fft."),
    **each("irfft hfft", ((N, 513),), "fft."),
    **each("irfft2 hfft2", ((16, 256, 129),), "fft."),
    **each("irfftn hfftn", ((64, 128, 65),), "fft."),
    **each("cholesky qr svd svdvals eigh eigvalsh pinv cond lu", (DEFINITE,), "linalg."),
    **each("linalg.matrix_rank linalg.matrix_power linalg.slogdet", (DEFINITE,)),
    **each("linalg.det inverse compat.slogdet", (BATCH,)),
    **each("linalg.solve linalg.triangular_solve", (DEFINITE, MATRIX)),
    **each("linalg.svd_lowrank linalg.pca_lowrank", (T(N, 300),)),
    **{
        f"F.{kind}_pool{rank}d": (shape,)
        for kind in ("max", "avg", "adaptive_max", "adaptive_avg", "lp")
        for rank, shape in enumerate([LINE, IMAGE, VOLUME], 1)
    },
    **each("pad zeropad2d pixel_shuffle pixel_unshuffle channel_shuffle maxout", (IMAGE,), "F."),
    **each("F.dropout2d F.local_response_norm _C_ops.max_pool2d_with_index", (IMAGE,)),
    **each("F.dropout3d _C_ops.pad3d", (VOLUME,)),
    **each("F.upsample F.unfold", ((8, 24, 28, 28),)),
    **each("cross_entropy nll_loss multi_margin_loss", (CLASSES, LABELS), "F."),
    **{
        f"_C_ops.{name}": Case(T(*shape), None, None, None, "NCHW", *size, [], mode, False, 0)
        for name, mode, shape, size in [
            ("nearest_interp", "nearest", SMALL_IMAGE, (0, 56, 56)),
            ("linear_interp", "linear", LINE, (0, 0, 1500)),
            ("bilinear_interp", "bilinear", (4, 3, 480, 640), (0, 224, 224)),
            ("bicubic_interp", "bicubic", SMALL_IMAGE, (0, 48, 48)),
            ("trilinear_interp", "trilinear", (4, 16, 10, 14, 14), (20, 28, 28)),
            ("interp_antialias", "bilinear", (4, 3, 480, 640), (0, 224, 224)),
        ]
    },
    "_C_ops.rnn_step": lstm(64, inputs=256, hidden=256),
    "_C_ops.rnn": lstm(32, 32, inputs=128, hidden=128),
    "full": Case(SQUARE, 7.0),
    "Tensor.new_full": Case(T(4), SQUARE, 7),
    "linspace": Case(-1, 2.5, ELEMENTS),
    "logspace": Case(-1, 2, ELEMENTS, 2),
    "range": Case(1, ELEMENTS, 1),
    "uniform": Case(SQUARE, min=-2, max=3),
    "randn": Case(SQUARE, dtype="float32"),
    "normal": Case(1, 2, SQUARE),
    "log_normal": Case(shape=SQUARE),
    "randint": Case(2, 5, SQUARE),
    "binomial": (ints(100, 300, 300), T(low=0.3, high=0.4)),
    "lerp": (SQUARE, (N,), (N, 1)),
    "where": (SQUARE, (N,), (N, 1)),
    "meshgrid": ((100,),) * 3,
    "cartesian_prod": ((70,),) * 3,
    "expand_as": ((N, 1), (2, N, 500)),
    "broadcast_tensors": ((100, 1), (100, 1, 100), ()),
    "view_as": (SQUARE, (100, 100, 100)),
    "tile": ((400, 400),),
    "Tensor.repeat": ((500, 500),),
    "vander": Case(T(50000, low=-1, high=1), 20),
    "diag_embed": ((100, 100),),
    "outer": ((40, 25), (N,)),
    "inner": ((20, 30, 500), (500, 1, 500)),
    "kron": ((40, 25), (25, 40)),
    "cross": ((300, 3, N),) * 2,
    "einsum": ((8, 8, 128, 64),) * 2,
    "cdist": ((2, 300, 64), (300, 64)),
    "pdist": ((400, 64),),
    "cumprod": (T(N, N, low=0.9, high=1.1),),
    "prod": (T(100, 100, 100, low=0.9, high=1.1),),
    "topk": Case(T(N, N), 10),
    "searchsorted": (T.of(np.sort(RANDOM.normal(size=N))), T(500, 500)),
    "bucketize": (T(500, 500), T.of(np.sort(RANDOM.normal(size=100)))),
    "isin": (ints(N, 500, 500, dtype="float32"), ints(N, 100, dtype="float32")),
    "bincount": (ints(N, ELEMENTS),),
    "gather": ((4000, 250), ints(4000, 4000)),
    "index_select": (SQUARE, ints(N, N)),
    "gather_nd": ((100, 100, 64), ints(100, 128, 128, 2)),
    **each("index_sample take_along_axis", (SQUARE, ints(N, N, N))),
    "take": (SQUARE, ints(ELEMENTS, N, N)),
    "put_along_axis": (SQUARE, np.argsort(RANDOM.random(SQUARE))[:, :500], (N, 500)),
    "scatter": ((4000, 250), some(2000, 4000), (2000, 250)),
    "scatter_nd_add": ((100, 100, 64), ints(100, 128, 128, 2), (128, 128, 64)),
    "scatter_nd": Case(ints(100, 128, 128, 2), T(128, 128, 64), [100, 100, 64]),
    "index_add": ((4000, 250), ints(4000, 4000), (4000, 250)),
    "index_fill": (SQUARE, some(300, N)),
    "index_put": (SQUARE, *np.divmod(some(10**5, ELEMENTS), N), (10**5,)),
    **each("scatter_add scatter_reduce", (SQUARE, ints(N, N, N), T(N, N, low=0.5, high=1.5))),
    "masked_scatter": (SQUARE, T(N, N, dtype="bool"), SQUARE),
    "slice_scatter": Case(T(N, N), T(N, 500), [1], [1], [N], [2]),
    "multiplex": ((4000, 250), (4000, 250), ints(2, 4000, 1, dtype="int32")),
    "shard_index": (ints(20, ELEMENTS, 1),),
    "Tensor.split_with_sizes": Case(T(N, N), [300, 700]),
    "compat.split": Case(T(N, N), 300, 1),
    "slice": Case(T(100, 100, 100), [1, 2], [1, -90], [90, -1]),
    "strided_slice": Case(T(100, 100, 100), [1, 2], [0, 99], [99, 0], [2, -2]),
    "narrow": Case(T(100, 100, 100), 2, 10, 80),
    "crop": Case(T(N, N), [800, -1], [1, 2]),
    "_C_ops.getitem": Case(T(N, N), np.s_[::2, None, 1:]),
    "_C_ops.setitem": Case(T(N, N), np.s_[1:, 1::2], T(500)),
    "geometric.send_u_recv": ((4000, 32), EDGES, EDGES),
    "geometric.send_ue_recv": ((4000, 32), (30000,), EDGES, EDGES),
    "geometric.send_uv": ((4000, 32), (4000, 32), EDGES, EDGES),
    "geometric.reindex_graph": (some(3000, 4000), EDGES, np.full(3000, 10, "int32")),
    "geometric.reindex_heter_graph": (some(3000, 4000), EDGES, EDGES,
        *[np.full(3000, 10, "i4")] * 2),
    "geometric.sample_neighbors": (*GRAPH, some(3000, 4000), np.arange(30000)),
    "geometric.weighted_sample_neighbors": (*GRAPH, T(30000, low=0.1), some(3000, 4000)),
    **each("eig eigvals", (T(2, 128, 128),), "linalg."),
    "linalg.lu_unpack": Case(*factored(500)),
    "linalg.lu_solve": Case(T(256, 256), *factored(256)),
    "linalg.householder_product": (T(2, 160, 128, low=-0.1, high=0.1), T(2, 128, low=0, high=1)),
    "linalg.ormqr": (T(128, 128, low=-0.1, high=0.1), T(128, low=0, high=1), (128, 128)),
    "linalg.lstsq": (T(300, 100), (300, 30)),
    "linalg.cholesky_solve": (MATRIX, T.of(np.linalg.cholesky(definite(128)))),
    "linalg.cholesky_inverse": (T.of(np.linalg.cholesky(definite(256))),),
    "linalg.matrix_exp": (T(2, 128, 128, low=-0.2, high=0.2),),
    "signal.frame": Case(T(16, 16000), 400, 100),
    "signal.overlap_add": Case(T(16, 400, 157), 100),
    "signal.stft": Case(T(16, 16000), 512),
    "signal.istft": Case(T(16, 257, 126), 512, 128),
    "text.viterbi_decode": ((32, 64, 20), (20, 20), ints(65, 32, low=64)),
    "F.prelu": (IMAGE, (48,)),
    "F.bilinear": ((256, 64), (256, 64), (64, 64, 64), (1, 64)),
    "F.embedding": (ints(8000, 32, 128), (8000, 256)),
    "F.one_hot": Case(ints(250, 4000), 250),
    "F.sequence_mask": (ints(N, N),),
    "F.scaled_dot_product_attention": ((4, 256, 8, 64),) * 3,
    "incubate.F.fused_rotary_position_embedding": ((4, 256, 16, 64), (4, 256, 4, 64)),
    "F.softmax_with_cross_entropy": (CLASSES, ints(250, 4000, 1)),
    "F.margin_cross_entropy": (T(4000, 250, low=-0.9, high=0.9), LABELS),
    "F.ctc_loss": ((100, 32, 300), *[ints(300, 32, 20, low=1, dtype="int32")],
        *np.full((2, 32), [[100], [20]])),
    "F.rnnt_loss": ((8, 50, 21, 100), ints(100, 8, 20, low=1, dtype="int32"),
        *np.full((2, 8), [[50], [20]], "int32")),
    "F.gather_tree": (ints(100, 100, 500, 8), ints(8, 100, 500, 8)),
    "F.cosine_embedding_loss": (CLASSES, CLASSES, RANDOM.choice([-1, 1], 4000)),
    "F.soft_margin_loss": (FLAT, RANDOM.choice([-1, 1], ELEMENTS)),
    "F.npair_loss": ((500, 128), (500, 128), ints(50, 500)),
    "F.dice_loss": ((8, 6000, 20), ints(20, 8, 6000, 1)),
    "F.multi_label_margin_loss": ((N, 100),
        np.where(np.arange(100) < 5, np.argsort(RANDOM.random((N, 100))), -1)),
    "F.hsigmoid_loss": Case(T(N, 128), ints(N, N), N, T(N - 1, 128), T(N - 1, 1)),
    "F.class_center_sample": Case(ints(10**5, N), 10**5, 10**4),
    "F.batch_norm": (IMAGE, *[(48,)] * 4),
    **each("F.instance_norm F.group_norm", (IMAGE, (48,), (48,))),
    "F.layer_norm": Case(T(10, 128, 768), 768, T(768), T(768)),
    "F.rms_norm": Case(T(10, 128, 768), [768], T(768)),
    "F.interpolate": Case(T(*SMALL_IMAGE), [56, 56], mode="bilinear"),
    "F.grid_sample": (IMAGE, (8, 56, 56, 2)),
    "F.affine_grid": Case(T(8, 2, 3), [8, 1, 256, 256]),
    "F.temporal_shift": ((9, 48, 56, 56),),
    "F.fractional_max_pool2d": Case(T(*IMAGE), 20, None, 0.8),
    "F.fractional_max_pool3d": Case(T(*VOLUME), [8, 12, 12], 2, 0.8),
    "F.max_unpool1d": pooled(16, 64, 500),
    "F.max_unpool2d": pooled(*SMALL_IMAGE),
    "F.max_unpool3d": pooled(4, 16, 10, 14, 14),
    "F.fold": Case(T(8, 192, 729), [28, 28], 2),
    "F.conv1d": (LINE, (64, 64, 3), (64,)),
    "F.conv2d": (IMAGE, (48, 48, 3, 3), (48,)),
    "F.conv3d": (VOLUME, (16, 16, 3, 3, 3), (16,)),
    "F.conv1d_transpose": (LINE, (64, 32, 3), (32,)),
    "F.conv2d_transpose": (SMALL_IMAGE, (48, 48, 4, 4), (48,)),
    "F.conv3d_transpose": ((4, 32, 10, 14, 14), (32, 16, 2, 3, 2), (32,)),
    "_C_ops.depthwise_conv2d": Case(
        T(*IMAGE), T(48, 1, 3, 3), [1, 1], [0, 0], "VALID", 48, [1, 1], "NCHW"),
    "_C_ops.nms": (boxes(2000),),
    "vision.ops.nms": Case(boxes(2000), 0.3, T(2000), ints(4, 2000), [0, 1, 2, 3], 100),
    "_C_ops.multiclass_nms3": Case(
        boxes(2, 2000), T(2, 20, 2000, low=0, high=1), None, 0.5, 200, 100, 0.3, False, 1.0, 0),
    "_C_ops.matrix_nms": Case(
        boxes(2, 2000), T(2, 20, 2000, low=0, high=1), 0.5, 200, 100, 0.3, False, 2.0, 0, False),
    "_C_ops.generate_proposals": Case(T(2, 3, 50, 50), T(2, 12, 50, 50), T.of([[600, 600]] * 2),
        boxes(50, 50, 3), T(50, 50, 3, 4, low=0.1, high=0.2), 2000, 300, 0.7, 2.0, 1.0, False),
    "_C_ops.distribute_fpn_proposals": Case(
        boxes(20000), np.full(2, 10000, "int32"), 2, 5, 4, 112, False),
    "_C_ops.roi_align": Case(T(2, 64, 50, 50), *ROIS, 7, 7, 0.5, -1, False),
    "_C_ops.roi_pool": Case(T(2, 64, 50, 50), *ROIS, 7, 7, 0.5),
    "_C_ops.psroi_pool": Case(T(2, 490, 50, 50), *ROIS, 7, 7, 10, 0.5),
    "_C_ops.deformable_conv": Case(
        T(2, 64, 28, 28), T(2, 18, 28, 28), T(64, 64, 3, 3), T(2, 9, 28, 28),
        *[[1, 1]] * 3, 1, 1, 1),
    "_C_ops.box_coder": (boxes(500), (500, 4), boxes(500)),
    "_C_ops.prior_box": ((1, 2, 150, 150), (1, 2, 600, 600)),
    "_C_ops.yolo_box": Case(T(4, 255, 32, 32), np.full((4, 2), 512, "int32"), [4, 6, 9, 5, 12, 14],
        80, 0.4, 16, True, 1.0, False, 0.5),
    "_C_ops.yolo_loss": Case(T(4, 255, 32, 32), T(4, 20, 4, low=0.1, high=0.5, grad=False),
        ints(80, 4, 20, dtype="int32"), None, [40, 60, 90, 50, 120, 140], [0, 1, 2], 80, 0.7, 16,
        True, 1.0),
}  # fmt: skip


def rows() -> dict[str, Op]:
    """Each op's first row, in the table's order."""
    found: dict[str, Op] = {}
    for path in sorted((TESTS / "table").glob("*.py")):
        for op in importlib.import_module(f"table.{path.stem}").ROWS:
            is_timed = not op.name.startswith("_C_ops.") or op.name.endswith(
                tuple(OWN_ROWS.split())
            )
            if op.cases and is_timed and not op.name.endswith(tuple(NO_PEER.split())):
                found.setdefault(op.name, op)
    return found


def as_spec(tensor: T | np.ndarray) -> T:
    return tensor if isinstance(tensor, T) else T.of(tensor, str(tensor.dtype), grad=False)


def resized(spec: T, shape: tuple) -> T:
    """Fixed values are drawn again from among themselves."""
    spec = copy.copy(spec)
    spec.shape = tuple(shape)
    if spec.values is not None:
        spec.values = np.random.default_rng(0).choice(spec.values.ravel(), shape)
    return spec


def enlarged(arguments: tuple, given: tuple | None) -> tuple:
    if given:
        news = iter(given)

        def replaced(spec: T) -> T:
            new = next(news)
            return resized(spec, new) if isinstance(new, (tuple, list)) else as_spec(new)

        return mapped(replaced, T, arguments)

    def scaled(spec: T, factor: int) -> tuple:
        return tuple(size * factor if size > 1 else size for size in spec.shape)

    specs = [x for x in flattened([arguments[0], list(arguments[1].values())]) if isinstance(x, T)]
    ranks = [(math.prod(spec.shape), sum(size > 1 for size in spec.shape)) for spec in specs]
    factor = min((round((ELEMENTS / n) ** (1 / rank)) for n, rank in ranks if n > 1), default=1)
    return mapped(lambda spec: resized(spec, scaled(spec, factor)), T, arguments)


def call_of(op: Op, size: str, dtype: str) -> Call:
    """In `dtype` if the row is for floats and has it; otherwise in the row's first."""
    row = op.adjusted(op.cases[0])
    if "coo_" not in op.name and "csr_" not in op.name:
        dtype = dtype if dtype in row.dtypes and "float" in row.dtypes[0] else row.dtypes[0]
    large = LARGE.get(op.name.replace("nn.functional.", "F.")) if size == "large" else None
    case = large if isinstance(large, Case) else TINY.get(op.name, op.cases[0])
    arguments = mapped(as_spec, np.ndarray, (case.args, case.kwargs))
    if size == "large" and case is not large:
        arguments = enlarged(arguments, large)
    rng, operands = np.random.default_rng(0), []

    def make(spec: T) -> Operand:
        own = spec.dtype or dtype
        operands.append(Operand(stored(draw(spec, own, rng), own), spec.grad and own in INEXACT))
        return operands[-1]

    args, kwargs = mapped(make, T, arguments)
    has_gradient = row.grad > 0 and 0 not in row.updates and op.name not in NO_GRADIENT
    has_gradient &= any(operand.grad for operand in operands)
    return Call(op.name, args, kwargs, row.random or op.name.endswith(UNCOMPARED), has_gradient)

"""The sweep's calls on PyTorch: by the same name, or as spelt here. Others have no counterpart."""

import functools
import operator
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torchvision import ops

from sweep.engine import Engine, Staged


def optimizer(name: str, **options: object) -> Staged:
    def prepare(values: torch.Tensor, grad: torch.Tensor, *_: object) -> Callable:
        values.grad = grad
        step = getattr(torch.optim, name)([values], 0.01, **options).step
        return lambda: step() or values

    return Staged(prepare)


def recurrent(kind: Callable) -> Staged:
    def prepare(x: torch.Tensor, *weights: torch.Tensor) -> Callable:
        layer = kind(x.shape[-1], weights[1].shape[1])
        for parameter, values in zip(layer.parameters(), weights, strict=True):
            parameter.data = values
            parameter.requires_grad = False
        return lambda: layer(x)[0]

    return Staged(prepare)


def on_sparse(function: Callable, count: int, layout: torch.layout = torch.sparse_coo) -> Staged:
    def prepare(*dense: torch.Tensor) -> Callable:
        made = [x.to_sparse(layout=layout) for x in dense[:count]]
        return lambda: function(*made, *dense[count:])

    return Staged(prepare)


def on_regions(function: Callable) -> Staged:
    """torchvision takes the boxes image by image."""

    def prepare(x: torch.Tensor, boxes: torch.Tensor, counts: torch.Tensor, *more: int) -> Callable:
        each = list(boxes.detach().split(counts.tolist()))
        return lambda: function(x, each, *more)

    return Staged(prepare)


def segment(how: str) -> Callable:
    def reduced(x: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        return torch.segment_reduce(x, how, lengths=ids.bincount(), unsafe=True)

    return reduced


def resized(mode: str, antialias: bool = False) -> Callable:
    return lambda x, *a: F.interpolate(x, a[9 - x.ndim : 7], mode=mode, antialias=antialias)


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (q, k, v))).transpose(1, 2)


RENAMED = """less_than:lt less_equal:le greater_than:gt greater_equal:ge equal:eq equal_all:equal
as_real:view_as_real as_complex:view_as_complex expand:Tensor.expand expand_as:Tensor.expand_as
view:Tensor.view view_as:Tensor.view_as unfold:Tensor.unfold transpose:permute unstack:unbind
assign:clone split:chunk shape:_shape_as_tensor i0e:special.i0e i1:special.i1 i1e:special.i1e
gammainc:special.gammainc gammaincc:special.gammaincc multigammaln:special.multigammaln
vecdot:linalg.vecdot matrix_transpose:adjoint standard_gamma:_standard_gamma
normal_:Tensor.normal_ bernoulli_:Tensor.bernoulli_ log_normal_:Tensor.log_normal_
cauchy_:Tensor.cauchy_ geometric_:Tensor.geometric_ linalg.cov:cov linalg.corrcoef:corrcoef
linalg.cholesky_solve:cholesky_solve linalg.cholesky_inverse:cholesky_inverse linalg.ormqr:ormqr
linalg.lu:linalg.lu_factor max:amax min:amin compat.max:max compat.min:min compat.sort:sort
compat.median:median compat.nanmedian:nanmedian compat.split:split compat.unique:unique
compat.slogdet:slogdet compat.F.pad:F.pad F.swish:F.silu F.log_sigmoid:F.logsigmoid
F.conv1d_transpose:F.conv_transpose1d F.conv2d_transpose:F.conv_transpose2d
F.conv3d_transpose:F.conv_transpose3d F.upsample:F.interpolate F.zeropad2d:F.pad
_C_ops.elementwise_pow:pow
_C_ops.dirichlet:_sample_dirichlet""".replace("F.", "nn.functional.")
SPELLINGS = {
    "scale": lambda x, scale, bias: x.mul(scale).add_(bias),
    "increment": torch.Tensor.add_,
    "add_n": lambda xs: functools.reduce(torch.add, xs),
    "cast": lambda x, dtype: x.to(getattr(torch, dtype)),
    "conj": torch.conj_physical,
    "meshgrid": lambda *xs: torch.meshgrid(*xs, indexing="ij"),
    "broadcast_tensors": lambda xs: torch.broadcast_tensors(*xs),
    "block_diag": lambda xs: torch.block_diag(*xs),
    "cartesian_prod": lambda xs: torch.cartesian_prod(*xs),
    "vander": lambda x, n=None: torch.vander(x, n),
    "gather": lambda x, index: x[index],
    "index_select": lambda x, index, axis: x.index_select(axis, index),
    "gather_nd": lambda x, index: x[index.unbind(-1)],
    "index_sample": lambda x, index: x.gather(1, index),
    "take_along_axis": lambda x, index, axis: x.gather(axis, index),
    "put_along_axis": lambda x, index, values, axis: x.scatter(axis, index, values),
    "scatter": lambda x, index, values: x.index_copy(0, index, values),
    "scatter_nd_add": lambda x, index, values: x.index_put(index.unbind(-1), values, True),
    "index_add": lambda x, index, axis, values: x.index_add(axis, index, values),
    "index_fill": lambda x, index, axis, value: x.index_fill(axis, index, value),
    "slice_scatter": lambda x, y, *a: x.slice_scatter(y, *(one[0] for one in a)),
    "slice": lambda x, axes, starts, ends: x[:, starts[0] : ends[0], starts[1] : ends[1]],
    "addmm": lambda z, x, y, beta, alpha: z.addmm(x, y, beta=beta, alpha=alpha),
    "baddbmm": lambda z, x, y, beta, alpha: z.baddbmm(x, y, beta=beta, alpha=alpha),
    "outer": lambda x, y: torch.outer(x.ravel(), y),
    "cross": lambda x, y: torch.cross(x, y, 1),
    "ldexp": lambda x, y: x * 2**y,
    "stanh": lambda x: x.mul(0.67).tanh() * 1.7159,
    "polygamma": lambda x, n: torch.polygamma(n, x),
    "sort": lambda x: x.sort()[0],
    "median": lambda x, axis: x.quantile(0.5, axis),
    "nanmedian": lambda x, axis: x.nanquantile(0.5, axis),
    "multinomial": lambda x: torch.multinomial(x, 1),
    "histogram": torch.histc,
    "reduce_as": lambda x, like: x.sum_to_size(like.shape),
    "uniform": lambda shape, min, max: torch.empty(shape).uniform_(min, max),
    "randn": lambda shape, dtype: torch.randn(shape, dtype=getattr(torch, dtype)),
    "log_normal": lambda shape: torch.empty(shape).log_normal_(),
    "binomial": lambda count, p: torch.binomial(count.to(p.dtype), p.expand(count.shape)),
    "linalg.svd": lambda x: torch.linalg.svd(x, full_matrices=False),
    "linalg.lu_solve": lambda b, lu, pivots: torch.linalg.lu_solve(lu, pivots, b),
    "linalg.lu_unpack": torch.lu_unpack,
    "linalg.slogdet": lambda x: torch.stack(torch.slogdet(x)),
    "linalg.triangular_solve": lambda a, b: torch.linalg.solve_triangular(a, b, upper=True),
    "signal.frame": lambda x, length, hop: x.unfold(-1, length, hop).mT,
    "signal.stft": lambda x, n: torch.stft(x, n, window=torch.ones(n), return_complex=True),
    "signal.istft": lambda x, n, hop: torch.istft(x, n, hop, window=torch.ones(n)),
    "geometric.send_u_recv": lambda x, a, b: torch.zeros_like(x).index_add_(0, b, x[a]),
    "geometric.send_uv": lambda x, y, a, b: x[a] + y[b],
    **{f"geometric.segment_{how}": segment(how) for how in ("sum", "mean", "max", "min")},
    "F.thresholded_relu": lambda x: F.threshold(x, 1.0, 0.0),
    "F.swiglu": lambda x, y: F.silu(x) * y,
    "F.maxout": lambda x, groups: x.unflatten(1, (-1, groups)).amax(2),
    "F.softmax": lambda x: F.softmax(x, -1),
    "F.log_softmax": lambda x: F.log_softmax(x, -1),
    "softmax": lambda x: x.softmax(0),
    "F.rrelu": lambda x, low, high: F.rrelu(x, low, high, True),
    "F.alpha_dropout": lambda x, p: F.alpha_dropout(x, p, True),
    "F.feature_alpha_dropout": lambda x, p: F.feature_alpha_dropout(x, p, True),
    "F.linear": lambda x, weight, bias: F.linear(x, weight.T, bias),
    "F.bilinear": lambda x, y, weight, bias: F.bilinear(x, y, weight, bias[0]),
    "F.scaled_dot_product_attention": attention,
    "F.square_error_cost": lambda x, y: F.mse_loss(x, y, reduction="none"),
    "F.sigmoid_focal_loss": lambda x, y: ops.sigmoid_focal_loss(x, y, reduction="sum"),
    "F.cosine_embedding_loss": lambda *a: F.cosine_embedding_loss(*a[:4], reduction=a[4]),
    "F.multi_label_margin_loss": lambda x, y, how: F.multilabel_margin_loss(x, y, reduction=how),
    "F.multi_label_soft_margin_loss": lambda *a: F.multilabel_soft_margin_loss(
        *a[:3], reduction=a[3]
    ),
    "F.ctc_loss": lambda x, *a: F.ctc_loss(x.log_softmax(-1), *a),
    "F.group_norm": lambda x, groups, eps, weight, bias: F.group_norm(x, groups, weight, bias, eps),
    "F.layer_norm": lambda x, size, weight, bias: F.layer_norm(x, (size,), weight, bias),
    "F.affine_grid": lambda theta, shape: F.affine_grid(theta, shape, True),
    "F.grid_sample": lambda x, grid: F.grid_sample(x, grid, align_corners=True),
    "F.avg_pool1d": lambda x, *a: F.avg_pool1d(x, *a, count_include_pad=False),
    "incubate.softmax_mask_fuse": lambda x, mask: (x + mask).softmax(-1),
    "incubate.F.fused_linear": lambda x, weight, bias, _: F.linear(x, weight, bias),
    "_C_ops.pow_operator": operator.pow,
    "_C_ops.setitem": lambda x, index, value: x.__setitem__(index, value) or x,
    "_C_ops.getitem": operator.getitem,
    "_C_ops.reverse_axes": lambda x: x.permute(2, 1, 0),
    "_C_ops.pad3d": lambda x, widths, mode, *_: F.pad(x, widths, mode),
    "_C_ops.depthwise_conv2d": lambda x, w, stride, _, __, groups, dilation, ___: F.conv2d(
        x, w, None, stride, 0, dilation, groups
    ),
    "_C_ops.max_pool2d_with_index": lambda x, *a: F.max_pool2d(x, *a[:3], 1, a[5], True),
    "_C_ops.interp_antialias": resized("bilinear", True),
    **{
        f"_C_ops.{m}_interp": resized(m)
        for m in ["nearest", "linear", "bilinear", "bicubic", "trilinear"]
    },
    "_C_ops.roi_align": on_regions(lambda x, b, h, w, *a: ops.roi_align(x, b, (h, w), *a)),
    "_C_ops.roi_pool": on_regions(lambda x, b, h, w, scale: ops.roi_pool(x, b, (h, w), scale)),
    "_C_ops.deformable_conv": lambda x, offset, w, mask, *a: ops.deform_conv2d(
        x, offset, w, None, *a[:3], mask
    ),
    "vision.ops.nms": lambda boxes, most, scores, kinds, _, k: ops.batched_nms(
        boxes, scores, kinds, most
    )[:k],
    "_C_ops.rnn_step": recurrent(torch.nn.LSTMCell),
    "_C_ops.rnn": recurrent(torch.nn.LSTM),
    "_C_ops.coo_places": on_sparse(torch.add, 2),
    "_C_ops.coo_indices": torch.Tensor.to_sparse,
    "_C_ops.csr_places": on_sparse(torch.Tensor.to_dense, 1, torch.sparse_csr),
    "_C_ops.csr_crows": torch.Tensor.to_sparse_csr,
    "_C_ops.coo_matmul": on_sparse(torch.sparse.mm, 1),
    "_C_ops.coo_matmul_terms": on_sparse(torch.sparse.mm, 2),
    "_C_ops.coo_masked_matmul": on_sparse(
        functools.partial(torch.sparse.sampled_addmm, beta=0), 1, torch.sparse_csr
    ),
    "_C_ops.coo_softmax": on_sparse(lambda x: torch.sparse.softmax(x, 1), 1),
    "_C_ops.sgd_step": optimizer("SGD", fused=True),
    "_C_ops.momentum_step": optimizer("SGD", momentum=0.9, fused=True),
    "_C_ops.adam_step": optimizer("Adam", fused=True),
    "_C_ops.adagrad_step": optimizer("Adagrad", eps=1e-6, fused=True),
    "_C_ops.adadelta_step": optimizer("Adadelta", rho=0.95),
    "_C_ops.rmsprop_step": optimizer("RMSprop", alpha=0.95),
    **{
        f"_C_ops.{n.lower()}_step": optimizer(n)
        for n in ["Adamax", "NAdam", "RAdam", "ASGD", "Rprop"]
    },
}


def spelling(name: str) -> object:
    path = dict(pair.split(":") for pair in RENAMED.split()).get(name, name)
    found = SPELLINGS.get(name.replace("nn.functional.", "F."))
    return found or functools.reduce(getattr, path.split("."), torch)


def array(x: object) -> np.ndarray:
    return x.to_dense().numpy(force=True) if isinstance(x, torch.Tensor) else np.asarray(x)


if __name__ == "__main__":
    Engine(
        spelling,
        lambda data, grad: torch.tensor(data, requires_grad=grad),
        array,
        lambda x: x.requires_grad,
        torch.autograd.grad,
        torch.inference_mode,
    ).serve()

"""The ops of detection models. A box is (left, top, right, bottom)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from proa import Tensor, _C_ops, nn
from proa._modules import expose_ops
from proa.nn.layer.arguments import Sizes, check_positive, per_axis, refusal
from proa.nn.param_attr import AttrLike
from proa.vision.image import decode_jpeg, read_file

if TYPE_CHECKING:
    from proa._stubs.vision_ops import nms

expose_ops(__name__)

__all__ = [
    "DeformConv2D",
    "PSRoIPool",
    "RoIAlign",
    "RoIPool",
    "box_coder",
    "decode_jpeg",
    "deform_conv2d",
    "distribute_fpn_proposals",
    "generate_proposals",
    "matrix_nms",
    "nms",
    "prior_box",
    "psroi_pool",
    "read_file",
    "roi_align",
    "roi_pool",
    "yolo_box",
    "yolo_loss",
]


def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """The boxes and the classes' scores of a YOLOv3 head; zeros where it is not confident."""
    settings = conf_thresh, downsample_ratio, clip_bbox, scale_x_y, iou_aware, iou_aware_factor
    return _C_ops.yolo_box(x, img_size, anchors, class_num, *settings)


def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """Each image's loss for a YOLOv3 head. A true box is a centre and a size, from 0 to 1."""
    settings = class_num, ignore_thresh, downsample_ratio, use_label_smooth, scale_x_y
    return _C_ops.yolo_loss(x, gt_box, gt_label, gt_score, anchors, anchor_mask, *settings)


def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: Sequence[float] | float,
    max_sizes: Sequence[float] | float | None = None,
    aspect_ratios: Sequence[float] | float = [1.0],
    variance: Sequence[float] = [0.1, 0.1, 0.2, 0.2],
    flip: bool = False,
    clip: bool = False,
    steps: Sequence[float] = [0.0, 0.0],
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """SSD's boxes around each cell of `input`, as fractions of `image`, and their variances."""
    if not isinstance(steps, list | tuple) or len(steps) != 2:
        raise ValueError(f"prior_box: steps must be a width and a height, got {steps!r}")
    settings = flip, clip, steps[0], steps[1], offset, min_max_aspect_ratios_order
    return _C_ops.prior_box(input, image, min_sizes, max_sizes, aspect_ratios, variance, *settings)


def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float] | None,
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Each target box as a shift and a log-scale of each prior; or the boxes that those give."""
    each, shared = (
        (prior_box_var, None) if isinstance(prior_box_var, Tensor) else (None, prior_box_var)
    )
    return _C_ops.box_coder(prior_box, each, target_box, code_type, box_normalized, axis, shared)


def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lowers each score by its box's overlap with better ones of its class, and keeps the best.

    Gives rows of (class, score, box), their number in each image, and the places of their boxes.
    """
    limits = score_threshold, nms_top_k, keep_top_k, post_threshold
    settings = use_gaussian, gaussian_sigma, background_label, normalized
    rows, places, counts = _C_ops.matrix_nms(bboxes, scores, *limits, *settings)
    return rows, counts if return_rois_num else None, places if return_index else None


def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """A region proposal network's boxes, their scores, and their number in each image."""
    settings = pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset
    boxes, worth, counts = _C_ops.generate_proposals(
        scores, bbox_deltas, img_size, anchors, variances, *settings
    )
    return boxes, worth, counts if return_rois_num else None


def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor]]:
    """Each level's boxes, where each box now stands, and each level's counts by image."""
    settings = min_level, max_level, refer_level, refer_scale, pixel_offset
    boxes, counts, restore = _C_ops.distribute_fpn_proposals(fpn_rois, rois_num, *settings)
    return boxes, restore, counts


def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Cuts each box into `output_size` bins, and averages bilinear samples of `x` in each."""
    settings = *_bins("roi_align", output_size), spatial_scale, sampling_ratio, aligned
    return _C_ops.roi_align(x, boxes, boxes_num, *settings)


def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Cuts each box into `output_size` bins of whole pixels, and takes the maximum of each."""
    return _C_ops.roi_pool(x, boxes, boxes_num, *_bins("roi_pool", output_size), spatial_scale)


def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Cuts each box into `output_size` bins, and averages each over channels of its own."""
    height, width = _bins("psroi_pool", output_size)
    channels = x.shape[1] // max(height * width, 1)
    return _C_ops.psroi_pool(x, boxes, boxes_num, height, width, channels, spatial_scale)


def _bins(op: str, output_size: Sizes) -> tuple[int, int]:
    size = [output_size] * 2 if isinstance(output_size, int) else output_size
    if not isinstance(size, list | tuple) or len(size) != 2:
        raise TypeError(f"{op}: output_size must be an int or two, got {output_size!r}")
    return size[0], size[1]


class _OfBoxes(nn.Layer):
    def __init__(self, output_size: Sizes, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class RoIPool(_OfBoxes):
    """`roi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class PSRoIPool(_OfBoxes):
    """`psroi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class RoIAlign(_OfBoxes):
    """`roi_align` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, -1, aligned)


def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution whose taps are each moved by `offset`, as (y, x), and scaled by `mask`."""
    settings = stride, padding, dilation, deformable_groups, groups
    out = _C_ops.deformable_conv(x, offset, weight, mask, *settings, 1)
    return out if bias is None else out + bias.reshape([-1, 1, 1])


class DeformConv2D(nn.Layer):
    """`deform_conv2d` with a weight and a bias of its own."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
    ) -> None:
        super().__init__()
        if weight_attr is False:
            raise AssertionError(f"{type(self).__name__}: weight_attr must not be False")
        check_positive(self, groups=groups)
        if in_channels % groups:
            raise refusal(self, "groups", f"a divisor of {in_channels}", groups)
        self._stride, self._padding, self._dilation = stride, padding, dilation
        self._deformable_groups, self._groups = deformable_groups, groups
        self._kernel_size = per_axis(self, "kernel_size", kernel_size, 2)
        fan_in = max(in_channels * math.prod(self._kernel_size), 1)
        self.weight = self.create_parameter(
            [out_channels, in_channels // groups, *self._kernel_size],
            weight_attr,
            default_initializer=nn.initializer.Normal(0.0, math.sqrt(2 / fan_in)),
        )
        self.bias = self.create_parameter([out_channels], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        settings = self._stride, self._padding, self._dilation, self._deformable_groups
        return deform_conv2d(x, offset, self.weight, self.bias, *settings, self._groups, mask)

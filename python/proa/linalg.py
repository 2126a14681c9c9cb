"""Linear algebra."""

from __future__ import annotations

from typing import TYPE_CHECKING

import proa
from proa._modules import expose_ops

if TYPE_CHECKING:
    from proa._stubs.linalg import *  # noqa: F403

expose_ops(__name__)


def fp8_fp8_half_gemm_fused(
    x: proa.Tensor,
    y: proa.Tensor,
    transpose_x: bool = False,
    transpose_y: bool = False,
    bias: proa.Tensor | None = None,
    scale: float = 1.0,
    output_dtype: str = "float16",
    act: str = "identity",
    name: str | None = None,
) -> proa.Tensor:
    """act(scale * x @ y + bias), summed in float32 and rounded once to a half dtype.

    proa has no tensors of 8-bit floats, so `x` and `y` come in any wider dtype.
    """
    if output_dtype not in ("float16", "bfloat16") or act not in ("identity", "relu", "gelu"):
        raise ValueError(
            "fp8_fp8_half_gemm_fused: output_dtype must be 'float16' or 'bfloat16', and act "
            f"'identity', 'relu' or 'gelu', got {output_dtype!r} and {act!r}"
        )
    with proa.amp.auto_cast(False):
        out = proa.matmul(x.float(), y.float(), transpose_x, transpose_y) * scale
        out = out if bias is None else out + bias.float()
        out = out if act == "identity" else getattr(proa.nn.functional, act)(out)
    return out.astype(output_dtype)

"""The layers of `nn` as functions."""

from typing import TYPE_CHECKING

from proa._modules import add_families, expose_ops

if TYPE_CHECKING:
    from proa._stubs.nn_functional import *

expose_ops(__name__)

# These call the ops above.
from .flash_attention import (  # noqa: E402
    flash_attention_v3_varlen,
    flash_attn_qkvpacked,
    flash_attn_varlen_qkvpacked,
    flashmask_attention,
    sparse_attention,
)
from .nested import adaptive_log_softmax_with_loss, triplet_margin_with_distance_loss  # noqa: E402

add_families(__name__, "activation", "common", "conv", "input", "loss", "norm", "pooling", "vision")

"""Functions under the names that `torch.special` has for them."""

from proa import expm1, logsumexp, softmax

__all__ = ["expm1", "logsumexp", "softmax"]

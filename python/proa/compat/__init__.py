"""Functions with PyTorch's meaning, where Paddle's own differs."""

from typing import TYPE_CHECKING

from proa._modules import expose_ops

if TYPE_CHECKING:
    from proa._stubs.compat import *  # noqa: F403

expose_ops(__name__)

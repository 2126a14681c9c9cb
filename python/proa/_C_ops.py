"""The ops that only proa's own Python calls."""

from typing import TYPE_CHECKING

from proa._modules import expose_ops

if TYPE_CHECKING:
    from proa._stubs.c_ops import *  # noqa: F403

expose_ops(__name__)

"""Short-time Fourier transforms, and the frames beneath them."""

from typing import TYPE_CHECKING

from proa._modules import expose_ops

if TYPE_CHECKING:
    from proa._stubs.signal import *  # noqa: F403

expose_ops(__name__)

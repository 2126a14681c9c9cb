"""Graphs as lists of edges: messages, segments, sampling and renumbering."""

from typing import TYPE_CHECKING

from proa._modules import expose_ops

if TYPE_CHECKING:
    from proa._stubs.geometric import *  # noqa: F403

expose_ops(__name__)

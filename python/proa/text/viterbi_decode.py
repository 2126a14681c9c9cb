"""The best path through a chain of tags."""

from __future__ import annotations

from typing import TYPE_CHECKING

from proa import Tensor, nn
from proa._modules import expose_ops

if TYPE_CHECKING:
    from proa._stubs.text import viterbi_decode

expose_ops(__name__, "text")


class ViterbiDecoder(nn.Layer):
    """`viterbi_decode` as a layer."""

    def __init__(
        self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None
    ) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = (
            transitions,
            include_bos_eos_tag,
            name,
        )

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)

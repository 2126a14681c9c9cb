"""Decoding sequences of tags."""

from proa._modules import left_out_names
from proa.text.viterbi_decode import ViterbiDecoder, viterbi_decode

__all__ = ["ViterbiDecoder", "viterbi_decode"]
__getattr__ = left_out_names(__name__)

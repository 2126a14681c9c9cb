"""Reading and writing WAV files of 16-bit samples."""

from __future__ import annotations

import dataclasses
import os
import wave
from typing import IO

import numpy as np

import proa
from proa import Tensor
from proa.framework.bounded_reader import reading

File = str | os.PathLike[str] | IO[bytes]

_FULL_SCALE = 2**15


@dataclasses.dataclass
class AudioInfo:
    sample_rate: int
    num_samples: int
    num_channels: int
    bits_per_sample: int
    encoding: str


def list_available_backends() -> list[str]:
    """There is one, over Python's `wave`."""
    return ["wave_backend"]


def get_current_backend() -> str:
    """The name of what reads and writes files."""
    return "wave_backend"


def set_backend(backend_name: str) -> None:
    """Accepts only the one backend."""
    if backend_name not in list_available_backends():
        raise NotImplementedError(
            f"set_backend: there is only 'wave_backend', got {backend_name!r}"
        )


def _path_or_file(file: File) -> str | IO[bytes]:
    return os.fspath(file) if isinstance(file, os.PathLike) else file


def _reader(file: File) -> wave.Wave_read:
    try:
        return wave.open(_path_or_file(file), "rb")
    except (wave.Error, EOFError, RuntimeError) as error:
        cause = str(error) or "it is cut short, or a chunk has a wrong length"
        raise NotImplementedError(
            f"{file} is not a PCM WAV file, the only kind that is read: {cause}"
        ) from error


def info(filepath: File) -> AudioInfo:
    """What a file's header says."""
    with _reader(filepath) as file:
        bits = 8 * file.getsampwidth()
        encoding = "PCM_U" if bits == 8 else "PCM_S"
        return AudioInfo(
            file.getframerate(), file.getnframes(), file.getnchannels(), bits, encoding
        )


def load(
    filepath: File,
    frame_offset: int = 0,
    num_frames: int = -1,
    normalize: bool = True,
    channels_first: bool = True,
) -> tuple[Tensor, int]:
    """The samples as float32, which `normalize` scales to [-1, 1), and their rate."""
    if frame_offset < 0 or num_frames < -1:
        raise ValueError(f"load: cannot read {num_frames} frames from frame {frame_offset}")
    with _reader(filepath) as file:
        channels, width, rate, frames, *_ = file.getparams()
        if width != 2:
            raise NotImplementedError(f"load: {filepath} has {8 * width}-bit samples, not 16-bit")
        with reading("load", filepath):
            file.setpos(min(frame_offset, frames))
            data = file.readframes(frames if num_frames == -1 else num_frames)
    whole = len(data) // (width * channels)
    samples = proa.to_tensor(np.frombuffer(data, np.int16, whole * channels), "float32")
    samples = samples.reshape([whole, channels]) / (_FULL_SCALE if normalize else 1)
    return samples.t() if channels_first else samples, rate


def save(
    filepath: File,
    src: Tensor,
    sample_rate: int,
    channels_first: bool = True,
    encoding: str | None = None,
    bits_per_sample: int | None = 16,
) -> None:
    """Writes floats from -1 to 1, or integers as they are. What does not fit is clipped."""
    if src.ndim != 2 or sample_rate <= 0:
        raise ValueError(
            f"save: needs 2 axes and a positive rate, got {src.shape} and {sample_rate}"
        )
    if bits_per_sample not in (None, 16) or encoding not in (None, "PCM_S", "PCM_16"):
        raise ValueError(f"save: writes only 16-bit PCM_S, got {bits_per_sample}-bit {encoding}")
    samples = src.astype("float32") * (_FULL_SCALE if src.is_floating_point() else 1)
    samples = samples.clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("int16")
    frames = (samples.t() if channels_first else samples).numpy()
    if not 0 < frames.shape[1] < 2**15:
        raise ValueError(f"save: a file cannot have {frames.shape[1]} channels; see channels_first")
    with wave.open(_path_or_file(filepath), "wb") as file:
        file.setparams((frames.shape[1], 2, sample_rate, len(frames), "NONE", ""))
        file.writeframes(frames.tobytes())

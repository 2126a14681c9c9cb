"""Windows, scales and features against SciPy, and WAV files."""

import io
import wave

import numpy as np
import pytest
import scipy.fft
import scipy.signal

import proa
from proa import audio
from proa.audio import functional as AF

WINDOWS = [
    *("bartlett", "blackman", "bohman", "cosine", "hamming", "hann", "nuttall", "taylor", "triang"),
    *[("tukey", 0.4), ("tukey", 2), ("kaiser", 5.0), ("gaussian", 2), ("exponential", None, 3)],
    *[("general_gaussian", 1.5, 2), ("general_hamming", 0.7), ("taylor", 3, 40, False)],
]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_windows(window):
    for length, periodic in [(8, True), (8, False), (1, True)]:
        expected = scipy.signal.get_window(window, length, periodic)
        np.testing.assert_allclose(AF.get_window(window, length, periodic), expected, atol=1e-12)


def test_mel_scales():
    for htk, hz, mel in [(False, 500, 7.5), (False, 6400, 42), (True, 6300, 2595)]:
        for kind in (float, lambda x: proa.to_tensor(x, "float64")):
            assert float(AF.hz_to_mel(kind(hz), htk)) == pytest.approx(mel)
            assert float(AF.mel_to_hz(kind(mel), htk)) == pytest.approx(hz)


def test_features():
    x = np.random.default_rng(0).standard_normal((2, 200))
    frames = np.lib.stride_tricks.sliding_window_view(x, 32, 1)[:, ::8]
    power = np.abs(np.fft.rfft(frames * scipy.signal.get_window("hann", 32))) ** 2
    corners, hz = AF.mel_frequencies(8, 50, 4000, dtype="float64").numpy(), np.arange(17) * 250
    bands = [
        np.interp(hz, corners[i : i + 3], [0, 2 / (corners[i + 2] - corners[i]), 0])
        for i in range(6)
    ]
    levels = 10 * np.log10(power @ np.transpose(bands))
    expected = scipy.fft.dct(np.maximum(levels, levels.max() - 12), norm="ortho")[..., :4]
    layer = audio.features.MFCC(8000, 4, 32, center=False, n_mels=6, top_db=12, dtype="float64")
    np.testing.assert_allclose(layer(proa.to_tensor(x)), expected.swapaxes(1, 2), atol=1e-9)


def test_a_file_comes_back(tmp_path):
    path = tmp_path / "a.wav"
    audio.save(path, proa.to_tensor([[0, 0.5, 1], [-1, -2, 0.25]], "float64"), 8000)
    assert audio.info(path) == audio.backends.AudioInfo(8000, 3, 2, 16, "PCM_S")
    samples, rate = audio.load(path, frame_offset=1, normalize=False)
    assert (samples.tolist(), rate) == ([[16384, 32767], [-32768, 8192]], 8000)
    assert audio.load(path, 0, 1, channels_first=False)[0].tolist() == [[0, -1]]


def test_other_files_are_refused():
    narrow = io.BytesIO()
    with wave.open(narrow, "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
    for data, word in [
        (narrow.getvalue(), "8-bit"),
        (b"", "not a PCM"),
        (b"OggS" * 9, "not a PCM"),
    ]:
        with pytest.raises(NotImplementedError, match=word):
            audio.load(io.BytesIO(data))

"""Models that Paddle wrote give the answers that Paddle gave. `make.py` writes both."""

import signal
import tarfile
from pathlib import Path

import numpy as np
import pytest

from proa import inference

HERE = Path(__file__).parent
PROGRAMS = (".json", ".pdmodel")


def archived():
    files = {}
    for path in HERE.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            files |= {entry.name: archive.extractfile(entry).read() for entry in archive}
    return files


ARCHIVED = archived()


def check(program):
    config = inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    predictor = inference.create_predictor(config)
    arrays = dict(np.load(program.with_suffix(".npz")))
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(arrays.pop(name))
    # The second run would show a literal or a weight that the first had overwritten.
    for _ in range(2):
        predictor.run()
        outputs = [predictor.get_output_handle(name) for name in predictor.get_output_names()]
        for output, (name, expected) in zip(outputs, arrays.items(), strict=True):
            actual = output.copy_to_cpu()
            assert (name, actual.dtype, actual.shape) == (name, expected.dtype, expected.shape)
            if expected.dtype.kind == "f":
                scale = np.abs(expected).max(initial=10, where=np.isfinite(expected))
                np.testing.assert_allclose(actual, expected, 1e-5, 1e-6 * scale, err_msg=name)
            else:
                np.testing.assert_array_equal(actual, expected, name)


@pytest.mark.parametrize("name", sorted(p.name for p in HERE.iterdir() if p.suffix in PROGRAMS))
def test_model(name):
    check(HERE / name)


@pytest.mark.parametrize("name", sorted(name for name in ARCHIVED if name.endswith(PROGRAMS)))
def test_ops(name, tmp_path):
    for other, content in ARCHIVED.items():
        if Path(other).stem == Path(name).stem:
            (tmp_path / other).write_bytes(content)
    check(tmp_path / name)


def test_a_signal_ends_a_loop_that_never_does():
    config = inference.Config(str(HERE / "loop.json"), "")
    predictor = inference.create_predictor(config)
    (name,) = predictor.get_input_names()
    x = np.load(HERE / "loop.npz")[name]
    predictor.get_input_handle(name).copy_from_cpu(x * 0)
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            predictor.run()
    finally:
        signal.signal(signal.SIGVTALRM, handler)
    predictor.get_input_handle(name).copy_from_cpu(x)
    predictor.run()

"""The package safetensors, through its own back end for Paddle."""

import json
import struct
import subprocess
import sys
import textwrap

import numpy as np
import pytest

pytestmark = pytest.mark.cpu_only("it counts the host's memory")

START = """
import paddle, proa
from safetensors import safe_open
from safetensors.paddle import load, load_file, save, save_file
"""


def run(code, folder):
    command = [sys.executable, "-m", "proa_launcher", "run", "-c", START + textwrap.dedent(code)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_every_dtype_comes_back(tmp_path):
    code = """
        names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()
        tensors = {name: (paddle.rand([3, 5]) * 9).astype(name) for name in names}
        tensors |= {"scalar": paddle.to_tensor(2.5), "empty": paddle.zeros([0, 3])}
        tensors["filter"] = paddle.nn.Conv2D(2, 3, 3)(paddle.rand([1, 2, 5, 5]))
        save_file(tensors, "a")
        for loaded in load_file("a"), load(save(tensors)):
            for name, x in tensors.items():
                y = loaded[name]
                assert (y.dtype, y.shape, y.tolist()) == (x.dtype, x.shape, x.tolist()), name
        with safe_open("a", framework="paddle") as file:
            part = file.get_slice("bfloat16")[1:, :2]
        assert part.tolist() == tensors["bfloat16"][1:, :2].tolist()
        """
    run(code, tmp_path)


def test_a_file_is_mapped_and_never_written(tmp_path):
    code = """
        import pathlib
        save_file({"w": paddle.ones([1024, 1024])}, "a")
        stored, before = pathlib.Path("a").read_bytes(), proa._core.counts()["live_bytes"]
        w = load_file("a")["w"]
        assert w[-1, -1] == 1 and proa._core.counts()["live_bytes"] - before < 4096
        parameter = paddle.nn.Linear(1024, 1024).weight
        parameter.set_value(w)
        w.scale_(3)
        assert pathlib.Path("a").read_bytes() == stored and (load_file("a")["w"] == 1).all()
        save_file({"w": w}, "a")
        assert (w == 3).all() and (load_file("a")["w"] == 3).all()
        pathlib.Path("a").write_bytes(b"")
        assert (parameter == 1).all()
        """
    run(code, tmp_path)


def test_a_misaligned_tensor_is_copied(tmp_path):
    header = json.dumps({"w": {"dtype": "F32", "shape": [64], "data_offsets": [0, 256]}}).encode()
    header += b" " * ((1 - len(header)) % 8)
    data = np.arange(64, dtype="float32").tobytes()
    (tmp_path / "a").write_bytes(struct.pack("<Q", len(header)) + header + data)
    run('w = load_file("a")["w"]; assert w.data_ptr() % 4 == 0 and w.sum() == 2016', tmp_path)

"""What `save` writes and `load` reads, and how a file is replaced."""

import argparse
import collections
import decimal
import io
import os
import pickle
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import proa as paddle
from proa.framework import checkpoint

FROM_PADDLE = Path(__file__).with_name("files")
DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"


def saved(obj, **options):
    file = io.BytesIO()
    paddle.save(obj, file, **options)
    file.seek(0)
    return file


@pytest.mark.parametrize("name", ["linear.pdparams", "linear_protocol2.pdparams"])
def test_paddles_state_dict_both_ways(name):
    state = paddle.load(FROM_PADDLE / name)
    assert list(state) == ["weight", "bias"]
    assert (state["weight"].name, state["weight"].tolist()) == (
        "linear_0.w_0",
        [[0, 1, 2], [3, 4, 5]],
    )
    np.testing.assert_equal(
        pickle.load(saved(state)), pickle.loads((FROM_PADDLE / name).read_bytes())
    )
    raw = paddle.load(FROM_PADDLE / name, return_numpy=True, keep_name_table=True)
    assert raw[checkpoint.NAME_TABLE]["bias"] == "linear_0.b_0"
    assert raw["bias"].flags.writeable


def test_training_continues_from_paddles_files():
    with paddle.utils.unique_name.guard():
        layer = paddle.nn.Linear(2, 3)
    schedule = paddle.optimizer.lr.StepDecay(0.1, 1, gamma=0.5)
    adam = paddle.optimizer.Adam(schedule, parameters=layer.parameters())
    layer.set_state_dict(paddle.load(FROM_PADDLE / "step2.pdparams"))
    adam.set_state_dict(paddle.load(FROM_PADDLE / "step2.pdopt"))
    layer(paddle.ones([1, 2])).square().sum().backward()
    adam.step()
    for key, expected in paddle.load(FROM_PADDLE / "step3.pdparams", return_numpy=True).items():
        np.testing.assert_allclose(layer.state_dict()[key].numpy(), expected, rtol=1e-5)


def test_paddles_nested_object():
    obj = paddle.load(FROM_PADDLE / "nested.pd")
    half, (dense, text) = obj["items"]
    assert (obj["epoch"], half.name, half.dtype, text) == (3, "half", paddle.bfloat16, "text")
    assert half.astype("float32").tolist() == [1.5, -2]
    np.testing.assert_equal(dense, half.numpy())


def test_paddles_binary_record_both_ways():
    rows = paddle.load(FROM_PADDLE / "rows.pdtensor")
    assert (rows.tolist(), rows.get_tensor().lod()) == ([[0, 1], [2, 3], [4, 5]], [[0, 1, 3]])
    assert (
        saved(rows, use_binary_format=True).read() == (FROM_PADDLE / "rows.pdtensor").read_bytes()
    )


@pytest.mark.parametrize(
    "options", [{"protocol": 2}, {"protocol": 3}, {}, {"use_binary_format": True}]
)
@pytest.mark.parametrize("dtype", DTYPES.split())
def test_every_dtype_and_odd_shapes(dtype, options):
    whole = paddle.to_tensor(np.arange(400).reshape(200, 2) % 7, dtype)
    for tensor in whole, whole.T, whole[3, 1], whole[:0]:
        loaded = paddle.load(saved(tensor, **options))
        assert (loaded.dtype, loaded.shape) == (tensor.dtype, tensor.shape)
        np.testing.assert_equal(loaded.numpy(), tensor.numpy())


@pytest.mark.parametrize("protocol", [2, 4])
def test_plain_data_comes_back(protocol):
    plain = [
        collections.OrderedDict(a=(1, 2.5, None, 1j, b"", b"\xff", "训练")), {1}, frozenset([2]),
        np.float32(1.5), np.dtype(">i4"), argparse.Namespace(rate=0.1), paddle.ones([2]).shape,
        paddle.get_rng_state(),
    ]  # fmt: skip
    assert paddle.load(saved(plain, protocol=protocol)) == plain
    paddle.set_rng_state(paddle.load(saved(plain))[-1])


def test_bare_arrays_become_tensors_only_in_a_file_without_any():
    array = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    bare, words = paddle.load(saved([array, np.array(["a"])]))
    assert (type(bare), bare.tolist(), words.tolist()) == (paddle.Tensor, array.tolist(), ["a"])
    assert type(paddle.load(saved([array, bare]))[0]) is np.ndarray
    assert paddle.load(io.BytesIO(pickle.dumps(np.ones(2), 5))).tolist() == [1, 1]


def test_shared_and_circular_containers():
    circle = [paddle.ones([1])] * 2
    circle.append(circle)
    loaded = paddle.load(saved(circle))
    assert isinstance(loaded[0], paddle.Tensor)
    assert loaded[0] is loaded[1]
    assert loaded[2] is loaded


def test_a_stream_holds_several_objects():
    stream = io.BytesIO(saved(paddle.ones([1]), use_binary_format=True).read() + saved("a").read())
    assert [paddle.load(stream).tolist(), paddle.load(stream)] == [[1], "a"]


def test_old_protocols_split_big_tensors(monkeypatch):
    monkeypatch.setattr(checkpoint, "MOST_PIECE_BYTES", 32)
    state = {"w": paddle.arange(6).reshape([2, 3])}
    pieces = pickle.load(saved(state, protocol=3))[checkpoint.PIECE_TABLE]
    assert pieces == {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    assert paddle.load(saved(state, protocol=3))["w"].tolist() == state["w"].tolist()


def test_saving_a_state_dict_copies_one_tensor_at_a_time(tmp_path):
    state = {str(i): paddle.ones([2**20], "uint8") for i in range(20)}
    paddle.save({}, tmp_path / "state")
    tracemalloc.start()
    paddle.save(state, tmp_path / "state")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * 2**20


def test_a_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "新 folder" / "best.pdparams"
    paddle.save([1], path)
    with pytest.raises(TypeError, match="cannot pickle"):
        paddle.save([paddle.ones([100_000]), threading.Lock()], path)
    assert (paddle.load(path), os.listdir(path.parent)) == ([1], [path.name])


def test_links_and_permissions_stay(tmp_path):
    target, link = tmp_path / ("long" * 63), tmp_path / "link"
    paddle.save(1, target)
    target.chmod(0o640)
    link.symlink_to(target)
    paddle.save(2, link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777, paddle.load(target)) == (
        True,
        0o640,
        2,
    )


def test_saving_what_cannot_be_loaded_warns():
    with pytest.warns(UserWarning, match="decimal.Decimal"):
        file = saved([decimal.Decimal(1)])
    with pytest.raises(ValueError, match=r"decimal\.Decimal"):
        paddle.load(file)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: saved([paddle.nn.ReLU()]), ValueError, "state_dict"),
        (lambda: saved(1, protocol=5), ValueError, "protocol must be"),
        (lambda: saved(1, colour=1), ValueError, "no option colour"),
        (lambda: saved([], use_binary_format=True), NotImplementedError, "one tensor"),
        (lambda: paddle.save(1, "folder/"), ValueError, "file's name"),
        (lambda: paddle.save(1, 3), ValueError, "path must be"),
        (lambda: paddle.load("absent"), ValueError, "no file absent"),
        (lambda: paddle.load("model", params_filename="a"), NotImplementedError, "params_filename"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_libraries_can_convert_the_arrays_of_a_loaded_state():
    from proa.framework import io as files

    state = {"a": [np.arange(2), "text"], "b": (np.ones(1),)}
    found = files._parse_every_object(state, files._transformed_from_lodtensor, files._to_LodTensor)
    assert found["a"][0].shape() == [2] and found["a"][1] == "text"
    assert isinstance(found["b"], tuple) and np.array(found["b"][0]).tolist() == [1]

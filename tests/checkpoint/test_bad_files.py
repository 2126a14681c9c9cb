"""No file makes `load` run code, crash, hang, or allocate for data that is not there."""

import contextlib
import io
import os
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import proa as paddle

FROM_PADDLE = Path(__file__).with_name("files")
SAMPLES = ["linear.pdparams", "linear_protocol2.pdparams", "nested.pd", "rows.pdtensor"]
HUGE = (2**40).to_bytes(8, "little")


class Reduced:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


def load(data):
    return paddle.load(io.BytesIO(data if isinstance(data, bytes) else pickle.dumps(data, 4)))


def array_with(shape, dtype, data):
    return Reduced(*np.ones(1).__reduce__()[:2], (1, shape, dtype, False, data))


def test_no_code_runs(tmp_path):
    mark = str(tmp_path / "ran")
    for call in [(os.mkdir, (mark,)), (eval, (f"open({mark!r}, 'w')", {"data": 1}))]:
        with pytest.raises(ValueError, match=r"only plain data|could run code"):
            load(Reduced(*call))
    assert os.listdir(tmp_path) == []


BAD = {
    "objects": np.array([None]),
    "records": np.zeros(1, "i4,O"),
    "ndarray over bytes": Reduced(np.ndarray, ((1,), "O", b"12345678")),
    "short data": array_with((10**6,), np.dtype("f4"), b"1234"),
    "negative size": array_with((-1,), np.dtype("f4"), b"1234"),
    "list as data": array_with((1,), np.dtype("i8"), [1]),
    "set of endless rows": Reduced(set, (np.zeros((2**50, 0)),)),
    "endless arguments": b"cbuiltins\nset\n" + pickle.dumps(np.zeros((2**50, 0)), 3)[:-1] + b"R.",
    "endless empty strings": array_with((2**50,), np.dtype("S0"), b""),
    "item of an array": pickle.dumps(np.ones(1), 3)[:-1] + b"K\x00K\x00s.",
    "state of a function": b"cnumpy\ndtype\n}b.",
    "huge bytes": b"\x80\x04\x8e" + HUGE,
    "huge bytearray": b"\x80\x05\x96" + HUGE,
    "huge frame": b"\x80\x04\x95" + HUGE,
    "deep key": b"})" + b"\x85" * 10**6 + b"Ns.",
    "key that doubles": b"})" + b"2\x86" * 80 + b"Ns.",
    "extension code": b"\x82\x01.",
    "huge LoD": bytes(4) + HUGE,
    "text": b"hello",
}


@pytest.mark.parametrize("name", BAD)
def test_is_refused(name):
    with pytest.raises(ValueError, match="load: cannot read"):
        load(BAD[name])


def test_only_the_byte_order_of_a_dtypes_state_counts():
    claims_objects = Reduced(np.dtype, ("i8", False, True), (3, ">", None, None, None, 99, 1, 63))
    assert load(array_with((1,), claims_objects, bytes(7) + b"\x05")).tolist() == [5]


def test_a_far_memo_index_and_deep_lists_cost_little():
    assert load(b"K\x07r\xff\xff\xff\xff.") == 7
    assert isinstance(load(b"]" * 20_000 + b"a" * 19_999 + b"."), list)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_cut_anywhere_raises_with_its_name(name, tmp_path):
    whole, cut = (FROM_PADDLE / name).read_bytes(), tmp_path / "cut.pdparams"
    for size in range(len(whole)):
        cut.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"cut\.pdparams"):
            paddle.load(cut)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_random_damage_loads_or_raises_value_error(name):
    whole, rng, loaded = (FROM_PADDLE / name).read_bytes(), random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(whole))] = rng.randrange(256)
        with contextlib.suppress(ValueError):
            load(bytes(damaged))
            loaded += 1
    assert 0 < loaded < 1000

"""The functions that Python composes from ops."""

import builtins
import sys

import numpy as np
import pytest

import proa


def test_splits_choose_their_axis():
    x = np.arange(24).reshape(2, 3, 4)
    for name in ("vsplit", "hsplit", "dsplit"):
        parts = getattr(proa, name)(proa.to_tensor(x), [1])
        assert [part.tolist() for part in parts] == [a.tolist() for a in getattr(np, name)(x, [1])]
    assert [part.tolist() for part in proa.arange(3).hsplit(2)] == [[0, 1], [2]]
    with pytest.raises(ValueError, match="vsplit: x needs 2 axes"):
        proa.arange(3).vsplit(2)


@pytest.mark.parametrize(("bins", "ranges"), [(3, None), ([2, 4], [-1.0, 1.0, 0.0, 2.0])])
def test_histogramdd(bins, ranges):
    x = np.random.default_rng(0).standard_normal((4, 9, 2))
    counts, edges = proa.histogramdd(proa.to_tensor(x), bins, ranges)
    wanted, lines = np.histogramdd(x.reshape(-1, 2), bins, ranges and np.reshape(ranges, (2, 2)))
    np.testing.assert_array_equal(counts, wanted)
    np.testing.assert_allclose(proa.concat(edges), np.concatenate(lines))
    np.testing.assert_array_equal(proa.histogramdd(proa.to_tensor(x), tuple(edges))[0], wanted)


def test_set_shares_and_resize_keeps_the_first_elements():
    source, x = proa.arange(4.0), proa.zeros([1])
    assert x.set_(source, [2], [2], 4).tolist() == [1, 3]
    x.zero_()
    assert source.tolist() == [0, 0, 2, 0]
    assert x.set_().shape == [0]
    assert proa.arange(3).resize_([2, 2], fill_zero=True).tolist() == [[0, 1], [2, 0]]
    assert proa.arange(6).reshape([2, 3]).resize_([2, 1]).tolist() == [[0], [1]]


def test_random_fills_with_integers():
    generator = proa.Generator("cpu").manual_seed(1)
    assert set(proa.zeros([99]).random_(2, 5, generator=generator).tolist()) == {2, 3, 4}
    assert set(proa.zeros([99], "int8").random_(2).tolist()) == {0, 1}
    assert 2**23 < proa.zeros([99]).random_().max() < 2**24
    assert proa.compat.seed() == proa.random.initial_seed()


def test_asarray_shares_only_when_asked():
    array = np.zeros(2)
    copied, shared = proa.asarray(array), proa.asarray(array, copy=False)
    array += 1
    assert (copied.tolist(), shared.tolist()) == ([0, 0], [1, 1])
    with pytest.raises(ValueError, match="copy is False"):
        proa.asarray(array, dtype="int32", copy=False)


def test_small_spellings():
    assert proa.broadcast_shapes([2, 1], [3], []) == [2, 3]
    assert proa.Tensor.concat([proa.ones([1])] * 2).tolist() == [1, 1]
    assert proa.compat.equal(proa.ones([2], "int32"), proa.ones([2])) is True
    assert proa.compat.max(proa.arange(3), 0).indices == 2
    x, out = proa.to_tensor([3]), proa.to_tensor([0])
    proa.bitwise_left_shift_(x, proa.to_tensor([1]), out=out)
    assert x.tolist() == out.tolist() == [6]


@pytest.mark.parametrize("dtype", [proa.float8_e4m3fn, "float8_e5m2", proa.pstring, proa.raw])
def test_dtypes_that_no_tensor_has(dtype):
    for make in (lambda: proa.zeros([1], dtype), lambda: proa.ones([1]).astype(dtype)):
        with pytest.raises(NotImplementedError, match="no tensors of dtype"):
            make()


def test_a_mapped_file(tmp_path):
    np.arange(8, dtype="int32").tofile(tmp_path / "data")
    storage = proa.MmapStorage(tmp_path / "data", 32)
    assert storage.get_slice("int32", 4, 7).tolist() == [1, 2, 3]
    assert storage.get_slice("int32", step=4).tolist() == [0, 4]
    with pytest.raises(ValueError, match="not within the 32"):
        storage.get_slice("int32", 4, 12)


def test_importing_torch_gives_proa_within_the_scope(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", np)
    original = builtins.__import__

    def imported_by(name, code="import torch"):
        exec(code, namespace := {"__name__": name})
        return namespace["torch"]

    with proa.compat.use_torch_proxy_guard(scope="mine"):
        assert imported_by("mine.part").sin is proa.sin
        assert imported_by("mine").sort is proa.compat.sort
        assert (
            imported_by("mine", "import torch.nn.functional as torch").relu
            is proa.nn.functional.relu
        )
        assert imported_by("mine").nn.Linear is proa.compat.nn.Linear
        assert imported_by("other") is np
    proa.enable_compat(blocked_modules=["real"])
    try:
        assert imported_by("other", "from torch import cos as torch") is proa.cos
        assert imported_by("real") is np
    finally:
        proa.disable_compat()
    assert builtins.__import__ is original


def test_the_product_for_8_bit_floats_takes_wider_ones():
    x, y = proa.to_tensor([[1.0, -2.0], [3.0, 4.0]], "float16"), proa.eye(2, dtype="float16") * 2
    out = proa.linalg.fp8_fp8_half_gemm_fused(x, y, True, False, y[0], 0.5, "bfloat16", "relu")
    assert (out.dtype, out.tolist()) == (proa.bfloat16, [[3, 3], [0, 4]])
    with pytest.raises(ValueError, match="'tanh'"):
        proa.linalg.fp8_fp8_half_gemm_fused(x, y, act="tanh")

"""Inputs past the caches, where kernels take other paths: streamed stores, and rows one by one."""

import numpy as np
import pytest

import proa


@pytest.mark.parametrize("dtype", ["float16", "int32", "float64"])
def test_streamed_stores_reach_every_element(dtype):
    """The rows are of odd length, so only some start at an address that can be streamed to."""
    rows = 2**27 // (4099 * np.dtype(dtype).itemsize)
    column, row = np.arange(rows)[:, None] % 251, np.arange(4099) % 241
    out = proa.to_tensor(column.astype(dtype)) + proa.to_tensor(row.astype(dtype))
    want = (column.astype("int16") + row.astype("int16")).astype(dtype)
    assert np.array_equal(np.from_dlpack(out.cpu()), want)


@pytest.mark.parametrize("shape", [(3001, 4099), (400_003, 37)])
def test_column_sums_are_accurate_and_ignore_the_threads(shape):
    data = np.random.default_rng(0).random(shape, "float32")
    x, threads = proa.to_tensor(data), proa.get_num_threads()
    try:
        sums = []
        for count in (1, 3):
            proa.set_num_threads(count)
            sums.append(x.sum(0).numpy())
    finally:
        proa.set_num_threads(threads)
    np.testing.assert_array_equal(*sums)
    np.testing.assert_allclose(sums[0], data.sum(0, "float64"), rtol=1e-6)

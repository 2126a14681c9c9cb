"""Sharing a GPU's memory with other libraries."""

import numpy as np
import pytest
from accelerator import place as place
from numpy.testing import assert_array_equal

import proa as paddle

DATA = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.fixture
def x(place):
    if not place.is_gpu_place():
        pytest.skip("needs a GPU")
    return paddle.to_tensor(DATA, place=place)


class Producer:
    """One from before DLPack's version 1, which notes the streams that it is given."""

    def __init__(self, tensor):
        self.tensor, self.streams = tensor, []
        self.__dlpack_device__ = tensor.__dlpack_device__

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.tensor.__dlpack__(stream=stream)


def test_memory_is_shared_with_its_strides(x):
    assert x.__dlpack_device__() == (2, x.get_device())
    versioned = x.T.__dlpack__(max_version=(1, 0))
    assert "dltensor_versioned" in repr(versioned) and "versioned" not in repr(x.__dlpack__())
    for source in (x.T, paddle.to_dlpack(x.T), versioned, Producer(x.T)):
        y = paddle.from_dlpack(source, copy=False)
        assert (y.place, y.data_ptr(), y.strides) == (x.place, x.data_ptr(), [1, 3])
        assert_array_equal(y.T, DATA)


def test_copies(x):
    for y in (paddle.from_dlpack(x, copy=True), paddle.from_dlpack(x.__dlpack__(copy=True))):
        assert y.place == x.place and y.data_ptr() != x.data_ptr()
    assert_array_equal(np.from_dlpack(x, device="cpu"), DATA)
    assert_array_equal(paddle.from_dlpack(x, device="cpu").numpy(), DATA)
    capsule = x.cpu().__dlpack__(dl_device=x.__dlpack_device__())
    assert paddle.from_dlpack(capsule).place == x.place


def test_streams_go_by_cudas_numbers(x):
    producer, side = Producer(x), paddle.device.Stream(x.place)
    paddle.from_dlpack(producer)
    with paddle.device.stream_guard(side):
        paddle.from_dlpack(producer)
        for stream in (None, -1, 1, 2, side.cuda_stream):
            assert_array_equal(paddle.from_dlpack(x.__dlpack__(stream=stream)), DATA)
    assert producer.streams == [1, side.cuda_stream]
    for stream in (0, -2, "1"):
        with pytest.raises(BufferError, match="stream"):
            x.__dlpack__(stream=stream)


def test_a_blocking_copy_is_ready_for_any_stream(x):
    for _ in range(2):
        copied = paddle.to_tensor(DATA, place=x.place)
        with paddle.device.stream_guard(paddle.device.Stream(x.place)):
            assert_array_equal(copied, DATA)


def test_two_gpus(x):
    if paddle.cuda.device_count() < 2:
        pytest.skip("needs two")
    first, second = x.cuda(0), x.to("cuda:1")
    paddle.cuda.current_stream(1).wait_stream(paddle.cuda.current_stream(0))
    assert paddle.from_dlpack(second).place == paddle.CUDAPlace(1)
    assert_array_equal(second, DATA)
    with pytest.raises(ValueError, match="gpu:0 and on gpu:1"):
        first + second


def test_cuda_array_interface(x):
    assert x.T.__cuda_array_interface__ == {
        "version": 3,
        "data": (x.data_ptr(), False),
        "typestr": "<f4",
        "shape": (3, 2),
        "strides": (4, 12),
        "stream": 1,
    }
    assert not hasattr(x.cpu(), "__cuda_array_interface__")


def test_pytorch_both_ways(x):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    with torch.cuda.stream(torch.cuda.Stream()):
        theirs = torch.from_dlpack(x * 2)
        theirs += 1
        ours = paddle.from_dlpack(theirs)
    assert ours.data_ptr() == theirs.data_ptr()
    assert_array_equal(ours, 2 * DATA + 1)

"""The CUDA plugin keeps the header's promises, on a GPU or under `scripts/cuda fake`."""

import ctypes as c
import functools
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cuda_table import DECLINED, OUT_OF_MEMORY, Plugin, Refusal, find_library

MATMUL, CONV, CONV_INPUT_GRAD, CONV_WEIGHT_GRAD, FFT, INVERSE_FFT = range(6)
ADD = """KERNEL(64)(BUFFER(to), BUFFER(from), i64 count, i64 amount) {
  SHARED f32 turned[64];
  i64 i = GROUP_ID * 64 + THREAD_ID;
  turned[63 - THREAD_ID] = i < count ? ((GLOBAL f32*)ADDRESS(from))[i] : 0;
  BARRIER();
  if (i < count) ((GLOBAL f32*)ADDRESS(to))[i] = turned[63 - THREAD_ID] + amount;
}"""
pytestmark = pytest.mark.skipif(not find_library(), reason="the CUDA plugin is not installed")


class Info(c.Structure):
    _fields_ = (
        ("name", c.c_char * 128),
        ("target", c.c_char * 64),
        ("compiler", c.c_char * 128),
        ("memory_bytes", c.c_int64),
        ("rest", c.c_int32 * 4),
    )


Longs = c.POINTER(c.c_int64)


class Array(c.Structure):
    _fields_ = (("rank", c.c_int32), ("sizes", Longs), ("strides", Longs))


class Call(c.Structure):
    _fields_ = (
        ("kind", c.c_int),
        ("dtype", c.c_char_p),
        ("arrays", Array * 3),
        *((name, Longs) for name in ("strides", "dilations", "padding")),
        ("groups", c.c_int64),
    )


def longs(*values):
    return (c.c_int64 * len(values))(*values)


class Gpu:
    def __init__(self, plugin, index):
        handle, self.info = c.c_uint64(), Info()
        plugin.call("open", index, c.byref(handle), c.byref(self.info))
        self.plugin, self.handle = plugin, handle.value
        self.code = plugin.compile(self.info.target.decode(), ADD)[0]
        self.kernel = self.make("load", self.code, len(self.code))

    def call(self, name, *arguments):
        self.plugin.call(name, self.handle, *arguments)

    def make(self, name, *arguments):
        return self.plugin.make(name, self.handle, *arguments)

    def put(self, array, stream=0):
        address = self.make("allocate", stream, array.nbytes)
        self.call("upload", stream, address, array.ctypes.data, array.nbytes)
        return address

    def get(self, address, like, stream=0):
        array = np.empty_like(like)
        self.call("download", stream, array.ctypes.data, address, array.nbytes)
        return array

    def add(self, to, source, count, amount, stream=0, kernel=None):
        buffers, numbers = longs(to, source), longs(count, amount)
        groups = -(-count // 64)
        self.call("launch", stream, kernel or self.kernel, groups, 64, buffers, 2, numbers, 2)

    def prepare(self, kind, views, strides=(), dilations=(), padding=(), groups=1):
        arrays = [
            Array(v.ndim, longs(*v.shape), longs(*(s // v.itemsize for s in v.strides)))
            for v in views
        ]
        steps = longs(*strides), longs(*dilations), longs(*padding)
        call = Call(kind, views[0].dtype.name.encode(), (Array * 3)(*arrays), *steps, groups)
        return self.make("prepare", c.byref(call))


@functools.cache
def open_gpu(index):
    plugin = Plugin(find_library())
    try:
        count = plugin.make("count_devices")
    except Refusal as reason:
        pytest.skip(str(reason))
    return Gpu(plugin, index) if index < count else pytest.skip("there is one GPU")


@pytest.fixture
def gpu():
    return open_gpu(0)


def numbers(count=1000):
    return np.arange(count, dtype="float32")


def test_with_no_gpu_it_loads_and_says_why():
    program = "from cuda_table import *; Plugin(find_library()).make('count_devices')"
    variables = os.environ | {"LD_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": ""}
    variables["PROA_PLUGIN_PATH"] = str(Path(find_library()).parent)
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parent,
        env=variables,
        capture_output=True,
        text=True,
    )
    assert "libcuda.so.1" in done.stderr or "CUDA error 100" in done.stderr


def test_a_bad_switch_is_named(monkeypatch):
    monkeypatch.setenv("PROA_CUDA_TF32", "yes")
    with pytest.raises(Refusal, match="PROA_CUDA_TF32 must be 0 or 1, got 'yes'"):
        Plugin(find_library()).make("count_devices")


def test_a_bad_kernel_gives_the_compilers_words(gpu):
    with pytest.raises(Refusal, match="missing_name"):
        gpu.plugin.compile("sm_90", "KERNEL(64)(BUFFER(to)) { missing_name(); }")


def test_any_thread_may_call(gpu):
    def work(amount):
        address = gpu.put(numbers())
        gpu.add(address, address, 1000, amount)
        gpu.call("zero", 0, address, 4)
        result = gpu.get(address, numbers())
        gpu.call("release", address)
        return result[[0, 999]].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(16))) == [[0, 999 + i] for i in range(16)]


def test_a_second_gpu_leaves_the_threads_context_as_it_was(gpu):
    second, driver = open_gpu(1), c.CDLL("libcuda.so.1")

    def context():
        driver.cuCtxGetCurrent(c.byref(found := c.c_void_p()))
        return found.value

    def work():
        for device in (second, gpu, second):
            before = context()
            address = device.put(numbers())
            device.add(address, address, 1000, 1)
            assert device.get(address, numbers())[5] == 6
            assert device is gpu or context() == before

    ThreadPoolExecutor(1).submit(work).result()


@pytest.mark.parametrize("count", [10, 100_000])
@pytest.mark.parametrize("is_foreign_pinned", [False, True])
def test_an_uploads_source_may_change_at_once(gpu, count, is_foreign_pinned):
    source = numbers(count)
    if is_foreign_pinned:
        gpu.call("synchronize", 0)  # makes the context current
        allocate = c.CDLL("libcuda.so.1").cuMemHostAlloc
        memory = c.c_void_p()
        assert allocate(c.byref(memory), c.c_size_t(4 * count), 0) == 0
        source = np.ctypeslib.as_array(c.cast(memory, c.POINTER(c.c_float)), [count])
        source[:] = numbers(count)
    address = gpu.put(source)
    source[:] = 0
    assert (gpu.get(address, source) == numbers(count)).all()


@pytest.mark.parametrize("is_urgent", [0, 1])
def test_what_is_released_serves_the_work_that_was_queued(gpu, is_urgent):
    stream = gpu.make("create_stream", is_urgent)
    pinned = gpu.make("allocate_host", 4000)
    c.memmove(pinned, numbers().tobytes(), 4000)
    source, result = gpu.make("allocate", 0, 4000), gpu.make("allocate", stream, 4000)
    start = gpu.make("record_event", 0)
    gpu.call("upload", 0, source, pinned, 4000)
    end = gpu.make("record_event", 0)
    gpu.call("await_event", stream, end)
    kernel = gpu.make("load", gpu.code, len(gpu.code))
    gpu.add(result, source, 1000, 2, stream, kernel)
    gpu.call("release", source)
    if is_urgent:
        gpu.call("release_host", pinned)
    gpu.put(-numbers())
    gpu.call("synchronize", 0)
    gpu.call("unload", kernel)
    assert (gpu.get(result, numbers(), stream) == numbers() + 2).all()
    gpu.call("synchronize_event", end)
    gpu.call("query_event", end)
    gpu.call("seconds_between", start, end, c.byref(seconds := c.c_double(-1)))
    assert seconds.value >= 0
    gpu.call("destroy_event", start)


def test_release_waits_for_another_librarys_stream(gpu):
    driver, foreign = c.CDLL("libcuda.so.1"), c.c_void_p()
    source, result = gpu.put(numbers()), gpu.put(numbers())
    gpu.call("synchronize", 0)
    assert driver.cuStreamCreateWithPriority(c.byref(foreign), 1, 0) == 0
    gpu.add(result, source, 1000, 3, foreign)
    gpu.call("release", source)
    gpu.call("trim")
    assert (gpu.get(result, numbers(), foreign) == numbers() + 3).all()
    assert driver.cuStreamDestroy_v2(foreign) == 0
    gpu.call("release", result)


def test_running_out_of_memory_is_survived(gpu):
    size = gpu.info.memory_bytes // 5
    held = []
    with pytest.raises(Refusal) as refusal:
        while True:
            held.append(gpu.make("allocate", 0, size))
    assert refusal.value.status == OUT_OF_MEMORY
    assert all(address % 256 == 0 for address in held)
    gpu.call("release", held.pop())
    for address in [*held, gpu.make("allocate", 0, size)]:
        gpu.call("release", address)
    gpu.call("trim")
    assert gpu.get(gpu.put(numbers()), numbers())[7] == 7


def view(shape, order=None, gap=0, offset=0, dtype="float32"):
    """Small integers, whose sums are exact, with their axes in memory in this order."""
    order = list(order or range(len(shape)))
    stored = [shape[axis] for axis in order]
    stored[-1] += gap
    flat = np.random.default_rng(stored).integers(-2, 3, offset + math.prod(stored)).astype(dtype)
    whole = flat[offset:].reshape(stored)[..., : stored[-1] - gap]
    return whole.transpose(np.argsort(order))


def memory_of(array):
    return array if array.base is None else memory_of(array.base)


def check_routine(gpu, kind, views, expected, tolerance=0, **conv):
    """Runs it, and then from a recording on another stream. The result's gaps must not change."""
    routine = gpu.prepare(kind, views, **conv)
    memories = [memory_of(v) for v in views]
    bases = [gpu.put(memory) for memory in memories]
    *operands, result = (
        base + v.ctypes.data - memory.ctypes.data
        for base, v, memory in zip(bases, views, memories, strict=True)
    )
    before = gpu.put(memories[2])
    views[2][...] = expected
    check = functools.partial(np.testing.assert_allclose, desired=memories[2], atol=tolerance)
    gpu.call("run", 0, routine, longs(*operands), result)
    check(gpu.get(bases[2], memories[2]))

    recorder = gpu.make("begin_recording")
    gpu.call("run", recorder, routine, longs(*operands), result)
    gpu.call("release", gpu.make("allocate", 0, 1))
    recording = gpu.make("end_recording", recorder)
    gpu.call("trim")
    stream = gpu.make("create_stream", 0)
    gpu.call("copy", stream, bases[2], before, memories[2].nbytes)
    gpu.call("replay", stream, recording)
    gpu.call("destroy_recording", recording)
    gpu.call("destroy_routine", routine)
    check(gpu.get(bases[2], memories[2], stream))
    for address in (*bases, before):
        gpu.call("release", address)


@pytest.mark.parametrize("seed", range(24))
def test_matmul_takes_any_order_gap_and_address(gpu, seed):
    random = np.random.default_rng(seed)
    m, k, n = random.permutation([[1, 260, 257], [40, 48, 37]][seed % 3 > 0]).tolist()
    batch = [(), (3,), (2, 1, 2)][random.integers(3)]
    axes = list(range(len(batch) + 2))
    a, b, result = (
        view(
            (*batch, *shape),
            axes[:-2] + random.permutation(axes[-2:]).tolist(),
            random.choice([0, 3, 8]),
            random.choice([0, 0, 1, 2]),
            ["float32", "float64", "float16", "float32"][seed % 4],
        )
        for shape in ((m, k), (k, n), (m, n))
    )
    if batch and seed % 2:
        b = np.broadcast_to(b[(0,) * len(batch)], b.shape)
    check_routine(gpu, MATMUL, [a, b, result], a.astype("float64") @ b)


def test_matmul_takes_turns_over_heads(gpu):
    a, b = view((2, 4, 256, 256), (0, 2, 1, 3)), view((2, 4, 256, 256))
    check_routine(gpu, MATMUL, [a, b, view(a.shape, (0, 2, 1, 3), gap=4)], a @ b)


def test_float32_is_not_rounded_to_tf32(gpu):
    a, b = np.full((64, 64), 1 + 2**-15, "float32"), np.eye(64, dtype="float32")
    check_routine(gpu, MATMUL, [a, b, view((64, 64))], a)


def convolved(x, w, y, strides, dilations, padding, groups):
    """The three passes, tap by tap."""
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)]).astype("float64")
    forward, x_grad, w_grad = np.zeros(y.shape), np.zeros(padded.shape), np.zeros(w.shape)
    for group, *tap in np.ndindex(groups, *w.shape[2:]):
        o, i = (slice(group * n, (group + 1) * n) for n in (len(w) // groups, w.shape[1]))
        steps = zip(tap, dilations, strides, y.shape[2:], strict=True)
        at = (slice(None), i, *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in steps))
        weight = w[(o, slice(None), *tap)]
        forward[:, o] += np.einsum("nc...,oc->no...", padded[at], weight)
        x_grad[at] += np.einsum("no...,oc->nc...", y[:, o], weight)
        others = [0, *range(2, x.ndim)]
        w_grad[(o, slice(None), *tap)] = np.tensordot(y[:, o], padded[at], (others, others))
    inner = (slice(p, p + n) for p, n in zip(padding, x.shape[2:], strict=True))
    return forward, x_grad[(..., *inner)], w_grad


def channels_last(shape, **options):
    return view(shape, (0, *range(2, len(shape)), 1), **options)


@pytest.mark.parametrize("kind", [CONV, CONV_INPUT_GRAD, CONV_WEIGHT_GRAD])
@pytest.mark.parametrize(
    ("shapes", "steps", "options"),
    [
        ([(2, 24, 15, 20), (32, 24, 3, 2), (2, 32, 8, 18)], [(2, 1), (1, 2), (1, 0), 1], {}),
        ([(3, 32, 240), (32, 16, 3), (3, 32, 240)], [(1,), (1,), (1,), 2], {"offset": 1}),
        (
            [(1, 32, 9, 9), (32, 32, 5, 3), (1, 32, 9, 9)],
            [(1, 1), (1, 1), (2, 1), 1],
            {"dtype": "f2"},
        ),
        ([(1, 16, 5, 6, 7), (16, 16, 3, 3, 3), (1, 16, 5, 6, 7)], [*[(1, 1, 1)] * 3, 1], {}),
    ],
)
def test_the_three_passes_of_a_convolution(gpu, kind, shapes, steps, options):
    x, w, y = (channels_last(shape, **options) for shape in shapes)
    conv = dict(zip(["strides", "dilations", "padding", "groups"], steps, strict=True))
    expected = convolved(x, w, y, **conv)[kind - CONV]
    views = [[x, w, y], [y, w, x], [x, y, w]][kind - CONV]
    try:
        check_routine(gpu, kind, views, expected, **conv)
    except Refusal as refusal:
        if refusal.status != DECLINED or "cuDNN" not in str(refusal) or b"Fake" in gpu.info.name:
            raise
        pytest.skip(f"proa's own kernel will do this: {refusal}")


@pytest.mark.parametrize("kind", [FFT, INVERSE_FFT])
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 0), ("float32", 1), ("float64", 1)])
def test_fft(gpu, kind, dtype, offset):
    x, y = (view((2, 3, 37, 2), offset=offset, dtype=dtype) for _ in range(2))
    z = x[..., 0] + 1j * x[..., 1]
    z = np.fft.fft(z) if kind == FFT else np.fft.ifft(z, norm="forward")
    check_routine(gpu, kind, [x, x, y], np.stack([z.real, z.imag], -1), tolerance=1e-4)


def test_what_a_library_cannot_do_is_declined(gpu):
    square, image = view((64, 64)), channels_last((4, 16, 16, 16))
    taps, ones = channels_last((16, 16, 3, 3)), {"strides": (1, 1), "dilations": (1, 1)}
    calls = [
        (MATMUL, [view((64, 64), dtype="int32")] * 3, {}),
        (MATMUL, [view((4, 4))] * 3, {}),
        (MATMUL, [square[::-1], square, square], {}),
        (MATMUL, [view((64, 128))[:, ::2], square, square], {}),
        (MATMUL, [np.broadcast_to(square[0], (64, 64)), square, square], {}),
        (CONV, [view(image.shape), taps, image], ones | {"padding": (1, 1)}),
        (CONV, [image, taps, image], ones | {"padding": (0, 1)}),
        (FFT, [view((8, 2), dtype="float16")] * 3, {}),
    ]
    if b"Fake" in gpu.info.name:  # which refuses this one only when it is run
        calls += [(CONV, [image, taps, image], ones | {"dilations": (3, 3), "padding": (3, 3)})]
    for kind, views, conv in calls:
        with pytest.raises(Refusal) as refusal:
            gpu.prepare(kind, views, **conv)
        assert refusal.value.status == DECLINED

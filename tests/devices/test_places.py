"""Where tensors are, and how they move."""

import copy
import gc
import multiprocessing
import pickle
import threading

import numpy as np
import pytest
from accelerator import place as place
from numpy.testing import assert_allclose, assert_array_equal

import proa as paddle

CPU = paddle.CPUPlace()
DATA = np.arange(6, dtype="float32").reshape(2, 3)


def on(place, **options):
    return paddle.to_tensor(DATA, place=place, **options)


def check(x, place, values=DATA):
    assert x.place == place
    assert_array_equal(x.numpy(), values)


def test_names(place):
    kind, index = place.get_device_type(), place.get_device_id()
    name = f"{kind}:{index}"
    x = on(name.upper())
    assert x.place == place != CPU and str(x.place) == f"Place({name})" and str(place) in repr(x)
    assert x.place.is_gpu_place() == x.is_cuda == (kind == "gpu") != x.place.is_custom_place()
    assert x.device == name.replace("gpu", "cuda") == paddle.device(kind, index)
    assert (x.device.index, x.get_device(), on(CPU).get_device()) == (index, index, -1)
    assert paddle.set_device(name) == place == paddle.framework._current_expected_place()
    assert paddle.get_device() == name and paddle.device.current_device() == index
    assert name in paddle.device.get_available_device() and paddle.device.is_available()
    assert pickle.loads(pickle.dumps(place)) == place
    with pytest.raises(ValueError, match=f"no device '{kind}:99'"):
        paddle.set_device(f"{kind}:99")
    assert paddle.get_device() == name


def test_new_tensors_go_to_the_default_device(place):
    with paddle.device.device_guard(place):
        made = [paddle.to_tensor(1.0), paddle.zeros([2]), paddle.Tensor(2), paddle.Tensor(DATA)]
        made += [paddle.to_tensor(on(CPU)), paddle.assign(DATA), paddle.nn.Parameter([2])]
        assert {x.place for x in made} == {place}
        x = on(CPU)
        stay = [x + 1, paddle.zeros_like(x), x.new_ones([1]), paddle.from_numpy(DATA.copy())]
        assert {y.place for y in [*stay, paddle.ones([1], device="cpu")]} == {CPU}
    assert paddle.zeros([2]).place == CPU
    with paddle.device(place):
        assert paddle.zeros([2]).place == place


def test_device_argument(place):
    check(paddle.zeros([2], device=place), place, [0, 0])
    check(paddle.zeros_like(on(CPU), device=place), place, 0 * DATA)
    check(paddle.zeros_like(on(place), device="cpu"), CPU, 0 * DATA)
    check(paddle.tensor(DATA, device=place), place)


def test_moves(place):
    x = on(CPU)
    there = x.to(place)
    check(there, place)
    assert there.to(place) is there and there.to(place, copy=True) is not there
    check(there.cpu(), CPU)
    check(x.to(there), place)
    check(x.T.to(place), place, DATA.T)
    check(there[1].cpu(), CPU, DATA[1])
    check(x[:0].to(place).cpu(), CPU, DATA[:0])
    assert x.to(place, "float64", False).dtype == paddle.float64
    assert there.tolist() == DATA.tolist() and there.item(4) == float(there[1, 1]) == 4
    assert repr(there).replace(str(place), "") == repr(x).replace(str(CPU), "")
    with paddle.device.device_guard(place):
        check(x.cuda(), place)


def test_place_is_the_storages(place):
    x = on(place)
    assert {x.astype("int32").place, x.detach().place, x.reshape_([6]).place} == {place}
    assert x.add_(x).place == x.cast_("int32").place == place
    x.data = on(CPU)
    check(x, CPU)


def test_writes_keep_the_targets_place(place):
    for here, there in [(place, CPU), (CPU, place)]:
        for write in [
            lambda x, y: x.set_value(y),
            lambda x, y: x.set_value(y.numpy()),
            lambda x, y: x.copy_(y),
            lambda x, y: x.copy_(y, False),
            lambda x, y: x.reshape_([6]).copy_(y),
            lambda x, y: paddle.assign(y.numpy(), x),
            lambda x, y: x.get_tensor().set(y.numpy(), x.place),
            lambda x, y: paddle.nn.initializer.Assign(y)(x),
        ]:
            x = paddle.zeros([2, 3], device=here)
            write(x, on(there))
            check(x, here)
        x.get_tensor().set(DATA + 1, there)
        check(x, there, DATA + 1)
        assert x.get_tensor()._place() == there


def test_copies_keep_the_place(place):
    x = on(place, stop_gradient=False)
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        check(twin, place)
        assert not twin.stop_gradient
    with paddle.device.device_guard(place):
        check(pickle.loads(pickle.dumps(on(CPU))), CPU)


def test_mixed_operands_and_their_gradients(place):
    x, y = on(CPU, stop_gradient=False), on(place, stop_gradient=False)
    product = x * y
    check(product, place, DATA**2)
    product.cpu().backward()
    check(x.grad, CPU)
    check(y.grad, place)
    check(on(CPU).multiply_(on(place)), CPU, DATA**2)


def test_a_gradient_that_is_set_or_left_follows_its_tensor(place):
    x = on(place, stop_gradient=False)
    x.grad = on(CPU)
    check(x.grad, place)
    x.data = on(CPU)
    (x * x).backward(on(place))
    assert x.grad.place == CPU


def test_pinned_memory(place):
    with paddle.device.device_guard(place):
        pinned_place = paddle.CUDAPinnedPlace()
        assert str(pinned_place) == "Place(gpu_pinned)" and not pinned_place.is_cpu_place()
        made = [on(CPU).pin_memory(), on(place).pin_memory(), on(pinned_place)]
        for x in [*made, paddle.tensor(DATA, pin_memory=True), on(CPU).to("gpu_pinned")]:
            check(x, pinned_place)
            assert x.pin_memory() is x
            check(x.cpu(), CPU)
            check(x.to(place, non_blocking=True), place)
        check(paddle.ones([2], pin_memory=True), pinned_place, [1, 1])
        moved = x.to(place)
        x.zero_()
        check(moved, place)
        check(x, pinned_place, 0 * DATA)


def test_seeded_numbers_are_the_same_on_each_device(place):
    def draw(device):
        paddle.seed(7)
        return paddle.rand([300], device=device), paddle.randn([300], device=device)

    (uniform, normal), (expected, near) = draw(place), draw(CPU)
    check(uniform, place, expected)
    assert_allclose(normal, near, atol=1e-5)
    state = paddle.cuda.get_rng_state(place)
    first = paddle.rand([300], device=place)
    paddle.device.set_rng_state(state, place)
    check(paddle.rand([300]), CPU, first)
    paddle.set_rng_state(paddle.get_rng_state(place), place)


def test_running_out_of_memory(place):
    x = on(place)
    total = paddle.device.get_device_properties(place).total_memory
    with pytest.raises(MemoryError, match=place.get_device_type()):
        x.flatten()[:1].expand([total]).contiguous().numpy()
    check(x * x, place, DATA**2)


def test_memory_is_counted_and_stays_flat(place):
    device = paddle.device
    gc.collect()
    device.empty_cache()
    device.reset_peak_memory_stats(place)
    before = device.memory_allocated(place)
    assert device.memory_reserved(place) == device.max_memory_allocated(place) == before
    for size in [1 << 18, *range(1000, 1 << 18, 9973)] * 3:
        x = paddle.to_tensor(np.ones(size, "float32"), place=place)
        assert device.memory_allocated(place) >= before + 4 * size
        del x
    assert device.memory_allocated(place) == before
    peak = device.max_memory_reserved(place)
    assert 1 << 20 <= device.max_memory_allocated(place) - before <= peak - before < 40 << 20
    free, total = paddle.cuda.mem_get_info(place)
    assert total - free == device.memory_reserved(place)
    assert device.cuda.vmm_compact(place) == total - free - before
    device.reset_max_memory_allocated(place)
    assert (device.max_memory_allocated(place), device.max_memory_reserved(place)) == (before, peak)


def test_threads(place):
    results = {}

    def work(number):
        for _ in range(50):
            x = paddle.to_tensor(DATA + number, place=place)
            results[number] = (x * x).numpy()

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert_array_equal([results[n] for n in range(4)], [(DATA + n) ** 2 for n in range(4)])


def test_a_forked_child_has_the_cpu_alone(place):
    def child():
        check(paddle.to_tensor(DATA) + 0, CPU)
        for use in (x.numpy, lambda: x * x, lambda: on(place), lambda: paddle.device.Stream(place)):
            with pytest.raises(RuntimeError, match="forked child"):
                use()

    with paddle.device.device_guard(place):
        x = on(place)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(60)
        assert process.exitcode == 0
        check(x * x, place, DATA**2)


def test_streams_and_events(place):
    device = paddle.device
    with device.device_guard(place):
        first, side = device.current_stream(), device.Stream(priority=1)
        assert first == paddle.cuda.current_stream() != side and side.device == place
        assert device.get_stream_from_external(side.raw_stream) == side
        start, end = device.Event(enable_timing=True), paddle.cuda.Event(enable_timing=True)
        assert start.query()
        with pytest.raises(RuntimeError, match="recorded"):
            start.elapsed_time(end)
        x = paddle.to_tensor(np.ones(1 << 20, "float32"))
        for _ in range(4):
            x = x + x
        side.wait_stream(first)
        with paddle.cuda.stream(side):
            assert device.current_stream() == side
            start.record()
            x = x + x
            end.record()
        assert device.current_stream() == first
        first.wait_event(end)
        assert_array_equal(x, 32)
        assert start.elapsed_time(end) > 0 and end.query()
        side.synchronize()
        device.cuda.synchronize()
        with pytest.raises(NotImplementedError, match="processes"):
            device.Event(interprocess=True)
    with pytest.raises(ValueError, match="accelerator"):
        device.Stream("cpu")


def test_dlpack_is_refused_where_the_device_has_no_type(place):
    if place.is_gpu_place():
        pytest.skip("a GPU has one")
    x = on(place)
    for export in (paddle.to_dlpack, np.from_dlpack, paddle.from_dlpack):
        with pytest.raises(BufferError, match=place.get_device_type()):
            export(x)
    assert not hasattr(x, "__cuda_array_interface__")
    check(paddle.from_dlpack(x.__dlpack__(dl_device=(1, 0))), CPU)
    check(paddle.from_dlpack(DATA.copy(), device=place), place)
    for share in (
        lambda: x.__dlpack__(dl_device=(1, 0), copy=False),
        lambda: paddle.from_dlpack(DATA.copy(), device=place, copy=False),
    ):
        with pytest.raises(BufferError):
            share()

"""The tape: backward, grad, modes, hooks and lifetimes."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import proa as paddle


def leaf(*values):
    return paddle.to_tensor(np.array(values, "float64"), stop_gradient=False)


def kernels_of(call):
    before = paddle._core.counts()["kernels"]
    call()
    return paddle._core.counts()["kernels"] - before


def test_gradients_add_up_in_place():
    x, y = leaf(1, 2), leaf(3, 4)
    (x + y).backward(paddle.to_tensor([1.0, 10.0]))
    held = x.grad
    (x * x).backward()
    assert held.tolist() == [3, 14] and y.grad.tolist() == [1, 10]


def test_clear_grad_fills_with_zeros_for_nothing():
    x, seed = leaf(1, 2), leaf(1, 1).detach()
    (x * 3).backward(seed)
    held, y = x.grad, x * 3
    assert kernels_of(x.clear_grad) == 0
    assert kernels_of(lambda: y.backward(seed)) == 1
    assert held.tolist() == [3, 3]
    x.clear_grad()
    assert held.tolist() == [0, 0]
    x.clear_gradient(False)
    assert x.grad is None


def test_leaves_and_flags():
    x = leaf(1, 2)
    y = x * 2
    assert (x.is_leaf, y.is_leaf, y.stop_gradient) == (True, False, False)
    assert (x > 1).stop_gradient and x.detach().stop_gradient and paddle.to_tensor(x).stop_gradient
    z = y * x
    z.retain_grads()
    z.sum().backward()
    assert y.grad is None and z.grad.tolist() == [1, 1]
    x.clear_grad()
    y = x * 2
    y.stop_gradient = True
    (y * x).backward()
    y.backward()
    assert x.grad.tolist() == [2, 4]


def test_second_pass_needs_the_graph():
    x = leaf(1)
    y = x * 2
    y.backward(retain_graph=True)
    y.backward()
    for again in (y.backward, (y + x).backward, lambda: paddle.grad(y + x, x)):
        with pytest.raises(SystemError, match="retain_graph"):
            again()
    assert x.grad.item() == 4


def test_grad():
    x, unused = leaf(3), leaf(1)
    y = x * 2
    z = y * x

    def grad(inputs, **options):
        results = paddle.grad(z, inputs, retain_graph=True, **options)
        return [None if result is None else result.item() for result in results]

    assert grad([x, y, z]) == [12, 3, 1]
    assert grad(x, grad_outputs=[leaf(2)]) == [24]
    assert grad(x, no_grad_vars=[y]) == [6]
    assert grad([unused, x], allow_unused=True) == [None, 12]
    assert x.grad is None
    with pytest.raises(ValueError, match="input 1"):
        grad([x, unused])
    with pytest.raises(AssertionError, match="shape"):
        grad(x, grad_outputs=leaf(1, 2))


def test_only_wanted_gradients_are_computed():
    x, w = paddle.ones([3, 3], requires_grad=True), paddle.ones([3, 3], requires_grad=True)
    y, seed = x * w, paddle.ones([3, 3])
    assert kernels_of(lambda: paddle.grad(y, x, seed)) == 1


def test_any_order():
    x = leaf(0.3, -1.2)
    y, data = paddle.sin(x) * paddle.exp(x), x.numpy()
    for order in range(1, 5):
        (y,) = paddle.grad(y, x, create_graph=True)
        want = 2 ** (order / 2) * np.exp(data) * np.sin(data + order * np.pi / 4)
        np.testing.assert_allclose(y.numpy(), want)


def test_second_order_reaches_the_seed():
    x, seed = leaf(1, 2), leaf(5, 7)
    (slope,) = paddle.grad(x * x, x, seed, create_graph=True)
    slope.backward()
    assert seed.grad.tolist() == [2, 4] and x.grad.tolist() == [10, 14]


def test_sizes_from_data():
    x = leaf(1, -2, 3, 4)
    for least, want in [(0, [2, 0, 6, 8]), (3, [0, 0, 0, 8]), (9, [0, 0, 0, 0])]:
        assert paddle.grad(x[x > least] ** 2, x)[0].tolist() == want


def test_gradient_of_a_broadcast_is_a_whole_tensor():
    x = leaf(1, 2, 3, 4)
    x.mean().backward()
    with paddle.no_grad():
        x.grad[0] = 1
    assert x.grad.tolist() == [1, 0.25, 0.25, 0.25]


def test_long_history():
    x = y = leaf(1)
    for _ in range(100_000):
        y = y + 1
    y.backward(retain_graph=True)
    del y
    assert x.grad.item() == 1


def test_only_what_backward_reads_is_saved():
    saved = []
    x, constant = leaf(1, 2), paddle.to_tensor(np.array([5.0, 6.0]))

    def pack(tensor):
        saved.append(tensor.tolist())
        return tensor.numpy()

    with paddle.autograd.saved_tensors_hooks(pack, paddle.to_tensor):
        y = (x * constant + x).reshape([2, 1]).sum()
    y.backward()
    assert saved == [[5, 6]] and x.grad.tolist() == [6, 7]


def test_backward_frees_what_was_saved():
    x, packed = leaf(1), []

    def pack(tensor):
        packed.append(weakref.ref(box := np.array(tensor)))
        return box

    with paddle.autograd.saved_tensors_hooks(pack, paddle.to_tensor):
        y = x * x
    assert all(box() is not None for box in packed)
    y.backward()
    assert packed and all(box() is None for box in packed)


class TestModes:
    def test_contexts_nest(self):
        x = leaf(1)
        with paddle.no_grad():
            assert (x * 2).stop_gradient and x[:].stop_gradient
            with paddle.enable_grad():
                assert not (x * 2).stop_gradient
            with paddle.set_grad_enabled(True):
                assert paddle.is_grad_enabled()
            assert not paddle.is_grad_enabled()
        assert paddle.is_grad_enabled()

    @pytest.mark.parametrize(
        "make", [paddle.no_grad, lambda: paddle.no_grad, lambda: paddle.set_grad_enabled(False)]
    )
    def test_decorators(self, make):
        def generate():
            yield (yield paddle.is_grad_enabled()), paddle.is_grad_enabled()

        assert make()(paddle.is_grad_enabled)() is False
        steps = make()(generate)()
        assert next(steps) is False and paddle.is_grad_enabled()
        assert steps.send(5) == (5, False)

    def test_each_thread_has_its_own(self):
        with paddle.no_grad(), ThreadPoolExecutor(1) as pool:
            assert pool.submit(paddle.is_grad_enabled).result()


class TestHooks:
    def test_they_run_in_order_on_the_sum(self):
        x, seen = leaf(1), []
        y = x * 2
        y.register_hook(lambda gradient: gradient * 10)
        y.register_hook(lambda gradient: seen.append(gradient.item()))
        removed = x.register_hook(lambda gradient: gradient * 0)
        assert removed.remove() and not removed.remove()
        (y + y).backward()
        assert seen == [20] and x.grad.item() == 40

    def test_writing_to_the_gradient_reaches_no_other_branch(self):
        x, y, seed = leaf(1), leaf(1), leaf(1).detach()
        for tensor in (x, y):
            tensor.register_hook(lambda gradient: gradient.scale_(3))
        (x + y).backward(seed)
        assert (x.grad.item(), y.grad.item(), seed.item()) == (3, 3, 1)

    @pytest.mark.parametrize(
        "hook, error",
        [
            (lambda _: 1 / 0, ZeroDivisionError),
            (lambda _: 1, TypeError),
            (lambda _: leaf(1, 2), ValueError),
        ],
    )
    def test_errors_reach_the_caller(self, hook, error):
        x = leaf(1)
        x.register_hook(hook)
        with pytest.raises(error):
            (x * 2).backward()
        assert paddle.is_grad_enabled()

    def test_cycles_are_collected(self):
        def build():
            x = leaf(1)
            inner = x * 2
            y = inner * inner
            x.register_hook(lambda gradient: x)
            inner.register_hook(lambda gradient: y)
            return weakref.ref(x), weakref.ref(y)

        references = build()
        gc.collect()
        gc.collect()
        assert [reference() for reference in references] == [None, None]

    def test_a_hook_that_is_still_reachable_stays(self):
        def build():
            y = x * 2
            y.register_hook(lambda gradient: y)
            return y + 1

        x = leaf(4)
        z = build()
        gc.collect()
        z.backward()
        assert x.grad.item() == 16


def test_threads_add_to_one_gradient():
    weight = paddle.ones([200_000], requires_grad=True)

    def work():
        for _ in range(15):
            (weight * 2).backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (weight.grad.numpy() == 120).all()

"""Steps of the tape that are written in Python."""

import gc
import weakref

import pytest

import proa as paddle
from proa.autograd import PyLayer


def leaf(*values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


class ScaledExp(PyLayer):
    @staticmethod
    def forward(ctx, x, scale, factor=1.0):
        y = paddle.exp(x) * scale * factor
        ctx.save_for_backward(y, None, scale)
        return y

    @staticmethod
    def backward(ctx, gradient):
        y, nothing, scale = ctx.saved_tensor()
        assert nothing is None
        return gradient * y, gradient * y / scale


def test_saved_results_and_inputs_serve_the_second_order():
    x, scale = leaf(0), leaf(3)
    y = ScaledExp.apply(x, scale=scale, factor=2.0)
    (slope,) = paddle.grad(y, x, create_graph=True)
    y.zero_()
    slope.backward()
    assert (slope.item(), x.grad.item(), scale.grad.item()) == (6, 6, 2)


def test_saved_input_is_itself_until_it_is_written():
    seen = []

    class Look(PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * 1

        @staticmethod
        def backward(ctx, gradient):
            seen.extend(ctx.saved_tensor())
            return gradient

    x = leaf(1) * 2
    y = Look.apply(x)
    y.backward(retain_graph=True)
    x.scale_(5)
    y.backward()
    assert seen[0] is x and (seen[1].item(), seen[1].stop_gradient) == (2, False)


def test_nothing_is_recorded_without_need():
    assert ScaledExp.apply(leaf(0).detach(), leaf(1).detach()).stop_gradient
    with paddle.no_grad():
        assert ScaledExp.apply(leaf(0), leaf(1)).stop_gradient


@pytest.mark.parametrize("materialize", [True, False])
def test_several_results(materialize):
    class Spread(PyLayer):
        @staticmethod
        def forward(ctx, pair):
            ctx.set_materialize_grads(materialize)
            ctx.mark_non_differentiable(constant := pair[1] * 1)
            return pair[0], "label", pair[1] * 2, constant

        @staticmethod
        def backward(ctx, first, second, third):
            assert second.item() == third.item() == 0 if materialize else second is third is None
            return [first * 5, None]

    x, y = leaf(1), leaf(2)
    first, label, _, constant = Spread.apply([x, y])
    assert label == "label" and constant.stop_gradient and first is not x and x.is_leaf
    first.backward()
    assert x.grad.item() == 5 and y.grad is None


@pytest.mark.parametrize(
    ("is_consistent", "is_shared", "dtype"),
    [(True, False, "float32"), (False, False, "float16"), (False, True, "float32")],
)
def test_a_gradient_may_keep_its_dtype_between_layers(is_consistent, is_shared, dtype):
    seen = []

    class Narrowing(PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.set_grad_in_dtype_consistent(is_consistent)
            return x + 1

        @staticmethod
        def backward(ctx, grad):
            seen.append(grad.dtype)
            return grad.astype("float16")

    x = paddle.ones([1], requires_grad=True)
    y = Narrowing.apply(x)
    (Narrowing.apply(y) + (y if is_shared else 0)).backward()
    assert seen[1] == getattr(paddle, dtype)
    assert (x.grad.dtype, x.grad.item()) == (paddle.float32, 1 + is_shared)


def test_backward_may_run_backward():
    weight = leaf(3)

    class Recompute(PyLayer):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * weight

        @staticmethod
        def backward(ctx, gradient):
            x = ctx.saved_tensor()[0].detach().requires_grad_()
            with paddle.enable_grad():
                paddle.autograd.backward([x * weight], [gradient])
            return x.grad

    x = leaf(2)
    (Recompute.apply(x) * 10).backward()
    assert (x.grad.item(), weight.grad.item()) == (30, 20)


@pytest.mark.parametrize(
    "returned, error",
    [(lambda g: (g, g), ValueError), (lambda g: g.tile([2]), ValueError), (lambda g: 1, TypeError)],
)
def test_bad_gradients_raise(returned, error):
    class Bad(PyLayer):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, gradient: returned(gradient))

    with pytest.raises(error, match="backward"):
        Bad.apply(leaf(1)).backward()


def test_cycle_through_the_context_is_collected():
    class Keep(PyLayer):
        @staticmethod
        def forward(ctx, x, box):
            ctx.box = box
            return x * 1

    box = []
    box.append(Keep.apply(leaf(1), box) * 2)
    alive = weakref.ref(box[0])
    del box
    gc.collect()
    assert alive() is None

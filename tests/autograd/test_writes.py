"""Gradients through in-place ops and views."""

import numpy as np
import pytest

import proa as paddle

VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: x.T[::-1, ::-1],
    lambda x: x.reshape([9]).reshape([3, 3]),
]


def leaf(data):
    return paddle.to_tensor(np.array(data, "float64"), stop_gradient=False)


def program(seed, x):
    """Random writes through random views of two tensors, of which one starts with no history."""
    rng = np.random.default_rng(seed)
    roots = [x * 1, paddle.ones([3, 3], "float64")]
    rows = [VIEWS[rng.integers(5)](roots[n % 2])[rng.integers(3)] for n in range(5)]
    total = 0
    for _ in range(6):
        target, source = (rows[rng.integers(5)] for _ in range(2))
        total = total + (target * source).sum()
        choice = rng.integers(6)
        if choice == 0:
            target.multiply_(source)
        elif choice == 1:
            target[1:] = source[:2]
        elif choice == 2:
            target.tanh_()
        elif choice == 3:
            roots[1].add_(roots[0].T)
        elif choice == 4:
            target.set_value(np.full(3, 0.5))
        else:
            roots[rng.integers(2)][0] = source
    return total + (roots[0] * roots[1]).sum()


@pytest.mark.parametrize("seed", range(25))
def test_writes_through_views_to_the_second_order(seed):
    data, direction = np.random.default_rng(seed).uniform(-1, 1, (2, 3, 3))
    step = 1e-4
    low, middle, high = (
        program(seed, paddle.to_tensor(data + n * step * direction)).item() for n in (-1, 0, 1)
    )
    x, along = leaf(data), paddle.to_tensor(direction)
    slope = (paddle.grad(program(seed, x), x, create_graph=True)[0] * along).sum()
    curvature = (paddle.grad(slope, x)[0] * along).sum()
    assert slope.item() == pytest.approx((high - low) / (2 * step), rel=1e-5, abs=1e-6)
    assert curvature.item() == pytest.approx(
        (high - 2 * middle + low) / step**2, rel=1e-4, abs=1e-4
    )


@pytest.mark.parametrize(
    "write",
    [
        lambda h: h.add_(h),
        lambda h: h.detach().zero_(),
        lambda h: h.set_value(np.zeros(2)),
        lambda h: h.copy_(h * 5),
        lambda h: h[0].fill_(9),
        lambda h: h.reshape_([2, 1]),
        pytest.param(
            lambda h: np.from_dlpack(h.detach()).__iadd__(1),
            marks=pytest.mark.cpu_only("NumPy writes to the tensor's memory"),
        ),
    ],
)
def test_saved_values_outlive_any_write(write):
    x = leaf([1, 2])
    h = x + 1
    loss = h * h
    write(h)
    loss.backward()
    assert x.grad.tolist() == [4, 6]


def test_overwritten_values_have_no_gradient():
    x = leaf([1, 2])
    h = x * 2
    h.set_value(np.ones(2))
    h.backward()
    assert x.grad.tolist() == [0, 0]


def test_leaf_is_written_only_on_purpose():
    x = leaf([1, 2])
    for write in (lambda: x.add_(x), lambda: x.__setitem__(0, 5), lambda: x[0].scale_(2), x.zero_):
        with pytest.raises(ValueError, match="leaf"):
            write()
    assert x.tolist() == [1, 2]
    first = x[0]
    with paddle.no_grad():
        x.add_(x)
    paddle.assign(x.numpy(), x)
    first.set_value(np.array(3.0))
    (first * x).backward()
    assert x.is_leaf and x.tolist() == [3, 4] and x.grad.tolist() == [10, 3]


@pytest.mark.parametrize(
    ("move", "gradient"), [(paddle.t_, [[2, 0], [2, 0]]), (paddle.flatten_, [[2, 0], [0, 0]])]
)
def test_elements_moved_without_recording_keep_their_gradients(move, gradient):
    x = leaf([[1, 2], [3, 4]])
    h = x * 2
    with paddle.no_grad():
        move(h)
    h[0].backward()
    assert x.grad.tolist() == gradient


def test_view_whose_history_is_out_of_date_takes_other_data():
    h = leaf([1, 2]) * 2
    first = h[0]
    h.scale_(2).detach_()
    first.data = paddle.ones([3])
    assert first.stop_gradient and first.tolist() == [1, 1, 1]


def test_leaf_may_change_its_dtype():
    x = leaf([1, 2])
    (x * x).backward()
    x.data = x.astype("float32")
    (x * 3).backward()
    assert (x.grad.dtype, x.grad.tolist()) == (paddle.float32, [3, 3])


def test_write_through_the_parts_of_a_complex_tensor():
    x = leaf([[1, 2], [3, 4]])
    z = paddle.as_complex(x * 1)
    paddle.as_real(z)[:, 1].scale_(10)
    (z.real() + z.imag()).backward()
    assert x.grad.tolist() == [[1, 10], [1, 10]]


def test_overlapping_view_adds_its_gradients():
    x = leaf([1, 2, 3])
    x.as_strided([2, 2], [1, 1]).backward()
    assert x.grad.tolist() == [1, 2, 1]


def test_base_that_is_itself_strided():
    x = leaf([1, 2])
    base = paddle.zeros([2, 3], "float64").T[::2].detach()
    base[1].add_(x)
    (base * paddle.to_tensor(np.array([[1.0, 2], [3, 4]]))).backward()
    assert x.grad.tolist() == [3, 4]


def test_view_that_lost_its_base_raises():
    x = leaf([1, 2])
    h = x * 1
    first = h[0]
    h.scale_(2)
    h.cast_("float32")
    with pytest.raises(RuntimeError, match="view"):
        first.backward()

"""Faults that users have met in Paddle and in similar frameworks.

Each test asserts the right answer, and says so where the CPU build of Paddle 3.3.1 fails it.
"""

import contextlib
import os
import pathlib
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import proa as paddle

TIMEOUT_S = 180
CLEAR_ERRORS = (
    ArithmeticError,
    EOFError,
    IndexError,
    OSError,
    RuntimeError,
    ValueError,
    pickle.UnpicklingError,
)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux process facilities")


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def leaf(array):
    return paddle.to_tensor(array, stop_gradient=False)


def exact(tensor, want):
    """Same shape, dtype and values; NaN equals NaN."""
    np.testing.assert_array_equal(tensor.numpy(), np.asarray(want), strict=True)


def close(tensor, want, tol=1e-5):
    got = tensor.numpy()
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=tol, atol=tol)


def refused(call, *arguments):
    """True if the call raises an error with a message. A missing feature does not count."""
    try:
        call(*arguments)
    except NotImplementedError:
        raise
    except CLEAR_ERRORS as error:
        assert str(error).strip(), "the error has no message"
        return True
    return False


def resident_mib():
    pages = int(pathlib.Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def isolated(body):
    """Run a test in a new interpreter, so that a crash or a hang fails that test alone."""

    def test(tmp_path):
        child = subprocess.Popen(
            [sys.executable, os.path.abspath(__file__), body.__name__],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        try:
            output = child.communicate(timeout=TIMEOUT_S)[0]
        except subprocess.TimeoutExpired:
            child.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            pytest.fail(f"still running after {TIMEOUT_S} s\n{child.communicate()[0][-3000:]}")
        assert child.returncode == 0, f"exit status {child.returncode}\n{output[-3000:]}"
        assert "reached the end" in output, output[-3000:]

    test.__name__, test.__doc__, test.body = body.__name__, body.__doc__, body
    return test


def quarter_turn(x, adjacent):
    """Turn each pair (a, b) into (-b, a); a pair is two neighbours, or one from each half."""
    if adjacent:
        return np.stack([-x[..., 1::2], x[..., 0::2]], axis=-1).reshape(x.shape)
    front, back = np.split(x, 2, axis=-1)
    return np.concatenate([-back, front], axis=-1)


def rope_angles(positions, dim, base, adjacent):
    angles = np.asarray(positions)[..., None] * base ** (-np.arange(0, dim, 2) / dim)
    return np.repeat(angles, 2, axis=-1) if adjacent else np.concatenate([angles] * 2, axis=-1)


def rotated(x, angles, adjacent):
    return x * np.cos(angles) + quarter_turn(x, adjacent) * np.sin(angles)


@isolated
def test_empty_tensors_reduce_and_concatenate():
    """0-size tensors: reductions give their identity and concat skips the empty part."""
    empty = paddle.to_tensor(np.zeros((3, 0, 5), "float32"))
    exact(paddle.sum(empty, axis=1), np.zeros((3, 5), "float32"))
    exact(paddle.mean(empty, axis=1), np.full((3, 5), np.nan, "float32"))
    exact(paddle.mean(empty, axis=2), np.zeros((3, 0), "float32"))
    block = noise(1, 3, 2, 5)
    exact(paddle.concat([empty, paddle.to_tensor(block), empty], axis=1), block)


def test_zero_d_differs_from_one_element():
    """0-d tensors: a 0-d index drops the axis and a one-element index keeps it."""
    data = noise(2, 4, 6)
    x = paddle.to_tensor(data)
    exact(x[paddle.to_tensor(np.array(2))], data[2])
    exact(x[paddle.to_tensor(np.array([2]))], data[[2]])
    exact(x[3, 5], data[3, 5])
    exact(paddle.max(x), data.max())


def test_promotion_ignores_operand_order():
    """Dtype promotion: the wider type wins on either side, and a fraction is never cut off."""
    values = np.array([1.5, -2.25, 8.0])
    for narrow, wide, result in [
        ("float16", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("complex64", "float64", "complex128"),
    ]:
        a, b = values.astype(narrow), (values / 7).astype(wide)
        want = a.astype(result) + b.astype(result)
        exact(paddle.to_tensor(a) + paddle.to_tensor(b), want)
        exact(paddle.to_tensor(b) + paddle.to_tensor(a), want)
    counts = paddle.to_tensor(np.array([3, -5, 9]))
    exact(counts * 0.25, np.array([0.75, -1.25, 2.25], "float32"))


def test_half_casts_round_to_nearest_even():
    """Cast: float32 to bfloat16 and to float16 rounds to nearest, ties to even."""
    pairs = np.array(
        [(257, 256), (259, 260), (257.5, 258), (-515, -516), (np.inf, np.inf), (np.nan, np.nan)],
        "float32",
    )
    narrow = paddle.cast(paddle.to_tensor(pairs[:, 0].copy()), "bfloat16")
    exact(paddle.cast(narrow, "float32"), pairs[:, 1])
    data = np.array([2049, 2051, -4099, 65519, 0.7, 4e-8], "float32")
    exact(paddle.cast(paddle.to_tensor(data), "float16"), data.astype("float16"))


def test_large_int64_stays_exact():
    """Int64 above 2^53: fills, Python scalars and sums never pass through a double.

    Paddle 3.3.1 fails: adding a Python integer rounds it to a double.
    """
    big = 2**60 + 7
    steps = np.array([0, 1, 2])
    exact(paddle.full([3], big, dtype="int64"), np.full(3, big))
    exact(paddle.to_tensor(steps) + big, steps + big)
    exact(paddle.sum(paddle.to_tensor(steps + big)), np.int64(3 * big + 3))
    exact(paddle.to_tensor(steps + big) == big + 1, steps == 1)


def test_fft_shifts_on_odd_lengths():
    """FFT shifts: the two shifts differ on odd lengths, and paddle.shape takes complex input.

    Paddle 3.3.1 fails: with NumPy 2.4, a shift of one axis raises SystemError.
    """
    data = (noise(3, 5, 7) + 1j * noise(4, 5, 7)).astype("complex64")
    x = paddle.to_tensor(data)
    assert paddle.shape(x).numpy().tolist() == [5, 7]
    for axes in (None, 0, [1]):
        exact(paddle.fft.fftshift(x, axes=axes), np.fft.fftshift(data, axes=axes))
        exact(paddle.fft.ifftshift(x, axes=axes), np.fft.ifftshift(data, axes=axes))


@isolated
def test_inner_and_outer_follow_numpy():
    """inner/outer: batched, 0-d and empty operands give NumPy's shapes and values."""
    for left, right in [((6,), (6,)), ((2, 3, 4), (5, 4)), ((), (2, 3))]:
        a, b = noise(5, *left), noise(6, *right)
        close(paddle.inner(paddle.to_tensor(a), paddle.to_tensor(b)), np.inner(a, b))
    for left, right in [((3,), (2, 2)), ((4,), (0,))]:
        a, b = noise(7, *left), noise(8, *right)
        close(paddle.outer(paddle.to_tensor(a), paddle.to_tensor(b)), np.outer(a, b))


def test_rope_without_tables_uses_its_base():
    """RoPE: with no sin/cos, the angles and the gradient come from rotary_emb_base.

    Paddle 3.3.1 fails: it has no CPU kernel.
    """
    rope = paddle.incubate.nn.functional.fused_rotary_position_embedding
    data, weight = noise(9, 2, 6, 3, 8), noise(10, 2, 6, 3, 8)
    for base in (10000.0, 50.0):
        angles = rope_angles(np.arange(6), 8, base, adjacent=True)[None, :, None, :]
        q = leaf(data)
        out = rope(q, rotary_emb_base=base)[0]
        close(out, rotated(data, angles, adjacent=True), 1e-4)
        (out * paddle.to_tensor(weight)).sum().backward()
        close(q.grad, rotated(weight, -angles, adjacent=True), 1e-4)


@isolated
def test_rope_positions_with_grouped_heads():
    """RoPE: position_ids pick table rows in both styles, when k and v have fewer heads than q.

    Paddle 3.3.1 fails: it has no CPU kernel.
    """
    rope = paddle.incubate.nn.functional.fused_rotary_position_embedding
    q, k, v = noise(11, 2, 3, 6, 8), noise(12, 2, 3, 2, 8), noise(13, 2, 3, 2, 8)
    positions = np.array([[9, 0, 4], [2, 2, 11]])
    for neox in (True, False):
        table = rope_angles(np.arange(12), 8, 10000.0, adjacent=neox)
        sin, cos = (f(table).astype("float32").reshape(1, 12, 1, 8) for f in (np.sin, np.cos))
        outs = rope(
            *map(paddle.to_tensor, (q, k, v)),
            sin=paddle.to_tensor(sin),
            cos=paddle.to_tensor(cos),
            position_ids=paddle.to_tensor(positions),
            use_neox_rotary_style=neox,
        )
        for out, data in zip(outs, (q, k, v), strict=True):
            close(out, rotated(data, table[positions][:, :, None, :], adjacent=neox))


def test_compiled_reduction_follows_each_shape():
    """Dynamic shapes: no size seen in the first call is kept in the compiled function."""

    def centred_energy(x):
        centred = x - paddle.mean(x, axis=0, keepdim=True)
        return paddle.sum(centred * centred, axis=1)

    spec = [paddle.static.InputSpec([None, None], "float32")]
    compiled = paddle.jit.to_static(centred_energy, input_spec=spec, full_graph=True)
    for shape in [(1, 1), (4, 4), (4, 7), (33, 2), (1, 9), (130, 17)]:
        data = noise(14, *shape)
        close(compiled(paddle.to_tensor(data)), ((data - data.mean(0)) ** 2).sum(1), 1e-4)


def test_compiled_layer_sees_changed_state():
    """Stale Python state: a compiled layer reads today's attributes and weights."""

    class Gain(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.linear = paddle.nn.Linear(3, 2, bias_attr=False)
            self.gain = 1.0

        def forward(self, x):
            return paddle.tanh(self.linear(x)) * self.gain

    layer = paddle.jit.to_static(Gain())
    data = noise(15, 4, 3)
    for seed, gain in [(16, 1.0), (16, -2.5), (17, -2.5)]:
        weight = noise(seed, 3, 2)
        layer.linear.weight.set_value(weight)
        layer.gain = gain
        close(layer(paddle.to_tensor(data)), np.tanh(data @ weight) * gain)


def test_full_graph_keeps_in_place_update_of_input():
    """In-place ops: add_ on an argument reaches both the result and the caller's tensor.

    Paddle 3.3.1 fails: add_ has no effect, with only a warning.
    """

    def accumulate(total, step):
        total.add_(step)
        return total * 3

    compiled = paddle.jit.to_static(accumulate, full_graph=True)
    start, step = noise(18, 5), noise(19, 5)
    total = paddle.to_tensor(start)
    for calls in (1, 2):
        close(compiled(total, paddle.to_tensor(step)), (start + calls * step) * 3)
        close(total, start + calls * step)


def test_in_place_never_gives_a_wrong_gradient():
    """In-place ops with autograd: the gradient is right, or overwriting a saved value raises."""
    data = noise(20, 6)
    x = leaf(data)
    h = x * x
    h.add_(x)
    (h * h).sum().backward()
    close(x.grad, 2 * (data * data + data) * (2 * data + 1))

    x = leaf(data)
    h = x + 1
    loss = (h * h).sum()
    h.add_(paddle.to_tensor(np.full(6, 5, "float32")))
    if not refused(loss.backward):
        close(x.grad, 2 * (data + 1))


def test_set_item_follows_numpy():
    """Set-item: negative steps, empty slices and an integer beside a mask act as in NumPy."""
    want, block = noise(21, 4, 5), noise(22, 2, 3)
    mask = np.array([False, True, False, False, True])
    x = paddle.to_tensor(want.copy())
    x[::-2, 1:4], want[::-2, 1:4] = paddle.to_tensor(block), block
    x[3:1], want[3:1] = 50.0, 50.0
    x[0, paddle.to_tensor(mask)], want[0, mask] = -7.0, -7.0
    exact(x, want)


def test_log_softmax_is_not_clamped():
    """Numerical stability: log_softmax stays right far below -64, and a masked entry gets 0.

    Paddle 3.3.1 fails: both functions clamp the shifted logits at -64.
    """
    functional = paddle.nn.functional
    data = np.array([[5, -95, -495], [1000, 999, -np.inf]], "float32")
    shifted = data.astype("float64") - data.max(axis=1, keepdims=True)
    want = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    close(functional.log_softmax(paddle.to_tensor(data), axis=-1), want)
    probabilities = functional.softmax(paddle.to_tensor(data), axis=-1)
    close(probabilities, np.exp(want))
    assert probabilities.numpy()[1, 2] == 0


def test_ignored_labels_do_not_count_in_the_mean():
    """Ignored labels: the mean is over the labels kept, whichever value marks the others.

    Paddle 3.3.1 fails: with a negative marker and no weight, it divides by all labels.
    """
    cross_entropy = paddle.nn.functional.cross_entropy
    data, kept = noise(30, 4, 3), np.array([2, 0])
    want = np.mean(np.log(np.exp(data[:2]).sum(axis=1)) - data[[0, 1], kept])
    for marker in (255, -100):
        labels = paddle.to_tensor(np.append(kept, [marker, marker]))
        for weight in (paddle.ones([3]), None):
            close(cross_entropy(paddle.to_tensor(data), labels, weight, marker), want)


def test_long_float32_sums_do_not_drift():
    """Numerical stability: a long float32 sum is accurate along any axis.

    Paddle 3.3.1 fails: the sum along axis 0 is 1.3% too large.
    """
    data = np.full((1_500_001, 3), 0.3, "float32")
    x = paddle.to_tensor(data)
    close(paddle.sum(x), data.sum(dtype="float64"), 1e-4)
    close(paddle.sum(x, axis=0), data.sum(axis=0, dtype="float64"), 1e-4)


def test_max_over_several_axes_has_the_right_gradient():
    """Gradients: every rank and choice of axes, not only the usual ones.

    Paddle 3.3.1 fails: on five axes the gradient is wrong, with no error.
    """
    for shape, axes in [((3, 4), (0, 1)), ((2, 3, 4, 2, 2), (3, 4)), ((2, 1, 3, 2, 2, 3), (0, 5))]:
        data = noise(40, *shape)
        x = leaf(data)
        x.max(axis=list(axes)).sum().backward()
        exact(x.grad, (data == data.max(axes, keepdims=True)).astype("float32"))


def test_nan_survives_relu_and_max():
    """NaN handling: relu, maximum and max pass NaN on, eager and compiled alike.

    Paddle 3.3.1 fails: relu turns NaN into 0.
    """

    def ops(x, y):
        return (
            paddle.nn.functional.relu(x),
            paddle.maximum(x, y),
            paddle.maximum(y, x),
            paddle.max(x, axis=1),
        )

    a, b = noise(23, 4, 37), noise(24, 4, 37)
    a[0, 0] = a[1, 18] = a[2, 36] = np.nan
    wants = (np.maximum(a, 0), np.maximum(a, b), np.maximum(b, a), a.max(axis=1))
    for run in (ops, paddle.jit.to_static(ops, full_graph=True)):
        for got, want in zip(run(paddle.to_tensor(a), paddle.to_tensor(b)), wants, strict=True):
            exact(got, want)


@isolated
def test_out_of_range_index_raises():
    """Bad index: one past the end raises in indexing, gather, embedding and cross_entropy.

    Paddle 3.3.1 fails: table[index] reads past the end.
    """
    functional = paddle.nn.functional
    table = paddle.to_tensor(noise(25, 4, 4))
    good, bad = (paddle.to_tensor(np.array([0, 2, last, 1])) for last in (3, 4))
    for lookup in (
        lambda i: table[i],
        lambda i: paddle.gather(table, i),
        lambda i: functional.embedding(i, table),
        lambda i: functional.cross_entropy(table, i),
    ):
        before = lookup(good).numpy()
        assert refused(lookup, bad)
        exact(lookup(good), before)


@isolated
def test_integer_division_by_zero_raises():
    """Integer division: a zero divisor raises, and other quotients round towards minus infinity."""
    for dtype in ("int32", "int64"):
        top, bottom = np.array([7, -7, 7, -8], dtype), np.array([2, 2, -3, 4], dtype)
        x, with_zero = paddle.to_tensor(top), paddle.to_tensor(np.array([2, 2, 0, 4], dtype))
        for op, reference in [
            (paddle.floor_divide, np.floor_divide),
            (paddle.remainder, np.remainder),
        ]:
            exact(op(x, paddle.to_tensor(bottom)), reference(top, bottom))
            assert refused(op, x, with_zero)


def test_failed_save_keeps_old_checkpoint(tmp_path):
    """Interrupted save: a save that fails leaves the earlier file whole and nothing beside it.

    Paddle 3.3.1 fails: the old file is left empty.
    """
    path, old = str(tmp_path / "best.pdparams"), noise(26, 8, 8)
    paddle.save({"weight": paddle.to_tensor(old)}, path)
    with pytest.raises((TypeError, ValueError, pickle.PicklingError)):
        paddle.save({"weight": paddle.to_tensor(old + 1), "lock": threading.Lock()}, path)
    exact(paddle.load(path)["weight"], old)
    assert os.listdir(tmp_path) == ["best.pdparams"]


@isolated
def test_truncated_checkpoint_raises():
    """Truncated file: load raises wherever the file was cut, and never returns part of it.

    Paddle 3.3.1 fails: the first 5 bytes load as a Program.
    """
    data = noise(27, 64, 64)
    paddle.save({"weight": paddle.to_tensor(data)}, "whole.pdparams")
    exact(paddle.load("whole.pdparams")["weight"], data)
    whole = pathlib.Path("whole.pdparams").read_bytes()
    for size in (0, 5, len(whole) // 2, len(whole) - 1):
        pathlib.Path("cut.pdparams").write_bytes(whole[:size])
        assert refused(lambda: paddle.load("cut.pdparams")), size


def test_checkpoint_under_non_ascii_path(tmp_path):
    """Non-ASCII paths: a checkpoint is written under the very name given, and loads again."""
    path, data = tmp_path / "训练 résultats" / "权重.pdparams", noise(28, 3, 2)
    paddle.save({"weight": paddle.to_tensor(data)}, str(path))
    assert path.is_file()
    exact(paddle.load(str(path))["weight"], data)


@linux_only
@isolated
def test_changing_shapes_do_not_grow_memory():
    """Memory growth: a function that meets 500 more shapes keeps a flat footprint."""
    paddle.set_device("cpu")

    @paddle.jit.to_static
    def gate(x):
        return paddle.tanh(x * 0.5 + 1) * x

    data = noise(29, 1200, 256)
    for rows in range(1200, 1160, -1):
        gate(paddle.to_tensor(data[:rows])).numpy()
    before = resident_mib()
    for rows in range(660, 1160):
        out = gate(paddle.to_tensor(data[:rows]))
        assert out.numpy().shape == (rows, 256)
    assert resident_mib() - before < 64
    close(out, np.tanh(data[:rows] * 0.5 + 1) * data[:rows])


@linux_only
@isolated
def test_loader_workers_compute_after_parent_has():
    """Fork: DataLoader workers can run large ops after the parent has started its threads."""
    paddle.set_device("cpu")

    def product_mean(value):
        square = paddle.full([384, 384], float(value), dtype="float32")
        return paddle.mean(paddle.matmul(square, square)).numpy()

    class Products(paddle.io.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return np.array([index]), product_mean(index).reshape(1)

    np.testing.assert_allclose(product_mean(1), 384, rtol=1e-4)
    loader = paddle.io.DataLoader(Products(), batch_size=2, num_workers=2)
    for _ in range(2):
        batches = list(loader)
        indices = np.arange(8).reshape(8, 1)
        exact(paddle.concat([batch[0] for batch in batches]), indices)
        close(paddle.concat([batch[1] for batch in batches]), 384.0 * indices**2, 1e-3)


if __name__ == "__main__":
    os.setpgrp()  # so that a timeout also ends any workers this process starts
    globals()[sys.argv[1]].body()
    print("reached the end")

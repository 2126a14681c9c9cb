"""Rotary position embedding, against NumPy."""

import numpy as np
import pytest
from arrays import close, converted, noise, slopes, tensor
from modes import GRAPH_MODES, build

import proa as paddle

each = pytest.mark.parametrize


def rope(*args, **kwargs):
    return paddle.incubate.nn.functional.fused_rotary_position_embedding(*args, **kwargs)


def turned(x, neighbours):
    """Turn each pair (a, b) into (-b, a); a pair is two neighbours, or one from each half."""
    if neighbours:
        return np.stack([-x[..., 1::2], x[..., 0::2]], axis=-1).reshape(x.shape)
    front, back = np.split(x, 2, axis=-1)
    return np.concatenate([-back, front], axis=-1)


def rotated(x, sin, cos, neighbours=True):
    """x is [batch, step, head, dim]; the tables are [step, dim] or [batch, step, dim]."""
    x = x.astype("float64")
    return x * cos[..., None, :] + turned(x, neighbours) * sin[..., None, :]


def tables(steps, dim, base=10000.0, neighbours=True):
    angles = np.arange(steps)[:, None] * base ** (-np.arange(0, dim, 2) / dim)
    angles = np.repeat(angles, 2, axis=1) if neighbours else np.tile(angles, 2)
    return np.sin(angles), np.cos(angles)


class TestRotary:
    """Paddle 3.3.1 has no CPU kernel for this op, so there it fails each test that reaches one.

    The meaning follows its docs, its own unit test and its CUDA kernel. Note that
    use_neox_rotary_style=True pairs neighbours, the opposite of what the name means elsewhere.
    """

    @each("base", [None, 2.0, 500000.0])
    def test_base_sets_the_angles_without_tables(self, base):
        data = noise(1, (2, 9, 3, 12))
        outs = rope(tensor(data), **({"rotary_emb_base": base} if base else {}))
        assert len(outs) == 3
        close(outs[0], rotated(data, *tables(9, 12, base or 10000.0)))

    def test_worked_example(self):
        """At step 1 with base 100 the two pairs turn by 1 and by 0.1 radians."""
        q = np.array([1, 0, 0, 2] * 2, "float32").reshape(1, 2, 1, 4)
        want = [[1, 0, 0, 2], [np.cos(1), np.sin(1), -2 * np.sin(0.1), 2 * np.cos(0.1)]]
        close(rope(tensor(q), rotary_emb_base=100.0)[0], np.reshape(want, q.shape))

    @each("neighbours", [True, False])
    @each("table_shape", [(5, 8), (1, 5, 1, 8)])
    def test_tables_replace_the_base(self, table_shape, neighbours):
        data, sin, cos = noise(2, (2, 5, 3, 8)), noise(3, (5, 8)), noise(4, (5, 8))
        out = rope(
            tensor(data),
            sin=tensor(sin.reshape(table_shape)),
            cos=tensor(cos.reshape(table_shape)),
            use_neox_rotary_style=neighbours,
            rotary_emb_base=7.0,
        )[0]
        close(out, rotated(data, sin, cos, neighbours))

    @each("neighbours", [True, False])
    @each("time_major", [False, True])
    def test_positions_heads_and_gradients(self, time_major, neighbours):
        """v turns too. position_ids is [batch, step] whatever time_major says."""
        order = (1, 0, 2, 3) if time_major else (0, 1, 2, 3)
        sin, cos, ids = noise(5, (7, 4)), noise(6, (7, 4)), np.array([[6, 0, 2], [1, 1, 5]])
        datas = [noise(7 + n, (2, 3, heads, 4)) for n, heads in enumerate((4, 2, 2))]
        weights = [noise(10 + n, data.shape) for n, data in enumerate(datas)]
        inputs = [tensor(data.transpose(order), grad=True) for data in datas]
        outs = rope(*inputs, tensor(sin), tensor(cos), tensor(ids), neighbours, time_major)
        sum(
            (out * tensor(w.transpose(order))).sum() for out, w in zip(outs, weights, strict=True)
        ).backward()

        def reference(data):
            return rotated(data, sin[ids], cos[ids], neighbours)

        for x, out, data, weight in zip(inputs, outs, datas, weights, strict=True):
            close(out, reference(data).transpose(order))
            close(
                x.grad, slopes(lambda d, w=weight: (reference(d) * w).sum(), data).transpose(order)
            )

    def test_time_major_and_gradient_without_tables(self):
        data, weight = noise(13, (2, 5, 3, 6)), noise(14, (2, 5, 3, 6))
        sin, cos = tables(5, 6, 30.0)
        q, v = (tensor(d.swapaxes(0, 1), grad=True) for d in (data, data[:, :, :1]))
        out_q, _, out_v = rope(q, None, v, time_major=True, rotary_emb_base=30.0)
        close(out_q, rotated(data, sin, cos).swapaxes(0, 1))
        close(out_v, rotated(data[:, :, :1], sin, cos).swapaxes(0, 1))
        ((out_q * tensor(weight.swapaxes(0, 1))).sum() + out_v.sum()).backward()
        close(q.grad, rotated(weight, -sin, cos).swapaxes(0, 1))

    @each("dtype, tol", [("float16", 2e-3), ("bfloat16", 2e-2), ("float64", 2e-4)])
    def test_dtype_is_kept_and_angles_stay_precise(self, dtype, tol):
        data = converted(noise(15, (1, 600, 2, 8)), dtype)
        sin, cos = tables(600, 8)
        given = {
            "sin": tensor(converted(sin, dtype), dtype),
            "cos": tensor(converted(cos, dtype), dtype),
        }
        for options in ({}, given):
            out = rope(tensor(data, dtype), **options)[0]
            assert out.dtype == getattr(paddle, dtype)
            close(out, rotated(data, sin, cos), tol)

    @each("name", ["position_ids", "use_neox_rotary_style"])
    def test_option_without_tables_is_honoured_or_refused(self, name):
        """Paddle refuses both, and calls the second rotate_half."""
        data, ids = noise(16, (1, 2, 1, 8)), np.array([[5, 3]])
        if name == "position_ids":
            option, want = tensor(ids), rotated(data, *(table[ids] for table in tables(6, 8)))
        else:
            option, want = False, rotated(data, *tables(2, 8, neighbours=False), False)
        try:
            out = rope(tensor(data), **{name: option})[0]
        except (AssertionError, ValueError) as error:
            assert name in str(error) or "rotate_half" in str(error)
        else:
            close(out, want)

    def test_empty_and_strided_input(self):
        close(rope(paddle.zeros([0, 3, 2, 4]))[0], np.zeros((0, 3, 2, 4)))
        data = noise(17, (2, 3, 5, 8))
        close(
            rope(tensor(data).transpose([0, 2, 1, 3])[..., :4])[0],
            rotated(data.swapaxes(1, 2)[..., :4], *tables(5, 4)),
        )

    @each(
        "dim, sin, cos, ids",
        [
            (5, (3, 5), (3, 5), None),
            (4, (2, 4), (2, 4), None),
            (4, (3, 6), (3, 6), None),
            (4, (3, 4), (4, 4), None),
            (4, (3, 4), (3, 4), [[0, 1]]),
            (4, (3, 4), (3, 4), [[0, 1, 3]]),
        ],
    )
    def test_bad_sizes_and_positions_raise(self, dim, sin, cos, ids):
        """Paddle's CUDA source does not check the last case, a position past the table's end."""
        with pytest.raises((ValueError, IndexError)):
            rope(
                paddle.ones([1, 3, 2, dim]),
                sin=paddle.ones(sin),
                cos=paddle.ones(cos),
                position_ids=ids and paddle.to_tensor(ids),
            )[0].numpy()


@each("mode", GRAPH_MODES)
def test_graph_follows_the_length(mode):
    def both(q, k):
        return rope(q, k, rotary_emb_base=300.0)[:2]

    run = build(mode, both, ([None, None, 4, 8], "float32"), ([None, None, 1, 8], "float32"))
    for batch, steps in [(2, 6), (1, 1), (3, 17)]:
        datas = noise(18, (batch, steps, 4, 8)), noise(19, (batch, steps, 1, 8))
        for got, data in zip(run(*datas), datas, strict=True):
            close(got, rotated(data, *tables(steps, 8, 300.0)))

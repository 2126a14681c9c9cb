"""Reshaping, rolling, ranking and searching against NumPy, at sizes that share traces."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import proa as paddle

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def small_integers(least_axes=1, most_axes=3, least_size=0):
    shapes = arrays.array_shapes(
        min_dims=least_axes, max_dims=most_axes, min_side=least_size, max_side=9
    )
    return arrays.arrays("int64", shapes, elements=st.integers(0, 3))


def exact(tensor, want):
    np.testing.assert_array_equal(tensor.numpy(), np.asarray(want), strict=True)


@st.composite
def regroupings(draw):
    """Two shapes with one product."""
    factors = draw(st.lists(st.integers(1, 4), min_size=1, max_size=5))

    def grouped():
        cuts = sorted(draw(st.lists(st.integers(0, len(factors)), max_size=3)))
        return [math.prod(part.tolist()) for part in np.split(draw(st.permutations(factors)), cuts)]

    return grouped(), grouped()


@seeded
@given(regroupings(), st.data())
def test_reshape_is_a_view_exactly_when_numpys_is(shapes, more):
    before, after = shapes
    order = more.draw(st.permutations(range(len(before))))
    data = np.arange(math.prod(before)).reshape(before)
    x = paddle.to_tensor(data)
    got, want = x.transpose(order).reshape([-1, *after[1:]]), data.transpose(order).reshape(after)
    exact(got, want)
    x[...] = data[...] = -1
    exact(got, want)


@seeded
@given(small_integers(), st.lists(st.tuples(st.integers(-20, 20), st.integers(0, 2)), min_size=1))
def test_roll(data, moves):
    shifts, axes = [shift for shift, _ in moves], [axis % data.ndim for _, axis in moves]
    exact(paddle.to_tensor(data).roll(shifts, axes), np.roll(data, shifts, axes))


@seeded
@given(small_integers(least_size=1), st.none() | st.sampled_from([0, -1]))
def test_unique(data, axis):
    wants = np.unique(data, True, True, True, axis=axis)
    got = paddle.unique(paddle.to_tensor(data), True, True, True, axis)
    exact(got[0], wants[0])
    for extra, want in zip(got[1:], wants[1:], strict=True):
        exact(extra, want.ravel())


@seeded
@given(st.lists(st.integers(0, 20), max_size=70), st.sampled_from(["left", "right"]))
def test_searchsorted(items, side):
    sequence, values = np.sort(np.array(items, "int64")), np.arange(-1, 22)
    got = paddle.searchsorted(paddle.to_tensor(sequence), paddle.to_tensor(values), side=side)
    exact(got, np.searchsorted(sequence, values, side))


@seeded
@given(small_integers(most_axes=1))
def test_repeat_interleave_undoes_bincount(data):
    counts = paddle.bincount(paddle.to_tensor(data), minlength=4)
    exact(paddle.arange(4).repeat_interleave(counts), np.sort(data))


def test_a_thousand_parts_split_and_join():
    for first in (0, 1):
        sizes = [(first + i) % 4 for i in range(1000)]
        data = np.arange(sum(sizes) * 2).reshape(-1, 2)
        parts = paddle.to_tensor(data).split(sizes)
        assert [len(part) for part in parts] == sizes
        exact(paddle.concat(parts), data)

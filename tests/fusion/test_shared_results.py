"""Caches that grow in place, and repeats that take no memory, are copies to all who use them."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import proa as paddle
import proa.nn.functional as F

RNG = np.random.default_rng(0)


def count(name):
    return paddle._core.counts()[name]


def pair(*shape):
    array = RNG.standard_normal(shape).astype("float32")
    return paddle.to_tensor(array), array


def by_tile(x, times):
    batch, length, heads, width = x.shape
    repeated = x.unsqueeze(-2).tile([1, 1, 1, times, 1])
    return repeated.reshape([batch, length, heads * times, width]).transpose([0, 2, 1, 3])


def by_expand(x, times):
    batch, heads, length, width = x.shape
    repeated = x[:, :, None].expand([batch, heads, times, length, width])
    return repeated.reshape([batch, heads * times, length, width])


def by_interleave(x, times):
    return x.repeat_interleave(times, 1)


@pytest.mark.parametrize(("batch", "axis"), [(1, 1), (3, 1), (1, -2), (3, -2)])
def test_a_growing_cache_is_not_copied(batch, axis):
    shape = [batch, 4, 4, 64]
    shape[axis] = 200
    cache, want = pair(*shape)
    shape[axis] = 1
    older = []
    for step in range(40):
        if step == 4:
            before = {name: count(name) for name in ("live_bytes", "compiles")}
        new, array = pair(*shape)
        cache, want = paddle.concat([cache, new], axis), np.concatenate([want, array], axis)
        older.append((cache, want))
    assert count("live_bytes") - before["live_bytes"] < want.nbytes / 2
    assert count("compiles") == before["compiles"]
    for cache, want in older:
        assert cache.is_contiguous()
        assert cache.strides == [stride // 4 for stride in want.strides]
        assert cache.offset == 0
        np.testing.assert_array_equal(cache.numpy(), want)


@pytest.mark.parametrize("seed", range(12))
def test_forks_writes_and_slices_of_a_cache_agree_with_numpy(seed):
    choose = random.Random(seed)
    axis, shape = choose.choice([0, 1, 2]), [choose.choice([1, 2]), 2, 3, 32]
    shape[axis] = 20
    live = [pair(*shape)]
    for _ in range(150):
        x, want = live[-1] if choose.random() < 0.7 else choose.choice(live)
        action = choose.random()
        if action < 0.7:
            shape[axis] = choose.choice([1, 1, 2])
            new, array = pair(*shape)
            live.append((paddle.concat([x, new], axis), np.concatenate([want, array], axis)))
        elif action < 0.78:
            index = (slice(None),) * axis + (choose.choice([0, -1]),)
            x[index] = want[index] = choose.random()
        elif action < 0.84:
            index = (slice(None),) * axis + (slice(max(x.shape[axis] - 2, 2)),)
            live.append((x[index], want[index]))
        elif action < 0.9:
            live.append((x.clone(), want.copy()))
        elif action < 0.94 and x.place.is_cpu_place():
            np.from_dlpack(x)[...] += 1
            want += 1
        else:
            live.append((x.tile([2, 1, 1, 1])[: x.shape[0]], want.copy()))
        while len(live) > choose.choice([1, 3, 8]):
            x, want = live.pop(choose.randrange(len(live) - 1))
            np.testing.assert_array_equal(x.numpy(), want)


def test_gradients_flow_through_a_growing_cache():
    parts = [paddle.randn([2, 3, length, 32]) for length in (16, 1, 1, 1, 1)]
    for part in parts:
        part.stop_gradient = False
    cache, loss = parts[0], 0
    for part in parts[1:]:
        cache = paddle.concat([cache, part], -2)
        loss += cache.square().sum()
    cache.detach().zero_()
    loss.backward()
    for part, uses in zip(parts, (4, 4, 3, 2, 1), strict=True):
        np.testing.assert_allclose(part.grad.numpy(), 2 * uses * part.numpy(), rtol=1e-6)


def test_threads_extend_one_prefix():
    prefix = paddle.zeros([1, 4096, 64])
    for _ in range(3):
        prefix = paddle.concat([prefix, paddle.zeros([1, 512, 64])], 1)

    def extend(value):
        return paddle.concat([prefix, paddle.full([1, 512, 64], value)], 1)

    with ThreadPoolExecutor(4) as pool:
        for value, longer in enumerate(list(pool.map(extend, map(float, range(8))))):
            assert (longer[:, -512:] == value).all()
            assert not longer[:, :-512].any()


@pytest.mark.parametrize("repeat", [by_tile, by_expand, by_interleave])
@pytest.mark.parametrize(
    ("batch", "heads", "queries"), [(1, 3, 1), (2, 2, 1), (2, 1, 5), (1, 2, 40)]
)
def test_products_read_repeated_heads_where_they_lie(repeat, batch, heads, queries):
    q, q_array = pair(batch, heads * 4, queries, 64)
    kv, array = pair(batch, heads, 300, 64)
    if repeat is by_tile:
        kv = paddle.to_tensor(array.transpose(0, 2, 1, 3))
    before = count("live_bytes")
    repeated = repeat(kv, 4)
    weights = F.softmax(paddle.matmul(q, repeated.transpose([0, 1, 3, 2])) / 8)
    mixed = paddle.matmul(weights, repeated)
    got = mixed.numpy()
    del weights, mixed
    assert count("live_bytes") == before

    array = array.repeat(4, 1)
    scores = np.exp(q_array @ array.swapaxes(2, 3) / 8)
    np.testing.assert_allclose(got, scores / scores.sum(-1, keepdims=True) @ array, atol=2e-5)
    np.testing.assert_array_equal((repeated + 0).numpy(), array)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_gradients_flow_through_repeated_heads(dtype):
    def gradients(repeat):
        q, k = (x.detach() for x in given)
        q.stop_gradient = k.stop_gradient = False
        paddle.matmul(q, repeat(k), transpose_y=True).astype("float32").sin().sum().backward()
        return q.grad.astype("float32").numpy(), k.grad.astype("float32").numpy()

    given = [pair(2, 6, 5, 64)[0].astype(dtype) / 4, pair(2, 2, 9, 64)[0].astype(dtype) / 4]
    wanted = gradients(lambda k: paddle.stack([k] * 3, 2).flatten(1, 2))
    for got, want in zip(gradients(lambda k: by_expand(k, 3)), wanted, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5 if dtype == "float32" else 0.05)


def test_a_repetition_and_its_source_are_written_apart():
    x, array = pair(2, 1, 64)
    want = np.tile(array, [1, 3, 1])
    written, kept, shared, copied = (x.tile([1, 3, 1]) for _ in range(4))
    x.zero_()
    written[:, 1] = 7
    np.testing.assert_array_equal(kept.numpy(), want)
    np.testing.assert_array_equal(written[:, ::2].numpy(), want[:, ::2])
    assert (written[:, 1] == 7).all()
    copy = copied.clone().add_(paddle.arange(3.0).reshape([3, 1]))
    np.testing.assert_array_equal(copy.numpy(), want + np.arange(3, dtype="float32")[:, None])
    np.testing.assert_array_equal(copied.to("cpu").zero_().add_(kept).numpy(), want)
    if x.place.is_cpu_place():
        np.from_dlpack(shared)[0, 0] = 1
        np.testing.assert_array_equal(shared[:, 1:].numpy(), want[:, 1:])


def test_pinned_memory_is_repeated_by_copying():
    array = np.ones([1, 64], "float32")
    repeated = paddle.from_numpy(array).tile([3, 1])
    array[...] = 2
    assert (repeated == 1).all()


def test_a_repetition_may_be_a_parameter():
    row, array = pair(1, 256)
    weight = row.tile([256, 1])
    weight.persistable = True
    with paddle.no_grad():
        got = paddle.matmul(paddle.ones([2, 256]), weight)
    np.testing.assert_allclose(got.numpy(), np.tile(256 * array, [2, 1]), rtol=1e-5)


@pytest.mark.parametrize("length", [130, 700, 2100])
def test_a_decoders_products_have_the_same_bits_on_any_threads(length):
    """The cache's heads take turns in memory, and the weight outgrows the caches."""
    (q, q_array), (cache, array) = pair(2, 9, 1, 64), pair(2, length, 3, 64)
    weight = paddle.randn([576, 20_000 if length > 2000 else 300])
    weight.persistable = True
    threads, results = paddle.get_num_threads(), []
    try:
        for number in (1, 2, 3, 2):
            paddle.set_num_threads(number)
            with paddle.no_grad():
                scores = paddle.matmul(q, by_tile(cache, 3), transpose_y=True)
                mixed = paddle.matmul(scores, by_tile(cache, 3)).reshape([2, 576])
                results.append(paddle.matmul(mixed, weight).numpy())
    finally:
        paddle.set_num_threads(threads)
    for result in results:
        np.testing.assert_array_equal(result, results[0])
    array = array.transpose(0, 2, 1, 3).repeat(3, 1)
    want = (q_array @ array.swapaxes(2, 3) @ array).reshape(2, 576) @ weight.numpy()
    np.testing.assert_allclose(results[0], want, atol=1e-5 * abs(want).max())


def test_a_view_as_large_as_its_storage_is_repeated_from_where_it_starts():
    x, array = pair(4, 64)
    for row in range(4):
        view = x.as_strided([4, 64], [0, 1], row * array.strides[0])
        np.testing.assert_array_equal(view.tile([2, 1, 1]).numpy(), np.tile(array[row], [2, 4, 1]))


def test_a_cache_grows_by_elements_of_its_own_that_need_another_order():
    cache = paddle.concat([pair(2, 3, 16, 32)[0], pair(2, 3, 1, 32)[0]], 2)
    array = cache.numpy()
    new, want = (x.flatten()[32:608:3].reshape([2, 3, 1, 32]) for x in (cache, array))
    got = paddle.concat([cache, new], 2)
    np.testing.assert_array_equal(got.numpy(), np.concatenate([array, want], 2))

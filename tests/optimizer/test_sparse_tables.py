"""Embeddings with sparse=True, whose gradients stay rows until something reads them."""

import functools

import numpy as np
import pytest

import proa as paddle
from proa import nn, optimizer

LAZY = functools.partial(optimizer.Adam, lazy_mode=True)


def trained(make, sparse, seed, steps=6, reads=False, **settings):
    rng = np.random.default_rng(seed)
    table = nn.Embedding(40, 3, padding_idx=2, sparse=sparse)
    table.weight.set_value(rng.standard_normal((40, 3), "float32"))
    updater = make(0.1, parameters=table.parameters(), **settings)
    for _ in range(steps):
        for _ in range(rng.integers(1, 3)):
            lookups = [paddle.to_tensor(rng.integers(9, size=(2, 3))) for _ in range(2)]
            loss = (table(lookups[0]) * table(lookups[1]).exp()).sum()
            (loss + table.weight[7].sum() if rng.random() < 0.2 else loss).backward()
        if reads:
            assert table.weight.grad.shape == [40, 3]
        updater.step()
        updater.clear_grad(bool(rng.integers(2)))
    return table.weight.numpy()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", [{}, {"weight_decay": 0.1}])
@pytest.mark.parametrize("make", [optimizer.SGD, optimizer.Adagrad, optimizer.Adam])
def test_a_sparse_table_learns_what_a_dense_one_does(make, settings, seed):
    sparse, dense = (trained(make, kind, seed, **settings) for kind in (True, False))
    np.testing.assert_allclose(sparse, dense, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_lazy_update_does_not_depend_on_who_read_the_gradient(seed):
    unread, read = (trained(LAZY, True, seed, reads=reads) for reads in (False, True))
    np.testing.assert_allclose(unread, read, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("clip", [None, nn.ClipGradByGlobalNorm(100.0)])
def test_lazy_adam_leaves_the_rows_that_a_step_did_not_read(clip):
    table = nn.Embedding(4, 1, sparse=True, weight_attr=nn.initializer.Constant(1.0))
    adam = LAZY(0.1, parameters=table.parameters(), grad_clip=clip)
    for ids in [1, 1], [3]:
        table(paddle.to_tensor(ids)).sum().backward()
        adam.step()
        adam.clear_grad()
    np.testing.assert_allclose(table.weight.numpy().ravel(), [1, 0.9, 1, 0.92559], atol=1e-5)


def test_all_who_ask_see_the_whole_gradient():
    table, ids, seen = nn.Embedding(9, 1, sparse=True), paddle.to_tensor([1, 1, 2]), []
    once = [0, 2, 1, 0, 0, 0, 0, 0, 0]
    assert paddle.grad(table(ids).sum(), table.weight)[0].flatten().tolist() == once
    table(ids).sum().backward()
    held = table.weight.grad
    table.clear_gradients()
    table(ids).sum().backward()
    assert held.flatten().tolist() == once
    table.weight.register_hook(lambda grad: seen.append(grad.flatten().tolist()))
    table(ids).sum().backward()
    assert seen == [once]

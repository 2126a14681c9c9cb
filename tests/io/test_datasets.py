"""Datasets, samplers, and the rank that a sampler takes from the environment."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import proa as paddle
from proa import distributed, io


class Stream(io.IterableDataset):
    def __iter__(self):
        return iter([1, 2])


def test_joined_datasets():
    joined = io.ConcatDataset([[1, 2], [], [3]])
    assert (list(joined), joined[-1]) == ([1, 2, 3], 3)
    assert list(io.ComposeDataset([[1, 2], [(3, 4), (5, 6)]])) == [(1, 3, 4), (2, 5, 6)]
    assert list(io.ChainDataset([Stream(), Stream()])) == [1, 2, 1, 2]
    assert list(io.Subset("abc", [2, 0])) == ["c", "a"]
    with pytest.raises(AssertionError, match=r"one length, got \[1, 0\]"):
        io.ComposeDataset([[1], []])


@pytest.mark.parametrize("lengths", [[4, 3, 3], [0.33, 0.33, 0.34]])
def test_random_split(lengths):
    parts = io.random_split(range(10), lengths)
    assert list(map(len, parts)) == [4, 3, 3]
    assert sorted(io.ConcatDataset(parts)) == list(range(10))
    with pytest.raises(ValueError, match="do not divide 10"):
        io.random_split(range(10), [11, -1, 0])


def test_random_samplers_draw_what_paddles_do():
    np.random.seed(0)
    assert list(io.RandomSampler(range(6))) == [5, 2, 1, 3, 0, 4]
    sampler = io.DistributedBatchSampler(range(5), 2, shuffle=True)
    assert [*sampler, *sampler] == [[2, 0], [1, 3], [4], [2, 1], [4, 0], [3]]
    assert sorted(io.SubsetRandomSampler([7, 9, 8])) == [7, 8, 9]
    assert sorted(io.WeightedRandomSampler(paddle.to_tensor([1.0, 0, 3]), 2, False)) == [0, 2]
    with pytest.raises(AssertionError, match="at least 2 positive"):
        list(io.WeightedRandomSampler([1, 0], 2, False))


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, 30), st.integers(1, 5), st.integers(1, 4), st.booleans(), st.booleans())
def test_replicas_take_equal_shares_of_everything(size, batch, replicas, shuffle, drop_last):
    samplers = [
        io.DistributedBatchSampler(range(size), batch, replicas, rank, shuffle, drop_last)
        for rank in range(replicas)
    ]
    shares = [list(sampler) for sampler in samplers]
    assert {len(share) for share in shares} == {len(samplers[0])}
    assert len({tuple(map(len, share)) for share in shares}) == 1
    seen = {index for share in shares for indices in share for index in indices}
    assert drop_last or seen == set(range(size))


def test_several_processes_know_their_rank_but_cannot_train(monkeypatch):
    assert (distributed.get_rank(), distributed.get_world_size()) == (0, 1)
    with pytest.warns(UserWarning, match="one process"):
        distributed.init_parallel_env()
    monkeypatch.setenv("PADDLE_TRAINER_ID", "1")
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    assert list(io.DistributedBatchSampler(range(4), 1)) == [[1], [3]]


def test_input_spec():
    spec = paddle.static.InputSpec([None, 2], "int64", "x").batch(4)
    assert (
        repr(spec) == "InputSpec(shape=(4, -1, 2), dtype=paddle.int64, name=x, stop_gradient=False)"
    )
    assert spec.unbatch() == paddle.static.InputSpec([-1, 2], np.int64, "x")
    with pytest.raises(ValueError, match="integers or None"):
        paddle.static.InputSpec([2.0])

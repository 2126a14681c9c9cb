"""Every call, on 2 and 3 ranks. The checks share one launch."""

import argparse
import datetime
import fractions
import time
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ranks import run_ranks

import proa
import proa.distributed as dist
from proa import _core

OP = dist.ReduceOp
REDUCTIONS = {OP.SUM: np.sum, OP.MAX: np.max, OP.MIN: np.min, OP.PROD: np.prod, OP.AVG: np.mean}
FLOATS = ["float16", "bfloat16", "float32", "float64"]
DTYPES = [*FLOATS, "bool", "uint8", "int8", "int16", "int32", "int64", "complex64", "complex128"]
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def shares(size, *shape):
    """Each rank's values, which are small enough to be exact in every dtype."""
    return np.random.RandomState(size).randint(0, 5, (size, *shape)).astype("float32")


def tensor(values, dtype="float32"):
    return proa.to_tensor(np.array(values)).astype(dtype)


def same(x, expected):
    x = proa.stack(x) if isinstance(x, list) else x
    assert x.shape == list(np.shape(expected))
    assert_array_equal(x.astype("float64").numpy(), expected)


@check
def every_dtype_and_op_reduces(rank, size):
    values = shares(size, 7)
    for dtype in DTYPES:
        for op, combine in REDUCTIONS.items():
            x, is_complex = tensor(values[rank], dtype), "complex" in dtype
            lacks = [OP.MAX, OP.MIN] if is_complex else [OP.AVG] * (dtype not in FLOATS)
            if op in lacks:
                with pytest.raises(TypeError, match=f"all_reduce: there is no .* of {dtype}"):
                    dist.all_reduce(x, op)
                continue
            dist.all_reduce(x, op)
            expected = tensor(combine(values, 0), dtype)
            assert x.dtype == expected.dtype
            assert_allclose(x.numpy(), expected.numpy(), 1e-6, err_msg=f"{dtype} {op}")


@check
def extremes_keep_a_nan_and_halves_round_once(rank, size):
    for op in (OP.MAX, OP.MIN):
        x = tensor(np.where(np.arange(size) == rank, np.nan, rank))
        dist.all_reduce(x, op)
        assert np.isnan(x.numpy()).all()
    x = tensor([60000], "float16")
    dist.all_reduce(x, OP.AVG)
    same(x, [60000])
    x = tensor([256 if rank == 0 else 2 / (size - 1)], "bfloat16")
    dist.all_reduce(x)
    same(x, [258])


@check
def every_call_moves_any_shape(rank, size):
    for dtype, shape in [("float32", ()), ("int16", (0, 3)), ("bfloat16", (2, 3))]:
        grid, last = shares(size, size, *shape), size - 1
        mine, parts = tensor(grid[rank, 0], dtype), [tensor(part, dtype) for part in grid[rank]]
        dist.broadcast(x := mine.clone(), last)
        same(x, grid[last, 0])
        dist.reduce(x := mine.clone(), last)
        same(x, grid[:, 0].sum(0) if rank == last else grid[rank, 0])
        dist.all_gather(found := [], mine)
        same(found, grid[:, 0])
        dist.gather(mine, found := [], last)
        assert len(found) == size * (rank == last)
        if found:
            same(found, grid[:, 0])
        dist.scatter(x, parts if rank == last else None, last)
        same(x, grid[last, rank])
        dist.reduce_scatter(x, parts, OP.MAX)
        same(x, grid[:, rank].max(0))
        dist.alltoall(found := [], parts)
        same(found, grid[:, rank])

        joined = tensor(grid[rank], dtype)
        dist.stream.all_gather(out := proa.zeros_like(joined), mine, use_calc_stream=True)
        same(out, grid[:, 0])
        dist.stream.scatter(x, joined, last)
        same(x, grid[last, rank])
        dist.stream.reduce_scatter(x, joined)
        same(x, grid[:, rank].sum(0))
        dist.stream.alltoall(joined, joined)
        same(joined, grid[:, rank])


@check
def alltoall_takes_uneven_parts(rank, size):
    given, taken = [rank + to for to in range(size)], [rank + of for of in range(size)]
    x, out = proa.full([sum(given), 2], rank), proa.zeros([sum(taken), 2])
    dist.alltoall_single(out, x, given, taken)
    same(out[:, 1], np.repeat(np.arange(size), taken))


@check
def a_large_tensor_goes_in_parts(rank, size):
    for count, dtype, op in [
        (1_200_001, "float32", OP.SUM),
        (50_001, "float64", OP.AVG),
        (50_002, "int64", OP.MAX),
        (262_144 * size, "int32", OP.PROD),
    ]:
        values = shares(size, count).astype(dtype)
        dist.all_reduce(x := proa.to_tensor(values[rank]), op)
        assert_allclose(x.numpy(), REDUCTIONS[op](values, 0), 1e-15)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        dist.all_reduce(x := proa.full([100_000], np.inf if rank else -np.inf), OP.AVG)
    assert x.isnan().all()


@check
def views_are_written_through(rank, size):
    values = shares(size, 4, 6)
    for dtype in ("float32", "float16"):
        for view in (lambda x: x[1:3], lambda x: x[:, ::2], lambda x: x.T, lambda x: x[2, 3]):
            base, expected = tensor(values[rank], dtype), values[rank].copy()
            dist.all_reduce(view(base))
            chosen = np.isin(np.arange(24), view(np.arange(24).reshape(4, 6))).reshape(4, 6)
            same(base, np.where(chosen, values.sum(0), expected))
    whole = tensor(values[rank, :size])
    dist.stream.all_gather(whole, whole[rank])
    same(whole, [values[each, each] for each in range(size)])


@check
def ranks_may_differ_in_layout(rank, size):
    values = shares(size, 2, 16, 3, 3)
    identity = proa.eye(16).reshape([16, 16, 1, 1])
    for call, expected in [(dist.all_reduce, values.sum(0)), (dist.broadcast, values[0])]:
        x = tensor(values[rank])
        # A convolution leaves its channels last.
        call(x := proa.nn.functional.conv2d(x, identity) if rank == 0 else x, 0)
        same(x, expected)


@check
def copies_and_saved_values_stay(rank, size):
    weight = proa.to_tensor([rank + 1.0], stop_gradient=False)
    twin, loss, version = weight.clone(), weight * weight, weight.inplace_version
    dist.all_reduce(weight)
    loss.backward()
    same(twin, [rank + 1])
    same(weight.grad, [2 * (rank + 1)])
    assert weight.is_leaf and not weight.stop_gradient and weight.inplace_version > version

    shared = np.full(3, rank, "float32")
    dist.broadcast(proa.from_numpy(shared), 1)
    assert_array_equal(shared, 1)


@check
def a_layer_may_reduce_what_is_still_pending(rank, size):
    class Summing(proa.nn.Layer):
        def forward(self, x):
            y = x * 2
            before = y + 1
            dist.all_reduce(y)
            return before, y + 1

    _core.set_fusion(2)
    before, after = Summing()(proa.full([5000], rank))
    _core.set_fusion(1)
    same(before, np.full(5000, 2 * rank + 1))
    same(after, np.full(5000, size * (size - 1) + 1))


@check
def slices_of_one_buffer_are_reduced_in_place(rank, size):
    flat = proa.ones([3, 100_000]) + 0
    _core.default_device().reset_peaks()
    held, kernels = _core.counts()["live_bytes"], _core.counts()["kernels"]
    tasks = [dist.all_reduce(flat[row], sync_op=False) for row in (0, 1, 2, 0)]
    assert tasks[-1].wait() and all(task.is_completed() for task in tasks)
    if _core.default_device().kind == "cpu":
        assert (_core.counts()["peak_live_bytes"], _core.counts()["kernels"]) == (held, kernels)
    same(flat[:, -1], [size * size, size, size])


@check
def calls_go_on_in_the_background(rank, size):
    task = dist.all_reduce(x := proa.ones([1_000_000]), sync_op=False)
    while x.inplace_version == 0:
        time.sleep(0.001)
    assert task.is_completed()
    dist.broadcast(x, 0, sync_op=False)
    dist.wait(x)
    same(x[-1], size)


@check
def neighbours_exchange_in_any_order(rank, size):
    after, before = (rank + 1) % size, (rank - 1) % size
    found = [proa.zeros([50_000]), proa.zeros([2])]
    tasks = [dist.isend(proa.full(x.shape, rank), after) for x in found]
    dist.barrier()
    for task in tasks + [dist.irecv(x, before) for x in found]:
        task.wait()
    same(proa.concat(found), np.full(50_002, before))
    batch = [
        dist.P2POp(dist.irecv, found[1], after),
        dist.P2POp(dist.isend, tensor([rank, 7]), before),
    ]
    for task in dist.batch_isend_irecv(batch):
        task.wait()
    same(found[1], [after, 7])


@check
def objects_travel(rank, size):
    dist.all_gather_object(found := ["kept"], fractions.Fraction(rank, 7))
    assert found == ["kept", *(fractions.Fraction(each, 7) for each in range(size))]
    objects = [argparse.Namespace(rank=rank), proa.full([2], rank)]
    dist.broadcast_object_list(objects, 1)
    assert objects[0].rank == 1 and objects[1].tolist() == [1, 1]
    dist.scatter_object_list(found, ["x" * 10**each for each in range(size)] * (rank == 0))
    assert found == ["x" * 10**rank]
    objects = [rank, {rank}]
    if rank < 2:
        dist.send_object_list(objects, 0) if rank else dist.recv_object_list(
            objects, src_in_group=1
        )
        assert objects == [1, {1}]


@check
def groups_hold_some_ranks(rank, size):
    last = size - 1
    ends = dist.new_group([last, 0], "gloo", datetime.timedelta(minutes=2))
    alone = [dist.new_group([each]) for each in range(size)][rank]
    assert dist.get_group(ends.id) is ends and ends.ranks == [0, last]
    x = tensor([rank + 1])
    if rank in ends.ranks:
        assert (dist.get_rank(ends), dist.get_world_size(ends)) == (min(rank, 1), 2)
        # Calls of different groups need not come in the same order.
        calls = [(x, ends), (proa.ones([1]), None)][:: 1 if rank else -1]
        for task in [dist.all_reduce(y, group=group, sync_op=False) for y, group in calls]:
            task.wait()
        same(x, [size + 1])
        dist.broadcast(x := tensor([rank]), last, ends)
        same(x, [last])
    else:
        assert (dist.get_rank(ends), dist.get_world_size(ends)) == (-1, -1)
        with pytest.warns(UserWarning, match="rank 1 is not in group"):
            assert dist.all_reduce(x, group=ends) is None
        dist.all_reduce(proa.ones([1]))
    dist.all_gather(found := [], x, alone)
    same(found, [x.numpy()])
    dist.destroy_process_group(ends)
    if rank in ends.ranks:
        with pytest.raises(RuntimeError, match="is destroyed"):
            dist.barrier(ends)


@check
def samplers_share_the_data(rank, size):
    sampler = proa.io.DistributedBatchSampler(range(12), 2, shuffle=True)
    dist.all_gather_object(drawn := [], list(sampler))
    assert sorted(np.ravel(drawn)) == list(range(12))


@check
def bad_calls_raise_and_the_job_goes_on(rank, size):
    x = proa.ones([2])
    captured = proa.jit.to_static(lambda x: dist.barrier() or x, full_graph=True)
    for error, text, call in [
        (TypeError, "expected a dense tensor", lambda: dist.all_reduce([1])),
        (ValueError, "op must be", lambda: dist.all_reduce(x, "sum")),
        (TypeError, "group must be", lambda: dist.all_reduce(x, group=0)),
        (ValueError, "src must be one of", lambda: dist.broadcast(x, size)),
        (ValueError, "own peer", lambda: dist.send(x, rank)),
        (ValueError, f"list of {size} tensors", lambda: dist.all_gather([x], x)),
        (ValueError, "must have 2 elements", lambda: dist.reduce_scatter(x, [x[:1]] * size)),
        (ValueError, "int32", lambda: dist.all_gather([x.astype("int32")] * size, x)),
        (ValueError, "cannot cut 2 rows", lambda: dist.alltoall_single(x, x, [3] * size)),
        (NotImplementedError, "static graph", lambda: captured(x)),
        (ValueError, "distinct", lambda: dist.new_group([0, 0])),
        (RuntimeError, "needs sync_op", lambda: dist.stream.all_reduce(x, 0, None, False, True)),
    ]:
        with pytest.raises(error, match=text):
            call()
    dist.destroy_process_group()
    assert not dist.is_initialized()
    assert dist.init_parallel_env().nranks == size
    dist.barrier()


def run_checks():
    """A rank that fails a check is out of step, so it can only stop."""
    for function in CHECKS.values():
        function(dist.get_rank(), dist.get_world_size())
    return list(CHECKS)


@pytest.mark.parametrize("size", [2, 3])
def test_collectives(size):
    assert run_ranks(run_checks, size) == [list(CHECKS)] * size


def test_one_process_is_a_group_of_one():
    x = proa.to_tensor([1.0, 2.0])
    assert dist.all_reduce(x, OP.AVG).wait()
    dist.all_gather(found := [], x, dist.new_group([0]))
    dist.reduce_scatter(x, [x * 2])
    dist.all_gather_object(objects := [], "a")
    assert (found[0].tolist(), x.tolist(), objects) == ([1, 2], [2, 4], ["a"])

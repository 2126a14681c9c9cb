"""Collectives through NCCL, on two GPUs or under `scripts/cuda fake`."""

import pytest

import proa
import proa.distributed as dist

pytest.importorskip("mpi4py", reason="needs proa[distributed]")
pytestmark = pytest.mark.skipif(
    not proa.cuda.is_available() or proa.cuda.device_count() < 2, reason="needs two GPUs"
)


def on_each_gpu():
    dist.init_parallel_env()
    rank, other = dist.get_rank(), 1 - dist.get_rank()
    assert proa.set_device("gpu") == proa.CUDAPlace(rank) and dist.get_backend() == "NCCL"
    for stream in (proa.cuda.current_stream(), proa.cuda.Stream()):
        with proa.cuda.stream(stream):
            x = proa.full([4, 2], rank) * 2
            dist.all_reduce(x[:, 0], dist.ReduceOp.AVG, sync_op=False).wait()
            assert x.tolist() == [[1, 2 * rank]] * 4
    dist.all_reduce(x, dist.ReduceOp.MAX)
    assert x.tolist() == [[1, 2]] * 4

    mine = proa.full([2], rank, "bfloat16")
    dist.all_gather(found := [], mine)
    dist.broadcast(mine, 1)
    batch = [dist.P2POp(dist.irecv, found[0], other), dist.P2POp(dist.isend, mine + rank, other)]
    for task in dist.batch_isend_irecv(batch):
        task.wait()
    assert [part.tolist() for part in found] == [[1 + other] * 2, [1, 1]]

    through_host = dist.new_group(backend="gloo")
    dist.all_reduce(x, group=through_host)
    dist.all_reduce(on_host := x.cpu())
    assert x.place.is_gpu_place() and on_host.tolist() == [[4, 8]] * 4


def test_two_gpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dist.spawn(on_each_gpu, gpus="0,1")

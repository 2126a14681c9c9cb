"""DataParallel, SyncBatchNorm and Model on several ranks, against one process with all the data.

Each `check_` function runs on every rank. They share one job for each number of ranks.
"""

import copy
import os
from unittest import mock

import numpy as np
import pytest
from proa.distributed.fleet.utils import recompute
from ranks import run_ranks

import proa as paddle
from proa import _core, nn
from proa import distributed as dist


def batch(step, rank=None, shape=(4, 6)):
    """One rank's, or else all of them."""
    if rank is None:
        return paddle.concat([batch(step, r, shape) for r in range(dist.get_world_size())])
    return paddle.to_tensor(np.random.default_rng([step, rank]).standard_normal(shape, "float32"))


def pair(make, **options):
    """A wrapped model, whose ranks started from different weights, and a plain copy of it."""
    paddle.seed(dist.get_rank())
    parallel = paddle.DataParallel(make(), **options)
    return parallel, copy.deepcopy(parallel._layers)


def assert_same_gradients(parallel, alone, tolerance=2e-5):
    for (name, ours), theirs in zip(parallel.named_parameters(), alone.parameters(), strict=True):
        assert (ours.grad is None) == (theirs.grad is None), name
        if ours.grad is not None:
            assert ours.grad.dtype == theirs.grad.dtype
            both = ours.grad.float(), theirs.grad.float()
            np.testing.assert_allclose(*both, tolerance, tolerance, err_msg=name)


def follow(parallel, alone, steps=4, shape=(4, 6), choices=lambda step, rank: ()):
    """Trains both. `choices` gives further arguments of the models."""
    rank, count = dist.get_rank(), dist.get_world_size()
    optimizers = [paddle.optimizer.Momentum(0.05, 0.9, m.parameters()) for m in (parallel, alone)]
    for step in range(steps):
        parallel(batch(step, rank, shape), *choices(step, rank)).square().mean().backward()
        for each in range(count):
            (
                alone(batch(step, each, shape), *choices(step, each)).square().mean() / count
            ).backward()
        assert_same_gradients(parallel, alone)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.clear_grad(set_to_zero=step == 1)


def wide():
    """With gradients that travel alone, and others that share buckets."""
    sizes = [(6, 512), (512, 512), (512, 512), (512, 2)]
    return nn.Sequential(*[layer for two in sizes for layer in (nn.Linear(*two), nn.Tanh())])


class Doubled(paddle.autograd.PyLayer):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, grad: grad * 2)


class Paths(nn.Layer):
    """Applies its blocks in the order given, a negative one under `recompute`."""

    def __init__(self):
        super().__init__()
        self.first, self.never = nn.Linear(6, 512), nn.Linear(2, 2)
        self.blocks = nn.LayerList(nn.Linear(512, 512) for _ in range(4))

    def forward(self, x, *path):
        x = Doubled.apply(self.first(x))
        for index in path:
            block = self.blocks[abs(index)]
            x = (recompute(block, x) if index < 0 else block(x)).tanh()
        return x @ self.first.weight.T


def check_buckets_go_out_during_the_backward_pass(folder):
    parallel, alone = pair(wide, comm_buffer_size=0.002, last_comm_buffer_size=0.001)
    follow(parallel, alone)
    x, sent_before_the_end = batch(0, dist.get_rank()), []
    x.stop_gradient = False
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as calls:
        x.register_hook(lambda grad: sent_before_the_end.append(calls.call_count))
        parallel(x).sum().backward()
    assert 0 < sent_before_the_end[0] < calls.call_count == len(parallel._reducer._buckets)


def check_a_small_model_sends_one_message(folder):
    parallel, alone = pair(lambda: nn.Sequential(nn.Conv2D(2, 3, 3), nn.Conv2D(3, 4, 1)))
    follow(parallel, alone, shape=(2, 2, 5, 5))
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as calls:
        follow(parallel, alone, 2, shape=(2, 2, 5, 5))
    assert calls.call_count == 2


def check_channels_last_gradients_stay_so(folder):
    parallel, alone = pair(lambda: nn.Sequential(nn.Conv2D(16, 192, 3), nn.Conv2D(192, 192, 3)))
    follow(parallel, alone, 2, shape=(2, 16, 6, 6))
    for model in parallel, alone:
        model(batch(0, 0, (2, 16, 6, 6))).sum().backward()
    for ours, theirs in zip(parallel.parameters(), alone.parameters(), strict=True):
        assert _core.memory_order(ours.grad) == _core.memory_order(theirs.grad)


def check_shared_and_recomputed_parameters(folder):
    paths = [(1, 2), (-1, 2), (-1, -1, 2), (-1, -1, 2), (2, -1, -2, -1, -1), (1,)]
    follow(*pair(Paths), len(paths), choices=lambda step, rank: paths[step])


def check_ranks_that_take_random_paths(folder):
    def path(step, rank):
        rng = np.random.default_rng([step, rank])
        return rng.integers(-3, 4, rng.integers(4)).tolist()

    follow(*pair(Paths, find_unused_parameters=True, last_comm_buffer_size=0.001), 12, choices=path)


def check_all_ranks_name_a_parameter_that_only_some_use(folder):
    parallel, _ = pair(Paths)
    parallel(batch(0, 0), 1).sum().backward()
    with pytest.raises(RuntimeError, match=r"some ranks .* blocks\.1\.weight.*find_unused_param"):
        parallel(batch(0, 0), *[1] * (dist.get_rank() != 1)).sum().backward()


def check_no_sync_adds_up_gradients(folder):
    parallel, alone = pair(Paths)
    for _ in range(2):
        with mock.patch.object(dist, "all_reduce") as calls, parallel.no_sync():
            parallel(batch(0, dist.get_rank()), 1).mean().backward()
        assert not calls.called
        parallel(batch(1, dist.get_rank()), 2).mean().backward()
        (alone(batch(0), 1).mean() + alone(batch(1), 2).mean()).backward()
        assert_same_gradients(parallel, alone)


def check_other_passes_over_the_tape(folder):
    parallel, alone = pair(wide)
    for model, rank in (parallel, dist.get_rank()), (alone, None):
        first, second = (model(batch(step, rank)).square().mean() for step in (0, 1))
        if not rank:
            paddle.grad(first, model.parameters(), retain_graph=True)
        first.backward(retain_graph=True)
        (first + second).backward()
    assert_same_gradients(parallel, alone)

    x = batch(0, 0).requires_grad_()
    x.register_hook(lambda grad: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        parallel(x).sum().backward()
    for model in parallel, alone:
        model.clear_gradients(False)
    follow(parallel, alone, 2)


def check_copies_buffers_and_parameters_that_thaw(folder):
    def make():
        model = wide()
        model.register_buffer("mark", paddle.to_tensor([dist.get_rank() + 5]))
        model[0].weight.stop_gradient = True
        return model

    parallel, alone = pair(make)
    assert parallel._layers.mark.tolist() == [5]
    follow(parallel, alone, 2)
    parallel._layers[0].weight.stop_gradient = alone[0].weight.stop_gradient = False
    follow(parallel, alone, 2)
    with paddle.utils.unique_name.guard():
        follow(copy.deepcopy(parallel), alone, 2)


def check_a_group_of_some_ranks(folder):
    group = dist.new_group([dist.get_world_size() - 2, dist.get_world_size() - 1])
    if group.is_member():
        model = paddle.DataParallel(nn.Linear(1, 1), group=group)
        model(paddle.full([1, 1], 1.0 + group.rank)).backward()
        assert model._layers.weight.grad.tolist() == [[1.5]]


def check_half_parameters_with_wide_gradients(folder):
    parallel, alone = pair(wide)
    for model, rank in (parallel, dist.get_rank()), (alone, None):
        optimizer = paddle.optimizer.SGD(0.1, model.parameters())
        paddle.amp.decorate(model, optimizer, "O2", "bfloat16", master_grad=True)
        for step in range(3):
            optimizer.clear_grad()
            with paddle.amp.auto_cast(level="O2", dtype="bfloat16"):
                model(batch(step, rank)).float().square().mean().backward()
    assert_same_gradients(parallel, alone, 0.01)


def check_all_ranks_skip_a_step_that_overflows_on_one(folder):
    parallel, _ = pair(lambda: nn.Linear(6, 2))
    optimizer = paddle.optimizer.SGD(0.1, parallel.parameters())
    scaler = paddle.amp.GradScaler(init_loss_scaling=8.0)
    for factor in 1.0, 1e5 if dist.get_rank() == 1 else 1.0, 1.0:
        before = parallel._layers.weight.numpy()
        with paddle.amp.auto_cast(dtype="float16"):
            loss = parallel(batch(0, dist.get_rank()) * factor).mean()
        scaler.minimize(optimizer, scaler.scale(loss).backward() or loss)
        optimizer.clear_grad()
        assert (parallel._layers.weight.numpy() == before).all() == scaler._cache_found_inf
    assert float(scaler._scale) == 4


def check_batch_norm_of_unequal_batches(folder):
    rank, count = dist.get_rank(), dist.get_world_size()
    sizes = [5, 1, 0][:count]
    for layout, shape in ("NCHW", (3, 2, 4)), ("NHWC", (2, 4, 3)), ("NC", (3,)):
        alone = (nn.BatchNorm1D if layout == "NC" else nn.BatchNorm2D)(3, data_format=layout)
        alone.weight.set_value(batch(1, 0, [3]))
        synced = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(copy.deepcopy(alone)))
        parallel = paddle.DataParallel(synced)
        whole, weights = batch(0, 0, (6, *shape)) + 300, batch(2, 0, (6, *shape))
        x = whole.split(sizes)[rank].clone().requires_grad_()
        y, expected = parallel(x), alone(whole.requires_grad_())
        (y * weights.split(sizes)[rank]).sum().scale(count).backward()
        (expected * weights).sum().backward()
        np.testing.assert_allclose(y, expected.split(sizes)[rank], atol=2e-4)
        np.testing.assert_allclose(x.grad / count, whole.grad.split(sizes)[rank], atol=2e-4)
        assert_same_gradients(parallel, alone, 1e-3)
        for key, value in alone.state_dict().items():
            np.testing.assert_allclose(synced[0].state_dict()[key], value, 1e-5)
        if rank == 0:
            np.testing.assert_allclose(synced.eval()(whole), alone.eval()(whole), 1e-4)


def check_model_fits_evaluates_and_saves(folder):
    count = dist.get_world_size()
    x, y = batch(0, 0, (24, 6)), paddle.arange(24).reshape([24, 1]) % 3
    paddle.seed(dist.get_rank())
    model = paddle.Model(nn.Linear(6, 3))
    alone = copy.deepcopy(model.network)
    optimizer = paddle.optimizer.SGD(0.1, model.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    options = {"shuffle": False, "accumulate_grad_batches": 2, "verbose": 0}
    model.fit(paddle.io.TensorDataset([x, y]), None, 6 // count, save_dir=folder, **options)
    optimizer = paddle.optimizer.SGD(0.1, alone.parameters())
    for half in slice(12), slice(12, None):
        (2 * nn.functional.cross_entropy(alone(x[half]), y[half])).backward()
        optimizer.step()
        optimizer.clear_grad()
    np.testing.assert_allclose(model.network.weight, alone.weight, atol=1e-6)

    odd = paddle.io.TensorDataset([x[:11], y[:11]])
    accuracy = (alone(x[:11]).argmax(1, True) == y[:11]).float().mean()
    assert model.evaluate(odd, 2, verbose=0)["acc"] == pytest.approx(float(accuracy))
    np.testing.assert_allclose(model.predict(odd, 2, 0, True, 0)[0], alone(x[:11]), atol=1e-5)
    dist.barrier()
    assert "final.pdparams" in os.listdir(folder)


def run_checks(folder):
    paddle.set_flags({"FLAGS_amp_on_cpu": True})
    checks = [check for name, check in globals().items() if name.startswith("check_")]
    return len([check(folder) for check in checks])


@pytest.mark.parametrize("count", [2, 3])
def test_ranks_train_as_one_process_does(count, tmp_path):
    assert min(run_ranks(run_checks, count, str(tmp_path))) > 0


def test_the_job_must_be_joined_first(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    with pytest.raises(AssertionError, match="init_parallel_env"):
        paddle.DataParallel(nn.Linear(1, 1))

"""Sharded and tensor-parallel training, and their checkpoints, against one plain process."""

import contextlib
import os
import signal
from unittest import mock

import numpy as np
import pytest
from proa.distributed.fleet.utils import sequence_parallel_utils as sequence
from ranks import run_ranks

import proa as paddle
from proa import distributed as dist
from proa import nn
from proa.distributed import fleet
from proa.distributed.fleet import meta_parallel as parallel

WORDS, WIDTH, ROWS = 12, 6, 12


class Net(nn.Layer):
    """Of plain layers, or of those that split between ranks, with the same keys."""

    def __init__(self, split, by_sequence=False):
        super().__init__()
        self.by_sequence = by_sequence
        self.norm, self.idle = nn.LayerNorm(WIDTH), nn.Linear(2, 2)
        if not split:
            self.embed, self.loss = (
                nn.Embedding(WORDS, WIDTH),
                nn.CrossEntropyLoss(reduction="none"),
            )
            self.up, self.down = nn.Linear(WIDTH, 18), nn.Linear(18, WIDTH)
            self.mix, self.back = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
            self.head = nn.Linear(WIDTH, WORDS, bias_attr=False)
            return
        column, row = parallel.ColumnParallelLinear, parallel.RowParallelLinear
        self.embed = parallel.VocabParallelEmbedding(WORDS, WIDTH)
        self.mix, self.back = column(WIDTH, WIDTH, has_bias=True), row(WIDTH, WIDTH)
        self.head = column(WIDTH, WORDS, gather_output=False)
        self.loss = parallel.ParallelCrossEntropy()
        if by_sequence:
            column, row = sequence.ColumnSequenceParallelLinear, sequence.RowSequenceParallelLinear
        self.up = column(WIDTH, 18, has_bias=True, gather_output=False)
        self.down = row(18, WIDTH, input_is_parallel=True)
        sequence.register_sequence_parallel_allreduce_hooks(self, 1, False)

    def forward(self, words, labels):
        x = self.embed(words)
        inner = sequence.ScatterOp.apply(x) if self.by_sequence else x
        inner = self.down(self.up(inner).tanh())
        x = x + (sequence.GatherOp.apply(inner) if self.by_sequence else inner)
        return self.loss(self.head(self.back(self.mix(self.norm(x)).tanh())), labels).mean()


def make_optimizer(model):
    # Adam alone would hide a wrong scale of the gradients; a large epsilon shows it.
    clip, params = nn.ClipGradByGlobalNorm(0.3), sorted(model.named_parameters())
    groups = [{"params": [p for k, p in params if ("bias" in k) == kind]} for kind in (True, False)]
    return paddle.optimizer.AdamW(0.05, epsilon=0.01, parameters=groups, grad_clip=clip)


def build(by_sequence=False, **degrees):
    """A plain model and optimizer; or, given degrees, fleet's."""
    if not degrees:
        model = Net(split=False)
        return model, make_optimizer(model)
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {f"{name}_degree": degree for name, degree in degrees.items()}
    fleet.init(is_collective=True, strategy=strategy)
    model = Net(True, by_sequence)
    return fleet.distributed_model(model), fleet.distributed_optimizer(make_optimizer(model))


def state_of(model, optimizer):
    weights = model.sharded_state_dict()
    return {"model": weights, "optimizer": optimizer.sharded_state_dict(weights)}


def train(model, optimizer, steps):
    """The loss of each step, over all ranks' shares of its batch."""
    group = getattr(optimizer, "_hcg", None) and optimizer._hcg._replica_group
    losses = []
    for step in steps:
        words, labels = np.random.default_rng(step).integers(WORDS, size=(2, ROWS, 3))
        labels[::2, 0] = -100
        data = [paddle.to_tensor(each) for each in (words, labels)]
        loss = model(*(x.split(group.nranks)[group.rank] for x in data) if group else data)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        if group:
            dist.all_reduce(loss := loss.detach(), dist.ReduceOp.AVG, group)
        losses.append(float(loss))
    return losses


def resume(folder, steps, save_to=None, **degrees):
    model, optimizer = build(**degrees)
    dist.load_state_dict(state_of(model, optimizer), folder)
    losses = train(model, optimizer, steps)
    if save_to:
        dist.save_state_dict(state_of(model, optimizer), save_to)
    return losses


@pytest.fixture
def expected(tmp_path):
    """The losses of one process, whose first state is in the folder `start`."""
    paddle.seed(0)
    model, optimizer = build()
    dist.save_state_dict(state_of(model, optimizer), tmp_path / "start")
    return train(model, optimizer, range(6))


def check_overflow_skips_everywhere(**degrees):
    paddle.set_flags({"FLAGS_amp_on_cpu": True})
    model, optimizer = build(**degrees)
    scaler = fleet.distributed_scaler(paddle.amp.GradScaler(use_dynamic_loss_scaling=False))
    before = [param.numpy() for param in model.parameters()]
    for param in model.parameters():
        param.grad = paddle.full_like(param, float("inf") if dist.get_rank() == 1 else 1.0)
    scaler.step(optimizer)
    np.testing.assert_equal([param.numpy() for param in model.parameters()], before)


def check_state_is_shared_out():
    model, optimizer = build(sharding=dist.get_world_size())
    train(model, optimizer, [0])
    own = sum(x.size for key, x in optimizer.state_dict().items() if "moment1" in key)
    whole = sum(x.size for key, x in model.state_dict().items() if "idle" not in key)
    dist.all_gather_object(sizes := [], own)
    assert sum(sizes) == whole and max(sizes) < 1.3 * whole / len(sizes)
    share = optimizer.state_dict()
    dist.all_gather_object(shares := [], {key: x.numpy() for key, x in share.items()})
    optimizer.set_state_dict({key: x for each in shares for key, x in each.items()})
    assert optimizer.state_dict().keys() == share.keys()


def check_master_weights_follow_a_wrapped_optimizer(folder, **degrees):
    model, optimizer = build(**degrees)
    paddle.amp.decorate(model, optimizer, "O2", "bfloat16")
    state = state_of(model, optimizer)
    dist.save_state_dict(state, f"{folder}/half")
    master, half = paddle.zeros([WIDTH, 18]), paddle.zeros([WIDTH, 18], "bfloat16")
    whole = {"model.up.weight": half, "optimizer.up.weight.w_0": master}
    dist.load_state_dict(whole, f"{folder}/half")
    assert master.any() and master.tolist() == half.tolist()


def check_random_numbers_and_bad_words():
    model, _ = build(mp=dist.get_world_size())
    with parallel.get_rng_state_tracker().rng_state():
        own = paddle.rand([]).item()
    weight = model._layers.up.weight.sum().item()
    dist.all_gather_object(drawn := [], (paddle.rand([]).item(), own, weight))
    assert [len(set(each)) for each in zip(*drawn, strict=True)] == [1, len(drawn), len(drawn)]
    with pytest.raises(ValueError, match=r"indices must be in \[0, 12\), got 12"):
        model._layers.embed(paddle.to_tensor([WORDS]))
    with pytest.raises(AssertionError, match="ranks cannot share a size of 7"):
        parallel.ColumnParallelLinear(2, 7)


def train_in_each_way(folder, ways):
    """Three steps in each way, from the start; and three more in the next way, from its save."""
    losses = [
        resume(f"{folder}/start", range(3), f"{folder}/{index}", **way)
        + resume(f"{folder}/{index}", range(3, 6), **ways[index - 1])
        for index, way in enumerate(ways)
    ]
    check_overflow_skips_everywhere(**ways[1])
    check_overflow_skips_everywhere(**ways[2])
    check_state_is_shared_out()
    check_master_weights_follow_a_wrapped_optimizer(folder, **ways[1])
    if WIDTH % dist.get_world_size() == 0:
        check_random_numbers_and_bad_words()
    return losses


@pytest.mark.parametrize(
    ("count", "ways"),
    [
        *[
            (n, [{"dp": n}, {"sharding": n}, {"mp": n}, {"mp": n, "by_sequence": 1}])
            for n in (2, 3)
        ],
        (4, [{"mp": 2}, {"sharding": 2, "mp": 2}, {"dp": 2, "sharding": 2}]),
    ],
)
def test_each_way_trains_and_resumes_as_one_process_does(tmp_path, expected, count, ways):
    for losses in run_ranks(train_in_each_way, count, str(tmp_path), ways):
        np.testing.assert_allclose(losses, [expected] * len(ways), 1e-5)
    for index in range(len(ways)):
        np.testing.assert_allclose(resume(tmp_path / str(index), range(3, 6)), expected[3:], 1e-5)


def train_until_killed(folder):
    resume(f"{folder}/start", range(2), f"{folder}/last", sharding=3)
    killing = mock.patch("os.fsync", lambda file: os.kill(os.getpid(), signal.SIGKILL))
    with killing if dist.get_rank() == 1 else contextlib.nullcontext():
        resume(f"{folder}/last", range(2, 4), f"{folder}/last", sharding=3)


def resume_on_two(folder):
    return resume(f"{folder}/last", range(2, 6), f"{folder}/last", mp=2)


def test_training_resumes_after_a_rank_is_killed_while_it_saves(tmp_path, expected):
    with pytest.raises(Exception, match="rank 1"):
        run_ranks(train_until_killed, 3, str(tmp_path))
    for losses in run_ranks(resume_on_two, 2, str(tmp_path)):
        np.testing.assert_allclose(losses, expected[2:], 1e-5)
    assert sorted(os.listdir(tmp_path / "last")) == ["0.metadata", "0_0.distcp", "1_0.distcp"]


def test_parallel_layers_are_plain_ones_in_one_process(tmp_path, expected):
    np.testing.assert_allclose(resume(tmp_path / "start", range(6), dp=1), expected, 1e-5)


@pytest.fixture(autouse=True)
def forget_fleet():
    yield
    vars(fleet.fleet).clear()
    fleet.topology._HYBRID_PARALLEL_GROUP = None


def test_a_pipeline_of_one_stage_accumulates_micro_batches():
    strategy = fleet.DistributedStrategy()
    strategy.pipeline_configs = {"accumulate_steps": 2, "micro_batch_size": 3}
    fleet.init(strategy=strategy)
    steps = [
        parallel.SharedLayerDesc("tied", nn.Linear, None, "weight", 2, 4),
        paddle.tanh,
        parallel.LayerDesc(nn.Linear, 4, 4),
        parallel.SharedLayerDesc("tied", nn.Linear, lambda tied, x: x @ tied.weight.T, "weight"),
    ]
    pipeline = parallel.PipelineLayer(steps, 1, loss_fn=nn.MSELoss(), recompute_interval=2)
    assert list(pipeline.state_dict())[::2] == ["shared_layers.tied.weight", "2.weight"]
    x, y, weight = paddle.rand([6, 2]), paddle.rand([6, 2]), pipeline.parameters()[0]
    whole = nn.MSELoss()(pipeline(x), y)
    whole.backward()
    stepped = weight - 0.5 * weight.grad
    pipeline.clear_gradients()
    model = fleet.distributed_model(pipeline)
    assert float(model.eval_batch([x, y], compute_loss=True)) == pytest.approx(float(whole))
    loss = model.train_batch([x, y], paddle.optimizer.SGD(0.5, pipeline.parameters()))
    assert float(loss) == pytest.approx(float(whole))
    np.testing.assert_allclose(weight, stepped, atol=1e-6)
    with pytest.raises(NotImplementedError, match="only one stage is supported, got 2"):
        parallel.PipelineLayer(steps, 2)


def test_a_setting_is_honoured_or_refused():
    with pytest.raises(AttributeError, match=r"until fleet\.init"):
        fleet.get_hybrid_communicate_group()
    strategy = fleet.DistributedStrategy()
    strategy.amp, strategy.amp_configs = False, {"init_loss_scaling": 8}
    strategy.hybrid_configs = {"mp_degree": 2, "pp_degree": 1}
    strategy.hybrid_configs["mp_configs"].mp_async_allreduce = True
    assert fleet.DistributedStrategy().hybrid_configs["mp_degree"] == 1
    with pytest.raises(AssertionError, match="do not make 1 ranks"):
        fleet.init(strategy=strategy)
    for name, value, message in [
        ("amp", True, "amp=True is not supported"),
        ("hybrid_configs", {"pp_degree": 2}, "pp_degree=2 is not supported"),
        ("hybrid_configs", {"mp_degre": 2}, "mp_degre is not among"),
    ]:
        with pytest.raises(NotImplementedError, match=message):
            setattr(strategy, name, value)


def test_ranks_count_along_the_last_axis_first():
    grid = fleet.CommunicateTopology(["data", "sharding", "model"], [2, 2, 2])
    assert grid.get_comm_list("sharding") == [[0, 2], [1, 3], [4, 6], [5, 7]]
    assert grid.get_axis_list("model", 1) == [1, 3, 5, 7]
    assert grid.get_rank(data=1, sharding=0, model=1) == 5 == grid.get_rank_from_stage(1, data=1)

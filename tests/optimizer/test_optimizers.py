"""What optimizers do around their updates, whose arithmetic is in the op table."""

import io

import numpy as np
import pytest

import proa as paddle
from proa import nn, optimizer
from proa.regularizer import L1Decay, L2Decay

STATE = {
    "SGD": [],
    "Momentum": ["velocity"],
    "Adam": ["moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"],
    "AdamW": ["moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"],
    "Lamb": ["moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"],
    "Adamax": ["moment", "inf_norm", "beta1_pow_acc"],
    "Adagrad": ["moment"],
    "Adadelta": ["_avg_squared_grad", "_avg_squared_update"],
    "RMSProp": ["momentum", "mean_square", "mean_grad"],
    "NAdam": ["momentum_decay_pow", "beta2_pow", "mu_product", "moment1", "moment2"],
    "RAdam": ["beta1_pow", "beta2_pow", "rho", "moment1", "moment2"],
    "ASGD": ["d", "y", "m"],
}


def parameter(values=(1.0, -2.0), name="w", dtype="float32", **attr):
    with paddle.utils.unique_name.guard():
        param = paddle.create_parameter([len(values)], dtype, attr=paddle.ParamAttr(**attr))
    param.name = name
    param.set_value(paddle.to_tensor(values, dtype))
    return param


def descend(opt, *params, steps=1):
    """Each parameter's gradient is the parameter itself."""
    for _ in range(steps):
        sum((param * param).sum() / 2 for param in params).backward()
        opt.step()
        opt.clear_grad()


def close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("kind", STATE)
def test_resumes_exactly_from_a_file(kind):
    def start(values):
        param, schedule = parameter(values), optimizer.lr.ExponentialDecay(0.1, 0.5)
        return param, schedule, getattr(optimizer, kind)(schedule, parameters=[param])

    param, schedule, opt = start([1.0, -2.0])
    descend(opt, param, steps=2)
    schedule.step()
    assert list(opt.state_dict()) == [f"w_{name}_0" for name in STATE[kind]] + ["LR_Scheduler"]
    assert (param.abs().numpy() < [1, 2]).all()
    file = io.BytesIO()
    paddle.save(opt.state_dict(), file)
    twin, _, resumed = start(param.tolist())
    resumed.set_state_dict(paddle.load(io.BytesIO(file.getvalue())))
    assert list(resumed.state_dict()) == list(opt.state_dict())
    descend(opt, param)
    descend(resumed, twin)
    assert twin.tolist() == param.tolist()


def test_rprop_speeds_up_until_the_sign_turns():
    param = parameter([1.0, -2.0])
    opt = optimizer.Rprop(0.5, parameters=[param])
    descend(opt, param, steps=3)
    close(param, [-0.1, -0.18])
    close(opt.state_dict()["w_learning_rates_0"], [0.3, 0.72])
    close(opt.state_dict()["w_prevs_0"], [0, -0.9])


@pytest.mark.parametrize("search", [None, "strong_wolfe"])
def test_lbfgs_solves_rosenbrock_and_resumes(search):
    def start(values):
        x = parameter(values, dtype="float64")
        opt = optimizer.LBFGS(max_iter=10, history_size=5, line_search_fn=search, parameters=[x])

        def closure():
            opt.clear_grad()
            loss = 10 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2
            loss.backward()
            return loss

        return x, opt, closure

    x, opt, closure = start([-1.0, 2.0])
    assert opt.step(closure).item() == 14
    twin, resumed, twin_closure = start(x.tolist())
    resumed.set_state_dict(opt.state_dict())
    for _ in range(4):
        assert opt.step(closure).item() == resumed.step(twin_closure).item()
    np.testing.assert_allclose(twin.numpy(), [1, 1], atol=1e-4)


def test_loaded_state_is_a_copy():
    param, twin = parameter(), parameter()
    first, second = (optimizer.Momentum(parameters=[each]) for each in (param, twin))
    descend(first, param)
    second.set_state_dict(first.state_dict())
    descend(first, param)
    close(second.state_dict()["w_velocity_0"], [1, -2])


def test_state_for_another_model_is_refused_and_changes_nothing():
    param = parameter()
    opt = optimizer.Adam(parameters=[param])
    descend(opt, param)
    state = {key: value * 0 for key, value in opt.state_dict().items()}
    with pytest.raises(AssertionError, match=r"w_beta2_pow_acc_0 has shape \[3\]"):
        opt.set_state_dict(state | {"w_beta2_pow_acc_0": paddle.ones([3])})
    close(opt.state_dict()["w_moment1_0"], [0.1, -0.2])
    other = parameter(name="v")
    fresh = optimizer.Adam(parameters=[other])
    fresh.set_state_dict(state)
    with pytest.raises(AssertionError, match="needs v_moment1_0"):
        descend(fresh, other)


def test_a_parameter_may_start_training_after_a_resume():
    used, frozen = parameter(), parameter(name="v")
    opt = optimizer.Momentum(0.5, parameters=[used, frozen])
    opt.set_state_dict({"w_velocity_1": np.ones(2, "float32")})
    descend(opt, used, frozen)
    close(used, [0.05, -1.45])
    close(frozen, [0.5, -1])


def test_parameters_of_one_name_do_not_share_state():
    params = parameter(), parameter()
    with pytest.raises(ValueError, match="two parameters are named w"):
        descend(optimizer.Adam(parameters=params), *params)


def test_a_parameters_own_rate_and_penalty_come_first():
    own = parameter(learning_rate=0.5, regularizer=L1Decay(2.0))
    free, plain = parameter(regularizer=L2Decay(0.0)), parameter()
    descend(optimizer.SGD(0.1, [own, free, plain], weight_decay=1.0), own, free, plain)
    close(own, [0.85, -1.8])
    close(free, [0.9, -1.8])
    close(plain, [0.8, -1.6])


@pytest.mark.parametrize("minimize", [False, True])
def test_groups(minimize):
    a, b = parameter(name="a"), parameter(name="b")
    groups = [{"params": a, "learning_rate": 2.0, "weight_decay": 0.5}, {"params": [b]}]
    opt = optimizer.AdamW(0.1, parameters=groups, weight_decay=0.0)
    loss = (a + b).sum()
    loss.backward()
    opt.minimize(loss) if minimize else opt.step()
    close(a, [0.7, -2.0])
    close(b, [0.9, -2.1])


def test_state_that_is_made_before_a_step_has_its_groups_settings():
    layer = nn.Linear(1, 1)
    groups = [{"params": [layer.weight], "beta1": 0.5}, {"params": [layer.bias]}]
    state = optimizer.Adam(parameters=groups).sharded_state_dict(layer.sharded_state_dict())
    close(state["weight.beta1_pow_acc_0"].local_tensor, [0.5])
    close(state["bias.beta1_pow_acc_0"].local_tensor, [0.9])


def test_adamw_asks_about_each_parameter():
    a, b = parameter(name="a"), parameter(name="b")
    opt = optimizer.AdamW(
        0.1,
        parameters=[a, b],
        weight_decay=1.0,
        apply_decay_param_fun=lambda name: name == "a",
        lr_ratio=lambda param: 2.0 if param is b else 1.0,
    )
    descend(opt, a, b)
    close(a, [0.8, -1.7])
    close(b, [0.8, -1.8])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_master_weights_keep_steps_too_small_for_a_half(dtype):
    param = parameter([1.0, 1.0], dtype=dtype)
    opt = optimizer.Momentum(1e-4, 0.0, [param], multi_precision=True)
    descend(opt, param, steps=40)
    state = opt.state_dict()
    assert list(state) == ["w_fp32_master_0_velocity_0", "master_weights"]
    np.testing.assert_allclose(state["master_weights"]["w"].numpy(), 0.996, atol=2e-5)
    assert param.astype("float32").tolist() == [0.99609375] * 2


def test_a_fading_moment_never_turns_subnormal():
    param = parameter()
    opt = optimizer.Momentum(parameters=[param])
    opt.set_state_dict({"w_velocity_0": np.full(2, 1.2e-38, "float32")})
    opt.apply_gradients([(param, paddle.zeros([2]))])
    assert opt.state_dict()["w_velocity_0"].tolist() == [0, 0]


@pytest.mark.parametrize("shape", [[], [0, 3]])
@pytest.mark.parametrize("kind", STATE)
def test_plain_tensors_with_no_axes_or_no_elements(kind, shape):
    x = paddle.ones(shape)
    x.stop_gradient = False
    descend(getattr(optimizer, kind)(0.1, parameters=[x]), x)
    assert x.shape == shape
    assert (x.numpy() < 1).all()


@pytest.mark.parametrize(
    ("clip", "first", "second"),
    [
        (nn.ClipGradByValue(3.5), [3, -3.5], [3.5, 0]),
        (nn.ClipGradByNorm(6.0), [3, -4], [6, 0]),
        (nn.ClipGradByGlobalNorm(6.5), [1.5, -2], [6, 0]),
        (nn.ClipGradByGlobalNorm(14.0, auto_skip_clip=True), [3, -4], [12, 0]),
    ],
)
def test_clipping(clip, first, second):
    params = parameter([3.0, -4.0]), parameter([12.0, 0.0]), parameter([50.0], need_clip=False)
    pairs = clip([*((param, param.detach().clone()) for param in params), (parameter(), None)])
    for (_, grad), expected in zip(pairs, [first, second, [50]], strict=True):
        close(grad, expected)


def test_clipping_by_global_norm_shows_in_the_gradients():
    param = parameter([3.0, 4.0])
    (param * param.detach()).sum().backward()
    optimizer.SGD(1.0, [param], grad_clip=nn.ClipGradByGlobalNorm(1.0)).step()
    close(param.grad, [0.6, 0.8])
    close(param, [2.4, 3.2])


def test_a_step_is_two_kernels_and_a_schedule_compiles_nothing():
    param, schedule = parameter(), optimizer.lr.ExponentialDecay(0.1, 0.5)
    opt = optimizer.Adam(schedule, parameters=[param], weight_decay=0.1)
    descend(opt, param)
    (param * 2).sum().backward()
    opt.step()
    schedule.step()
    before = paddle._core.counts()
    opt.step()
    after = paddle._core.counts()
    assert (after["kernels"] - before["kernels"], after["compiles"]) == (2, before["compiles"])


def test_minimize_leaves_parameters_out():
    a, b = parameter(name="a"), parameter(name="b")
    loss = (a + b).sum()
    loss.backward()
    optimizer.SGD(1.0, [a, b]).minimize(loss, no_grad_set={b})
    assert (a.tolist(), b.tolist()) == ([0, -3], [1, -2])


def test_clear_grad_zeroes_or_drops():
    param = parameter()
    opt = optimizer.SGD(parameters=[param])
    descend(opt, param)
    assert param.grad.tolist() == [0, 0]
    opt.clear_grad(set_to_zero=False)
    assert param.grad is None


def test_a_subclass_with_paddles_hooks():
    class Summing(optimizer.Optimizer):
        def _create_accumulators(self, block, parameters):
            for param in parameters:
                self._add_accumulator("total", param)

        def _append_optimize_op(self, block, param_and_grad):
            param, grad = param_and_grad
            total = self._get_accumulator("total", param).add_(grad)
            param.subtract_(self._create_param_lr(param_and_grad) * total)

    param = parameter()
    opt = Summing(0.1, [param], weight_decay=1.0)
    descend(opt, param, steps=2)
    close(param, [0.44, -0.88])
    close(opt.state_dict()["w_total_0"], [3.6, -7.2])


@pytest.mark.parametrize(
    ("error", "words", "options"),
    [
        (AttributeError, "parameters is None", {"parameters": None}),
        (TypeError, "list of tensors", {"parameters": {}}),
        (TypeError, "must be tensors, got a str", {"parameters": ["w"]}),
        (TypeError, "learning_rate must be", {"learning_rate": "1"}),
        (TypeError, "grad_clip", {"grad_clip": 1.0}),
        (TypeError, "weight_decay", {"weight_decay": "1"}),
        (ValueError, r"beta2 must be in \[0, 1\), got 1.0", {"beta2": 1.0}),
    ],
)
def test_bad_arguments(error, words, options):
    with pytest.raises(error, match=words):
        optimizer.Adam(**{"parameters": []} | options)


def test_nadam_keeps_its_schedule_once_a_power_underflows():
    """Under a noisy gradient a step follows the momentum, and float64 has room for the power."""
    last_steps = []
    for dtype in ("float32", "float64"):
        weight = paddle.create_parameter([1], dtype)
        optimizer = paddle.optimizer.NAdam(1.0, parameters=[weight])
        zero, grads = paddle.zeros([1], dtype), paddle.to_tensor([[1.0], [-1.0]], dtype)
        for step in range(5000):
            weight.set_value(zero)
            weight.grad = grads[step % 2]
            optimizer.step()
        last_steps.append(weight.item())
    assert last_steps[0] == pytest.approx(last_steps[1], rel=1e-3)

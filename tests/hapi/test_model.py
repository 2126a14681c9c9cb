"""Model's loops, its callbacks, and the reports on a network."""

import re
import sys
from unittest import mock

import numpy as np
import pytest

import proa as paddle
from proa import callbacks, nn
from proa.static import InputSpec

X = np.random.default_rng(0).normal(size=(10, 4)).astype("float32")
Y = (X[:, :1] > 0).astype("int64")
DATA = paddle.io.TensorDataset([paddle.to_tensor(X), paddle.to_tensor(Y)])


def prepared(rate=0.1, classes=2, optimizer=paddle.optimizer.Adam, **options):
    paddle.seed(0)
    with paddle.utils.unique_name.guard():
        model = paddle.Model(nn.Linear(4, classes), **options)
    own = optimizer(rate, parameters=model.parameters())
    model.prepare(own, nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    return model


def test_fit_evaluate_predict(capsys):
    model = prepared()
    model.fit(DATA, DATA, batch_size=(4, 10), epochs=12, eval_freq=11, log_freq=2)
    assert re.sub(r"\d\.\d+|\d+[mu]?s", "N", capsys.readouterr().out).splitlines()[-6:] == [
        "Epoch 12/12",
        "step 2/3 - loss: N - acc: N - N/step",
        "step 3/3 - loss: N - acc: N - N/step",
        "Eval begin...",
        "step 1/1 - loss: N - acc: N - N/step",
        "Eval samples: 10",
    ]
    assert model.evaluate(DATA, 4, verbose=0)["acc"] == 1
    (scores,) = model.predict(DATA, 4, stack_outputs=True)
    assert scores.argmax(1).tolist() == Y.ravel().tolist()
    assert f"\rstep 3/3 [{'=' * 30}] - " in capsys.readouterr().out


def test_accumulating_is_one_step_on_the_sum():
    halves, whole = (prepared(rate, optimizer=paddle.optimizer.SGD) for rate in (0.1, 0.2))
    halves.fit(DATA, batch_size=5, accumulate_grad_batches=3, verbose=0)
    whole.train_batch(X, Y)
    np.testing.assert_allclose(halves.network.weight, whole.network.weight, atol=1e-6)


def test_num_iters_counts_only_training_steps_and_only_once():
    schedule = paddle.optimizer.lr.StepDecay(0.1, 1)
    model = prepared(schedule)
    model.fit(DATA, DATA, batch_size=4, num_iters=7, verbose=0)
    model.fit([(X, Y)], epochs=2, verbose=0)
    assert schedule.last_epoch == 9


def test_a_model_trains_in_static_mode():
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            model = paddle.Model(nn.Linear(4, 2), InputSpec([None, 4]))
            model.prepare(paddle.optimizer.SGD(0.5), nn.CrossEntropyLoss())
            first, second = (model.train_batch(X, Y) for _ in range(2))
    finally:
        paddle.disable_static()
    assert second < first


def test_a_checkpoint_resumes_exactly(tmp_path):
    model, resumed = prepared(), prepared()
    model.fit(DATA, batch_size=5, epochs=2, save_dir=tmp_path, save_freq=2, verbose=0)
    assert sorted(x.stem for x in tmp_path.glob("*.pdopt")) == ["0", "final"]
    resumed.load(f"{tmp_path}/final.pdparams")
    for each in model, resumed:
        each.train_batch(X, Y)
    assert model.network.weight.tolist() == resumed.network.weight.tolist()
    with pytest.raises(ValueError, match=r"no weight of shape \[4, 3\]"):
        prepared(classes=3).load(tmp_path / "0")
    with pytest.warns(UserWarning, match="has no"):
        prepared(classes=3).load(tmp_path / "0", skip_mismatch=True)


def test_saving_for_inference(tmp_path):
    with pytest.raises(RuntimeError, match="run a batch first"):
        prepared().save(tmp_path / "m", training=False)
    model = prepared(inputs=InputSpec([None, 4], name="x"))
    model.save(tmp_path / "m", training=False)
    loaded = paddle.jit.load(tmp_path / "m")
    np.testing.assert_allclose(loaded(paddle.to_tensor(X)), model.predict_batch(X)[0], atol=1e-6)


def test_a_stalled_loss_lowers_the_rate_and_then_stops(tmp_path):
    model = prepared(1e-9)
    stop = callbacks.EarlyStopping(patience=4, min_delta=0.01)
    lower = callbacks.ReduceLROnPlateau(factor=0.5, patience=1, cooldown=2)
    model.fit(DATA, DATA, 10, 20, save_dir=tmp_path, verbose=0, callbacks=[stop, lower])
    assert (stop.stopped_epoch, model._optimizer.get_lr()) == (5, 0.25e-9)
    assert (tmp_path / "best_model.pdparams").exists()


def test_metrics_reach_other_packages(monkeypatch):
    for name in "visualdl", "wandb":
        monkeypatch.setitem(sys.modules, name, mock.Mock())
    both = [callbacks.VisualDL("logs"), callbacks.WandbCallback()]
    prepared().fit(DATA, DATA, 10, verbose=0, callbacks=both)
    writer, run = sys.modules["visualdl"].LogWriter(), sys.modules["wandb"].run
    tags = [call.kwargs["tag"] for call in writer.add_scalar.mock_calls]
    assert tags == ["train/loss", "train/acc", "eval/loss", "eval/acc"]
    assert list(run.log.call_args.args[0]) == ["epoch", "eval/loss", "eval/acc"]
    assert writer.close.call_count == run.finish.call_count == 1


def test_refusals():
    with pytest.raises(ValueError, match="use_pure_fp16"):
        prepared().prepare(amp_configs={"use_pure_fp16": True})


def test_summary_and_flops_leave_the_network_as_it_was(capsys):
    net = nn.Sequential(nn.Conv2D(1, 2, 3), nn.BatchNorm2D(2).eval(), nn.AdaptiveAvgPool2D(1))
    keys = list(net.state_dict())
    assert paddle.summary(net, (None, 1, 4, 4)) == {"total_params": 28, "trainable_params": 24}
    assert re.search(r"Conv2D-\d+ +\[\[1, 1, 4, 4]] +\[1, 2, 2, 2] +20 ", capsys.readouterr().out)
    assert paddle.flops(net, [1, 1, 4, 4]) == 8 * 10 + 8 * 2 + 2 * 5

    def count(layer, inputs, output):
        layer.total_ops += 1000

    assert paddle.flops(net, [1, 1, 4, 4], {nn.Conv2D: count}, print_detail=True) == 1026
    assert [layer.training for layer in net] == [True, False, True]
    assert list(net.to_static_state_dict()) == keys
    captured = paddle.jit.to_static(net, full_graph=True)
    assert [paddle.summary(captured, (1, 1, 4, 4))["total_params"] for _ in range(2)] == [28, 28]

"""What each release wrote still opens. Run this file to add the folder of a new one."""

import pathlib

import numpy as np
import pytest

import proa as paddle
from proa import nn

RELEASED = pathlib.Path(__file__).parent / "released"


def trainer():
    with paddle.utils.unique_name.guard():
        model = nn.Sequential(nn.Conv1D(2, 3, 2), nn.BatchNorm1D(3), nn.GELU(), nn.Linear(4, 2))
    schedule = paddle.optimizer.lr.StepDecay(0.1, 1, gamma=0.5)
    return model, paddle.optimizer.AdamW(schedule, epsilon=1e-3, parameters=model.parameters())


def step(model, optimizer):
    """Trains once, and returns the answer after it."""
    x = paddle.arange(30.0).reshape([3, 2, 5]).sin()
    model.train()
    model(x).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad()
    model.eval()
    return x.numpy(), model(x).numpy()


def write(folder):
    model, optimizer = trainer()
    x, exported = step(model, optimizer)
    paddle.save(model.state_dict(), f"{folder}/model.pdparams")
    paddle.save(optimizer.state_dict(), f"{folder}/model.pdopt")
    paddle.save({"epoch": 3, "best": [paddle.to_tensor([1.5], "bfloat16")]}, f"{folder}/nested.pd")
    paddle.jit.save(model, f"{folder}/exported", [paddle.static.InputSpec([None, 2, 5])])
    paddle.distributed.save_state_dict(model.state_dict(), f"{folder}/sharded")
    np.savez(f"{folder}/answers.npz", x=x, exported=exported, resumed=step(model, optimizer)[1])


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("*")), ids=lambda folder: folder.name)
def test_a_release_wrote_files_that_open_whole(folder):
    answers = np.load(folder / "answers.npz")
    x = paddle.to_tensor(answers["x"])

    def expect(got, name):
        np.testing.assert_allclose(np.asarray(got), answers[name], atol=1e-4)

    model, optimizer = trainer()
    model.set_state_dict(paddle.load(f"{folder}/model.pdparams"))
    optimizer.set_state_dict(paddle.load(f"{folder}/model.pdopt"))
    expect(step(model, optimizer)[1], "resumed")
    paddle.distributed.load_state_dict(model.state_dict(), f"{folder}/sharded")
    expect(model(x), "exported")
    expect(paddle.jit.load(f"{folder}/exported")(x), "exported")
    config = paddle.inference.Config(folder, "exported")
    expect(paddle.inference.create_predictor(config).run([x])[0], "exported")
    nested = paddle.load(f"{folder}/nested.pd")
    (best,) = nested["best"]
    assert (nested["epoch"], best.dtype, best.item()) == (3, paddle.bfloat16, 1.5)


if __name__ == "__main__":
    write(RELEASED / paddle.version.proa_version)

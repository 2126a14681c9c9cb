"""The profiler records the steps that it should, and its files can be read."""

import json

import pytest

import proa as paddle
from proa import profiler


def run(steps=4, **options):
    delivered = []
    weight = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    loader = paddle.io.DataLoader(paddle.io.TensorDataset([paddle.ones([steps, 2])]))

    def deliver(done):
        delivered.append([event.name for event in done.profiler_result.events])

    with profiler.Profiler(on_trace_ready=deliver, **options) as running:
        for (x,) in loader:
            with profiler.RecordEvent("forward"):
                loss = (x * weight).sum()
            loss.backward()
            running.step(num_samples=1)
    return running, delivered


@pytest.mark.parametrize(
    ("scheduler", "steps"),
    [
        ((1, 3), [[1, 2]]),
        (profiler.make_scheduler(closed=0, ready=1, record=1), [[1], [3]]),
        (profiler.make_scheduler(closed=0, ready=0, record=1, repeat=2, skip_first=1), [[1], [2]]),
    ],
)
def test_schedules(scheduler, steps):
    delivered = run(scheduler=scheduler)[1]
    assert [[int(x[-1]) for x in names if "#" in x] for names in delivered] == steps
    for names, recorded in zip(delivered, steps, strict=True):
        for name in "Dataloader", "forward", "multiply":
            assert names.count(name) == len(recorded)


def test_files_and_tables(tmp_path, capsys):
    done, (names,) = run(1, record_shapes=True, profile_memory=True)
    done.export(tmp_path / "trace.json")
    entries = {
        x["name"]: x for x in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    }
    op, outer = entries["multiply"], entries["forward"]
    assert op["args"]["input_shapes"] == [[1, 2], [2]] and op["tid"] == outer["tid"]
    assert outer["ts"] <= op["ts"] <= outer["ts"] + outer["dur"]
    assert entries["tensors"]["ph"] == "C" and "multiply_grad" in entries

    profiler.export_protobuf(tmp_path, "me")(done)
    (path,) = tmp_path.glob("me_time_*.pb")
    assert [event.name for event in profiler.load_profiler_result(path).events] == names
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ValueError, match="cannot read"):
        profiler.load_profiler_result(path)

    done.summary(views=profiler.SummaryView.OperatorView, time_unit="us")
    printed = capsys.readouterr().out
    assert "multiply [[1, 2], [2]]" in printed and "forward" not in printed


def test_a_timer_records_nothing():
    done, delivered = run(timer_only=True)
    assert delivered == []
    words = done.step_info("images").split()
    assert (words[::3], words[-1]) == (["reader_cost:", "batch_cost:", "ips:"], "images/s")


@pytest.mark.parametrize("path", ["", "missing/"])
def test_export_refuses_a_path_that_names_no_file(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with paddle.profiler.Profiler(on_trace_ready=lambda _: None) as recorded:
        paddle.ones([2])
    with pytest.raises((FileNotFoundError, IsADirectoryError), match=f"'{path}'"):
        recorded.export(path)
    assert not list(tmp_path.iterdir())

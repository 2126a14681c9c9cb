"""DataLoader, in this process and with workers."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import pytest

import proa as paddle
from proa import io

with_and_without_workers = pytest.mark.parametrize("workers", [0, 2])


class Made(io.Dataset):
    def __init__(self, make, size=8):
        self.make, self.size = make, size

    def __getitem__(self, index):
        return self.make(index)

    def __len__(self):
        return self.size


def values(loader):
    return [batch.tolist() for batch in loader]


@pytest.fixture(autouse=True)
def leaves_no_process():
    yield
    assert multiprocessing.active_children() == []


@with_and_without_workers
def test_fields_keep_their_structure_and_dtypes(workers):
    def sample(i):
        strided = np.full((2, 3), i, "int16").T
        half = paddle.full([1], i, "bfloat16")
        return {"a": (strided, i, 0.5, True, np.zeros(0)), "half": half, "text": str(i)}

    batch = list(io.DataLoader(Made(sample, 5), batch_size=3, num_workers=workers))[1]
    assert [field.dtype.name for field in batch["a"]] == [
        "INT16",
        "INT64",
        "FLOAT64",
        "BOOL",
        "FLOAT64",
    ]
    assert batch["a"][0].tolist() == [[[3, 3]] * 3, [[4, 4]] * 3]
    assert batch["a"][4].shape == [2, 0]
    assert (batch["half"].dtype, batch["half"].astype("int32").tolist()) == (
        paddle.bfloat16,
        [[3], [4]],
    )
    assert batch["text"] == ["3", "4"]


@with_and_without_workers
def test_ways_to_batch(workers):
    def load(dataset=range(5), **options):
        return io.DataLoader(dataset, num_workers=workers, **options)

    assert values(load(batch_size=2, drop_last=True)) == [[0, 1], [2, 3]]
    assert values(load(batch_sampler=[[4], [0, 0]])) == [[4], [0, 0]]
    assert list(load(batch_size=None)) == [0, 1, 2, 3, 4]
    assert list(load(batch_size=3, collate_fn=sum)) == [3, 7]
    assert list(load([])) == []
    rows = io.TensorDataset([paddle.arange(3), np.arange(3.0) * 2])
    assert [values(batch) for batch in load(rows, batch_size=2)] == [[[0, 1], [0, 2]], [[2], [4]]]


def test_slow_workers_keep_the_order():
    slow = Made(lambda i: time.sleep(0.02 * (i % 3 == 0)) or i, 12)
    assert values(io.DataLoader(slow, num_workers=3)) == [[i] for i in range(12)]


def test_batches_outlive_their_slot_as_it_grows():
    growing = Made(lambda i: np.full(10**i, i), 7)
    batches = list(io.DataLoader(growing, num_workers=1, prefetch_factor=1))
    assert [int(batch.sum()) for batch in batches] == [i * 10**i for i in range(7)]


def test_large_requests_and_large_answers_do_not_deadlock():
    loader = io.DataLoader(range(10**6), batch_size=200_000, collate_fn=str, num_workers=1)
    assert [text[-7:] for text in loader][-1] == "999999]"


def test_workers_divide_a_stream():
    class Uneven(io.IterableDataset):
        def __iter__(self):
            info = io.get_worker_info()
            return iter(range(3) if info is None or info.id == 0 else range(10, 17))

    assert values(list(io.DataLoader(Uneven(), batch_size=2))) == [[0, 1], [2]]
    both = values(io.DataLoader(Uneven(), batch_size=2, num_workers=2))
    assert both == [[0, 1], [10, 11], [2], [12, 13], [14, 15], [16]]


@pytest.mark.parametrize("persistent", [False, True])
def test_each_worker_and_pass_has_its_own_seed(persistent):
    def draws():
        np.random.seed(0)
        noise = Made(
            lambda _: np.array([np.random.rand(), random.random(), paddle.rand([]).item()]), 2
        )
        loader = io.DataLoader(noise, num_workers=2, persistent_workers=persistent)
        return np.ravel(values(loader) + values(loader)).tolist()

    assert len(set(draws())) == 12
    assert draws() == draws()


def test_persistent_workers_outlast_an_abandoned_pass():
    started = []
    sample = Made(lambda i: np.array([i, os.getpid(), len(started), paddle.get_num_threads()]), 6)
    loader = io.DataLoader(
        sample, num_workers=2, persistent_workers=True, worker_init_fn=started.append
    )
    first = next(iter(loader)).tolist()
    again = values(loader)
    assert again[0] == first
    assert [[i, starts, threads] for [[i, _, starts, threads]] in again] == [
        [i, 1, 1] for i in range(6)
    ]
    assert all(a.tolist()[0][0] == b.tolist()[0][0] for a, b in zip(loader, loader, strict=True))


def test_an_abandoned_iterator_frees_its_processes_and_files():
    def abandon():
        batches = iter(io.DataLoader(Made(lambda i: time.sleep(60 * i) or i), num_workers=2))
        assert next(batches).tolist() == [0]

    abandon()
    before = os.listdir("/proc/self/fd")
    abandon()
    assert os.listdir("/proc/self/fd") == before


@with_and_without_workers
def test_a_datasets_error_reaches_the_loop_in_its_turn(workers):
    def fails_at_two(i):
        return 1 // (2 - i)

    batches = iter(io.DataLoader(Made(fails_at_two), num_workers=workers))
    assert [next(batches).item(), next(batches).item()] == [0, 1]
    with pytest.raises(ZeroDivisionError) as caught:
        next(batches)
    assert "in fails_at_two" in "".join(traceback.format_exception(caught.value))


def raise_unpicklable(_):
    raise OSError(threading.Lock())


@pytest.mark.parametrize(
    ("make", "options", "error", "words"),
    [
        (lambda _: os._exit(3), {}, RuntimeError, "ended unexpectedly with status 3"),
        (lambda _: os.kill(os.getpid(), 9), {}, RuntimeError, "by signal 9"),
        (lambda _: time.sleep(60), {"timeout": 0.1}, RuntimeError, "timed out after 0.1"),
        (lambda _: next(iter([])), {}, RuntimeError, "StopIteration"),
        (lambda _: None, {}, TypeError, "got a NoneType"),
        (raise_unpicklable, {}, RuntimeError, "OSError: <unlocked"),
        (int, {"collate_fn": lambda _: threading.Lock()}, TypeError, "cannot pickle"),
        (int, {"worker_init_fn": {}.pop}, KeyError, "0"),
    ],
)
def test_a_worker_that_fails(make, options, error, words):
    with pytest.raises(error, match=words):
        list(io.DataLoader(Made(make), num_workers=1, **options))


def script(code):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        text=True,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_stuck_workers_end_with_their_parent(send, number):
    parent = script(
        "import os, proa, time\n"
        "def stuck(_): os.write(1, b'stuck\\n'); time.sleep(60)\n"
        "list(proa.io.DataLoader(range(9), collate_fn=stuck, num_workers=2))"
    )
    assert [parent.stdout.readline(), parent.stdout.readline()] == ["stuck\n"] * 2
    send(parent.pid, number)
    _, errors = parent.communicate(timeout=20)  # The pipes close when the last worker ends.
    assert errors.count("KeyboardInterrupt") == (number == signal.SIGINT)


def test_spawned_workers():
    code = (
        "import multiprocessing, proa; multiprocessing.set_start_method('spawn')\n"
        "print([b.tolist() for b in proa.io.DataLoader(range(3), batch_size=2, num_workers=1)])"
    )
    assert script(code).communicate(timeout=60) == ("[[0, 1], [2]]\n", "")

"""What befalls a process that runs for long: kills, full disks, no memory, Ctrl-C and forks."""

import os
import random
import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

import proa as paddle

pytestmark = pytest.mark.cpu_only("is about the process")

TRAIN = """
    paddle.seed(0)
    model = paddle.nn.Sequential(paddle.nn.Linear(8, 8), paddle.nn.Tanh())
    model(paddle.ones([4, 8])).sum().backward()
    print(round(model[0].weight.grad.sum().item(), 3), paddle._core.counts()["disk_reads"] > 0)
"""


def start(code, *arguments, **variables):
    source = "import os, resource, signal, sys, proa as paddle\n" + textwrap.dedent(code)
    command = [sys.executable, "-c", source, *map(str, arguments)]
    env = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def words(process):
    printed = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return printed.split()


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_during_a_save_leaves_a_whole_checkpoint(seed, tmp_path):
    saver = start(
        """
        for step in range(10**6):
            paddle.save({name: paddle.full([500_000], step) for name in "abc"}, sys.argv[1])
            print(flush=True)
        """,
        tmp_path / "state",
    )
    with saver:
        saver.stdout.readline()
        time.sleep(random.Random(seed).uniform(0, 0.03))
        saver.kill()
    state = paddle.load(str(tmp_path / "state"), return_numpy=True)
    assert list(state) == ["a", "b", "c"]
    assert len(np.unique(list(state.values()))) == 1


@pytest.mark.parametrize("exports", [False, True])
def test_a_full_disk_fails_a_save_and_keeps_the_last(exports, tmp_path):
    code = """
        def save(width):
            model = paddle.nn.Linear(width, 100)
            if sys.argv[2] == "True":
                paddle.jit.save(model, sys.argv[1], [paddle.static.InputSpec([1, width])])
            else:
                paddle.save(model.state_dict(), sys.argv[1])

        def files():
            return {file.name: open(file, "rb").read() for file in os.scandir(sys.argv[3])}

        save(2)
        before = files()
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            save(2000)
        except OSError:
            print(files() == before)
    """
    assert words(start(code, tmp_path / "model", exports, tmp_path)) == ["True"]


def test_a_cache_that_is_shared_and_then_damaged_changes_no_answer(tmp_path):
    answers = {words(each)[0] for each in [start(TRAIN, PROA_CACHE_DIR=tmp_path) for _ in range(4)]}
    (answer,) = answers
    assert words(start(TRAIN, PROA_CACHE_DIR=tmp_path)) == [answer, "True"]
    for index, file in enumerate((tmp_path / "kernels").iterdir()):
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2] if index % 2 else whole[:-9] + bytes(9))
    assert words(start(TRAIN, PROA_CACHE_DIR=tmp_path)) == [answer, "False"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs two instruction sets")
def test_a_cache_from_another_cpu_is_not_used(tmp_path):
    words(start(TRAIN, PROA_CACHE_DIR=tmp_path, PROA_CPU_TARGET="avx2"))
    assert words(start(TRAIN, PROA_CACHE_DIR=tmp_path, PROA_CPU_TARGET="sse2"))[1] == "False"


def test_work_goes_on_after_memory_runs_out():
    code = """
        x = paddle.ones([1000, 1000])
        (x @ x + 1).sum().item()
        pages = int(open("/proc/self/statm").read().split()[0])
        limit = pages * resource.getpagesize() + 200 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        for _ in range(2):
            held = []
            try:
                while True:
                    held.append(x + 1)
            except MemoryError as error:
                print(len(held) > 20, str(error).split()[0])
        del held
        print((x @ x).tanh().mean().item())
    """
    assert words(start(code)) == ["True", "add:", "True", "add:", "1.0"]


def test_ctrl_c_ends_training_and_leaves_it_usable():
    trainer = start(
        """
        model = paddle.nn.Sequential(*[paddle.nn.Linear(500, 500) for _ in range(4)])
        def step():
            model(paddle.ones([500, 500])).mean().backward()
            gradient = model[3].bias.grad.sum().item()
            model.clear_gradients()
            return gradient
        try:
            while True:
                step()
                print(flush=True)
        except KeyboardInterrupt:
            model.clear_gradients()
            print(paddle._core.counts()["pending"], round(step(), 3))
        """
    )
    trainer.stdout.readline()
    trainer.send_signal(signal.SIGINT)
    assert words(trainer) == ["0", "1.0"]


def test_a_fork_may_come_while_other_threads_train():
    code = """
        import threading
        def step(size):
            model = paddle.nn.Sequential(paddle.nn.Conv2D(2, 4, 3), paddle.nn.GELU())
            x = paddle.ones([2, 2, size, size + 1])
            model(x).sum().backward()
            return bool(model[0].weight.grad.isfinite().all())
        def train():
            for size in range(10**9):
                step(3 + size % 90)
        for _ in range(2):
            threading.Thread(target=train, daemon=True).start()
        for size in range(5, 20):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if step(size) else 1)
            print(os.waitpid(child, 0)[1])
    """
    assert words(start(code)) == ["0"] * 15

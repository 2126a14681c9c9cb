"""The caches between a call and its kernels, and calls from several threads and processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import proa as paddle


def made():
    counts = paddle._core.counts()
    return counts["traces"], counts["compiles"]


def step(rows, columns, rate):
    x = paddle.full([rows, columns], rate, requires_grad=True)
    y = paddle.tanh(x * rate + paddle.rand([columns]))[rows // 2 :].sum(axis=1)
    y.mean().backward()
    assert x.grad.shape == [rows, columns]


def test_new_sizes_and_numbers_trace_and_compile_nothing():
    step(8, 8, 0.5)
    before = made()
    for rows, columns in [(6, 9), (33, 17), (70, 3)]:
        step(rows, columns, rows / 100)
    assert made() == before


def test_sizes_that_were_equal_are_checked_again():
    assert (paddle.ones([3, 3]) + paddle.ones([3, 3])).shape == [3, 3]
    with pytest.raises(ValueError, match=r"^add: .*\[3, 4\]"):
        paddle.ones([3, 3]) + paddle.ones([3, 4])


def test_more_calls_than_the_cache_holds():
    x = paddle.arange(20_000)
    assert [x[index].item() for index in range(20_000)] == list(range(20_000))


def test_threads_fill_rows_of_one_tensor():
    grid, weight = paddle.zeros([4, 200_000]), paddle.ones([], requires_grad=True)

    def fill(row):
        for _ in range(20):
            addend = paddle.full([200_000], row + 1.0)
            saved = grid[row, 0] * weight  # So the next write copies the buffer.
            grid[row].add_(addend)
            del saved

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, range(4)))
    assert (grid.numpy() == 20 * np.arange(1, 5)[:, None]).all()


def test_data_may_be_replaced_while_another_thread_reads_it():
    x = paddle.ones([300_000])
    with ThreadPoolExecutor(1) as pool:
        totals = pool.submit(lambda: {x.sum().item() for _ in range(200)})
        while not totals.done():
            x.set_value(paddle.ones([300_000]))
            paddle.zeros([300_000])
    assert totals.result() == {300_000}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_traces_and_computes():
    assert paddle.ones([200_000]).sum().item() == 200_000
    child = os.fork()
    if child == 0:
        os._exit(int(paddle.ones([3, 100_000], "int16").cumsum(0).max()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3


def test_exit_while_a_daemon_thread_computes():
    script = """
import sys, threading, proa
assert not {"numpy", "inspect", "proa.nn"} & set(sys.modules) - before
started = threading.Event()
def work():
    x = proa.ones([300_000])
    while True:
        x + x
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    command = [sys.executable, "-c", "import sys; before = set(sys.modules)" + script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")

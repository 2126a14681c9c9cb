"""Misuse, long chains of objects, daemon threads and interrupts. Each test has its own process."""

import os
import pathlib
import subprocess
import sys

import pytest


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")


def run(script):
    run_python("-c", "import sys, threading, time, proa\n" + script)


@pytest.mark.parametrize("threads", ["1", "4"])
def test_misuse_of_shared_tensors(threads):
    seed, steps = os.environ.get("PROA_FUZZ_SEED", "0"), os.environ.get("PROA_FUZZ_COUNT", "10000")
    run_python(pathlib.Path(__file__).with_name("misuse.py"), threads, seed, steps)


@pytest.mark.parametrize("link", ["x.grad = proa.ones([1]); x = x.grad", "x = proa.from_dlpack(x)"])
def test_long_chain_is_freed_on_a_small_stack(link):
    run(f"""
def work():
    first = x = proa.ones([1], device="cpu")
    for _ in range(20_000):
        {link}
threading.stack_size(1 << 19)
threading.Thread(target=work).start()
""")


def test_unbalanced_saved_tensors_hooks():
    run("""
import contextlib
hooks = proa.autograd.saved_tensors_hooks(lambda x: x, lambda x: x)
for step in hooks.__exit__, hooks.__enter__, hooks.__exit__:
    with contextlib.suppress(IndexError):
        step()
proa.ones([3], requires_grad=True).exp().backward()
""")


def test_exit_while_daemon_threads_are_in_a_hook():
    run("""
x = proa.ones([3], requires_grad=True)
entered = threading.Event()
x.register_hook(lambda gradient: entered.set() or time.sleep(0.001))
def work():
    while True:
        (x * 2).backward()
for _ in range(4):
    threading.Thread(target=work, daemon=True).start()
sys.slow_exit = type("SlowExit", (), {"__del__": eval("lambda _: sleep(0.1)", vars(time).copy())})()
entered.wait()
""")


def test_interrupts_leave_the_gradient_mode_as_it_was():
    run("""
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
decorated = proa.no_grad(lambda: None)
for _ in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4)
        while True:
            with proa.no_grad():
                pass
            decorated()
    except KeyboardInterrupt:
        assert proa.is_grad_enabled()
""")

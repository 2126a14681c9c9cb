"""When a rank goes wrong, every rank ends with an error that names it, and nothing is left."""

import contextlib
import json
import re
import signal
import sys
import time

import pytest
from ranks import LAUNCH, SCRIPT, assert_gone, finished, free_address, started

import proa.distributed as dist


def by_hand(fault, size, **variables):
    """Ranks with no launcher to end them."""
    shared = {"PADDLE_MASTER": free_address(), "PADDLE_TRAINERS_NUM": str(size)}
    return [
        ([sys.executable, SCRIPT, fault], {"PADDLE_TRAINER_ID": str(rank), **shared, **variables})
        for rank in range(size)
    ]


FAULTS = [
    ("raises", 2, "KeyError: 'lost'"),
    ("exits", 2, r"rank 1 exited, but rank 0 waits in barrier\(\)"),
    ("hangs", 3, r"waited 1 s in barrier.*; rank 2 has not called it: it is at .*script.py:\d"),
    ("freezes", 2, "no answer from rank 0"),
    ("other_call", 3, r"rank 1 called broadcast\(.*\), but ranks 0, 2 called all_reduce"),
    ("other_shape", 2, r"rank 0 called all_reduce\(float32\[3, 2].*1 called .*32\[2, 3]"),
    ("other_dtype", 2, r"rank 0 sends float32\[2].*, but rank 1 expects int32\[2]"),
    ("other_parts", 2, "rank 1 sends 2 elements in alltoall_single, but rank 0 expects 1"),
]


def test_ranks_end_by_themselves(tmp_path):
    """The jobs run at once, since they mostly wait. Only a launcher can end a frozen rank."""
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(started(tmp_path, *by_hand(*row[:2]))) for row in FAULTS]
        for (fault, _, error), ranks in zip(FAULTS, jobs, strict=True):
            for code, output in finished(ranks[fault == "freezes" :]):
                assert code == 1 and re.search(error, output), f"{fault}: {output}"


def test_a_rank_without_the_secret_stays_out(tmp_path):
    first, second = by_hand("report", 2, PROA_DIST_SECRET="right", PROA_DIST_TIMEOUT="30")
    with started(tmp_path, first, (second[0], second[1] | {"PROA_DIST_SECRET": "wrong"})) as ranks:
        [(code, output)] = finished(ranks[1:])
        assert code == 1 and "PROA_DIST_SECRET differs" in output
        with started(tmp_path, second) as late:
            assert [code for code, _ in finished([ranks[0], *late])] == [0, 0]


def test_ranks_that_never_come_are_named(tmp_path):
    with started(tmp_path, by_hand("report", 3, PROA_DIST_TIMEOUT="0.5")[0]) as ranks:
        [(code, output)] = finished(ranks)
    assert code == 1 and "ranks 1, 2 did not join within 0.5 s" in output


def test_a_killed_rank_is_named_in_every_log(tmp_path):
    with started(tmp_path, ([*LAUNCH, "--nproc_per_node=3", SCRIPT, "dies"], {})) as launcher:
        [(code, output)] = finished(launcher)
    assert code == 128 + signal.SIGKILL and "rank 1 was killed by SIGKILL" in output
    logs = [(tmp_path / f"log/workerlog.{rank}").read_text() for rank in range(3)]
    assert "DistributedError: rank 1 died" in logs[0]
    assert "rank 2 ends, because rank 1 died" in logs[2]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_launcher(tmp_path, number):
    command = [*LAUNCH, "--nproc_per_node=2", "--log_level=WARNING", SCRIPT, "idle"]
    with started(tmp_path, (command, {})) as [launcher]:
        pids = [pid for pair in json.loads(launcher.stdout.readline()) for pid in pair]
        with open(f"/proc/{pids[0]}/maps") as maps:
            assert all("(deleted)" in line for line in maps if "/dev/shm/" in line)
        launcher.send_signal(number)
        assert launcher.wait(30) != 0
        assert_gone(pids)


def one_fails_before_joining():
    if dist.get_rank() == 1:
        raise ValueError("no data")
    time.sleep(100)


def test_spawn_raises_the_first_failure():
    context = dist.spawn(one_fails_before_joining, nprocs=2, join=False)
    with pytest.raises(dist.DistributedError, match=r"(?s)rank 1 failed.*ValueError: no data"):
        while not context.join():
            pass
    assert_gone([process.pid for process in context.processes])

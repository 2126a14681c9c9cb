"""One script under each way to start a job."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ranks import LAUNCH, SCRIPT, finished, free_address, started

import proa.distributed as dist
from proa import _core
from proa.distributed.environment import master_address
from proa.distributed.launch.flags import parse_flags

REPORT = [sys.executable, SCRIPT, "report"]


def reports(folder, size, *commands):
    with started(folder, *commands) as processes:
        results = finished(processes)
    assert [code for code, _ in results] == [0] * len(commands), results
    found = [json.loads((folder / f"report.{rank}").read_text()) for rank in range(size)]
    for report in found:
        assert (report["sum"], report["ranks"]) == ([size * (size + 1) / 2], list(range(size)))
    return found, results[0][1]


def test_launch_on_one_host(tmp_path):
    command = [sys.executable, "-m", "proa_launcher", "run", "-m", "paddle.distributed.launch"]
    command += ["--nproc_per_node", "2", SCRIPT, "report", "--rank", "a b"]
    found, shown = reports(tmp_path, 2, (command, {"PADDLE_LOG_DIR": "my logs"}))
    assert "rank 0 is done" in shown and "rank 1 is done" not in shown
    for rank, report in enumerate(found):
        assert (tmp_path / f"my logs/workerlog.{rank}").read_text() == f"rank {rank} is done\n"
        assert report["arguments"] == ["--rank", "a b"] and report["takes_classes"]
        assert report["listening"] == []
        assert 1 <= report["threads"] <= max(1, len(os.sched_getaffinity(0)) // 2)
        given = report["variables"]
        assert given["PADDLE_TRAINER_ID"] == given["PADDLE_RANK_IN_NODE"] == str(rank)
        assert (
            given["PADDLE_TRAINER_ENDPOINTS"].split(",")[rank] == given["PADDLE_CURRENT_ENDPOINT"]
        )
        assert given["PADDLE_MASTER"].startswith("127.0.0.1:")


def test_mpirun(tmp_path):
    mpirun = Path(sys.executable).with_name("mpirun")
    if not mpirun.exists():
        pytest.skip("needs the mpich package")
    command = [mpirun, "-launcher", "fork", "-iface", "lo", "-n", "2", *REPORT]
    found, _ = reports(tmp_path, 2, (command, {}))
    assert all(report["takes_classes"] and not report["listening"] for report in found)


def test_slurm_on_one_host(tmp_path):
    step = {"SLURM_JOB_ID": str(os.getpid()), "SLURM_STEP_NUM_TASKS": "2"}
    step |= {"SLURM_STEP_NUM_NODES": "1", "SLURM_STEP_NODELIST": "localhost"}
    found, _ = reports(tmp_path, 2, *((REPORT, step | {"SLURM_PROCID": r}) for r in "01"))
    assert not found[0]["takes_classes"]
    assert 1 <= found[0]["threads"] <= max(1, len(os.sched_getaffinity(0)) // 2)


def test_variables_of_other_launchers(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    assert dist.get_world_size() == 1, "a batch script is one process"
    for name, text in {"PROCID": "5", "STEP_NUM_TASKS": "8", "STEP_NUM_NODES": "4"}.items():
        monkeypatch.setenv(f"SLURM_{name}", text)
    with pytest.raises(RuntimeError, match="set PADDLE_MASTER"):
        master_address(dist.ParallelEnv())
    for hosts, first in [
        ("gpu[03-05,9],cpu1", "gpu03"),
        ("a,b[1-3]", "a"),
        ("r[2,4]n[1-2]", "r2n1"),
    ]:
        monkeypatch.setenv("SLURM_STEP_NODELIST", hosts)
        assert (dist.get_rank(), master_address(dist.ParallelEnv())[0]) == (5, first)
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "3")
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "2")
    assert (dist.get_rank(), dist.get_world_size()) == (2, 3)
    with pytest.raises(RuntimeError, match="call init_parallel_env first"):
        dist.barrier()


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--run_mode ps", "--run_mode ps is not supported"),
        ("--elastic_level 1", "--elastic_level 1 is not supported"),
        ("--nnodes 2:4", "one positive number"),
        ("--nnodes 2", "needs --master"),
        ("--master etcd://localhost:2379", "must be HOST:PORT"),
        ("--nproc_per_node 0", "--nproc_per_node must be"),
        ("--gpus 77", "among the GPUs here|no plugin"),
    ],
)
def test_flags_are_refused(monkeypatch, capsys, flags, error):
    monkeypatch.setattr(sys, "argv", ["launch", *flags.split(), "train.py"])
    with pytest.raises(SystemExit):
        parse_flags()
    assert re.search(error, capsys.readouterr().err)


def test_a_failure_on_one_host_ends_the_other(tmp_path):
    flags = [*LAUNCH, "--nnodes=2", f"--master={free_address()}"]
    commands = [[*flags, "--rank=0", "sleep", "100"], [*flags, "--rank=1", "sh", "-c", "exit 7"]]
    with started(tmp_path, *((command, {}) for command in commands)) as launchers:
        results = finished(launchers)
    assert [code for code, _ in results] == [1, 7]
    assert all("rank 1 exited with code 7" in output for _, output in results)


@pytest.fixture
def two_hosts():
    """Two network namespaces that are joined to each other and to nothing else."""
    names = [f"proa{os.getpid()}{side}" for side in "ab"]

    def ip(words, check=True):
        return subprocess.run(["ip", *words.split()], check=check, capture_output=True, text=True)

    if not shutil.which("ip") or ip(f"netns add {names[0]}", check=False).returncode:
        pytest.skip("needs iproute2, and the right to make network namespaces")
    try:
        ip(f"netns add {names[1]}")
        # The second link is one on which nothing may listen.
        for net, link in enumerate(["job", "other"]):
            ip(f"link add {link} netns {names[0]} type veth peer name {link} netns {names[1]}")
            for number, name in enumerate(names, 1):
                ip(f"-n {name} address add 10.77.{net}.{number}/24 dev {link}")
                ip(f"-n {name} link set {link} up")
                ip(f"-n {name} link set lo up")
        # The kernel takes up to a second to report a link as running, and UCX takes no other.
        deadline = time.monotonic() + 10
        while not all("state UP" in ip(f"-n {name} link show job").stdout for name in names):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            ip(f"netns delete {name}", check=False)


def test_launch_across_two_hosts(tmp_path, two_hosts):
    flags = [*LAUNCH, "--nnodes=2", "--master=10.77.0.2:6170"]
    commands = [
        ([*host, *flags, f"--nproc_per_node={count}", f"--log_dir={count}", SCRIPT, "report"], {})
        for count, host in enumerate(two_hosts, 1)
    ]
    found, _ = reports(tmp_path, 3, *commands)
    assert [report["listening"] for report in found] == [["10.77.0.2"]] * 2 + [["10.77.0.1"]]
    assert not any(report["takes_classes"] for report in found)


def rank_and_threads(offset):
    return [dist.get_rank() + offset] * 100_000, _core.thread_count()


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_spawn_returns_results_and_shares_the_cores(monkeypatch, method):
    for name in ("OMP_NUM_THREADS", "PROA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    context = dist.spawn(rank_and_threads, (10,), 2, start_method=method)
    threads = max(1, _core.thread_count() // 2)
    assert [queue.get() for queue in context.return_queues] == [
        ([10 + rank] * 100_000, threads) for rank in range(2)
    ]
    with pytest.raises(ValueError, match="xpus"):
        dist.spawn(print, xpus="0")

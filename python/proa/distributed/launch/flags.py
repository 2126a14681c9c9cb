"""The flags of Paddle's launcher, and the variables that stand for them."""

from __future__ import annotations

import argparse
import os
import socket

from proa.distributed.environment import split_address
from proa.distributed.processes import chosen_gpus


def _truth(text: str) -> bool:
    words = ["false", "true", "0", "1", "no", "yes", "off", "on", "n", "y", "f", "t"]
    return bool(words.index(text.lower()) % 2)


# Each flag's type, default and meaning. PADDLE_NAME stands for --name.
_FLAGS = {
    "master": (str, None, "HOST:PORT at which the launchers of several hosts meet"),
    "nnodes": (str, "1", "the number of hosts"),
    "rank": (int, -1, "this host's place among them; by default the master's is the first"),
    "sort_ip": (_truth, False, "order the hosts by their addresses instead"),
    "host": (str, None, "this host's address; by default the one that reaches the master"),
    "ips": (str, None, "the hosts' addresses in order, in place of --master, --nnodes and --rank"),
    "start_port": (int, 6070, "with --ips, the port of the first host at which they meet"),
    "nproc_per_node": (int, None, "the ranks on this host; by default one for each GPU, or one"),
    "devices": (str, None, "the GPUs to use, such as 0,1"),
    "job_id": (str, "default", "a name that all hosts of the job give alike"),
    "log_dir": (str, "log", "the folder for workerlog.N"),
    "log_overwrite": (_truth, False, "start the logs afresh"),
    "log_level": (str, "INFO", "above INFO, the launcher speaks only of faults"),
}
# These choose what proa does not have, so they may only say that it is off.
_OFF = {
    "run_mode": ("collective",),
    "elastic_level": ("-1",),
    **dict.fromkeys(("legacy", "auto_cluster_config"), ("0", "false")),
    **dict.fromkeys(("servers", "trainers", "trainer_num", "server_num"), ()),
    **dict.fromkeys(("auto_parallel_config", "auto_tuner_json", "npus", "xpus"), ()),
}
# These only tune what is off, or a log of the GPUs' load.
_IDLE = ("max_restart", "elastic_timeout", "gloo_port", "with_gloo", "enable_gpu_log")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m paddle.distributed.launch")
    for name, (kind, default, meaning) in _FLAGS.items():
        given = os.environ.get("POD_IP" if name == "host" else f"PADDLE_{name.upper()}")
        spellings = [f"--{name}", *["--gpus"] * (name == "devices")]
        parser.add_argument(*spellings, type=kind, default=given or default, help=meaning)  # type: ignore[arg-type]
    for name in (*_OFF, *_IDLE):
        given = os.environ.get(f"PADDLE_{name.upper()}")
        parser.add_argument(f"--{name}", default=given, help=argparse.SUPPRESS)
    parser.add_argument("training_script", help="a Python file, or any other program")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    return parser


def _is_here(address: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True


def _settle(flags: argparse.Namespace) -> None:
    for name, allowed in _OFF.items():
        if (value := getattr(flags, name)) and value.lower() not in allowed:
            raise ValueError(f"--{name} {value} is not supported: proa runs collective jobs only")
    if not flags.nnodes.isdecimal() or int(flags.nnodes) < 1:
        raise ValueError(f"--nnodes must be one positive number, got {flags.nnodes!r}")
    flags.nnodes = int(flags.nnodes)
    flags.rank = int(os.environ.get("PADDLE_TRAINER_ID") or flags.rank)
    if flags.ips and not flags.master:
        hosts = flags.ips.split(",")
        here = [host for host in hosts if (host == flags.host if flags.host else _is_here(host))]
        if not here:
            raise ValueError(f"--ips {flags.ips} does not include this host")
        flags.master, flags.nnodes = f"{hosts[0]}:{flags.start_port}", len(hosts)
        flags.host, flags.rank = here[0], hosts.index(here[0])
    if flags.nnodes > 1 and not flags.master:
        raise ValueError(f"--nnodes {flags.nnodes} needs --master HOST:PORT")
    flags.master = flags.master and split_address(flags.master, "--master")
    flags.host = flags.host and socket.gethostbyname(flags.host)
    flags.devices = chosen_gpus(flags.devices)
    if flags.nproc_per_node is None:
        flags.nproc_per_node = len(flags.devices) or 1
    if not 0 < flags.nproc_per_node <= (len(flags.devices) or flags.nproc_per_node):
        raise ValueError(
            f"--nproc_per_node must be from 1 to the count of GPUs, got {flags.nproc_per_node}"
        )


def parse_flags() -> argparse.Namespace:
    parser = _parser()
    flags = parser.parse_args()
    try:
        _settle(flags)
    except (ValueError, OSError) as error:
        parser.error(str(error))
    return flags

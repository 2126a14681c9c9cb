"""Times a new interpreter of this engine, from its start until it exits."""

import os
import pathlib
import subprocess
import sys

import measure


def time_script(name: str) -> None:
    """Runs the script `name` in this folder. The numbers on its last line are the check."""
    # An installed engine has its bytecode and compiled kernels on disk, whatever this shell says.
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(measure.FILES / "bytecode"),
        "JAX_COMPILATION_CACHE_DIR": str(measure.FILES / "jax-kernels"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def step() -> list[float]:
        done = subprocess.run(
            [sys.executable, pathlib.Path(__file__).with_name(name)],
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        return [float(word) for word in done.stdout.splitlines()[-1].split()]

    measure.report(step, step, measure.options().seconds)

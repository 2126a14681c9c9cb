"""Reads the command line, runs the model, and prints the report."""

import argparse
import math
import os
import signal
import sys
from typing import Any, NoReturn

from proa import _core
from proa._report import content, inputs, text
from proa.framework.atomic_file import replacing

_MOST_THREADS = 1024
_DESCRIPTIONS = {
    "inspect": "Prints a model's inputs, outputs and ops, and the kernels that proa plans for it.",
    "bench": "Times a model, and each of its kernels against this machine's limit.",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {text.printable(message)}\n")


def _threads(word: str) -> int:
    if not word.isdecimal() or not 1 <= int(word) <= _MOST_THREADS:
        raise argparse.ArgumentTypeError(f"must be from 1 to {_MOST_THREADS}, got {word!r}")
    return int(word)


def _seconds(word: str) -> float:
    try:
        if 0 < float(word) < math.inf:
            return float(word)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a positive number, got {word!r}")


def _parser(command: str) -> _Parser:
    parser = _Parser(f"proa {command}", description=_DESCRIPTIONS[command], allow_abbrev=False)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a .json or .pdmodel file, its prefix, or its folder")
    each: dict[str, Any] = {"action": "append", "default": []}
    add("--shape", metavar="[NAME=]1,3,224,224", help="an input's shape", **each)
    add("--input", metavar="[NAME=]FILE.npy", help="an input's value", **each)
    add("--html", metavar="FILE", help="also write the report as one page")
    if command == "inspect":
        add("--program", action="store_true", help="list every instruction")
        parser.set_defaults(threads=None, seconds=0.0)
    else:
        add("--threads", metavar="N", type=_threads, help="default: as for any program")
        add("--seconds", metavar="S", type=_seconds, default=2.0, help="how long to run: 2")
        parser.set_defaults(program=False)
    return parser


def _run(inspector: Any, feed: inputs.Feed, seconds: float) -> tuple[Any, list[inputs.Input]]:
    """With the first of the feed's choices of sizes that the model accepts."""
    refusals = []
    for choice in feed.choices():
        try:
            return inspector.run([item.tensor for item in choice], seconds), choice
        except (ValueError, IndexError) as error:
            if not any(item.picked for item in choice):
                raise
            picked = " and ".join(f"{item.name}={list(item.tensor.shape)}" for item in choice)
            refusals.append(f"give the sizes with --shape: the model rejects {picked}: {error}")
    raise ValueError(refusals[0])


def _report(command: str, options: argparse.Namespace) -> None:
    if options.threads:
        _core.set_thread_count(options.threads)
    inspector = _core.Inspector(options.model)
    model = inspector.describe()
    sections = [content.ops(model)] if not options.seconds else []
    if options.program:
        sections.append(content.program(model))
    feed = inputs.Feed(model.inputs, options.shape, options.input)
    try:
        run, given = _run(inspector, feed, options.seconds)
    except Exception:
        # What the model takes is what a user needs in order to try again.
        if not options.seconds:
            print(text.render([content.ports(model), *sections]), flush=True)
        raise
    sections = [content.ports(model, given, run.output_shapes), *sections]
    sections += content.timings(model, run) if options.seconds else content.plans(model, run)
    print(text.render(sections), flush=True)
    if options.html:
        from proa._report import page

        with replacing(options.html) as file:
            file.write(
                page.render(
                    f"proa {command}: {os.path.basename(os.path.abspath(options.model))}", sections
                ).encode()
            )


def main(command: str, arguments: list[str]) -> int:
    options = _parser(command).parse_args(arguments)
    # The engine does not return to Python while it times, and `| head` is no error.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _report(command, options)
    except Exception as error:
        message = text.printable(str(error) or type(error).__name__)
        print(f"proa {command}: {message}", file=sys.stderr)
        return 1
    return 0

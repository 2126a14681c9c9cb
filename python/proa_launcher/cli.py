"""The `proa` command."""

import os
import sys

from proa_launcher.alias import install_in_children

USAGE = """\
usage: proa run [python options] [script.py | -m module | -c code | -] [arguments]
       proa inspect MODEL [options]
       proa bench MODEL [options]
       proa --version

`proa run` is `python`, except that `import paddle` gives proa, in child processes too.
`proa inspect` prints a saved model and its plan, and `proa bench` times it. Both take --help."""


def main() -> int:
    match sys.argv[1:]:
        case ["run", *arguments]:
            install_in_children()
            os.execv(sys.executable, [sys.executable, *arguments])
        case [("inspect" | "bench") as name, *arguments]:
            from proa._report import command

            return command.main(name, arguments)
        case ["--version" | "-V"]:
            from proa import version

            print(f"proa {version.proa_version} (PaddlePaddle {version.full_version})")
            return 0
        case ["--help" | "-h" | "help"]:
            print(USAGE)
            return 0
        case []:
            problem = "a command is needed"
        case [first, *_] as arguments:
            problem = f"unknown command {' '.join(arguments)!r}"
            if first.endswith(".py") or first in ("-m", "-c"):
                problem += "; put `run` before it"
    print(f"proa: {problem}\n\n{USAGE}", file=sys.stderr)
    return 2

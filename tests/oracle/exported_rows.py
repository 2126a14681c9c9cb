"""Exports every case of the op table with free sizes, and runs the files on proa and on Paddle.

    python tests/oracle/exported_rows.py write DIR [PATTERN] [--empty]
    python tests/oracle/exported_rows.py read DIR [PATTERN]
    PADDLE_PYTHON tests/oracle/exported_rows.py read DIR [PATTERN] --paddle

`write` prints what it refuses, and `read` what fails or differs from proa's eager answers. With
`--empty`, the other sizes that are tried are 0.
"""

import argparse
import importlib
import os
import pathlib
import pickle
import re
import sys

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "ops"))
from predicting import check_answers


def report(name, error):
    print(f"{name}: {type(error).__name__}: {' '.join(str(error).split())[-330:]}", flush=True)


def write(folder, pattern, empty):
    from exporting import USER_ERRORS, export, sizes_of
    from test_op_table import FAMILIES

    folder.mkdir(parents=True, exist_ok=True)
    for family, ops in FAMILIES.items():
        for row, op in enumerate(ops):
            for number, case in enumerate(op.cases):
                name = f"{family}-{op.name}-{row}-{number}"
                if not re.search(pattern, name):
                    continue
                (folder / f"{name}.answers").unlink(missing_ok=True)
                for kind, free in ("free", sizes_of(op, case)), ("fixed", set()):
                    try:
                        runs = export(op, case, str(folder / name), free, empty)
                    except USER_ERRORS as error:
                        report(f"{name} with {kind} sizes", error)
                        continue
                    answers = pickle.dumps((runs, op.adjusted(case).random))
                    (folder / f"{name}.answers").write_bytes(answers)
                    break


def read(folder, pattern, paddle):
    importlib.import_module(f"{paddle.__name__}.inference")
    files = [x for x in sorted(folder.glob("*.answers")) if re.search(pattern, x.stem)]
    failures = 0
    for file in files:
        # Some calls crash Paddle.
        if os.fork() == 0:
            try:
                check_answers(paddle, file.with_suffix(""), *pickle.loads(file.read_bytes()))
            except Exception as error:
                report(file.stem, error)
                os._exit(1)
            os._exit(0)
        status = os.wait()[1]
        failures += status != 0
        if os.WIFSIGNALED(status):
            print(f"{file.stem}: crashed", flush=True)
    print(f"{len(files) - failures} of {len(files)} agree")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "read"])
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--paddle", action="store_true")
    parser.add_argument("--empty", action="store_true")
    args = parser.parse_args()
    if args.action == "write":
        write(args.folder, args.pattern, args.empty)
    else:
        engine = importlib.import_module("paddle" if args.paddle else "proa")
        read(args.folder, args.pattern, engine)

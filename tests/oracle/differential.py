"""Makes the same random calls on proa and on real Paddle, and prints how they disagree.

    python tests/oracle/differential.py PYTHON_WITH_PADDLE [PATTERN] [--seed N] [--calls N]

PATTERN chooses among the rows, by FAMILY/NAME. The exit status is 1 if known_differences.py does
not explain some disagreement. Answers are kept in build/oracle, so Paddle makes each call once.
"""

import argparse
import collections
import dataclasses
import functools
import itertools
import os
import pathlib
import pickle
import re
import resource
import signal
import subprocess
import sys
import tempfile
import warnings

sys.path.append(str(pathlib.Path(__file__).parents[1] / "ops"))

import numpy as np
from harness import INEXACT, paddle
from known_differences import explanation
from random_calls import ROWS, random_call
from trial import (
    Input,
    dtype_of,
    is_own_fault,
    mapped,
    resolve,
    stored,
    to_array,
    tolerance,
    widened,
)

STORE = pathlib.Path(__file__).parents[2] / "build" / "oracle"
SECONDS_PER_CALL, MOST_BYTES = 5, 12 << 30
NO_KERNEL = re.compile(r"kernel .* not registered")


def leaves(tree, path):
    """Pairs of a place and what stands there. Lists and tuples are not told apart."""
    if not isinstance(tree, (list, tuple, dict)):
        return [(path, tree)]
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return [pair for key, item in items for pair in leaves(item, f"{path}.{key}")]


def plain(value):
    if isinstance(value, paddle.Tensor):
        has_data = value._is_initialized() and 0 not in value.shape
        return dtype_of(value), tuple(value.shape), to_array(value) if has_data else None
    if isinstance(value, (int, float, complex, np.ndarray, np.generic)):
        return "Python", np.shape(value), np.asarray(value)
    return type(value).__name__, (), None


def noise(shape):
    return np.random.default_rng(0).normal(size=shape)


def outcome(call):
    """What the call gave, by aspect and place: values, flags, aliases and gradients."""
    row, inputs, sources = ROWS[call.row][1], [], []
    row = row.adjusted(row.cases[call.case])
    is_written = row.updates or call.is_twin

    def make(item):
        inputs.append(x := item.tensor())
        if call.tracked and item.grad:
            x.stop_gradient = False
            sources.append(x)
            inputs[-1] = x.clone() if is_written else x
        return inputs[-1]

    args, kwargs = mapped(make, Input, (call.args, call.kwargs))
    paddle.set_default_dtype("float64" if "default" in call.changes else "float32")
    try:
        results = leaves((row.call or resolve(call.name))(*args, **kwargs), "out")
        found = {("result", place): plain(value) for place, value in results}
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())}"
    found |= {("input", n): plain(x) for n, x in enumerate(inputs)}
    tensors = [(place, x) for place, x in results if isinstance(x, paddle.Tensor)]
    for place, out in tensors:
        if dtype_of(out) in INEXACT:
            found["stop_gradient", place] = out.stop_gradient
        if is_written:
            found["alias", place] = [out is x for x in inputs]
        elif inputs and out.size > 0 and "layout" not in call.changes and not row.call:
            found["view", place] = out._is_shared_buffer_with(inputs[0])
    roots = [x for _, x in tensors if dtype_of(x) in INEXACT and not x.stop_gradient]
    if roots and sources and not row.random:
        seeds = [paddle.to_tensor(stored(noise(x.shape), dtype_of(x))) for x in roots]
        try:
            paddle.autograd.backward(roots, seeds)
            for n, x in enumerate(sources):
                zeros = dtype_of(x), tuple(x.shape), np.zeros(x.shape) if x.size else None
                found["gradient", n] = zeros if x.grad is None else plain(x.grad)
        except Exception as error:
            found["backward", 0] = f"{type(error).__name__}: {' '.join(str(error).split())}"
    return found


def in_children(function, calls):
    """Each row gets a child, and a new one after a crash: Paddle may corrupt its own memory."""
    found = []
    while len(found) < len(calls):
        with tempfile.TemporaryFile(buffering=0) as file:
            if not (child := os.fork()):
                try:
                    answer_in_child(function, calls[len(found) :], file)
                finally:
                    os._exit(1)
            status = os.waitpid(child, 0)[1]
            end, _ = file.tell(), file.seek(0)
            while file.tell() < end:
                found.append(pickle.load(file))
        found += ["crash"] * (status != 0)
    return found


def answer_in_child(function, calls, file):
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for call in next(itertools.groupby(calls, lambda call: call.row))[1]:
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_CALL)
        signal.alarm(12 * SECONDS_PER_CALL)  # A deadlock takes no CPU time.
        file.write(pickle.dumps(function(call)))
    os._exit(0)


def outcomes_on_paddle(python, calls):
    script = """from differential import *
paddle.disable_signal_handler()
found = in_children(outcome, pickle.load(sys.stdin.buffer))
pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(found))"""
    settings = {"PROA_TEST_PADDLE": "1", "PYTHONPATH": str(pathlib.Path(__file__).parent)}
    with tempfile.NamedTemporaryFile() as file:
        command = [python, "-W", "ignore", "-c", script, file.name]
        subprocess.run(command, input=pickle.dumps(calls), env=os.environ | settings, check=True)
        return pickle.load(file)


def value_difference(theirs, ours, slack):
    if theirs is None or ours is None:
        return None if theirs is ours else "one has no data"
    if theirs.dtype.kind not in "fc":
        wrong = theirs != ours
    else:
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        near = slack * min(max(scale, 0.1), 10)
        wrong = ~np.isclose(ours, theirs, rtol=slack, atol=near, equal_nan=True)
    if not np.any(wrong):
        return None
    a, b = (" ".join(f"{v:.6g}" for v in np.asarray(x)[wrong][:3].tolist()) for x in (theirs, ours))
    return f"{np.sum(wrong)} of {theirs.size}: {a} | {b}"


def arbitration(call, source, theirs, ours):
    """Whose gradient agrees with a central difference of proa's results, in float64."""
    real, imaginary = np.random.default_rng(1).normal(size=(2, *ours.shape))
    direction = real + 1j * imaginary if np.iscomplexobj(ours) else real

    def loss(step):
        count = itertools.count()

        def moved(item):
            data = widened(item.data)
            data = data + step * direction if item.grad and next(count) == source else data
            return Input(np.asarray(data), "plain", item.grad)

        args, kwargs = mapped(moved, Input, (call.args, call.kwargs))
        if isinstance(found := outcome(dataclasses.replace(call, args=args, kwargs=kwargs)), str):
            raise ValueError(found)
        roots = [
            found["result", place]
            for (aspect, place), flag in found.items()
            if aspect == "stop_gradient" and not flag
        ]
        return sum(np.sum(noise(shape) * x).real for _, shape, x in roots if x is not None)

    try:
        above, here, below = (loss(step) for step in (1e-6, 0, -1e-6))
    except ValueError:  # A step leaves the op's domain, or it takes no float64.
        return ""
    slope = (above - below) / 2e-6
    if not np.isfinite(slope):
        return " (not finite)"
    if abs(above + below - 2 * here) > 1e-9 * (1 + abs(slope)):
        return " (at a kink)"
    slopes = {"Paddle": np.vdot(theirs, direction).real, "proa": np.vdot(ours, direction).real}
    misses = {name: np.nan_to_num(abs(own - slope), nan=np.inf) for name, own in slopes.items()}
    nearer = min(misses, key=misses.get)
    return f" (differences say {nearer})" if misses[nearer] < 1e-5 + 1e-3 * abs(slope) else ""


def disagreement(call, theirs):
    """The first, as its kind and then Paddle's side and proa's; or None."""
    ours = outcome(call)
    if isinstance(ours, str) and is_own_fault(ours):
        return "crashes", ours
    if isinstance(theirs, str):
        return None if isinstance(ours, str) else ("accepts", theirs)
    if isinstance(ours, str):
        return "refuses", ours
    row = ROWS[call.row][1].adjusted(ROWS[call.row][1].cases[call.case])
    dtypes = [item[0] for item in theirs.values() if isinstance(item, tuple)]
    slack = max([tolerance(dtype) for dtype in dtypes if dtype in INEXACT] + [4e-6]) * 8 * row.tol
    is_random = row.random or ("dropout" in row.name and "training=" in call.changes)
    for (aspect, place), a in theirs.items():
        b = ours.get((aspect, place), "nothing")
        if aspect == "backward" or (aspect == "gradient" and is_random):
            continue
        if aspect == "gradient" and ("backward", 0) in ours:
            return "refuses", f"backward: {ours['backward', 0]}"
        if not (isinstance(a, tuple) and isinstance(b, tuple)):
            if a != b:
                return aspect, f"{place} {a[:2] if isinstance(a, tuple) else a} | {b}"
        elif a[:2] != b[:2]:
            kind = "gradient" if aspect == "gradient" else "dtype" if a[0] != b[0] else "shape"
            return kind, f"{aspect} {place} {a[:2]} | {b[:2]}"
        elif not (is_random or "empty" in row.name) and (
            found := value_difference(a[2], b[2], slack)
        ):
            if aspect == "gradient":
                return aspect, f"{place} {found}{arbitration(call, place, a[2], b[2])}"
            return "value", f"{aspect} {place} {found}"
    extra = [place for aspect, place in ours.keys() - theirs.keys() if aspect == "result"]
    return ("result", f"nothing | {min(extra)}") if extra else None


def kept(name, calls, compute, is_stale=lambda call, answer: False):
    """The answer to each call, from the file if it has one."""
    path = STORE / f"{name}.pickle"
    answers = pickle.loads(path.read_bytes()) if path.exists() else {}
    due = [call for call in calls if call.key not in answers or is_stale(call, answers[call.key])]
    if due:
        answers |= zip([call.key for call in due], compute(due), strict=True)
        STORE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(answers))
    return answers


def reported(call, found):
    kind, details = ("crashes", "") if found == "crash" else found
    return f"{kind} {call} {details}"


def main(options):
    calls = [
        random_call(number, f"{options.seed}.{n}")
        for number, (family, row) in enumerate(ROWS)
        if re.search(options.pattern, f"{family}/{row.name}")
        for n in range(options.calls)
    ]
    counts, groups, answered = collections.Counter(), collections.defaultdict(list), []
    on_paddle = functools.partial(outcomes_on_paddle, options.python)
    theirs = kept(f"paddle-{options.seed}", calls, on_paddle)
    for call in calls:
        if (answer := theirs[call.key]) == "crash":
            counts["crash or hang Paddle"] += 1
        elif isinstance(answer, str) and NO_KERNEL.search(answer):
            counts["have no kernel in Paddle"] += 1
        else:
            answered.append(call)

    def is_stale(call, found):
        return not options.unexplained or (found and not explanation(reported(call, found)))

    on_proa = functools.partial(in_children, lambda call: disagreement(call, theirs[call.key]))
    found = kept(f"proa-{options.seed}", answered, on_proa, is_stale)
    for call in answered:
        text = reported(call, found[call.key]) if found[call.key] else "agree"
        kind = text.split()[0]
        is_new = kind != "agree" and not explanation(text)
        if is_new or (options.known and kind != "agree"):
            groups[kind, ROWS[call.row][1].name].append((len(call.changes), text))
        counts[kind + " (unexplained)" * is_new] += 1
    rows = {ROWS[call.row][1].name for call in calls}
    rows -= {ROWS[call.row][1].name for call in answered if not isinstance(theirs[call.key], str)}
    print("Paddle ran no call of:", *sorted(rows))
    for _, texts in sorted(groups.items()):
        for _, text in sorted(texts):
            print(text[:400], f"[{line}]" if (line := explanation(text)) else "")
    print(
        f"{counts.total()} calls:", ", ".join(f"{n} {kind}" for kind, n in sorted(counts.items()))
    )
    return any("unexplained" in kind for kind in counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--calls", type=int, default=20, help="for each row")
    parser.add_argument(
        "--unexplained", action="store_true", help="repeat only the calls that were left so"
    )
    parser.add_argument("--known", action="store_true", help="also print what is explained")
    warnings.simplefilter("ignore")
    # Children are forked, which threads do not survive.
    os.environ |= dict.fromkeys(
        ["PROA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1"
    )
    sys.exit(main(parser.parse_args()))

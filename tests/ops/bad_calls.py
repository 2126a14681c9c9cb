"""Makes calls that are a little wrong, and judges how they end. test_bad_calls.py runs it.

`python bad_calls.py FIRST END` tries each seed in that range. It prints each call before making it,
and then a line that starts with "!" if it ended badly.
"""

import importlib
import math
import os
import pathlib
import random
import resource
import signal
import sys
import warnings

import numpy as np
from harness import ALL, INEXACT, Case, T, paddle
from trial import draw, dtype_of, flattened, is_own_fault, mapped, resolve, stored

SECONDS_PER_CALL = 10
#: A driver may hang if it finds no memory, so a device must run out before the host does.
SPARE_BYTES = (1 if paddle.get_device() == "cpu" else 6) << 30
#: Larger results, which are views or lazy zeros, are not read.
MOST_ELEMENTS = 100_000
MARGIN = 256

ORDINARY = (
    *(ValueError, TypeError, IndexError, RuntimeError, AssertionError),
    *(ZeroDivisionError, MemoryError),
)
HUGE = [2**31 - 1, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**31), -(2**63), 2**63, 10**30]
SMALL = [0, 0, 1, 1, -1, -1, 2, -2, 3, -3, 4, 5, -5, 7, 100]
REALS = [0.0, 0.5, -0.5, 1.5, 1e-30, 1e30, -1e300, math.nan, math.inf, -math.inf]
ODD = [
    None,
    None,
    True,
    False,
    1j,
    "",
    "same",
    "float16",
    "bool",
    b"1",
    {},
    ...,
    slice(1),
    [],
    [[]],
]
ODD += [[None], [[1, 2], [3]], [[[[[[0]]]]]], [1] * 12, [2] * 40, np.int8(-3), np.float16(2)]

OPS = [
    op
    for path in sorted(pathlib.Path(__file__).with_name("table").glob("*.py"))
    for op in importlib.import_module(f"table.{path.stem}").ROWS
]
#: Those that are not ops, but for the ones that manage the object itself.
MEMBERS = sorted(
    name
    for name, member in vars(paddle.Tensor).items()
    if not isinstance(member, paddle._core.OpFunction)
    and name not in ("__new__", "__dict__", "__doc__", "__module__", "__deepcopy__")
)


def any_number(rng):
    return rng.choice(rng.choice([SMALL, SMALL, HUGE, REALS]))


def any_shape(rng):
    return [rng.choice([0, 1, 1, 2, 3, 4]) for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4, 5, 9]))]


def anything(rng):
    return rng.choice(
        [
            any_number(rng),
            any_number(rng),
            rng.choice(ODD),
            [any_number(rng) for _ in range(rng.randrange(1, 5))],
            [rng.choice(SMALL) for _ in range(rng.randrange(1, 5))],
            T(*any_shape(rng), dtype=rng.choice([None, *ALL])),
        ]
    )


def changed_tensor(rng, spec):
    shape, dtype = list(spec.shape), spec.dtype
    at = rng.randrange(len(shape) + 1)
    match rng.randrange(7):
        case 0:
            dtype = rng.choice(ALL)
        case 1:
            shape = any_shape(rng)
        case 2:
            shape[at:at] = [rng.randrange(3)]
        case 3:
            del shape[at - 1 : at]
        case 4 if math.prod(shape) < 100:
            number = rng.choice(HUGE[:-2] + SMALL + REALS)
            return T.of(np.full(shape, number), dtype)
        case _ if shape:
            shape[at - 1] = rng.choice([0, 1, shape[at - 1] + 1, max(shape[at - 1] - 1, 0), 40])
    if spec.values is not None and spec.values.size:
        return T.of(np.resize(spec.values, shape), dtype)
    return T(*shape, dtype=dtype, low=spec.low, high=spec.high)


def changed(rng, value):
    """Mostly something of the same kind, which gets past the bindings."""
    if rng.random() < 0.15:
        return anything(rng)
    if isinstance(value, T):
        return changed_tensor(rng, value)
    if isinstance(value, bool):
        return not value
    if isinstance(value, (int, float)):
        return any_number(rng)
    if isinstance(value, slice):
        return slice(*(rng.choice([None, any_number(rng)]) for _ in range(3)))
    if isinstance(value, (list, tuple)) and value:
        items, at = list(value), rng.randrange(len(value))
        items[at : at + 1] = rng.choice([[], [items[at]] * 2, *[[changed(rng, items[at])]] * 4])
        return type(value)(items)
    return anything(rng)


def op_call(rng):
    op = rng.choice(OPS)
    case = rng.choice(op.cases)
    args, kwargs = mapped(
        lambda array: T.of(array, str(array.dtype)), np.ndarray, (list(case.args), case.kwargs)
    )
    name, defaults = op.name, {}
    if not op.call and name in paddle._core.functions:
        for keywords, _, _, _, default in paddle._core.functions[name].describe()[0][len(args) :]:
            if default and keywords[0] not in ("name", "device", "pin_memory", "requires_grad"):
                defaults[keywords[0]] = default[0]
        if name + "_" in paddle._core.functions and rng.random() < 0.3:
            name += "_"
    places = [at for at, given in enumerate(args) if not isinstance(given, paddle.base.core.Place)]
    places += {**defaults, **kwargs}
    for place in rng.sample(places, min(rng.choice([1, 2]), len(places))):
        if isinstance(place, int):
            args[place] = changed(rng, args[place])
        else:
            kwargs[place] = changed(rng, {**defaults, **kwargs}[place])
    dtypes = op.adjusted(case).dtypes
    dtype = rng.choice([dtypes[0], dtypes[0], rng.choice(dtypes), rng.choice(ALL)])
    return name, op.call or resolve(name), Case(*args, **kwargs), dtype


def member_call(rng):
    name = rng.choice(MEMBERS)

    def use(x, *args):
        member = getattr(x, name)
        if callable(member):
            return member(*args)
        if args and name in ("data", "grad", "name", "stop_gradient", "requires_grad"):
            setattr(x, name, args[0])
        return member

    args = [anything(rng) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
    return f"Tensor.{name}", use, Case(T(*any_shape(rng)), *args), rng.choice(ALL)


def is_small(x):
    return isinstance(x, paddle.Tensor) and math.prod(size or 1 for size in x.shape) < MOST_ELEMENTS


def outcome(function, case, dtype, tracked, filler):
    """The bytes of the results and gradients, with each input between margins of `filler`."""
    rng, margins, leaves = np.random.default_rng(0), [], []

    def make(spec):
        own = spec.dtype or dtype
        data = stored(draw(spec, own, rng), own)
        row = stored(np.full(data.size + 2 * MARGIN, filler), own)
        is_turned = rng.random() < 0.3
        row[MARGIN:-MARGIN] = data.ravel("F" if is_turned else "C")
        whole = paddle.to_tensor(row)
        margins.append((whole, row))
        x = whole[MARGIN:-MARGIN]
        x = x.reshape(data.shape[::-1]).T if is_turned else x.reshape(data.shape)
        if tracked and own in INEXACT:
            leaves.append(x.requires_grad_())
            return x.clone() if tracked == "inner" else x
        return x

    args, kwargs = mapped(make, T, (case.args, case.kwargs))
    paddle.seed(1)
    results = [x for x in flattened(function(*args, **kwargs)) if is_small(x)]
    roots = [x for x in results if not x.stop_gradient and dtype_of(x) in INEXACT]
    if roots and leaves and tracked == "twice":
        slopes = paddle.grad(roots, leaves, create_graph=True, allow_unused=True)
        roots = [x for x in slopes if x is not None and not x.stop_gradient]
    if roots:
        paddle.autograd.backward(roots)
    for whole, row in margins:
        for part in (slice(MARGIN), slice(-MARGIN, None)):
            if whole.numpy()[part].tobytes() != row[part].tobytes():
                raise SystemError("it wrote outside an input")
    gradients = [x.grad for x in leaves if x.grad is not None]
    return [x.numpy().tobytes() for x in results + gradients]


def fault(name, function, case, dtype, tracked):
    try:
        first, second = (outcome(function, case, dtype, tracked, filler) for filler in (0, 1))
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        if is_own_fault(error):
            return message
        is_clear = isinstance(error, ORDINARY) and name.rpartition(".")[2].rstrip("_") in message
        # Python code may refuse its arguments in Python's own words.
        is_python = not isinstance(function, paddle._core.OpFunction)
        return None if is_clear or (is_python and not isinstance(error, SystemError)) else message
    # These see the whole storage.
    if first != second and not name.endswith(("as_strided", "data_ptr", ".set_")):
        return "it read outside an input, or left a result unwritten"
    return None


def described(case):
    def spelled(spec):
        values = "" if spec.values is None else f"={spec.values.ravel()[:4].tolist()}"
        return f"{spec.dtype or 'T'}{list(spec.shape)}{values}"

    return repr(mapped(spelled, T, (case.args, case.kwargs))).replace("'", "")


def cap_memory():
    (paddle.ones([512, 512]) + 1).numpy()
    pages = int(pathlib.Path("/proc/self/statm").read_text().split()[0])
    limit = pages * os.sysconf("SC_PAGE_SIZE") + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def main(first, end):
    warnings.simplefilter("ignore")
    cap_memory()
    for seed in range(first, end):
        rng = random.Random(seed)
        name, function, case, dtype = (member_call if rng.random() < 0.15 else op_call)(rng)
        tracked = rng.choice([None, "leaf", "inner", "twice"])
        print(seed, name, described(case), dtype, tracked, flush=True)
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_CALL)
        signal.alarm(30 * SECONDS_PER_CALL)  # A deadlock takes no CPU time.
        if found := fault(name, function, case, dtype, tracked):
            print("!", found.replace("\n", " ")[:300], flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

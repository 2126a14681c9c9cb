"""Makes objects of the whole API and misuses them. `python bad_programs.py FIRST END` runs a short
program for each seed, and prints as bad_calls.py does. For one seed it prints every call.
"""

import contextlib
import faulthandler
import functools
import gc
import inspect
import os
import pathlib
import random
import re
import runpy
import signal
import sys
import tempfile
import warnings

import numpy as np
from bad_calls import ALL, T, anything, cap_memory, changed, is_small, paddle
from trial import draw, is_own_fault, mapped, stored

TESTS = pathlib.Path(__file__).resolve().parents[1]
#: Functions, classes and parameters that reach outside the process.
LEFT_OUT = re.compile(r"download|import|run_check|_compat|proxy|plugin|Wandb|VisualDL|num_workers")
REFERENCE = runpy.run_path(str(TESTS.parent / "scripts" / "reference.py"))
MODULES = [path for paths in REFERENCE["PAGES"].values() for path in paths] + ["base.core", "_core"]
API = {
    path: [
        value
        for name, value in REFERENCE["_members"](REFERENCE["_resolve"](path))
        if callable(value) and not LEFT_OUT.search(name)
        if not re.search("distributed|datasets|models", str(getattr(value, "__module__", "")))
    ]
    for path in MODULES
    if not re.search("distributed|datasets|models|Tensor", path)
}
CLASSES = {v.__name__: v for values in API.values() for v in values if inspect.isclass(v)}
SPECIAL = "call enter exit iter next len getitem setitem delitem repr array dlpack init deepcopy"
KNOT, DEEP = [], functools.reduce(lambda inner, _: [inner], range(50_000), [1])
KNOT.append(KNOT)


def stay_inside(event, args):
    """A second guard, for whatever LEFT_OUT has missed."""
    changes = event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod", "os.truncate")
    if event == "open" and isinstance(args[0], int):
        raise PermissionError("the fuzzer's numbers are not files")
    if re.match(r"socket|subprocess|urllib|os\.(fork|exec|system|posix_spawn|kill)", event) or (
        (changes or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)))
        and not os.path.realpath(os.fsdecode(args[0])).startswith(os.getcwd())
    ):
        raise PermissionError(f"internal error of the fuzzer, which reached {event}")


@functools.cache
def words_of(module):
    """Its short strings, among which are the values of its options."""
    with contextlib.suppress(TypeError, OSError):
        return [*re.findall(r'"(\w{1,20})"', inspect.getsource(sys.modules.get(module))), "x"]
    return ["x", "cpu", "float32"]


class Meddler:
    """Stands for a hook or a number, and misuses something else while it is asked."""

    def __init__(self, program):
        self.program, self.turns = program, 3

    def __call__(self, *args, **kwargs):
        self.turns -= 1
        for _ in range(2 * (self.turns > 0)):
            self.program.use(self.program.rng.choice([*args, *self.program.objects[-4:]]))
        gc.collect(0)
        return self.program.rng.choice([*args * 4, None, self.program.tensor()])

    __index__ = __len__ = lambda self: (self(), self.program.size)[1]


class Program:
    def __init__(self, rng, attempt):
        self.rng, self.attempt, self.size, self.objects = rng, attempt, rng.choice([2, 3]), []
        self.layer = paddle.nn.Linear(self.size, self.size)
        self.objects += [self.layer, self.layer.weight, self.tensor(), self.tensor()]

    def tensor(self, spec=None):
        rng = self.rng
        spec = spec or T(*[self.size] * rng.choice([0, 1, 2, 2, 2, 3, 3, 4, 4, 5]), low=0, high=2)
        dtype = spec.dtype or rng.choice(["float32"] * 8 + ["int64", rng.choice(ALL)])
        x = paddle.to_tensor(stored(draw(spec, dtype, np.random.default_rng(0)), dtype))
        return x.requires_grad_().clone() if "float" in dtype and rng.random() < 0.5 else x

    def fitting(self, hint, words, depth):
        """Something that a parameter with this name and annotation may well take."""
        rng, makers = self.rng, []
        for pattern, make in {
            r"Tensor|^(x|y|input|img|label|value)\b": lambda: self.earlier(paddle.Tensor),
            r"Tensor|Any|object|ndarray|^img": self.tensor,
            r"Sparse": lambda: (x := self.tensor()).to_sparse_coo(x.ndim),
            r"ndarray|^img": lambda: self.tensor().numpy(),
            r"int|Size|Shape": lambda: rng.choice([self.size] * 3 + [0, 1]),
            r"float": lambda: rng.choice([0.1, 0.5, 1.0]),
            r"bool": lambda: rng.random() < 0.5,
            r"str|Path|File|dtype|Mode|Format": lambda: rng.choice([*words, "float32"]),
            r"Callable|Hook|^(hook|func)": lambda: rng.choice([Meddler(self), self.layer]),
            r"Layer": lambda: self.earlier(paddle.nn.Layer),
            r"^param|Parameter": lambda: self.earlier(paddle.nn.Layer).parameters(),
            r"dict|Mapping": lambda: self.earlier(dict),
            r"Config": lambda: paddle.inference.Config("network.json", "network.pdiparams"),
            r"Any|object|: $": lambda: rng.choice(self.objects),
        }.items():
            makers += [make] * bool(re.search(pattern, hint))
        for name in sorted({*re.findall(r"[A-Z]\w+", hint)} & {*CLASSES} - {"Tensor", "Config"}):
            kind = rng.choice([v for v in CLASSES.values() if issubclass(v, CLASSES[name])])
            makers += [lambda kind=kind: self.call(kind, depth + 1)] * 3 * (depth < 2)
        make = rng.choice(makers or [self.tensor, lambda: self.size])
        is_list = re.search("Sequence|Iterable|list|tuple|Shape", hint) and rng.random() < 0.7
        return [make() for _ in range(rng.choice([1, 2, 2, 3]))] if is_list else make()

    def earlier(self, kind):
        return self.rng.choice([x for x in self.objects if isinstance(x, kind)] or [{}])

    def unfitting(self, value):
        rng, kind = self.rng, self.rng.choice(list(CLASSES.values()))
        with contextlib.suppress(Exception):
            vast = paddle.ones([1]).expand(rng.choice([[2**20, 2**20], [2**40, 0], [0, 2**31, 2]]))
            odd = [KNOT, DEEP, "\ud800", "a\0b", range(10**5), vast, Meddler(self), *self.objects]
            if rng.random() < 0.4:
                return rng.choice(odd) if rng.random() < 0.8 else kind.__new__(kind)
        spec = T(*value.shape) if is_small(value) and min([0, *value.shape]) == 0 else value
        return mapped(self.tensor, T, changed(rng, spec) if spec is not None else anything(rng))

    def call(self, function, depth=0):
        rng, args, kwargs = self.rng, [], {}
        parameters = [inspect.Parameter("x", 0)] * rng.randrange(3)
        with contextlib.suppress(Exception):
            own = function.forward if isinstance(function, paddle.nn.Layer) else function
            parameters = inspect.signature(own).parameters.values()
        hints = re.findall(r"(\w+: [^,)]*)", str(getattr(function, "__doc__", "")).split("\n")[0])
        if "nanobind" in str(type(function)):  # Only its docstring says what it takes.
            parameters = [inspect.Parameter("arg", 0, annotation=hint) for hint in hints]
        words, wrong = words_of(getattr(function, "__module__", None)), rng.choice([0, 0.1, 0.4])
        for p in parameters:
            is_optional = p.default is not p.empty and rng.random() < 0.8 - wrong
            if is_optional or p.kind == p.VAR_KEYWORD or LEFT_OUT.search(p.name):
                continue
            value = None
            with contextlib.suppress(Exception):
                hint = f"{p.name}: {'' if p.annotation is p.empty else p.annotation}"
                value = self.fitting(hint, words, depth)
                value = self.unfitting(value) if rng.random() < wrong else value
            if p.kind == p.KEYWORD_ONLY or (p.kind == 1 and p.default is not p.empty):
                kwargs[p.name] = value
            else:
                args.append(value)
        result = self.attempt(function, *args, **kwargs)
        for item in result[:3] if type(result) in (list, tuple) else [result]:
            if is_small(item) or isinstance(item, dict) or "proa" in str(type(item)):
                self.objects.append(item)
        return result

    def use(self, target):
        """Calls it or a method, or reads or sets a property."""
        names = [n for n in dir(target) if n[0] != "_" or n.strip("_") in SPECIAL.split()]
        names = [n for n in names if not LEFT_OUT.search(n) and "proa" in str(type(target))]
        own = [n for n in names if n not in paddle._core.functions and not hasattr(self.layer, n)]
        name = self.rng.choice(self.rng.choice([names, own, own]) or ["__repr__"])
        if is_small(target) and self.rng.random() < 0.3:
            name = self.rng.choice(["backward", "register_hook", "data", "grad", "resize_"])
        member = self.attempt(getattr, target, name)
        if callable(target) and self.rng.random() < 0.4:
            return self.call(target)
        if callable(member) and not inspect.isclass(member):
            return self.call(member)
        with contextlib.suppress(Exception):
            self.attempt(setattr, target, name, self.unfitting(member))

    def run(self):
        rng = self.rng
        if rng.random() < 0.1:
            paddle.enable_static()
            self.objects.append(paddle.static.data("x", [None, self.size]))
        family = API[rng.choice([path for path in API for _ in API[path][:30]])]
        for _ in range(8):
            function, known = rng.choice(family), len(self.objects)
            if inspect.isclass(function) and rng.random() < 0.1:
                self.objects.append(self.attempt(function.__new__, function))
            else:
                self.call(function)
            for _ in range(8 if len(self.objects) > known else 1):
                self.use(rng.choice(self.objects[known:] * 9 + self.objects[-4:]))


def brief(x, depth=0):
    if type(x) in (list, tuple):
        return f"[{', '.join(brief(item, depth + 1) for item in x[:6] if depth < 3)}]"
    if issubclass(type(x), paddle._core.Tensor) and hasattr(type(x), "inplace_version"):
        return f"{type(x).__name__}:{x.dtype.name.lower()}{list(x.shape)}"
    is_plain = x is None or type(x) in (bool, int, float, str, range)
    return ascii(x) if is_plain else getattr(x, "__qualname__", "") if callable(x) else str(type(x))


def in_child(seed, work, log):
    def attempt(function, /, *args, **kwargs):
        with contextlib.suppress(Exception):
            named = [f"{key}={brief(value)}" for key, value in kwargs.items()]
            print(seed, brief(function) or type(function), *map(brief, args), *named, file=log)
        try:
            signal.setitimer(signal.ITIMER_PROF, 5)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.5)  # Ctrl-C, after which it must end.
            return function(*args, **kwargs)
        except (Exception, KeyboardInterrupt) as error:
            said = f"{type(error).__name__}: {error}"
            # Paddle has SystemError for a second backward. Only a vast size may use up the memory.
            is_bad = isinstance(error, SystemError) and "retain_graph=True" not in said
            is_vast = re.search(r"\d{7}|e\+|inf", pathlib.Path(log.name).read_text())
            if is_own_fault(error) or is_bad or (isinstance(error, MemoryError) and not is_vast):
                print("!", ascii(said[:300]), file=log)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.alarm(120)  # A deadlock takes no CPU time.
    sys.stdout = sys.stderr = open("output", "w")  # noqa: SIM115
    faulthandler.enable(log)
    sys.addaudithook(stay_inside)
    work(random.Random(seed), attempt)


def main(work):
    """Runs `work(rng, attempt)` for each seed, in a new process and folder."""
    first, end = map(int, sys.argv[1:])
    sys.dont_write_bytecode = True
    warnings.simplefilter("ignore")
    paddle.linalg.inv(paddle.eye(40))  # SciPy needs more address space than the cap leaves.
    cap_memory()
    gc.freeze()
    for seed in range(first, end):
        with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w", 1) as log:
            if os.fork() == 0:
                os.chdir(folder)
                try:
                    in_child(seed, work, log)
                except BaseException as error:
                    print("?", ascii(error)[:200], file=log)
                os._exit(0)
            status, lines = os.wait()[1], pathlib.Path(log.name).read_text().splitlines()
        calls = [line for line in lines if line.startswith(f"{seed} ")]
        print(f"{seed} made {len(calls)} calls")
        for line, after in zip(lines, [*lines[1:], ""], strict=False):
            if end == first + 1 or "!" in (line[:1], after[:1]) or line[:1] == "?":
                print(line)
        if status:
            print(
                *calls[-1:],
                f"! {signal.strsignal(status & 127) if status & 127 else 'Exit'}",
                sep="\n",
            )
        sys.stdout.flush()


def run_program(rng, attempt):
    for name in ("network.json", "network.pdiparams"):
        pathlib.Path(name).write_bytes((TESTS / "models" / name).read_bytes())
    Program(rng, attempt).run()


if __name__ == "__main__":
    main(run_program)

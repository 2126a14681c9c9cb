"""Draws calls that a user might make: a case of a row, with a change or two. Needs no Paddle."""

import collections
import dataclasses
import functools
import inspect
import random
import re

import numpy as np
from composed_rows import CHOICES, COMPOSED, ONLY_FLOATS
from harness import ALL, INEXACT, WIDE_FLOATS, T, paddle
from test_op_table import FAMILIES
from trial import LAYOUTS, Input, draw, mapped, resolve, stored

#: model_zoo.py calls the saved ops, which Paddle takes only by position and in exact types.
ROWS = [
    (family, row)
    for family, rows in {**FAMILIES, **COMPOSED}.items()
    for row in rows
    if not row.name.startswith("_C_ops.") or (row.call and family in ("indexing", "views"))
]
UNDRAWN = re.compile(
    "name|device|place|pin_memory|requires_grad|out|param_attr|generator|parameters|verbose|other"
)
AXIS = re.compile(r"(\w+_)?(axis|axes|dims?)\d?")
#: A value of each ops::ParameterKind, for a parameter whose default is None.
SAMPLES = {3: 1.0, 5: 2, 6: [2], 8: False, 9: 1, 10: [1], 11: 0.5, 12: 1.0}


@dataclasses.dataclass
class Call:
    seed: str
    row: int
    case: int
    #: The function's path. A row's own `call` goes before it.
    name: str
    args: list
    kwargs: dict
    dtype: str
    tracked: bool
    #: What sets it apart from its case.
    changes: list

    @property
    def is_twin(self):
        return self.name.endswith("_") and not self.name.endswith("__")

    @functools.cached_property
    def key(self):
        return f"{self.seed} {self.case} {self}"

    def __str__(self):
        def spelled(item):
            dtype = "bfloat16" if item.data.dtype == "uint16" else item.data.dtype
            return f"{dtype}{list(item.data.shape)}".replace(" ", "")

        args, kwargs = mapped(spelled, Input, (self.args, self.kwargs))
        words = ", ".join([*map(repr, args), *(f"{k}={v!r}" for k, v in kwargs.items())])
        words = re.sub(r" at 0x\w+|'(?=\w+\[)|(?<=\])'", "", words)
        return f"{self.name}({words}) {{{' '.join(self.changes)}}}"


Parameter = collections.namedtuple("Parameter", "keywords kind default")


@functools.cache
def parameters(number):
    row = ROWS[number][1]
    function = resolve(row.name)
    if row.call and not inspect.isclass(function):
        return []
    if isinstance(function, paddle._core.OpFunction):
        described = max(function.describe(), key=len)
        return [Parameter(p[0], p[1], (*p[4], None)[0]) for p in described]
    named = inspect.signature(function).parameters.values()
    return [
        Parameter([p.name], None, None if p.default is p.empty else p.default)
        for p in named
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def positional(number):
    """The parameters' names. A row's own `call` takes the settings by keyword."""
    return [] if ROWS[number][1].call else [p.keywords[0] for p in parameters(number)]


@functools.cache
def values_in(family):
    """What the family's cases give for each parameter."""
    found = collections.defaultdict(list)
    for number, (own, row) in enumerate(ROWS):
        for case in row.cases if own == family else ():
            given = dict(zip(positional(number), case.args, strict=False)) | case.kwargs
            for name, value in given.items():
                found[name].append(value)
    return found


class Draft:
    """A call in the making. Each change returns a word for what it did, or None."""

    def __init__(self, number, seed):
        self.seed, self.rng, self.number = seed, random.Random(seed), number
        self.family, row = ROWS[number]
        self.case = self.rng.randrange(len(row.cases))
        case = row.cases[self.case]
        self.row, self.name, self.layouts = row.adjusted(case), row.name, ["plain"]
        self.dtype, self.tensors = self.row.dtypes[0], []
        self.dtypes = WIDE_FLOATS if self.family in ONLY_FLOATS else ALL
        self.given = self.own(dict(enumerate(case.args)) | case.kwargs)
        self.names = dict(enumerate(positional(number)))

    def own(self, tree):
        def copied(spec):
            if isinstance(spec, np.ndarray):
                spec = T.of(spec, str(spec.dtype), grad=False)
            self.tensors.append(T.of(0))
            vars(self.tensors[-1]).update(vars(spec))
            return self.tensors[-1]

        return mapped(copied, (T, np.ndarray), tree)

    def some(self):
        return self.tensors if self.rng.random() < 0.6 else [self.rng.choice(self.tensors)]

    def reshape(self, tensors, shape_of):
        for x in tensors:
            x.shape = tuple(shape_of(x.shape))
            if x.values is not None:
                x.values = np.resize(x.values, x.shape)

    def resize(self, sizes=(1, 1, 2, 3, 5, 8, 17)):
        old = self.rng.choice([n for x in self.tensors for n in x.shape] or [None])
        new = self.rng.choice(sizes)
        self.reshape(self.tensors, lambda shape: [new if n == old else n for n in shape])
        return "size"

    def empty(self):
        self.resize([0])

    def rank(self):
        more = self.rng.choice([(1,), (2,), (3,), (2, 1), (2, 1, 2), (1, 2, 1, 2)])
        ways = [lambda s: (more + s)[-6:], lambda s: (s + more)[:6], lambda s: s[1:], lambda s: ()]
        self.reshape(self.some(), self.rng.choices(ways, [3, 1, 2, 1])[0])
        return "rank"

    def broadcast(self):
        x = self.rng.choice(self.tensors)
        self.reshape([x], lambda shape: [self.rng.choice([n, 1]) for n in shape])
        return "broadcast"

    def retype(self):
        self.dtype = self.rng.choice(WIDE_FLOATS + self.dtypes)
        return "dtype"

    def widen_default(self):
        self.dtype = self.rng.choice([self.dtype, "float64", "int64"][: 2 + (self.dtypes is ALL)])
        return "default"

    def mix(self):
        x = self.rng.choice(self.tensors)
        near = ("float32", "float64") if x.dtype in (None, *INEXACT) else ("int32", "int64")
        x.dtype = self.rng.choice(self.rng.choice([self.dtypes, near]))
        return "mixed"

    def reindex(self):
        dtype = self.rng.choice(["int32", "int64"])
        for x in self.tensors:
            x.dtype = dtype if x.dtype in ("int32", "int64") else x.dtype

    def revalue(self):
        way = self.rng.choice(["ties", "ties", "negative", "nonfinite"])
        data = np.random.default_rng(self.rng.getrandbits(32))
        for x in self.some():
            values = np.asarray(draw(x, x.dtype or self.dtype, data))
            chosen = data.random(x.shape) < 0.3
            if way == "ties" and values.dtype.kind in "fc":
                x.values = np.asarray(np.round(values * 2) / 2 + 0.0)
            elif way == "negative" and values.dtype.kind != "b":
                x.values = np.where(chosen, -values, values)
            elif way == "nonfinite" and (x.dtype or self.dtype) in INEXACT:
                x.values = np.where(chosen, data.choice([np.nan, np.inf, -np.inf], x.shape), values)
        return way

    def lay_out(self):
        self.layouts = LAYOUTS[1:]
        return "layout"

    def like(self, value):
        pick = self.rng.choice
        if isinstance(value, bool):
            return not value
        if isinstance(value, int):
            return pick([0, 1, 2, 3, -1, value + 1, value + 1, value - 1, -value])
        if isinstance(value, float):
            return pick([0.0, 0.25, 0.5, 1.0, 1.5, 2, 3.0, -0.5, value / 2])
        if isinstance(value, slice):
            return slice(*(pick([None, None, -7, -2, -1, 1, 2, 7]) for _ in range(3)))
        if isinstance(value, (list, tuple)) and value:
            at = self.rng.randrange(len(value))
            return type(value)([*value[:at], self.like(value[at]), *value[at + 1 :]])
        return value

    def argument(self):
        by_name = {self.names.get(key, key): key for key in self.given}
        known = {p.keywords[0]: p for p in parameters(self.number)}
        known = {k: p for k, p in known.items() if not by_name.keys() & set(p.keywords[1:])}
        names = [
            name
            for name in {**known, **by_name}
            if not UNDRAWN.fullmatch(str(name))
            and not isinstance(self.given.get(by_name.get(name)), T)
        ]
        if not names:
            return None
        name, pick = self.rng.choice(names), self.rng.choice
        key, parameter = by_name.get(name, name), known.get(name, Parameter([], None, None))
        value = self.given.get(key, parameter.default)
        value = SAMPLES.get(parameter.kind) if value is None else value
        if AXIS.fullmatch(str(name)) and name not in CHOICES:
            rank = max([len(x.shape) for x in self.tensors[:1]] + [1])
            axes = [axis - pick([0, rank]) for axis in self.rng.sample(range(rank), rank)]
            is_list = isinstance(value, (list, tuple)) or parameter.kind == 10
            value = axes[: self.rng.randint(0, rank)] if is_list and pick([0, 1, 1]) else axes[0]
        elif name in CHOICES and not isinstance(value, T):
            value = pick(CHOICES[name])
        elif isinstance(value, str | None) or pick([0, 0, 0, 1]):
            value = self.own(pick(values_in(self.family).get(name) or [value]))
        else:
            value = self.like(value)
        self.given[key] = value
        return f"{name}="

    def restate(self):
        """The same value in another type: a tensor for a number, a number for a tensor."""
        key, pick = self.rng.choice(list(self.given)), self.rng.choice
        value, name = self.given[key], self.names.get(key, key)

        def tensor(numbers):
            is_whole = np.asarray(numbers).dtype.kind == "i"
            return T.of(numbers, pick(["int64", "int32"]) if is_whole else "float32", grad=False)

        if isinstance(value, T) and key != 0:
            self.given[key] = pick([2, 0.5, -1, True])
            return f"{name}:number"
        if type(value) in (int, float):
            ways = [tensor(value), tensor([value]), np.asarray(value)[()], [value]]
        elif isinstance(value, (list, tuple)) and {type(item) for item in value} in (
            {int},
            {float},
        ):
            ways = [tuple(value), tensor(value), [tensor(value[0]), *value[1:]], value[0]]
        else:
            return None
        self.given[key] = self.own(value := pick(ways))
        return f"{name}:{type(value).__name__}"

    def respell(self):
        if self.row.call or not self.names:
            return None
        short, ways = self.name.rpartition(".")[2], ["keywords"]
        # Overloads give one position several names.
        if len(getattr(resolve(self.name), "describe", tuple)()) > 1:
            ways = ["plain"]
        ways += ["twin"] * 2 * (self.name + "_" in paddle._core.functions)
        is_method = self.name == short and hasattr(paddle.Tensor, short)
        is_method &= isinstance(self.given.get(0), T)
        ways += ["method"] * is_method
        ways += ["out"] * any(p.keywords[0] == "out" for p in parameters(self.number))
        match way := self.rng.choice(ways):
            case "twin":
                self.name = f"Tensor.{short}_" if is_method else f"{self.name}_"
            case "method":
                self.name = f"Tensor.{short}"
            case "out":
                self.given["out"] = T(1, grad=False)
            case "keywords" if max(k for k in [0, *self.given] if type(k) is int) in self.names:
                spelled = [self.rng.choice(p.keywords) for p in parameters(self.number)]
                self.given = {spelled[k] if type(k) is int else k: v for k, v in self.given.items()}
        return way

    def finished(self, changes):
        data, tracked = np.random.default_rng(self.rng.getrandbits(32)), self.rng.random() < 0.6
        is_written = self.row.updates or self.name.endswith("_")

        def make(x):
            dtype, layout = x.dtype or self.dtype, self.rng.choice(self.layouts)
            with np.errstate(all="ignore"):
                array = stored(draw(x, dtype, data), dtype)
            if layout == "broadcast" and (is_written or x.values is not None or not array.ndim):
                layout = "strided"
            elif layout == "broadcast":
                array[1:] = array[:1]
            facts = {"empty": not array.size, "0-d": not array.ndim}
            facts["nonfinite"] = not np.isfinite(array if x.values is None else x.values).all()
            changes.extend(fact for fact, holds in facts.items() if holds)
            return Input(array, layout, x.grad and dtype in INEXACT)

        given = mapped(make, T, self.given)
        args = [given.pop(key) for key in list(given) if isinstance(key, int)]
        where = self.seed, self.number, self.case, self.name
        return Call(*where, args, given, self.dtype, tracked, sorted({*changes} - {None}))


#: Each change, and how often it is made.
OF_TENSORS = {
    Draft.resize: 3,
    Draft.empty: 1,
    Draft.rank: 3,
    Draft.broadcast: 1,
    Draft.retype: 5,
    Draft.mix: 2,
    Draft.revalue: 3,
    Draft.lay_out: 1,
}
OF_ARGUMENTS = {Draft.argument: 10, Draft.restate: 3}


def random_call(number, seed):
    """The same call for the same row and seed, whatever other rows there are."""
    namesakes = sum(row.name == ROWS[number][1].name for _, row in ROWS[:number])
    draft = Draft(number, f"{seed} {ROWS[number][1].name} {namesakes}")
    weights = (OF_TENSORS if draft.tensors else {}) | (OF_ARGUMENTS if draft.given else {})
    weights = weights or {Draft.argument: 1}
    chosen = draft.rng.choices(list(weights), weights.values(), k=draft.rng.choice([1, 1, 2, 2, 3]))
    chosen = [Draft.reindex] * (draft.rng.random() < 0.5) + chosen
    chosen += [Draft.widen_default] * (draft.rng.random() < 0.12)
    chosen += [Draft.respell] * (draft.rng.random() < 0.25)
    return draft.finished([change(draft) for change in chosen])

"""What a report says, as sections of sentences and tables, for the terminal and the page alike."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from proa._report.inputs import Input


class Number(NamedTuple):
    value: float
    text: str


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[str | Number]]


@dataclass
class Section:
    title: str
    parts: list[str | Table] = field(default_factory=list)
    listing: list[str] = field(default_factory=list)
    steps: list[Any] = field(default_factory=list)
    """Those of a plan, which the page draws."""
    is_summary: bool = False


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3f} ms" if seconds >= 1e-4 else f"{seconds * 1e6:.1f} us"


def op_names(labels: list[str]) -> list[str]:
    return [label.partition(" ")[0] for label in labels]


def _size(count: float) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e5 else f"{count / 1e3:.1f} kB"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _whole(count: int) -> Number:
    return Number(count, str(count))


def _ratio(part: float, whole: float, pattern: str) -> Number:
    return Number(part / whole, format(part / whole, pattern)) if part and whole else Number(0, "")


def ports(model: Any, given: Sequence[Input] = (), output_shapes: Sequence[Any] = ()) -> Section:
    rows: list[list[str | Number]] = [
        [role, port.name, port.dtype, str(port.shape).replace("-1", "?").replace("None", "any")]
        for role, listed in (("input", model.inputs), ("output", model.outputs))
        for port in listed
    ]
    columns = ["role", "name", "dtype", "declared"]
    if output_shapes:
        shapes = [f"{list(item.tensor.shape)}{' (picked)' * item.picked}" for item in given]
        columns.append("in this run")
        for row, shape in zip(rows, [*shapes, *map(str, output_shapes)], strict=True):
            row.append(shape)
    parts: list[str | Table] = [f"Read from {model.file}", Table(columns, rows)]
    if any(item.picked for item in given):
        parts.append("The free sizes were picked. Give others with --shape.")
    return Section("Inputs and outputs", parts)


def ops(model: Any) -> Section:
    counts = Counter(op_names(model.ops)).most_common()
    table = Table(["count", "op"], [[_whole(count), name] for name, count in counts])
    return Section(
        "Ops", [f"{_counted(len(model.ops), 'op')} of {_counted(len(counts), 'kind')}", table]
    )


def program(model: Any) -> Section:
    return Section("Program", listing=model.program.rstrip("\n").split("\n"))


def _totals(model: Any, run: Any) -> str:
    kernels = sum(step.is_kernel for plan in run.plans for step in plan.steps)
    arena = max((plan.arena_bytes for plan in run.plans), default=0)
    return (
        f"{_counted(len(model.ops), 'op')} became {_counted(kernels, 'kernel')} in "
        f"{_counted(len(run.plans), 'plan')}. The arena takes {_size(arena)} at these sizes, "
        f"and the weights {_size(model.weight_bytes)}."
    )


def _plan_section(number: int, plan: Any, table: Table, with_symbols: bool) -> Section:
    runs = f", run {plan.runs} times" * (plan.runs > 1)
    parts: list[str | Table] = [
        f"{_counted(len(plan.steps), 'step')} for {_counted(plan.instructions, 'instruction')}"
        f"{runs}, in an arena of {_size(plan.arena_bytes)}"
    ]
    if with_symbols:
        symbols = [[name, _whole(value), meaning] for name, meaning, value in plan.symbols]
        shapes = [["generate_shape", sizes, op] for op, sizes in plan.generated_shapes]
        parts.append(Table(["symbol", "value", "meaning"], symbols))
        parts.append(Table(["node", "sizes", "in place of the ops up to"], shapes))
    return Section(f"Plan {number}", [*parts, table], steps=plan.steps)


def plans(model: Any, run: Any) -> list[Section]:
    sections = []
    for number, plan in enumerate(run.plans, 1):
        rows = [
            [_whole(index), step.kind, step.shapes, " ".join(op_names(step.ops))]
            for index, step in enumerate(plan.steps)
        ]
        sections.append(
            _plan_section(number, plan, Table(["#", "step", "shapes", "ops"], rows), True)
        )
    return [*sections, Section("In all", [_totals(model, run)], is_summary=True)]


_FIGURES = ["us", "of all", "GFLOP/s", "GB/s", "of limit"]


def _figures(steps: list[Any], all_seconds: float) -> list[Number]:
    seconds, flops, moved, limit = (
        sum(getattr(step, name) for step in steps)
        for name in ("seconds", "flops", "bytes", "limit")
    )
    return [
        Number(seconds, f"{seconds * 1e6:.1f}"),
        _ratio(seconds, all_seconds, ".1%"),
        _ratio(flops / 1e9, seconds, ".0f"),
        _ratio(moved / 1e9, seconds, ".0f"),
        _ratio(limit, seconds, ".0%"),
    ]


def _bound(step: Any) -> str:
    by_winograd = step.bound == "FMA" and step.least_flops < step.flops
    return "FMA/4" if by_winograd else step.bound if step.limit else ""


def _machine(machine: Any) -> Section:
    levels = ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in machine.levels)
    return Section(
        "Limits",
        [
            f"Measured for {machine.target} on {_counted(machine.threads, 'thread')}: "
            f"FMA {machine.flops_per_second / 1e9:.0f} GFLOP/s; {levels} GB/s.",
            "A kernel's limit is its arithmetic at that peak, or its bytes at the rate of the "
            "level that they fit, whichever takes longer.",
            "GFLOP/s counts a direct convolution, less its padding. Where Winograd's algorithm "
            "applies, the limit counts a quarter of that (FMA/4).",
        ],
        is_summary=True,
    )


def timings(model: Any, run: Any) -> list[Section]:
    steps = [step for plan in run.plans for step in plan.steps]
    in_kernels, limit = sum(step.seconds for step in steps), sum(step.limit for step in steps)
    sections = []
    for number, plan in enumerate(run.plans, 1):
        rows = [
            [
                _whole(index),
                step.kind,
                *_figures([step], in_kernels),
                _bound(step),
                step.sizes,
                " ".join(op_names(step.ops)),
            ]
            for index, step in enumerate(plan.steps)
        ]
        table = Table(["#", "step", *_FIGURES, "bound", "shapes", "ops"], rows)
        sections.append(_plan_section(number, plan, table, False))

    by_kind = defaultdict(list)
    for step in steps:
        by_kind[step.kind].append(step)
    kinds = sorted(by_kind.items(), key=lambda item: -sum(step.seconds for step in item[1]))
    rows = [[_whole(len(group)), kind, *_figures(group, in_kernels)] for kind, group in kinds]
    best = min(run.seconds)
    whole: list[str | Table] = [
        _totals(model, run),
        f"The first run, which plans and compiles, took {duration(run.first_seconds)}.",
        f"The steps' best times add up to {duration(in_kernels)}, and their limits to "
        f"{duration(limit)}.",
        f"A whole run takes {duration(best)} at best, {limit / best:.0%} of the limit; the median "
        f"of {len(run.seconds)} is {duration(statistics.median(run.seconds))}.",
    ]
    return [
        *sections,
        _machine(run.machine),
        Section("By kind", [Table(["count", "step", *_FIGURES], rows)], is_summary=True),
        Section("In all", whole, is_summary=True),
    ]

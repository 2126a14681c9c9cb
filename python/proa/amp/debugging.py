"""Finds the ops that overflow, and counts the ops that run in each dtype."""

from __future__ import annotations

import collections
import contextlib
import csv
import dataclasses
import enum
import functools
import random
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import proa
from proa import _core
from proa._core import Tensor
from proa.amp.amp_lists import paddle_name
from proa.autograd import engine
from proa.framework.random import Generator
from proa.framework.settings import capturing, casting

_DTYPES = {proa.float16: "fp16", proa.bfloat16: "bf16", proa.float32: "fp32", proa.float64: "fp64"}
_checker: TensorCheckerConfig | None = None
_calls: collections.defaultdict[str, collections.Counter[Any]] | None = None


class DebugMode(enum.Enum):
    """What is reported: NaNs and infinities, also what float16 cannot hold, or every tensor."""

    CHECK_NAN_INF_AND_ABORT = 0
    CHECK_NAN_INF = 1
    CHECK_ALL_FOR_OVERFLOW = 2
    CHECK_ALL = 3


@dataclasses.dataclass
class TensorCheckerConfig:
    """Which ops the checker looks at, and where it reports: in `output_dir`, or on stdout.

    `debug_step` is a range of calls of `enable_tensor_checker`. An enabled config seeds proa, NumPy
    and Python anew, so that two runs can be compared.
    """

    enable: bool
    debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
    output_dir: str | None = None
    checked_op_list: Sequence[str] | None = None
    skipped_op_list: Sequence[str] | None = None
    debug_step: Sequence[int] | None = None
    #: A hint: an error always has its whole traceback.
    stack_height_limit: int = 1
    current_step_id: ClassVar[int] = 0

    def __post_init__(self) -> None:
        self.debug_mode = DebugMode(self.debug_mode)
        for name in "checked_op_list", "skipped_op_list", "debug_step":
            if not isinstance(given := getattr(self, name), list | tuple | None):
                raise ValueError(f"TensorCheckerConfig: {name} must be a list, got {given!r}")
        if (steps := self.debug_step) is not None and (len(steps) != 2 or steps[0] >= steps[1]):
            raise AssertionError(f"TensorCheckerConfig: debug_step must be a range, got {steps}")
        if self.enable:
            seed = Generator().initial_seed()
            for set_seed in proa.seed, np.random.seed, random.seed:
                set_seed(seed if 0 <= seed < 2**32 else 123)


@proa.no_grad()
@casting(None)
def _check(
    tensor: Tensor, op: str, name: str, mode: DebugMode, folder: str | None = None
) -> tuple[Tensor, Tensor]:
    if tensor.dtype not in _DTYPES:
        raise TypeError(f"check_numerics: tensor must hold floats, got {tensor.dtype}")
    x = tensor.astype("float64")
    counts = proa.stack([x.isnan().sum(), x.isinf().sum(), (x == 0).sum()])
    numbers = x[~x.isnan()]
    ends = [numbers.max(), numbers.min()] if numbers.size else [x.mean()] * 2
    values = proa.stack([*ends, x.mean()])
    (nans, infinities, zeros), (most, least, mean) = counts.tolist(), values.tolist()
    is_bad = nans + infinities > 0
    is_large = mode is DebugMode.CHECK_ALL_FOR_OVERFLOW and max(most, -least) > 65504
    where = f"[device={_core.device_of(x).name}, op={op}, tensor={name}, "
    where += f"dtype={_DTYPES[tensor.dtype]}]"
    faults = f"num_nan={nans}, num_inf={infinities}, " * is_bad
    line = f"[PRECISION] {'[ERROR] ' * is_bad}in {where}, numel={x.size}, {faults}"
    line += f"num_zero={zeros}, max={most:e}, min={least:e}, mean={mean:e}"
    if is_bad or is_large or mode is DebugMode.CHECK_ALL:
        if folder is None:
            print(line)
        else:
            Path(folder).mkdir(parents=True, exist_ok=True)
            with Path(folder, "worker_0.log").open("a") as log:
                print(line, file=log)
    if is_bad and mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
        raise RuntimeError(f"There are NAN or INF ({faults}num_zero={zeros}) in {where}")
    return counts, values.astype("float32")


def check_numerics(
    tensor: Tensor,
    op_type: str,
    var_name: str,
    debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT,
) -> tuple[Tensor, Tensor]:
    """Reports on one tensor. Returns its counts of NaN, inf and 0, and its max, min and mean."""
    return _check(tensor, op_type, var_name, debug_mode)


@capturing(None)
def _watch(op: str, is_backward: bool, results: list[Tensor]) -> None:
    """The runtime calls it after each op, while the checker or the statistics are on."""
    if _calls is not None and results and not is_backward:
        _calls[paddle_name(op)][_DTYPES.get(results[0].dtype)] += 1
    if _checker is None:
        return
    names = {op, paddle_name(op)}
    names |= {f"{name}_grad" for name in names if is_backward}
    is_chosen = not _checker.checked_op_list or names & set(_checker.checked_op_list)
    if is_chosen and names.isdisjoint(_checker.skipped_op_list or ()):
        for x in (x for x in results if x.dtype in _DTYPES):
            _check(x, op + "_grad" * is_backward, "", _checker.debug_mode, _checker.output_dir)


def _set_watch(checker: TensorCheckerConfig | None, calls: Any) -> None:
    global _checker, _calls
    _checker, _calls = checker, calls
    _core.watch_calls(checker is not None or calls is not None)


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Checks the results of each op and of its gradient, if this step is one of `debug_step`."""
    is_due = checker_config.enable
    if is_due and checker_config.debug_step is not None:
        is_due = TensorCheckerConfig.current_step_id in range(*checker_config.debug_step)
        TensorCheckerConfig.current_step_id += 1
    _set_watch(checker_config if is_due else None, _calls)


def disable_tensor_checker() -> None:
    """Ends the checks that `enable_tensor_checker` began."""
    _set_watch(None, _calls)


def check_layer_numerics(func: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Makes a layer's `forward`, and its gradient, raise at the first NaN or infinity."""
    before: list[bool] = []

    def begin(_: object = None) -> None:
        before.append(_core.checks_numbers())
        engine.after_backward.append(end)
        _core.check_numbers(True)

    def end(_: object = None) -> None:
        if before:
            engine.after_backward.remove(end)
            _core.check_numbers(before.pop())

    @functools.wraps(func)
    def checked(self: Any, *args: Any, **kwargs: Any) -> Tensor:
        if not args or not isinstance(args[0], Tensor):
            raise RuntimeError(f"{type(self).__name__}: the first input must be a tensor")
        first = args[0].requires_grad_().clone()
        begin()
        try:
            result = func(self, first, *args[1:], **kwargs)
        finally:
            end()
        if not result.stop_gradient:
            result.register_hook(begin)
            first.register_hook(end)
        return result

    return checked


def enable_operator_stats_collection() -> None:
    """Starts to count the calls of each op, by the dtype of its result."""
    _set_watch(_checker, collections.defaultdict(collections.Counter))


def disable_operator_stats_collection() -> None:
    """Stops counting, and prints the counts."""
    if (calls := _calls) is None:
        return
    _set_watch(_checker, None)
    rows: list[Any] = [("Op Name", "FP16 Calls", "BF16 Calls", "FP32 Calls", "Other Calls")]
    for op, counts in sorted(calls.items()):
        named = [counts[dtype] for dtype in ("fp16", "bf16", "fp32")]
        rows.append((op, *named, counts.total() - sum(named)))
    print(f"<{' op list ':-^120}>")
    for op, *cells in rows:
        print(f"  {op:<40}" + "".join(f"|  {cell:<17}" for cell in cells))
    print(f"<{f' op count: {len(calls)} ':-^120}>\n")


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[None]:
    """Counts the calls inside it, and then prints the counts."""
    enable_operator_stats_collection()
    try:
        yield
    finally:
        disable_operator_stats_collection()


def _logged(folder: str) -> dict[tuple[str, str, int], dict[str, str]]:
    """The fields of each line, by its op, its tensor, and how many lines before it had those."""
    records = {}
    seen: collections.Counter[tuple[str, str]] = collections.Counter()
    for path in sorted(path for path in Path(folder).iterdir() if "worker_" in path.name):
        for line in re.findall(r"\[PRECISION\].*", path.read_text()):
            fields = dict(re.findall(r"(\w+)=([^,\]]*)", line))
            key = fields["op"], fields["tensor"]
            records[(*key, seen[key])] = fields
            seen[key] += 1
    return records


def compare_accuracy(
    dump_path: str,
    another_dump_path: str,
    output_filename: str,
    loss_scale: float = 1,
    dump_all_tensors: bool = False,
) -> None:
    """Writes the checker's logs of a float32 run and of a mixed one side by side, as a CSV file.

    The first run's gradients are multiplied by `loss_scale`.
    """
    if dump_all_tensors or str(output_filename).endswith(".xlsx"):
        raise NotImplementedError("compare_accuracy: it writes only summaries, and only as CSV")
    columns = "dtype", "numel", "num_nan", "num_inf", "num_zero", "max", "min", "mean"
    full, mixed = _logged(dump_path), _logged(another_dump_path)
    with open(output_filename, "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["op", "tensor", "call", *columns, *(f"another_{c}" for c in columns)])
        for key in full | mixed:
            if key in full and key[0].endswith("_grad"):
                full[key].update({c: str(float(full[key][c]) * loss_scale) for c in columns[-3:]})
            table.writerow(
                [*key, *(run.get(key, {}).get(c) for run in (full, mixed) for c in columns)]
            )

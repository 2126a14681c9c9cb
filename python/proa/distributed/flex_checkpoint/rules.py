"""The language of `aoa_config`, whose statements make a model's tensors from a checkpoint's."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from proa.distributed.flex_checkpoint.pieces import Value
from proa.distributed.flex_checkpoint.sharded_weight import ShardedStateDict

_ITEM = re.compile(r"""(?:[^,"']|"[^"]*"|'[^']*')+""")
_PLACEHOLDER = re.compile(r"\$(?:LAYER_ID_OFFSET|LAYER_ID|EXPERT_ID)")
_FUSIONS = ("fused_qkv", "fused_qkv_old", "fused_ffn")
_SETTINGS = [
    "axis",
    "permute",
    "dtype",
    "src_dtype",
    "dst_dtype",
    "num_heads",
    "num_key_value_groups",
]


def _parse(statement: str) -> tuple[list[str], list[str], dict[str, Any]]:
    left, right = statement.split("->")
    sides: tuple[list[str], list[str]] = ([], [])
    settings: dict[str, Any] = {}
    for names, text in zip(sides, (left, right), strict=True):
        for item in filter(None, map(str.strip, _ITEM.findall(text))):
            name, equals, value = map(str.strip, item.partition("="))
            if name in _FUSIONS:
                settings["fusion"] = name
            elif equals and name not in _SETTINGS:
                raise ValueError(f"there is no setting {name}")
            elif equals:
                settings[name] = ast.literal_eval(value)
            elif array := re.fullmatch(r"(.*)\[(\d+):(\d+)\]", name):
                names += [f"{array[1]}_{i}" for i in range(int(array[2]), int(array[3]))]
            else:
                names.append(name)
    return *sides, settings


def _numbers(name: str, marks: re.Pattern[str], keys: Iterable[str]) -> list[tuple[int, ...]]:
    """What stands for the marks of `name` in each key that it matches."""
    pattern = re.compile(r"(\d+)".join(map(re.escape, marks.split(name.removesuffix("^T")))))
    return sorted(tuple(map(int, m.groups())) for key in keys if (m := pattern.fullmatch(key)))


def _instances(
    left: list[str], right: list[str], stored: Iterable[str], wanted: Iterable[str]
) -> Iterator[list[list[str]]]:
    """Both sides, once for each layer and expert that is stored, and with each `*` written out."""

    def written_out(names: list[str], ids: dict[str, int], keys: Iterable[str]) -> Iterator[str]:
        for name in (_PLACEHOLDER.sub(lambda mark: str(ids[mark[0]]), each) for each in names):
            found = _numbers(name, re.compile(r"\*"), keys) if "*" in name else [(0,)]
            yield from (name.replace("*", str(number)) for (number,) in found)

    first = next(filter(_PLACEHOLDER.search, left + right), "")
    for numbers in _numbers(first, _PLACEHOLDER, stored) if first else [()]:
        ids = dict(zip(_PLACEHOLDER.findall(first), numbers, strict=True))
        shifted = {mark: number - mark.endswith("OFFSET") for mark, number in ids.items()}
        yield [list(written_out(left, ids, stored)), list(written_out(right, shifted, wanted))]


def _regrouped(
    values: list[Value], count: int, ranks: int, settings: dict[str, Any]
) -> list[Value]:
    """A fused weight has a stretch of each part for each group of heads, or else for each rank."""
    axis, shares, groups = settings.get("axis", 1), [1, 1], None
    if settings["fusion"] != "fused_ffn":
        heads, shared = settings["num_heads"], settings["num_key_value_groups"]
        shares = [heads // shared, 1, 1]
        groups = shared if settings["fusion"] == "fused_qkv" else None
    if len(values) == 1:
        stretches = values[0].split(axis, shares * (groups or values[0].ranks))
        values = [Value.joined(stretches[i :: len(shares)], axis) for i in range(len(shares))]
    if count > 1:
        return values
    parts = [value.split(axis, [1] * (groups or ranks)) for value in values]
    return [Value.joined([each for group in zip(*parts, strict=True) for each in group], axis)]


def _evaluate(
    values: list[Value], count: int, ranks: int, settings: dict[str, Any], reverse: bool
) -> list[Value]:
    if "fusion" in settings:
        values = _regrouped(values, count, ranks, settings)
    elif len(values) > 1:
        values = [Value.joined(values, settings["axis"] % len(values[0].shape))]
    elif count > 1:
        values = values[0].split(settings["axis"] % len(values[0].shape), [1] * count)
    if "permute" in settings:
        order = ast.literal_eval(settings["permute"])
        order = sorted(range(len(order)), key=order.__getitem__) if reverse else order
        values = [value.permuted(order) for value in values]
    if reverse and "dtype" in settings:
        raise ValueError("a cast that is to be reversed needs src_dtype and dst_dtype")
    if name := settings.get("dtype") or settings.get("src_dtype" if reverse else "dst_dtype"):
        values = [value.cast(name) for value in values]
    return values


def apply(
    config: Mapping[str, Any], stored: Mapping[str, Value], targets: ShardedStateDict
) -> tuple[dict[str, Value | None], set[str]]:
    """Every name's last value, or None for `_ -> name`; and the names of the values never used."""
    known: dict[str, Value | None] = dict(stored)
    unused = set(stored)
    reverse = bool(config.get("aoa_config_reverse"))
    is_split = any(tuple(t.local_shape) != tuple(t.global_shape) for t in targets.values())

    def fetch(name: str) -> Value:
        if (value := known.get(name.removesuffix("^T"))) is None:
            raise ValueError(f"neither the checkpoint nor an earlier statement has {name}")
        return value.permuted() if name.endswith("^T") else value

    def run(left: list[str], right: list[str], settings: dict[str, Any]) -> None:
        results: list[Any] = [None]
        if "_" not in (*left, *right):
            ranks, axis = 1, settings.get("axis", 1)
            if is_split and len(right) == 1 and settings.get("fusion") in _FUSIONS[1:]:
                target = targets[right[0]]
                ranks = target.global_shape[axis] // target.local_shape[axis]
            results = _evaluate(list(map(fetch, left)), len(right), ranks, settings, reverse)
        unused.difference_update(name.removesuffix("^T") for name in left)
        for name, value in zip(right, results, strict=True):
            known[name.removesuffix("^T")] = value.permuted() if name.endswith("^T") else value
            unused.add(name.removesuffix("^T"))

    for statement in list(config.get("aoa_statements", ()))[:: -1 if reverse else 1]:
        try:
            left, right, settings = _parse(statement)
            sides = (right, left) if reverse else (left, right)
            for sources, results in _instances(*sides, stored, targets):
                run(sources, results, settings)
        except (ValueError, LookupError, SyntaxError, ArithmeticError) as error:
            problem = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"aoa_config: cannot follow {statement!r}: {problem}") from error
    return known, unused

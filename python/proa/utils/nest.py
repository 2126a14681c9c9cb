"""Nested lists, tuples and dicts. Anything else is a leaf, and a dict is read in key order."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any


def _is_branch(node: Any) -> bool:
    return isinstance(node, list | tuple | dict)


def _children(branch: Any) -> list[Any]:
    return [branch[key] for key in sorted(branch)] if isinstance(branch, dict) else list(branch)


def keys_of(nest: Any) -> Sequence[Any] | None:
    """In the nest's own order. A leaf has none."""
    if isinstance(nest, list | tuple):
        return range(len(nest))
    return list(nest) if isinstance(nest, dict) else None


def rebuilt(nest: Any, items: list[Any], order: Callable[[Any], list[Any]] = list) -> Any:
    """A list, a tuple or a dict like `nest`, with other items; for a dict's keys in that order."""
    if not isinstance(nest, dict):
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    other = copy.copy(nest)
    for key, item in zip(order(nest), items, strict=True):
        other[key] = item
    return other


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """`map_structure` of one nest, with each dict read in its own order."""
    keys = keys_of(nest)
    if keys is None:
        return function(nest)
    return rebuilt(nest, [map_leaves(function, nest[key]) for key in keys])


def leaves(nest: Any) -> list[Any]:
    """`flatten`, with each dict read in its own order."""
    keys = keys_of(nest)
    return [nest] if keys is None else [leaf for key in keys for leaf in leaves(nest[key])]


def _nodes(nest: Any) -> Iterator[Any]:
    """Every branch and leaf, parents first."""
    pending = [nest]
    while pending:
        node = pending.pop()
        yield node
        if _is_branch(node):
            pending += reversed(_children(node))


def _outline(nest: Any) -> list[Any]:
    """What two nests of one structure have in common. Lists and tuples count as alike."""
    return [
        sorted(node) if isinstance(node, dict) else len(node) if _is_branch(node) else None
        for node in _nodes(nest)
    ]


def flatten(nest: Any) -> list[Any]:
    """The leaves of `nest`."""
    return [node for node in _nodes(nest) if not _is_branch(node)]


def pack_sequence_as(structure: Any, flat_sequence: Any) -> Any:
    """`structure`, with the items of `flat_sequence` in place of its leaves."""
    items, count = list(flat_sequence), len(flatten(structure))
    if len(items) != count:
        raise ValueError(
            f"pack_sequence_as: structure has {count} leaves, but flat_sequence has {len(items)}"
        )
    built: list[Any] = []
    for node in reversed(list(_nodes(structure))):
        is_leaf = not _is_branch(node)
        built.append(items.pop() if is_leaf else rebuilt(node, [built.pop() for _ in node], sorted))
    return built[0]


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """Applies `func` to the matching leaves of nests that have one structure."""
    first, *others = structure
    if any(_outline(other) != _outline(first) for other in others):
        raise ValueError("map_structure: the nests differ in structure")
    return pack_sequence_as(first, map(func, *map(flatten, structure)))

"""Nested lists, tuples and dicts. Anything else is a leaf, and a dict is read in key order."""

from collections.abc import Callable, Iterator
from typing import Any


def _is_branch(node: Any) -> bool:
    return isinstance(node, list | tuple | dict)


def _children(branch: Any) -> list[Any]:
    return [branch[key] for key in sorted(branch)] if isinstance(branch, dict) else list(branch)


def _like(branch: Any, children: list[Any]) -> Any:
    if isinstance(branch, dict):
        rebuilt = branch.copy()
        rebuilt.update(zip(sorted(branch), children, strict=True))
        return rebuilt
    return type(branch)(*children) if hasattr(branch, "_fields") else type(branch)(children)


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
    leaves, count = list(flat_sequence), len(flatten(structure))
    if len(leaves) != count:
        raise ValueError(
            f"pack_sequence_as: structure has {count} leaves, but flat_sequence has {len(leaves)}"
        )
    built: list[Any] = []
    for node in reversed(list(_nodes(structure))):
        built.append(_like(node, [built.pop() for _ in node]) if _is_branch(node) else leaves.pop())
    return built[0]


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """Applies `func` to the matching leaves of nests that have one structure."""
    first, *others = structure
    if any(_outline(other) != _outline(first) for other in others):
        raise ValueError("map_structure: the nests differ in structure")
    return pack_sequence_as(first, map(func, *map(flatten, structure)))

"""Writes the API reference from proa's docstrings, into docs/reference or the folder given."""

import enum
import functools
import importlib
import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import proa

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
#: Each page's modules. A thing with several names stands under the first.
PAGES = {
    "paddle": [""],
    "Tensor": ["Tensor"],
    "nn": ["nn", "nn.initializer", "nn.utils", "nn.init", "incubate.nn"],
    "nn.functional": ["nn.functional", "nn.quant", "incubate.nn.functional", "incubate"],
    "optimizer": ["optimizer", "optimizer.lr", "regularizer"],
    "autograd": ["autograd", "amp", "amp.debugging"],
    "io": ["io", "metric", "callbacks"],
    "linalg": ["linalg", "fft", "signal", "special", "geometric"],
    "sparse": ["sparse", "sparse.nn", "sparse.nn.functional"],
    "distribution": ["distribution"],
    "vision": [f"vision.{part}" for part in ("datasets", "transforms", "image", "ops", "models")],
    "audio": ["audio", "audio.features", "audio.functional", "text"],
    "graphs": ["jit", "static", "static.nn", "inference"],
    "device": ["device", "device.cuda", "cuda", "profiler"],
    "distributed": ["distributed", "distributed.fleet", "distributed.fleet.meta_parallel"],
    "utils": ["utils", "utils.unique_name", "utils.dlpack", "compat", "compat.nn", "version"],
}
#: Helpers that those modules happen to hold.
INTERNAL = set(
    """accelerator_kind accelerator_of add_families capturing casting casts_on checked_axes
    checked_backend checked_sparse claim count_of device_of expose_ops lazy_names left_out_names
    make_callable mapped of_values paddle_name parse_device place_of""".split()  # noqa: SIM905
)
INTRODUCTION = """\
# API reference

`scripts/reference.py` makes these pages from the docstrings. The examples run as tests, after:

```python
import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
```

A name that ends in `_` writes its result into its first argument. `name=` only labels a result.
[Differences from Paddle](../differences.md) lists where an answer is not Paddle's.

| page | modules |
|---|---|
"""


class Entry(NamedTuple):
    value: Any
    names: list[str]


def _resolve(path: str) -> Any:
    return proa.Tensor if path == "Tensor" else importlib.import_module(f"proa.{path}".rstrip("."))


def _members(owner: Any) -> Iterator[tuple[str, Any]]:
    listed = getattr(owner, "__all__", ())
    home = owner.__name__ if listed else "proa"
    for name in sorted({*listed, *dir(owner)} - INTERNAL, key=lambda name: (name.lower(), name)):
        if name.startswith("_"):
            continue
        value = getattr(owner, name)
        is_own = name in listed or (getattr(value, "__module__", None) or "").startswith(home)
        if owner is proa.Tensor or (callable(value) and is_own):
            yield name, value


def _identity(value: Any) -> object:
    """An op's other names, methods and twin are objects of their own, which end with its doc."""
    if isinstance(value, proa._core.OpFunction):
        return re.sub(r"^`\w+` in place.*\n\n", "", value.__doc__).partition("\n\n")[0]
    return id(value)


@functools.cache
def entries() -> dict[str, list[Entry]]:
    """What each module is the first to offer."""
    found: dict[object, Entry] = {}
    modules: dict[str, list[Entry]] = {}
    for path in (path for paths in PAGES.values() for path in paths):
        modules[path] = []
        for name, value in _members(_resolve(path)):
            key = _identity(value)
            if key not in found:
                found[key] = Entry(value, [])
                modules[path].append(found[key])
            found[key].names.append(f"{path}.{name}".lstrip("."))
    return modules


def docstring(value: Any) -> str:
    """A class that has none does not inherit one."""
    if isinstance(value, enum.EnumMeta):
        return "One of " + ", ".join(f"`{name}`" for name in value.__members__) + "."
    return inspect.cleandoc(value.__doc__ or "")


def _parameters(value: Any) -> str:
    if isinstance(value, enum.EnumMeta):
        return ""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return ""
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    text = str(inspect.Signature(plain, __validate_parameters__=False))
    return re.sub(r"<[^<>]*>", "...", text)


def _methods(cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        if not name.startswith("_") and isinstance(member, property | type(_methods)):
            summary = " ".join(docstring(member).split())
            if summary or name != "forward":
                yield f"- `{name}{_parameters(member)}`" + f": {summary}" * bool(summary)


def _entry_text(entry: Entry) -> str:
    (first, *others), value = entry.names, entry.value
    prose, prompt, example = docstring(value).partition(">>>")
    also = "Also " + ", ".join(f"`{name}`" for name in others) + "." if others else ""
    parts = [f"### {first}", f"`{first.rpartition('.')[2]}{_parameters(value)}` {also}", prose]
    if example:
        parts.append(f"```pycon\n{prompt}{example}\n```")
    if inspect.isclass(value) and value is not proa.Tensor:
        parts.append("\n".join(_methods(value)))
    return "\n\n".join(part.strip() for part in parts if part)


def pages() -> dict[str, str]:
    """The text of each file."""
    files, index = {}, INTRODUCTION
    for page, paths in PAGES.items():
        titles = [f"paddle.{path}".rstrip(".") for path in paths]
        index += f"| [{page}]({page}.md) | {', '.join(f'`{title}`' for title in titles)} |\n"
        parts = [f"# {page}"]
        for title, path in zip(titles, paths, strict=True):
            parts += [f"## {title}"] * bool(entries()[path]) + [*map(_entry_text, entries()[path])]
        files[f"{page}.md"] = "\n\n".join(parts) + "\n"
    return files | {"README.md": index}


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else FOLDER
    for file, text in pages().items():
        (folder / file).write_text(text)

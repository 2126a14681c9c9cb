"""Numbered names, such as `linear_3`. Optimizer files refer to parameters by them."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator


class UniqueNameGenerator:
    """Keeps one count for each key."""

    def __init__(self, prefix: str | None = None) -> None:
        self.prefix = prefix or ""
        self._counts: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)

    def __call__(self, key: str) -> str:
        return f"{self.prefix}{key}_{next(self._counts[key])}"


generator = UniqueNameGenerator()
_claimed: set[str] = set()


def generate(key: str) -> str:
    """`key_0`, then `key_1`, and so on."""
    return generator(key)


def claim(name: str) -> str:
    """Reserves a parameter name that the user chose."""
    if name in _claimed:
        raise ValueError(
            f"the parameter name {name!r} is taken: choose another, or build the second model "
            "under `utils.unique_name.guard()`"
        )
    _claimed.add(name)
    return name


def switch(
    new_generator: UniqueNameGenerator | None = None, new_para_name_checker: set[str] | None = None
) -> tuple[UniqueNameGenerator, set[str]]:
    """Starts naming afresh, or resumes with what an earlier call returned."""
    global generator, _claimed
    previous = generator, _claimed
    generator = new_generator or UniqueNameGenerator()
    _claimed = set() if new_para_name_checker is None else new_para_name_checker
    return previous


@contextlib.contextmanager
def guard(new_generator: UniqueNameGenerator | str | bytes | None = None) -> Iterator[None]:
    """Names afresh inside a `with` block. A string is put in front of each name."""
    if isinstance(new_generator, bytes):
        new_generator = new_generator.decode()
    if isinstance(new_generator, str):
        new_generator = UniqueNameGenerator(new_generator)
    previous = switch(new_generator)
    try:
        yield
    finally:
        switch(*previous)

"""The base of all schedules."""

import warnings
from collections.abc import Mapping
from typing import Any


class LRScheduler:
    """A learning rate that changes at each `step`.

    A subclass defines `get_lr`, from `base_lr` and the count of steps in `last_epoch`. It calls
    this constructor last, since that takes the first step.
    """

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self._check_type(int | float, "a number", learning_rate=learning_rate)
        self._check(learning_rate >= 0, "at least 0", learning_rate=learning_rate)
        self.base_lr = self.last_lr = float(learning_rate)
        self.last_epoch = last_epoch
        self.verbose = verbose
        self.step()

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        """The rate for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def step(self, epoch: int | None = None) -> None:
        """Moves to the next epoch, or to `epoch`."""
        if epoch is None:
            self.last_epoch += 1
            self._set_rate(self.get_lr())
        else:
            # A schedule that builds on its last rate needs another formula to jump.
            self.last_epoch = epoch
            self._set_rate(getattr(self, "_get_closed_form_lr", self.get_lr)())

    def _set_rate(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"Epoch {self.last_epoch}: {type(self).__name__} set learning rate to {rate}.")

    def state_keys(self) -> None:
        """Lists in `keys` the attributes that `state_dict` holds."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        self.state_keys()
        return {key: _plain(vars(self)[key]) for key in self.keys if key in vars(self)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.state_keys()
        me = type(self).__name__
        if missing := [key for key in self.keys if key not in state_dict]:
            raise RuntimeError(f"{me}.set_state_dict: the state lacks {missing}")
        if unused := [key for key in state_dict if key not in self.keys]:
            warnings.warn(f"{me}.set_state_dict: {unused} are not used", stacklevel=2)
        vars(self).update({key: _plain(state_dict[key]) for key in self.keys})

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.set_state_dict(state_dict)

    def _check(
        self, ok: bool, wanted: str, error: type[Exception] = ValueError, /, **given: object
    ) -> None:
        if not ok:
            names, values = " and ".join(given), " and ".join(map(repr, given.values()))
            raise error(f"{type(self).__name__}: {names} must be {wanted}, got {values}")

    def _check_type(self, kind: Any, wanted: str, /, **given: object) -> None:
        for name, value in given.items():
            self._check(isinstance(value, kind), wanted, TypeError, **{name: value})

    def _check_count(self, error: type[Exception], /, **given: int) -> None:
        for name, value in given.items():
            self._check(
                isinstance(value, int) and value > 0, "a positive integer", error, **{name: value}
            )


def _plain(value: Any) -> Any:
    """A tensor or an array of one element as a Python number."""
    return value.item() if getattr(value, "size", None) == 1 else value

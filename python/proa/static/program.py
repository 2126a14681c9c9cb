"""Static programs: what they hold, and which one is being built."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import proa
from proa import _core
from proa._core import Tensor
from proa._types import as_dtype
from proa.framework.settings import capturing
from proa.static.capture import Graph, Variable, named_variables
from proa.static.scope import global_scope


class Operation(NamedTuple):
    """One call of a program, as the function that was called. It cannot be changed."""

    type: str
    input_arg_names: list[str]
    output_arg_names: list[str]
    text: str

    def name(self) -> str:
        return f"pd_op.{self.type}"

    def num_operands(self) -> int:
        return len(self.input_arg_names)

    def num_results(self) -> int:
        return len(self.output_arg_names)

    def __str__(self) -> str:
        return self.text.rstrip()


class Program(Graph):
    """Op calls that an `Executor` runs. It is its own one block."""

    num_blocks = 1

    def __init__(self, *original: Program) -> None:
        super().__init__(*original)
        self.random_seed = 0
        #: Its inputs, parameters and gradients, by name.
        self.vars: dict[str, Tensor] = {}
        self.optimizers: list[Any] = []
        #: The function of each of its calls for gradients.
        self.differentiations: list[object] = []
        #: What the executor has made of it, for each set of feeds and fetches.
        self.finished: dict[Any, Any] = {}

    def clone(self, for_test: bool = False) -> Program:
        """A copy that shares the parameters. One `for_test` acts as outside training."""
        twin = Program(self)
        twin.vars = dict(self.vars)
        if for_test:
            twin.leave_training()
        else:
            twin.optimizers, twin.differentiations = list(self.optimizers), self.differentiations
        return twin

    def extract(
        self, feed_vars: Sequence[Tensor], fetch_vars: Sequence[Tensor], effects: bool = False
    ) -> Any:
        """The part that computes `fetch_vars` from `feed_vars`, and with `effects` all updates."""
        self.note(fetch_vars)
        inputs, outputs = ([(x.name, x) for x in some] for some in (feed_vars, fetch_vars))
        return super().extract(inputs, outputs, effects)

    def add_parameter(self, parameter: Tensor, initializer: Callable[..., Any]) -> Tensor:
        """Those of one name share their elements, also with the scope's other programs."""
        name, scope = parameter.name, global_scope()
        if name in self.vars:
            return self.vars[name]
        known = scope.find_var(name)
        is_new = known is None or (known.shape, known.dtype) != (parameter.shape, parameter.dtype)
        if is_new:
            scope.vars[name] = super().add_parameter(parameter, initializer)
        else:
            parameter.data = vars(parameter)["_owner"] = known
        at_startup(lambda: initializer(parameter, None), is_done=is_new)
        self.vars[name] = _startup.vars[name] = parameter
        return parameter

    def global_block(self) -> Program:
        return self

    current_block = global_block

    @property
    def blocks(self) -> list[Program]:
        return [self]

    @property
    def ops(self) -> list[Operation]:
        """Its calls in order. A branch or a loop is one of them."""
        return [Operation(*parts) for parts in self.instructions()]

    def create_var(self, **arguments: Any) -> Tensor:
        """`Variable`, in this program."""
        return Variable(self, **arguments)

    def var(self, name: str) -> Tensor:
        found = self.vars.get(name, named_variables.get(name))
        if found is None:
            raise ValueError(f"the program has no variable named {name!r}")
        return found

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def list_vars(self) -> list[Tensor]:
        """Its inputs and named gradients, and the state that it reads."""
        state = {x.name: x for x in self.kept.values() if x.persistable}
        return list((self.vars | state).values())

    def all_parameters(self) -> list[Tensor]:
        return [x for x in self.list_vars() if isinstance(x, proa.nn.Parameter)]

    @capturing(None)
    def state_dict(self, mode: str = "all", scope: object = None) -> dict[str, Tensor]:
        """By name: its parameters for "param", its optimizers' state for "opt", or both."""
        if mode not in ("param", "opt", "all"):
            raise ValueError(f"state_dict: mode must be 'param', 'opt' or 'all', got {mode!r}")
        state = {x.name: x for x in self.list_vars() if x.persistable and mode != "opt"}
        for number, optimizer in enumerate(self.optimizers if mode != "param" else ()):
            # Paddle loads no optimizer's state without its rate.
            state[f"learning_rate_{number}"] = optimizer._global_learning_rate()
            state |= {k: x for k, x in optimizer.state_dict().items() if isinstance(x, Tensor)}
        return state

    @capturing(None)
    def set_state_dict(self, state_dict: Mapping[str, Any], scope: object = None) -> None:
        """Copies in each value whose name it knows."""
        for name, target in self.state_dict().items():
            if name in state_dict:
                target.set_value(state_dict[name])

    def __reduce__(self) -> NoReturn:
        raise NotImplementedError("a Program cannot be pickled; use save_inference_model or clone")

    def __str__(self) -> str:
        return self.text()

    def to_string(self, throw_on_error: bool = True, with_details: bool = False) -> str:
        return str(self)


_main, _startup = Program(), Program()


def at_startup(action: Callable[[], object], is_done: bool) -> None:
    """Has the startup program call `action`. If it `is_done`, that stands for the first run."""
    runs = itertools.count(0 if is_done else 1)
    _startup.call("initialise", lambda _: next(runs) and action(), [])


def default_main_program() -> Program:
    """The program that op calls are added to in static mode."""
    return _main


def default_startup_program() -> Program:
    """The program that gives parameters their first values."""
    return _startup


@contextlib.contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Makes these the default programs."""
    if not isinstance(main_program, Program) or not isinstance(startup_program, Program | None):
        raise TypeError(f"program_guard: takes programs, got {main_program!r}, {startup_program!r}")

    def switch(main: Program, startup: Program) -> None:
        global _main, _startup
        _main, _startup = main, startup
        if isinstance(_core.open_graph(), Program):
            _core.set_open_graph(main)

    before = _main, _startup
    switch(main_program, startup_program or _startup)
    try:
        yield
    finally:
        switch(*before)


def data(name: str, shape: Sequence[int | None], dtype: Any = None, lod_level: int = 0) -> Variable:
    """An input of the default program. A size of None or -1 may differ from run to run."""
    if not isinstance(_core.open_graph(), Program):
        raise AssertionError("data: needs static mode; call paddle.enable_static() first")
    if not isinstance(name, str):
        raise TypeError(f"data: name must be a string, got {name!r}")
    spec = proa.static.InputSpec(shape, dtype or _core.default_dtype())
    x = _main.vars[name] = _main.variable(spec.dtype, spec.shape)
    x.name, x.is_data, x.lod_level, x.spec = name, True, lod_level, spec
    return x


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: Any,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Tensor:
    """A tensor that starts as `value`, and keeps what the program writes to it."""
    attr = proa.ParamAttr(name, proa.nn.initializer.Constant(value), trainable=False)
    x = proa.create_parameter(shape, as_dtype(dtype), attr=attr)
    x.persistable = persistable
    return x

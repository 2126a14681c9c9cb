"""Model files, written from programs and read into them. See docs/export.md."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO

import proa
from proa import _core
from proa._core import Tensor
from proa.framework import tensor_record
from proa.framework.atomic_file import replacing
from proa.framework.bounded_reader import BoundedReader, reading
from proa.framework.settings import capturing
from proa.static.input import InputSpec
from proa.static.program import Program, default_main_program
from proa.utils.nest import leaves

Path = str | os.PathLike[str]
Variables = Tensor | Sequence[Tensor]

#: A constant with more elements goes with the weights.
_MOST_IN_TEXT = 64


def checked_options(caller: str, given: Mapping[str, Any], known: str, refused: str = "") -> None:
    for key, value in given.items():
        if key not in (known + " " + refused).split():
            raise ValueError(f"{caller}: there is no option {key}")
        if value and key in refused.split():
            raise NotImplementedError(f"{caller}: {key}={value!r} is not supported")


def checked_prefix(caller: str, path: Path) -> str:
    if not isinstance(path, str | os.PathLike) or not os.path.basename(path):
        raise ValueError(f"{caller}: the path must end in the files' prefix, got {path!r}")
    return os.fspath(path)


@capturing(None)
def _write_records(file: BinaryIO, tensors: Mapping[str, Tensor]) -> None:
    for name in sorted(tensors):
        tensor_record.write(file, tensors[name].numpy(), [])


class Exported:
    """A captured program as its file's text, and its weights by their names there."""

    def __init__(self, program: Any, buffers: Sequence[Tensor] = ()) -> None:
        self.weights: dict[str, Tensor] = {}
        inputs, outputs = _core.ports(program)
        if not outputs:
            raise ValueError("a model must give at least one tensor, and this one gives none")
        taken = {name for *_, name in inputs}
        names, state = [], set(map(id, buffers))
        for x in program.parameters:
            name = x.name
            while name in taken:
                name += "_"
            if x.persistable or id(x) in state or x.size > _MOST_IN_TEXT or x.is_complex():
                taken.add(name)
                self.weights[name] = x
            names.append(name if name in taken else "")
        self.text: bytes = _core.write_program(program, names)

    def save(self, prefix: str) -> None:
        self.save_as(f"{prefix}.json", f"{prefix}.pdiparams")

    def save_as(self, program_path: str, weights_path: str) -> None:
        """Neither file is replaced until both are written."""
        with replacing(program_path) as program_file:
            program_file.write(self.text)
            program_file.flush()
            if self.weights:
                with replacing(weights_path) as file:
                    _write_records(file, self.weights)


class Loaded:
    """A file's program, which takes its weights after its inputs."""

    @capturing(None)
    def __init__(self, caller: str, path: Path, options: Mapping[str, Any]) -> None:
        checked_options(caller, options, "model_filename params_filename")
        program, weights = options.get("model_filename"), options.get("params_filename")
        if program or (os.path.isdir(path) and not self.program_at(path)):
            program = os.path.join(path, program or "")
            weights = os.path.join(path, weights) if weights else path
            files = _core.find_model(program, weights if os.path.isfile(program) else "")
        elif program := self.program_at(path):
            files = program, f"{path}.pdiparams"
        else:
            raise ValueError(f"{caller}: there is no model {path}.json or {path}.pdmodel")
        self.program, weights = _core.read_program(*files)
        # Paddle 2 keeps here what its programs do not say.
        notes = proa.load(f"{files[1]}.info") if os.path.isfile(f"{files[1]}.info") else {}
        self.weights: dict[str, proa.nn.Parameter] = {}
        self.keys: dict[str, str] = {}
        for name, x, trainable in weights:
            with reading(caller, f"{files[1]}.info"):
                note = notes.get(name, {})
                trainable = bool(note.get("trainable", trainable) and not note.get("stop_gradient"))
                self.keys[name] = str(note.get("structured_name", name))
            self.weights[name] = proa.nn.Parameter(x, name=name, trainable=trainable)
        inputs, outputs = _core.ports(self.program)
        self.inputs = [
            InputSpec(x or [], *rest) for x, *rest in inputs[: len(inputs) - len(weights)]
        ]
        self.outputs = [InputSpec(x or [], *rest) for x, *rest in outputs]

    @staticmethod
    def program_at(prefix: Path) -> str | None:
        return next(filter(os.path.isfile, (f"{prefix}.json", f"{prefix}.pdmodel")), None)


def included(program: Any, specs: Sequence[InputSpec], weights: Sequence[Tensor] = ()) -> list[Any]:
    """A static program that does what a captured one does, then its inputs and its outputs."""
    graph = Program()
    with capturing(graph), proa.static.program_guard(graph), proa.enable_grad():
        inputs = [proa.static.data(str(x.name), x.shape, x.dtype) for x in specs]
        return [graph, inputs, program.run([*inputs, *weights])]


@capturing(None)
def with_narrow_weights(
    program_path: str, weights_path: str, dtype: str, keeps_io: bool
) -> Exported:
    """A model whose float32 weights of two axes or more are stored in `dtype`."""
    program, weights = _core.read_program(program_path, weights_path)
    ports = _core.ports(program)[0]
    stored = [
        proa.nn.Parameter(
            x.astype(dtype) if x.dtype == proa.float32 and x.ndim > 1 else x, name=name
        )
        for name, x, _ in weights
    ]
    outside = lambda own: own if keeps_io or own != proa.float32 else dtype  # noqa: E731
    with capturing(graph := Program()), proa.static.program_guard(graph):
        feeds = [
            proa.static.data(name, shape or [], outside(own))
            for shape, own, name in ports[: len(ports) - len(weights)]
        ]
        given = [x.astype(port[1]) for x, port in zip(feeds + stored, ports, strict=True)]
        fetches = [y.astype(outside(y.dtype)) for y in program.run(given)]
    return Exported(graph.extract(feeds, fetches))


def _exported(
    caller: str, feeds: Variables, fetches: Variables, options: dict[str, Any]
) -> Exported:
    checked_options(
        caller,
        options,
        "program clip_extra skip_prune_program legacy_format",
        "separate_parameters",
    )
    feeds, fetches = leaves(feeds), leaves(fetches)
    if not fetches or not all(isinstance(x, Tensor) for x in feeds + fetches):
        raise ValueError(f"{caller}: feed_vars and fetch_vars must hold variables")
    program = options.get("program") or default_main_program()
    return Exported(program.clone(for_test=True).extract(feeds, fetches))


def normalize_program(
    program: Program, feed_vars: Variables, fetch_vars: Variables, **kwargs: Any
) -> Program:
    """`program` as it acts outside training. Whatever runs or saves it prunes it."""
    _exported("normalize_program", feed_vars, fetch_vars, kwargs | {"program": program})
    return program.clone(for_test=True)


def save_inference_model(
    path_prefix: Path, feed_vars: Variables, fetch_vars: Variables, executor: object, **kwargs: Any
) -> None:
    """Writes the part of `program` that computes `fetch_vars`, as it acts outside training."""
    prefix = checked_prefix("save_inference_model", path_prefix)
    _exported("save_inference_model", feed_vars, fetch_vars, kwargs).save(prefix)


def load_inference_model(path_prefix: Path, executor: object, **kwargs: Any) -> list[Any]:
    """A model's program, the names to feed and the variables to fetch."""
    loaded = Loaded("load_inference_model", path_prefix, kwargs)
    program, inputs, outputs = included(loaded.program, loaded.inputs, [*loaded.weights.values()])
    return [program, [x.name for x in inputs], outputs]


def serialize_program(feed_vars: Variables, fetch_vars: Variables, **kwargs: Any) -> bytes:
    """What `save_inference_model` writes to the `.json`."""
    return _exported("serialize_program", feed_vars, fetch_vars, kwargs).text


def serialize_persistables(
    feed_vars: Variables, fetch_vars: Variables, executor: object, **kwargs: Any
) -> bytes:
    """What `save_inference_model` writes to the `.pdiparams`."""
    file = io.BytesIO()
    _write_records(file, _exported("serialize_persistables", feed_vars, fetch_vars, kwargs).weights)
    return file.getvalue()


def save(program: Program, model_path: Path, protocol: int = 4) -> None:
    """Writes a program's parameters to a `.pdparams`, and its optimizers' state to a `.pdopt`."""
    prefix = checked_prefix("save", model_path)
    proa.save(program.state_dict("param"), f"{prefix}.pdparams", protocol)
    proa.save(program.state_dict("opt"), f"{prefix}.pdopt", protocol)


def load_program_state(
    model_path: Path, var_list: Sequence[Tensor] | None = None
) -> dict[str, Any]:
    """The arrays that `save` wrote, by name."""
    prefix = os.fspath(model_path).removesuffix(".pdparams").removesuffix(".pdopt")
    state = proa.load(f"{prefix}.pdparams", return_numpy=True)
    if os.path.exists(f"{prefix}.pdopt"):
        state |= proa.load(f"{prefix}.pdopt", return_numpy=True)
    return state if var_list is None else {x.name: state[x.name] for x in var_list}


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Gives the program's parameters the values of `state_dict`."""
    program.set_state_dict(state_dict)


def load(
    program: Program,
    model_path: Path,
    executor: object = None,
    var_list: Sequence[Tensor] | None = None,
) -> None:
    """Gives a program the state that `save` wrote."""
    program.set_state_dict(load_program_state(model_path, var_list))


def _files_of_vars(
    dirname: Path,
    program: Program | None,
    given: Sequence[Tensor] | None,
    predicate: Callable[[Tensor], bool] | None,
    filename: str | None,
) -> dict[str, dict[str, Tensor]]:
    """For each path, the tensors that it holds, by name."""
    if given is None:
        state = (program or default_main_program()).state_dict()
        chosen = {name: x for name, x in state.items() if predicate is None or predicate(x)}
    else:
        chosen = {x.name: x for x in given}
    if filename:
        return {os.path.join(dirname, filename): chosen}
    return {os.path.join(dirname, name): {name: x} for name, x in chosen.items()}


def save_vars(
    executor: object,
    dirname: Path,
    main_program: Program | None = None,
    vars: Sequence[Tensor] | None = None,
    predicate: Callable[[Tensor], bool] | None = None,
    filename: str | None = None,
) -> None:
    """Writes `vars`, or the program's state that `predicate` picks, to one file or a file each."""
    for path, tensors in _files_of_vars(dirname, main_program, vars, predicate, filename).items():
        with replacing(path) as file:
            _write_records(file, tensors)


@capturing(None)
def load_vars(
    executor: object,
    dirname: Path,
    main_program: Program | None = None,
    vars: Sequence[Tensor] | None = None,
    predicate: Callable[[Tensor], bool] | None = None,
    filename: str | None = None,
) -> None:
    """Reads what `save_vars` wrote of the same variables. Nothing changes unless all of it fits."""
    found = []
    for path, tensors in _files_of_vars(dirname, main_program, vars, predicate, filename).items():
        with open(path, "rb") as file:
            reader = BoundedReader(file)
            try:
                for name, x in sorted(tensors.items()):
                    value = proa.to_tensor(tensor_record.read(reader)[0])
                    if (value.shape, value.dtype) != (x.shape, x.dtype):
                        raise ValueError(f"{name} is not {value.dtype} of {list(value.shape)}")
                    found.append((x, value))
                if reader.remaining:
                    raise ValueError(f"it holds more than those {len(tensors)} variables")
            except (EOFError, ValueError) as error:
                raise ValueError(f"load_vars: cannot read {path}: {error}") from None
    for x, value in found:
        x.set_value(value)

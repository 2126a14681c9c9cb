"""`jit.save` and `jit.load`. See docs/export.md."""

from __future__ import annotations

import functools
import glob
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import proa
from proa import _core
from proa.jit.static_function import StaticFunction
from proa.jit.trace import array_as_tensor, trace
from proa.nn import Layer
from proa.static.input import InputSpec
from proa.static.io import Exported, Loaded, Path, checked_options, checked_prefix, included
from proa.static.program import Program
from proa.utils import unique_name
from proa.utils.nest import leaves


def _pruned(program: Any, columns: Sequence[int] | None, names: Sequence[str] | None) -> Any:
    if not columns and names is None:
        return program
    graph, inputs, outputs = included(program, [InputSpec(*x) for x in _core.ports(program)[0]])
    if not all(isinstance(n, int) and 0 <= n < len(outputs) for n in columns or ()):
        raise ValueError(f"jit.save: output_spec must hold places among the {len(outputs)} outputs")
    kept = [x for x in inputs if names is None or x.name in names]
    return graph.extract(kept, [outputs[n] for n in columns] if columns else outputs)


def save(layer: Any, path: Path, input_spec: Sequence[Any] | None = None, **configs: Any) -> None:
    """Writes a layer, as it acts in eval mode, or a function, to `path.json` and `path.pdiparams`.

    Any other method that `to_static` has an `input_spec` for goes to `path.NAME.json`.

    >>> paddle.jit.save(nn.Linear(4, 2), "linear", [paddle.static.InputSpec([None, 4])])
    >>> paddle.jit.load("linear")(paddle.ones([5, 4])).shape
    paddle.Size([5, 2])
    """
    checked_options(
        "jit.save",
        configs,
        "output_spec input_names_after_prune skip_forward with_hook clip_extra skip_prune_program",
        "combine_params separate_parameters",
    )
    prefix = checked_prefix("jit.save", path)
    if not callable(layer):
        raise TypeError(f"jit.save: layer must be a Layer or a function, got {layer!r}")
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(f"jit.save: input_spec must be a list, got {input_spec!r}")
    layer = layer._layers if isinstance(layer, proa.DataParallel) else layer
    if isinstance(layer, TranslatedLayer) and input_spec is None:
        input_spec = layer._input_spec()
    owner = getattr(getattr(layer, "dygraph_function", layer), "__self__", layer)
    parts = owner.sublayers(include_self=True) if isinstance(owner, Layer) else []
    modes = [part.training for part in parts]
    programs = {}
    try:
        if parts:
            owner.eval()
        if not configs.get("skip_forward"):
            program = trace(layer, input_spec).program
            names = configs.get("input_names_after_prune")
            programs[prefix] = _pruned(program, configs.get("output_spec"), names)
        for name in dir(type(layer)):
            method = getattr(type(layer), name, None)
            if isinstance(method, StaticFunction) and method.input_spec and name != "forward":
                programs[f"{prefix}.{name}"] = trace(getattr(layer, name)).program
    finally:
        for part, training in zip(parts, modes, strict=True):
            part.training = training
    buffers = owner.buffers() if parts else []
    for name, exported in [(name, Exported(x, buffers)) for name, x in programs.items()]:
        exported.save(name)


class _Method(NamedTuple):
    program: Any
    inputs: list[InputSpec]
    outputs: list[InputSpec]
    #: Those of the parameters that the program takes after the inputs.
    keys: list[str]

    def __deepcopy__(self, memo: dict[int, Any]) -> _Method:
        return self


class TranslatedLayer(Layer):
    """A saved model. Its parameters train, and its dropout and norms act as they were saved."""

    def __init__(self, programs: Mapping[str, Loaded], persistable_vars: Mapping[str, Any]) -> None:
        """`jit.load` calls it, with each method's program and the weights that those name."""
        super().__init__()
        keys = {name: f"param_{number}" for number, name in enumerate(sorted(persistable_vars))}
        for name, key in keys.items():
            persistable_vars[name].name = unique_name.generate(name)
            self.add_parameter(key, persistable_vars[name])
        self._methods = {}
        for name, loaded in programs.items():
            own = [keys[weight] for weight in loaded.weights]
            self._methods[name] = _Method(loaded.program, loaded.inputs, loaded.outputs, own)
            if name != "forward":
                setattr(self, name, functools.partial(TranslatedLayer._run, self, name))
        self.eval()

    def forward(self, *inputs: Any) -> Any:
        return self._run("forward", *inputs)

    def _run(self, name: str, *inputs: Any) -> Any:
        if name not in self._methods:
            raise NotImplementedError(f"the model was saved with only {list(self._methods)}")
        program, specs, _, keys = self._methods[name]
        given = [array_as_tensor(x) for x in leaves(inputs)]
        if len(given) != len(specs) or not all(isinstance(x, proa.Tensor) for x in given):
            raise ValueError(f"{name}: takes a tensor for each of {[x.name for x in specs]}")
        outputs = program.run(given + [self._parameters[key] for key in keys])
        return outputs[0] if len(outputs) == 1 else outputs

    def program(self, method_name: str = "forward") -> Program:
        """A static program of that method, which shares the parameters."""
        program, specs, _, keys = self._methods[method_name]
        return included(program, specs, [self._parameters[key] for key in keys])[0]

    def _input_spec(self, method_name: str = "forward") -> list[InputSpec]:
        return list(self._methods[method_name].inputs)

    def _output_spec(self, method_name: str = "forward") -> list[InputSpec]:
        return list(self._methods[method_name].outputs)


def load(path: Path, **configs: Any) -> TranslatedLayer:
    """The model that `jit.save` or `static.save_inference_model` wrote, in either format."""
    prefix, methods = os.fspath(path), {}
    for suffix in (".pdmodel", ".json"):
        for file in glob.glob(f"{glob.escape(prefix)}.*{suffix}"):
            name = file[len(prefix) + 1 : -len(suffix)]
            if name.isidentifier() and os.path.exists(f"{prefix}.{name}.pdiparams"):
                methods[name] = Loaded("jit.load", f"{prefix}.{name}", configs)
    if not methods or Loaded.program_at(prefix):
        methods["forward"] = Loaded("jit.load", prefix, configs)
    weights = {name: x for loaded in methods.values() for name, x in loaded.weights.items()}
    return TranslatedLayer(methods, weights)

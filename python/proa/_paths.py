"""Paddle's modules that have no file in proa: other paths to its own, and what it leaves out."""

from __future__ import annotations

import importlib
import re
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from proa._left_out import ADVICE
from proa._modules import lazy_names

# By the package that both sides lie in: "paths: the modules whose names they show".
_TABLE = {
    "proa": """
        base.libpaddle: base.core  incubate.distributed.fleet: distributed.fleet.recompute
        nn.initializer.constant: nn.initializer  nn.quant.quantized_linear: nn.quant
        optimizer.adamw: optimizer""",
    "proa.distributed": """
        collective: communication.group communication.objects fleet.mp_ops
        communication.batch_isend_irecv: communication.tensors  communication.reduce: backend
        stream: communication.stream""",
    "proa.distributed.fleet": """
        base.distributed_strategy: strategy  base.topology: topology
        layers.mpu,layers.mpu.mp_layers,meta_parallel.parallel_layers.mp_layers: mp_layers random
        layers.mpu.mp_ops: mp_ops  layers.mpu.random,meta_parallel.parallel_layers.random: random
        meta_parallel,meta_parallel.parallel_layers: mp_layers random pipeline model
        meta_parallel.parallel_layers.pp_layers,meta_parallel.pipeline_parallel: pipeline
        meta_optimizers.dygraph_optimizer: optimizer
        meta_optimizers.dygraph_optimizer.dygraph_sharding_optimizer: optimizer
        meta_optimizers.dygraph_optimizer.hybrid_parallel_optimizer: optimizer
        utils.hybrid_parallel_util: optimizer  utils.log_util: job  utils: recompute
        utils.timer_helper: pipeline  utils.mix_precision_utils: mix_precision
        utils.sequence_parallel_utils: sequence_parallel""",
    "proa.distributed.flex_checkpoint": """
        dcp.full_param,dcp.load_state_dict: loading  dcp.save_state_dict: saving
        dcp.metadata: metadata  dcp.sharded_weight,dcp.utils: sharded_weight""",
}

_SOURCES = {
    f"{package}.{path}": [f"{package}.{source}" for source in sources.split()]
    for package, text in _TABLE.items()
    for paths, sources in re.findall(r"(\S*):((?:\s+[\w.]+(?!\S))+)", text)
    for path in paths.split(",")
}


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def load(name: str) -> Any:
            for source in () if name.startswith("__") else _SOURCES.get(module.__name__, ()):
                if name in (names := vars(importlib.import_module(source))):
                    return names[name]
            return lazy_names(module.__name__)(name)

        vars(module)["__getattr__"] = load


def spec_of(module: str) -> ModuleSpec | None:
    """That of an empty package, if it is or holds such a path, or holds a name that is left out."""
    if module in _SOURCES or any(name.startswith(f"{module}.") for name in [*ADVICE, *_SOURCES]):
        return ModuleSpec(module, _Loader(), is_package=True)  # type: ignore[arg-type]
    return None

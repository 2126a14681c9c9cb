"""Static mode: op calls build a program, which an executor runs. See docs/graphs.md."""

from proa._modules import lazy_names
from proa.base.framework import cpu_places
from proa.nn.parameter import create_parameter
from proa.static.backward import append_backward, gradients
from proa.static.capture import Variable
from proa.static.executor import BuildStrategy, CompiledProgram, Executor
from proa.static.extras import Print, cuda_places, device_guard, name_scope, py_func
from proa.static.input import InputSpec
from proa.static.io import (
    load,
    load_inference_model,
    load_program_state,
    load_vars,
    normalize_program,
    save,
    save_inference_model,
    save_vars,
    serialize_persistables,
    serialize_program,
    set_program_state,
)
from proa.static.metric import auc
from proa.static.program import (
    Program,
    create_global_var,
    data,
    default_main_program,
    default_startup_program,
    program_guard,
)
from proa.static.scope import Scope, global_scope, scope_guard

__getattr__ = lazy_names(__name__, {"accuracy": "proa.metric"})

"""Predictors and their handles."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NoReturn

import numpy as np

from proa import _core, version
from proa._types import as_dtype, dtype_name, element_size
from proa.device.place import HOST
from proa.inference.config import Config, PrecisionType
from proa.tensor.dense import DenseTensor, Lod


class DataType(IntEnum):
    """The dtypes of a predictor's inputs and outputs."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


class PlaceType(IntEnum):
    """The kinds of device."""

    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


class Tensor:
    """One input or output of a predictor. It serves for every run, on any thread."""

    def __init__(self, predictor: Any, name: str, output: bool) -> None:
        self._predictor = predictor
        self._name = name
        self._port = predictor.find_port(name, output)

    def shape(self) -> list[int]:
        return self._predictor.shape(self._port)

    def reshape(self, shape: Sequence[int]) -> None:
        """Keeps the elements if there are as many. `copy_from_cpu` sets the shape by itself."""
        self._predictor.reshape(self._port, list(map(operator.index, shape)))

    def type(self) -> DataType:
        name = dtype_name(self._predictor.dtype(self._port))
        if name.upper() not in DataType.__members__:
            raise NotImplementedError(
                f"{self._name!r} holds {name}, for which there is no DataType"
            )
        return DataType[name.upper()]

    def lod(self) -> list[list[int]]:
        return self._predictor.lod(self._port)

    def set_lod(self, lod: Lod) -> None:
        """Outputs that follow this input row by row get the same LoD."""
        self._predictor.set_lod(self._port, [list(map(operator.index, level)) for level in lod])

    def copy_from_cpu(self, data: np.ndarray) -> None:
        """Takes the array's shape, dtype and values."""
        if not isinstance(data, np.ndarray) or data.dtype.kind not in "biufc":
            given = f"an array of {data.dtype}" if isinstance(data, np.ndarray) else type(data)
            raise TypeError(f"the input {self._name!r} takes a NumPy array of numbers, got {given}")
        self._predictor.copy_in(self._port, data)

    def share_external_data(self, data: _core.Tensor | DenseTensor) -> None:
        """Makes each run read the tensor's own memory."""
        tensor = data._tensor if isinstance(data, DenseTensor) else data
        if not isinstance(tensor, _core.Tensor):
            raise TypeError(f"the input {self._name!r} can share only a tensor, got {type(data)}")
        self._predictor.share(self._port, tensor)

    def share_external_data_by_ptr_name(self, *arguments: object) -> NoReturn:
        raise NotImplementedError("share_external_data_by_ptr_name: use share_external_data")

    def copy_to_cpu(self) -> np.ndarray:
        """An array that is the caller's alone. It is float32 for bfloat16, which NumPy lacks."""
        array = self._predictor.take(self._port)
        if array.dtype == np.uint16 and dtype_name(self._predictor.dtype(self._port)) == "bfloat16":
            return _core.tensor_from(array, None, HOST).astype("float32").numpy()
        return array


class Predictor:
    """A loaded model. Threads may share one: each gets the answers to its own inputs."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise TypeError(f"a predictor is made from a Config, got {type(config)}")
        self._predictor = config._load()

    def get_input_names(self) -> list[str]:
        return self._predictor.names(False)

    def get_output_names(self) -> list[str]:
        return self._predictor.names(True)

    def get_input_handle(self, name: str) -> Tensor:
        return Tensor(self._predictor, name, False)

    def get_output_handle(self, name: str) -> Tensor:
        return Tensor(self._predictor, name, True)

    def run(self, inputs: Sequence[_core.Tensor] | None = None) -> list[_core.Tensor] | None:
        """Runs on what the handles hold, or else from tensors to tensors on its device."""
        if inputs is None:
            return self._predictor.run()
        if not isinstance(inputs, Sequence) or not all(isinstance(x, _core.Tensor) for x in inputs):
            raise TypeError(f"run takes a list of tensors, for {self.get_input_names()}")
        outputs = self._predictor.run(inputs)
        for output, name in zip(outputs, self.get_output_names(), strict=True):
            output.name = name
        return outputs

    def clone(self) -> Predictor:
        """One with handles of its own, which shares the weights and the compiled code."""
        clone = Predictor.__new__(Predictor)
        clone._predictor = self._predictor.clone()
        return clone

    def try_shrink_memory(self) -> int:
        """Frees memory that recent runs have not needed. It is quick, and returns 0."""
        self._predictor.shrink_memory()
        return 0

    def clear_intermediate_tensor(self) -> None:
        """As `try_shrink_memory`, since no intermediate outlives its run."""
        self._predictor.shrink_memory()

    def register_input_hook(self, hook: object) -> NoReturn:
        raise NotImplementedError("a predictor takes no hooks, since its ops are fused")

    register_output_hook = register_input_hook


class PredictorPool:
    """A predictor and its clones."""

    def __init__(self, config: Config, size: int) -> None:
        if size < 1:
            raise ValueError(f"PredictorPool: size must be at least 1, got {size}")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, index: int) -> Predictor:
        if not 0 <= index < len(self._predictors):
            raise ValueError(f"retrieve: there are {len(self._predictors)} predictors, got {index}")
        return self._predictors[index]


def create_predictor(config: Config) -> Predictor:
    """Loads the model that `config` names.

    >>> paddle.jit.save(nn.Linear(4, 2), "linear", [paddle.static.InputSpec([None, 4], name="x")])
    >>> config = paddle.inference.Config("linear.json", "linear.pdiparams")
    >>> predictor = paddle.inference.create_predictor(config)
    >>> predictor.get_input_handle("x").copy_from_cpu(np.ones((3, 4), "float32"))
    >>> _ = predictor.run()
    >>> predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().shape
    (3, 2)
    """
    return Predictor(config)


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """The bytes of one element."""
    return element_size(as_dtype(DataType(dtype).name.lower()))


def get_version() -> str:
    """The version, as lines of text."""
    return f"version: {version.full_version}\ncommit: {version.commit}\nbranch: proa\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    """Zeros, which stand for a build without TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version


def convert_to_mixed_precision(
    model_file: str,
    params_file: str,
    mixed_model_file: str,
    mixed_params_file: str,
    mixed_precision: PrecisionType,
    backend: PlaceType,
    keep_io_types: bool = True,
    black_list: set[str] | None = None,
    **kwargs: object,
) -> None:
    """Writes the model with its float32 matrices and filters stored in a half dtype.

    That halves its size. The new model widens them as it loads, and computes as the old one does.
    Without `keep_io_types`, its float32 inputs and outputs have the half dtype too.
    """
    from proa.static.io import with_narrow_weights

    dtype = {PrecisionType.Half: "float16", PrecisionType.Bfloat16: "bfloat16"}.get(mixed_precision)
    if dtype is None:
        raise ValueError(
            f"convert_to_mixed_precision: the precision must be a half one, got {mixed_precision!r}"
        )
    if black_list or any(kwargs.values()):
        raise NotImplementedError("convert_to_mixed_precision: lists of ops are not supported")
    model = with_narrow_weights(model_file, params_file, dtype, keep_io_types)
    model.save_as(mixed_model_file, mixed_params_file)

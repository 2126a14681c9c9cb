"""Runs saved models."""

from proa._modules import left_out_names
from proa.inference.config import Config, PrecisionType, XpuConfig
from proa.inference.predictor import (
    DataType,
    PlaceType,
    Predictor,
    PredictorPool,
    Tensor,
    convert_to_mixed_precision,
    create_predictor,
    get_num_bytes_of_data_type,
    get_trt_compile_version,
    get_trt_runtime_version,
    get_version,
)

__all__ = [
    "Config",
    "DataType",
    "PlaceType",
    "PrecisionType",
    "Predictor",
    "PredictorPool",
    "Tensor",
    "XpuConfig",
    "convert_to_mixed_precision",
    "create_predictor",
    "get_num_bytes_of_data_type",
    "get_trt_compile_version",
    "get_trt_runtime_version",
    "get_version",
]
__getattr__ = left_out_names(__name__)

"""Config: which model to load, and where it runs. No other setting changes a result."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Callable
from enum import IntEnum
from types import SimpleNamespace
from typing import Any, NoReturn

from proa import _core
from proa.device import plugins

Path = str | os.PathLike[str]


class PrecisionType(IntEnum):
    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


class XpuConfig(SimpleNamespace):
    """Settings for an XPU, of which proa reads `device_id` alone."""


class PassBuilder:
    """A list of the names of Paddle's passes. proa has no such passes, so it starts empty."""

    def __init__(self) -> None:
        self._passes: list[str] = []

    def all_passes(self) -> list[str]:
        return list(self._passes)

    def set_passes(self, passes: list[str]) -> None:
        self._passes = list(passes)

    def append_pass(self, name: str) -> None:
        self._passes.append(name)

    def insert_pass(self, index: int, name: str) -> None:
        self._passes.insert(index, name)

    def delete_pass(self, name: str) -> None:
        self._passes = [kept for kept in self._passes if kept != name]

    def debug_string(self) -> str:
        return "\n".join(self._passes)

    def turn_on_debug(self) -> None:
        warnings.warn("`proa inspect MODEL` shows what becomes of a model's ops", stacklevel=2)

    analysis_passes, append_analysis_pass = all_passes, append_pass


def _switch(setting: str, default: object = True) -> Callable[..., None]:
    """A method that remembers its argument, or else `default`."""

    def remember(self: Config, *arguments: object, **keywords: object) -> None:
        given = (*arguments, *keywords.values(), default)[0]
        self._settings[setting] = bool(given) if isinstance(default, bool) else given

    return remember


def _flag(setting: str) -> Callable[..., None]:
    """A method that turns a setting on, whatever tuning its arguments add."""

    def turn_on(self: Config, *arguments: object, **keywords: object) -> None:
        self._settings[setting] = True

    return turn_on


def _query(setting: str | None, default: object = False) -> Callable[..., Any]:
    def answer(self: Config) -> Any:
        return self._settings.get(setting, default) if setting else default

    return answer


def _refusal(feature: str) -> Callable[..., NoReturn]:
    def refuse(self: Config, *arguments: object, **keywords: object) -> NoReturn:
        raise RuntimeError(f"{feature} is not available in proa")

    return refuse


def _warning(message: str) -> Callable[..., None]:
    """For what Paddle's CPU build also reports, and then does without."""

    def warn(self: Config, *arguments: object, **keywords: object) -> None:
        warnings.warn(message, stacklevel=2)

    return warn


class Config:
    """Takes a model's two files, a folder and their prefix, a folder alone, or another Config."""

    Precision = PrecisionType
    Float32, Int8, Half, Bfloat16 = PrecisionType

    def __init__(self, model: Path | Config | None = None, params: Path | None = None) -> None:
        self._settings: dict[str, Any] = {}
        self._buffers: tuple[bytes, bytes] | None = None
        self._passes = PassBuilder()
        if isinstance(model, Config):
            self._settings, self._buffers = dict(model._settings), model._buffers
            self._passes.set_passes(model._passes.all_passes())
        elif model is not None:
            self.set_model(model, params)

    def set_model(self, model: Path, params: Path | None = None) -> None:
        folder = os.fspath(model) if params is None else ""
        program, parameters = ("", "") if params is None else _core.find_model(model, params)
        self._settings.update(model_dir=folder, model_file=program, params_file=parameters)
        self._buffers = None

    def set_prog_file(self, path: Path) -> None:
        self._settings["model_file"] = os.fspath(path)

    def set_params_file(self, path: Path) -> None:
        self._settings["params_file"] = os.fspath(path)

    def set_model_buffer(
        self, program: bytes | str, program_size: int, params: bytes | str, params_size: int
    ) -> None:
        """Takes the contents of the two files."""

        def first_bytes(data: bytes | str, size: int) -> bytes:
            data = data.encode() if isinstance(data, str) else data
            if not 0 <= size <= len(data):
                raise ValueError(f"set_model_buffer: a buffer has {len(data)} bytes, not {size}")
            return bytes(data[:size])

        self._buffers = first_bytes(program, program_size), first_bytes(params, params_size)

    def model_from_memory(self) -> bool:
        return self._buffers is not None

    def set_cpu_math_library_num_threads(self, count: int) -> None:
        """The most threads that the predictor's runs take. Without this, they use every core."""
        self._settings["cpu_math_thread"] = operator.index(count)

    def enable_use_gpu(
        self,
        memory_pool_init_size_mb: int,
        device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """With no GPU at all it warns, as Paddle's CPU build does. The model keeps its dtypes."""
        try:
            self.enable_custom_device("gpu", device_id)
        except RuntimeError as error:
            if plugins.count("gpu"):
                raise
            self._settings.pop("device", None)
            warnings.warn(f"the model runs on the CPU: {error}", stacklevel=2)
        else:
            self._settings["memory_pool_init_size_mb"] = memory_pool_init_size_mb

    def enable_custom_device(
        self,
        device_type: str,
        device_id: int = 0,
        precision: PrecisionType = PrecisionType.Float32,
    ) -> None:
        """Runs the model on a plugin's device. The model keeps its dtypes."""
        try:
            plugins.open_device(device_type, operator.index(device_id))
        except ValueError as error:
            raise RuntimeError(str(error)) from None
        self._settings["device"] = device_type, operator.index(device_id)

    def enable_xpu(self, *tuning: object, **more_tuning: object) -> None:
        self.enable_custom_device("xpu", self.xpu_device_id())

    def disable_gpu(self) -> None:
        if self.use_gpu():
            del self._settings["device"]

    def use_gpu(self) -> bool:
        return self._device()[0] == "gpu"

    def use_xpu(self) -> bool:
        return self._device()[0] == "xpu"

    def gpu_device_id(self) -> int:
        return self._device()[1] if self.use_gpu() else 0

    def set_xpu_device_id(self, device_id: int = 0) -> None:
        self._settings["xpu_device_id"] = operator.index(device_id)

    def set_xpu_config(self, config: XpuConfig) -> None:
        self._settings["xpu_config"] = config
        self.set_xpu_device_id(getattr(config, "device_id", 0))

    def _device(self) -> tuple[str, int]:
        kind, index = self._settings.get("device", ("cpu", 0))
        return kind, self._settings.get("xpu_device_id", index) if kind == "xpu" else index

    def _multiplies_bfloat16(self) -> bool:
        """All products do or none, so a list of ops must allow both kinds."""
        listed = set(self._settings.get("bfloat16_ops") or ())
        allows_both = "conv2d" in listed and not listed.isdisjoint({"matmul", "matmul_v2", "fc"})
        return self._settings.get("onednn_bfloat16", False) and (allows_both or not listed)

    def _load(self) -> Any:
        threads = min(max(self._settings.get("cpu_math_thread", 0), 0), 2**31 - 1)
        device = plugins.open_device(*self._device())
        options = threads, device, self._multiplies_bfloat16()
        if self._buffers:
            return _core.Predictor.from_bytes(*self._buffers, *options)
        files = _core.find_model(self.prog_file() or self.model_dir(), self.params_file())
        return _core.Predictor.from_files(*files, *options)

    def pass_builder(self) -> PassBuilder:
        return self._passes

    def delete_pass(self, name: str) -> None:
        self._passes.delete_pass(name)

    def summary(self) -> str:
        """The settings that were made."""
        return "".join(f"{name}: {value}\n" for name, value in self._settings.items())

    def to_native_config(self) -> NoReturn:
        raise NotImplementedError("to_native_config: create_predictor takes the Config itself")

    def xpu_config(self) -> XpuConfig:
        return self._settings.get("xpu_config") or XpuConfig(device_id=self.xpu_device_id())

    model_dir = _query("model_dir", "")
    prog_file = _query("model_file", "")
    params_file = _query("params_file", "")
    cpu_math_library_num_threads = _query("cpu_math_thread", 1)

    enable_onednn_bfloat16 = enable_mkldnn_bfloat16 = _flag("onednn_bfloat16")

    # These tune Paddle's engines. They are remembered, and the model keeps its own dtypes.
    enable_onednn = enable_mkldnn = _switch("onednn")
    disable_onednn = disable_mkldnn = _switch("onednn", False)
    onednn_enabled = mkldnn_enabled = _query("onednn", True)
    enable_onednn_int8 = enable_mkldnn_int8 = _flag("onednn_int8")
    onednn_int8_enabled = mkldnn_int8_enabled = _query("onednn_int8")
    disable_onednn_fc_passes = disable_mkldnn_fc_passes = _switch("onednn_fc_passes", False)
    set_onednn_cache_capacity = set_mkldnn_cache_capacity = _switch("onednn_cache_capacity", 0)
    set_onednn_op = set_mkldnn_op = _switch("onednn_ops", None)
    set_bfloat16_op = _switch("bfloat16_ops", None)
    switch_ir_optim, ir_optim = _switch("ir_optim"), _query("ir_optim", True)
    switch_ir_debug = _switch("ir_debug")
    switch_specify_input_names, specify_input_name = _switch("input_names"), _query("input_names")
    switch_use_feed_fetch_ops = _switch("feed_fetch_ops")
    use_feed_fetch_ops_enabled = _query("feed_fetch_ops")
    enable_new_ir, new_ir_enabled = _switch("new_ir"), _query("new_ir")
    enable_new_executor = _switch("new_executor")
    enable_memory_optim = _switch("memory_optim")
    enable_cinn = _flag("cinn")
    enable_custom_passes = _switch("custom_passes", None)
    enable_openvino_engine, openvino_engine_enabled = _flag("openvino"), _query("openvino")
    enable_save_optim_model = _switch("save_optimized_model", False)
    use_optimized_model = _switch("use_optimized_model")
    set_optim_cache_dir = _switch("optim_cache_dir", None)
    set_optimization_level = _switch("optimization_level", 2)
    disable_glog_info, glog_info_disabled = _flag("quiet"), _query("quiet")
    enable_profile = _warning("the predictor keeps no profile; `proa bench MODEL` times each step")
    enable_onnxruntime = enable_ort_optimization = _warning("proa runs models without ONNX Runtime")
    disable_onnxruntime, onnxruntime_enabled = _switch("onnxruntime", False), _query(None)

    # What only tunes an accelerator is remembered too.
    memory_pool_init_size_mb = _query("memory_pool_init_size_mb", 100)
    fraction_of_gpu_memory_for_pool = _query(None, 0.0)
    enable_low_precision_io = _switch("low_precision_io")
    exp_enable_mixed_precision_ops = _switch("mixed_precision_ops", None)
    exp_disable_mixed_precision_ops = _switch("full_precision_ops", None)
    exp_enable_use_cutlass, exp_sparse_conv_using_buffer = _flag("cutlass"), _flag("sparse_buffer")
    xpu_device_id = _query("xpu_device_id", 0)
    enable_ipu = load_ipu_config = set_ipu_config = set_ipu_custom_info = _refusal("an IPU")

    enable_tensorrt_engine, tensorrt_engine_enabled = _refusal("TensorRT"), _query(None)
    collect_shape_range_info = _refusal("TensorRT's file of shape ranges")
    shape_range_info_collected, shape_range_info_path = _query(None), _query(None, "")
    tensorrt_precision_mode = _query(None, PrecisionType.Float32)
    enable_tensorrt_dla, tensorrt_dla_enabled = _flag("trt_dla"), _query("trt_dla")
    enable_tensorrt_explicit_quantization = _flag("trt_quantization")
    tensorrt_explicit_quantization_enabled = _query("trt_quantization")
    enable_tensorrt_inspector = _flag("trt_inspector")
    tensorrt_inspector_enabled = _query("trt_inspector")
    enable_tensorrt_memory_optim = _switch("trt_memory_optim")
    enable_tensorrt_varseqlen = _flag("trt_varseqlen")
    tensorrt_varseqlen_enabled = _query("trt_varseqlen")
    enable_tuned_tensorrt_dynamic_shape = _flag("trt_tuned")
    tuned_tensorrt_dynamic_shape = trt_allow_build_at_runtime = _query("trt_tuned")
    set_trt_dynamic_shape_info = _flag("trt_dynamic_shape")
    tensorrt_dynamic_shape_enabled = _query("trt_dynamic_shape")
    set_tensorrt_optimization_level = _switch("trt_level", 3)
    tensorrt_optimization_level = _query("trt_level", 3)
    mark_trt_engine_outputs = _switch("trt_outputs", None)
    exp_disable_tensorrt_ops = _switch("trt_disabled_ops", None)
    exp_disable_tensorrt_subgraph = _switch("trt_disabled_subgraphs", None)
    exp_disable_tensorrt_dynamic_shape_ops = _switch("trt_static_ops")
    exp_specify_tensorrt_subgraph_precision = _flag("trt_subgraph_precision")

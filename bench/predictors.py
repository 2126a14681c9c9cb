"""What the inference workloads share: each engine set up for latency, and the timing of a case."""

import itertools
import math
import pathlib
import random
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import measure

Run = Callable[..., np.ndarray]  # from a model's inputs to its first output
Shape = tuple[int, ...]


def options() -> Namespace:
    """A case that ends in -bf16 is the one without, on engines that are asked for bfloat16."""
    given = measure.options()
    given.bfloat16, given.case = given.case.endswith("-bf16"), given.case.removesuffix("-bf16")
    return given


def on_paddle(model: pathlib.Path, options: Namespace) -> Run:
    """A `paddle.inference` predictor: Paddle's defaults, or PaddleX's in mode "onednn"."""
    from paddle import inference

    config = inference.Config(str(model), str(model.with_suffix(".pdiparams")))
    config.disable_gpu()
    config.set_cpu_math_library_num_threads(options.threads)
    # oneDNN is on by default too, but Paddle 3.3 cannot run the OCR detector with these settings.
    if options.mode == "onednn":
        config.enable_mkldnn()
        config.set_mkldnn_cache_capacity(10)
        config.enable_new_ir(True)
        config.enable_new_executor()
        config.set_optimization_level(3)
        config.enable_memory_optim()
    if options.bfloat16:
        config.enable_mkldnn_bfloat16()
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    source = predictor.get_input_handle(predictor.get_input_names()[0])
    result = predictor.get_output_handle(predictor.get_output_names()[0])

    def run(x: np.ndarray) -> np.ndarray:
        source.reshape(x.shape)
        source.copy_from_cpu(x)
        predictor.run()
        return result.copy_to_cpu()

    return run


def on_paddle_eager(layer: Any, stem: pathlib.Path) -> Run:
    import paddle

    layer.set_state_dict(paddle.load(f"{stem}.pdparams"))
    layer.eval()

    @paddle.no_grad()
    def run(x: np.ndarray) -> np.ndarray:
        return layer(paddle.to_tensor(x)).numpy()

    return run


def on_onnx(
    model: pathlib.Path, options: Namespace, fixed: Shape | None = None, alone: bool = True
) -> Run:
    """ONNX Runtime or OpenVINO, by mode. `fixed` is the input's shape, if it never changes."""
    if options.mode == "onnxruntime":
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = options.threads
        if not alone:  # or its idle threads spin on the cores that the next model needs
            settings.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
        names = [source.name for source in session.get_inputs()]
        return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=False)))[0]

    import openvino

    core = openvino.Core()
    graph = core.read_model(model)
    if fixed:
        graph.reshape(list(fixed))
    # Left alone, OpenVINO computes in bfloat16 where the CPU has it.
    request = core.compile_model(
        graph,
        "CPU",
        {
            "INFERENCE_PRECISION_HINT": "bf16" if options.bfloat16 else "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": options.threads,
        },
    ).create_infer_request()
    return lambda *inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def pack_linears(module: Any, rows: int) -> None:
    """Moves a torch module's linear layers from MKL to oneDNN, twice as fast on AMD processors."""
    import torch

    onednn = torch.ops.mkldnn
    for layer in module.modules():
        if isinstance(layer, torch.nn.Linear):
            weight = onednn._reorder_linear_weight(layer.weight.detach(), rows)
            layer.forward = lambda x, weight=weight, bias=layer.bias: onednn._linear_pointwise(
                x, weight, bias, "none", [], ""
            )
            layer.weight = None


def on_torch(module: Any, options: Namespace, dynamic: bool = False) -> Run:
    """A torch module, compiled in mode "compile". `dynamic` says that its input's shape changes."""
    import torch

    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    module.eval()
    if options.mode == "compile":
        from torch._inductor import config

        config.freezing = config.cpp_wrapper = True  # weights are constants; no Python between ops
        module = torch.compile(module, dynamic=dynamic)

    @torch.inference_mode()
    def run(*inputs: np.ndarray) -> np.ndarray:
        return module(*map(torch.from_numpy, inputs)).numpy()

    return run


def export(layer: Any, shape: Sequence[int | None], dtype: str, stem: pathlib.Path) -> None:
    """Saves a Paddle layer as a program (.json, .pdiparams) and as weights (.pdparams)."""
    import paddle

    layer.eval()
    paddle.save(layer.state_dict(), f"{stem}.pdparams")
    paddle.jit.save(layer, str(stem), [paddle.static.InputSpec(shape, dtype, "x")])


def convert(stem: pathlib.Path) -> None:
    """Writes an exported program's ONNX twin."""
    import paddle2onnx

    # The default optimiser installs packages when it runs; both engines fold constants anyway.
    paddle2onnx.export(
        f"{stem}.json", f"{stem}.pdiparams", f"{stem}.onnx", opset_version=17, optimize_tool=None
    )


def export_seeded(build: Callable[[], Any], shape: Shape, stem: pathlib.Path) -> None:
    """Exports an image model with seeded weights, and its ONNX twin, unless that is done."""
    if stem.with_suffix(".onnx").exists():
        return
    import paddle

    paddle.seed(0)
    layer = build()
    for name, parameter in layer.named_parameters():
        if name.endswith("bias"):  # a zero would hide an engine that drops it
            parameter.set_value(paddle.normal(0.1, 0.1, parameter.shape))
    # Running statistics come from one batch, so activations neither vanish nor explode.
    for norm in layer.sublayers():
        if isinstance(norm, paddle.nn.BatchNorm2D):
            norm._momentum = 0.0
    with paddle.no_grad():
        layer(paddle.to_tensor(images((4, *shape[1:]))))
    export(layer, shape, "float32", stem)
    convert(stem)


def images(shape: Shape) -> np.ndarray:
    """Seeded noise around a colour that differs from image to image."""
    rng = np.random.default_rng(0)
    return (rng.normal(size=(*shape[:2], 1, 1)) + rng.normal(size=shape)).astype("float32")


def deal(shapes: Iterable[Shape], per_step: int) -> list[list[Shape]]:
    """Splits shapes into steps of nearly equal work, so that any run of steps times the same."""
    pool = sorted(shapes, key=math.prod, reverse=True)
    steps: list[list[Shape]] = [[] for _ in range(len(pool) // per_step)]
    for _ in range(per_step):
        for step in sorted(steps, key=lambda step: sum(map(math.prod, step))):
            step.append(pool.pop(0))
    random.Random(0).shuffle(steps)
    return steps


def report(
    run: Run, data: np.ndarray, options: Namespace, steps: Sequence[Sequence[Shape]] = ()
) -> None:
    """Times `run` on all of `data`, or on corners of it: `steps` lists each step's shapes."""
    turns = itertools.cycle(steps or [[data.shape]])
    scratch = np.empty(data.size, data.dtype)  # reused, since fresh pages would be timed too

    def corner(shape: Shape) -> np.ndarray:
        if shape == data.shape:
            return data
        x = scratch[: math.prod(shape)].reshape(shape)
        x[...] = data[tuple(map(slice, shape))]
        return x

    def step() -> None:
        for shape in next(turns):
            run(corner(shape))

    def check() -> list[float]:
        return [v for shape in next(turns) for v in measure.fingerprint(run(corner(shape)))]

    measure.report(step, check, options.seconds)

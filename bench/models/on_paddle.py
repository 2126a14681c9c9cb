"""Training is eager. Inference takes the way in that PROA_BENCH_WAY names, or else a predictor."""

import os
import tempfile

import catalogue
import paddle

import measure

options = measure.options()
case = catalogue.CASES[options.case]


def assign(parameter, values):
    parameter.set_value(values.astype(paddle.get_default_dtype()))


def exported(model, inputs, folder):
    specs = [paddle.static.InputSpec(x.shape, x.dtype, f"x{i}") for i, x in enumerate(inputs)]
    paddle.jit.save(model, f"{folder}/model", specs)
    return f"{folder}/model"


def predictor(model, inputs, folder):
    stem = exported(model, inputs, folder)
    config = paddle.inference.Config(f"{stem}.json", f"{stem}.pdiparams")
    config.set_cpu_math_library_num_threads(options.threads)
    config.disable_glog_info()
    made = paddle.inference.create_predictor(config)
    sources = [made.get_input_handle(f"x{i}") for i in range(len(inputs))]
    result = made.get_output_handle(made.get_output_names()[0])

    def run():
        for source, x in zip(sources, inputs, strict=True):
            source.copy_from_cpu(x)
        made.run()
        return result.copy_to_cpu()

    return run


def executor(model, inputs, folder):
    stem = exported(model, inputs, folder)
    paddle.enable_static()
    runner = paddle.static.Executor()
    program, _, fetches = paddle.static.load_inference_model(stem, runner)
    return lambda: runner.run(program, {f"x{i}": x for i, x in enumerate(inputs)}, fetches)[0]


def eager(model, inputs, folder):
    return paddle.no_grad()(lambda: model(*map(paddle.to_tensor, inputs)).numpy())


def to_static(model, inputs, folder):
    return eager(paddle.jit.to_static(model, full_graph=True), inputs, folder)


if options.case.startswith("fourier"):
    paddle.set_default_dtype("float64")
model = catalogue.seeded(case.build(), assign, transposes_linear=True)
if case.loss:
    optimizer = getattr(paddle.optimizer, case.optimizer)(1e-3, parameters=model.parameters())
    catalogue.time_training(
        model, case, optimizer, paddle.to_tensor, optimizer.clear_grad, options.seconds
    )
else:
    model.eval()
    ways = {way.__name__: way for way in (predictor, executor, eager, to_static)}
    with tempfile.TemporaryDirectory() as folder:
        run = ways[os.environ.get("PROA_BENCH_WAY", "predictor")](model, case.batch(), folder)
    del model
    measure.report(run, lambda: measure.fingerprint(run()), options.seconds)

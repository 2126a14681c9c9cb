"""Training is eager. Inference takes the way in that PROA_BENCH_WAY names, or else a predictor."""

import os

import catalogue
import paddle

import measure


def assign(parameter, values):
    parameter.set_value(values.astype(paddle.get_default_dtype()))


def built(name: str) -> paddle.nn.Layer:
    paddle.set_default_dtype("float64" if name.startswith("fourier") else "float32")
    model = catalogue.seeded(catalogue.CASES[name].build(), assign, transposes_linear=True)
    if not catalogue.CASES[name].loss:
        model.eval()
    return model


def predictor(options, inputs):
    stem = measure.FILES / "models" / options.case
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


def executor(options, inputs):
    paddle.enable_static()
    runner = paddle.static.Executor()
    stem = measure.FILES / "models" / options.case
    program, _, fetches = paddle.static.load_inference_model(str(stem), runner)
    return lambda: runner.run(program, {f"x{i}": x for i, x in enumerate(inputs)}, fetches)[0]


def eager(options, inputs, wrap=lambda model: model):
    model = wrap(built(options.case))
    return paddle.no_grad()(lambda: model(*map(paddle.to_tensor, inputs)).numpy())


def to_static(options, inputs):
    return eager(options, inputs, lambda model: paddle.jit.to_static(model, full_graph=True))


if __name__ == "__main__":
    options = measure.options()
    case = catalogue.CASES[options.case]
    if case.loss:
        model = built(options.case)
        optimizer = getattr(paddle.optimizer, case.optimizer)(1e-3, parameters=model.parameters())
        catalogue.time_training(
            model, case, optimizer, paddle.to_tensor, optimizer.clear_grad, options.seconds
        )
    else:
        ways = {way.__name__: way for way in (predictor, executor, eager, to_static)}
        run = ways[os.environ.get("PROA_BENCH_WAY", "predictor")](options, case.batch())
        measure.report(run, lambda: measure.fingerprint(run()), options.seconds)

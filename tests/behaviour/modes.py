"""Building a function as a program, in each of the ways that there are."""

import contextlib
import os
import tempfile

from arrays import values

import proa as paddle

GRAPH_MODES = ["to_static", "static", "loaded", "predictor"]


@contextlib.contextmanager
def static_mode():
    paddle.enable_static()
    try:
        yield
    finally:
        paddle.disable_static()


def build(mode, function, *inputs):
    """Build `function` once for (shape, dtype) inputs. It then maps arrays to a list of arrays."""

    def listed(outs):
        return list(outs) if isinstance(outs, (list, tuple)) else [outs]

    def on_arrays(run):
        return lambda *arrays: [values(out) for out in listed(run(*map(paddle.to_tensor, arrays)))]

    if mode == "eager":
        return on_arrays(function)
    names = [f"x{n}" for n in range(len(inputs))]
    if mode == "static":
        with static_mode():
            program, executor = paddle.static.Program(), paddle.static.Executor()
            with paddle.static.program_guard(program, paddle.static.Program()):
                outs = function(
                    *(paddle.static.data(n, *i) for n, i in zip(names, inputs, strict=True))
                )

        def execute(*arrays):
            with static_mode():
                return executor.run(
                    program, feed=dict(zip(names, arrays, strict=True)), fetch_list=listed(outs)
                )

        return execute
    spec = [paddle.static.InputSpec(*i, name=n) for n, i in zip(names, inputs, strict=True)]
    compiled = paddle.jit.to_static(function, input_spec=spec, full_graph=True)
    if mode == "to_static":
        return on_arrays(compiled)
    with tempfile.TemporaryDirectory() as folder:
        prefix = os.path.join(folder, "model")
        paddle.jit.save(compiled, prefix)
        if mode == "loaded":
            return on_arrays(paddle.jit.load(prefix))
        config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
        predictor = paddle.inference.create_predictor(config)

    def predict(*arrays):
        for name, array in zip(names, arrays, strict=True):
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]

    return predict

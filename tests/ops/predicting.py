"""Runs an exported model on either proa or Paddle."""

import numpy as np

#: Paddle's predictor hands no others in and out.
PREDICTED = ["bool", "uint8", "int8", "int32", "int64", "float32", "float64"]


def predictor_of(paddle, prefix):
    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.disable_mkldnn()
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)

    def run(inputs):
        for name, array in zip(predictor.get_input_names(), inputs, strict=True):
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return [predictor.get_output_handle(y).copy_to_cpu() for y in predictor.get_output_names()]

    return run


def layer_of(paddle, prefix):
    layer = paddle.jit.load(str(prefix))

    def run(inputs):
        outputs = layer(*map(paddle.to_tensor, inputs))
        return [y.numpy() for y in (outputs if isinstance(outputs, list) else [outputs])]

    return run


def check_answers(paddle, prefix, runs, random=False):
    predicts = all(x.dtype.name in PREDICTED for arrays in runs[0] for x in arrays)
    run = (predictor_of if predicts else layer_of)(paddle, prefix)
    for inputs, wanted in runs:
        note = f"inputs of {[x.shape for x in inputs]}"
        for got, want in zip(run(inputs), wanted, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), (got, want, note)
            if not random:
                tolerance = 2e-2 if want.dtype == "float16" else 2e-4
                np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=note)

"""The same models, as rapidocr-onnxruntime bundles them, on ONNX Runtime or OpenVINO."""

import reading

import predictors

options = predictors.options()


def load(name: str) -> predictors.Run:
    model = reading.bundled("rapidocr_onnxruntime", f"models/*_{name}_infer.onnx")
    return predictors.on_onnx(
        model, options, reading.FIXED.get(options.case), alone=options.case != "page"
    )


if options.case == "page":
    # rapidocr-openvino is the same pipeline, but imports a module that OpenVINO has dropped.
    from rapidocr_onnxruntime import RapidOCR

    ocr = RapidOCR()
    reading.replace_models(ocr, load("det"), load("cls"), load("rec"))
    reading.report_page(ocr, options)
else:
    reading.report_model(load(options.case.removesuffix("-fixed")), options)

"""PP-OCRv4 through `paddle.inference`, and through rapidocr-paddle."""

import reading

import predictors

options = predictors.options()


def load(name: str) -> predictors.Run:
    model = reading.bundled("rapidocr_paddle", f"models/*_{name}_infer/inference.pdmodel")
    return predictors.on_paddle(model, options)


if options.case == "page":
    from rapidocr_paddle import RapidOCR

    ocr = RapidOCR(cpu_math_library_num_threads=options.threads)
    if options.mode == "onednn":
        reading.replace_models(ocr, load("det"), load("cls"), load("rec"))
    reading.report_page(ocr, options)
else:
    reading.report_model(load(options.case.removesuffix("-fixed")), options)

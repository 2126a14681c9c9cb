"""The OCR cases, for any engine."""

import importlib.util
import itertools
import pathlib
import zlib
from argparse import Namespace
from typing import Any

import numpy as np
from PIL import Image

import measure
import predictors

FOLDER = measure.FILES / "ocr"

SIDES = range(480, 1025, 32)
BATCHES = itertools.cycle([6, 6, 6, 1, 6, 6, 6, 2, 6, 6, 6, 3, 6, 6, 6, 4, 6, 6, 6, 5])
STEPS = {
    "det": predictors.deal([(1, 3, h, w) for h in SIDES for w in SIDES], 6),
    "rec": predictors.deal(
        [(n, 3, 48, w) for n, w in zip(BATCHES, range(320, 960, 2), strict=False)], 4
    ),
}
FIXED = {"det-fixed": (1, 3, 960, 736), "cls": (6, 3, 48, 192)}

# Nearly equal in area, and large enough that RapidOCR does not rescale them.
WIDE = [(736, 1216), (768, 1184), (800, 1120), (832, 1088), (864, 1056), (896, 992), (928, 960)]
PAGES = [size for h, w in WIDE for size in [(h, w), (w, h)]]


def bundled(package: str, pattern: str) -> pathlib.Path:
    """A model file of a RapidOCR package. Importing the package would add to the peak memory."""
    return next(pathlib.Path(importlib.util.find_spec(package).origin).parent.glob(pattern))


def pixels(name: str) -> np.ndarray:
    return np.asarray(Image.open(FOLDER / name))


def report_model(run: predictors.Run, options: Namespace) -> None:
    if options.case.startswith("det"):
        batch = pixels("sheet.png")[None]
    else:
        batch = pixels("lines.png").reshape(6, 48, -1, 3).copy()
    if options.case == "cls":
        batch[::2] = batch[::2, ::-1, ::-1]  # upside down, so that both answers occur
    data = batch.transpose(0, 3, 1, 2).astype("float32") / 127.5 - 1
    if options.case in FIXED:
        data = data[tuple(map(slice, FIXED[options.case]))]
    predictors.report(run, np.ascontiguousarray(data), options, STEPS.get(options.case, ()))


def replace_models(ocr: Any, det: predictors.Run, cls: predictors.Run, rec: predictors.Run) -> None:
    """RapidOCR has no setting for oneDNN, precision or arenas, so a tuned peer brings its own."""
    ocr.text_det.infer = lambda x: [det(x)]
    ocr.text_cls.infer = lambda x: [cls(x)]
    ocr.text_rec.session = lambda x: [rec(x)]


def report_page(ocr: Any, options: Namespace) -> None:
    pages = itertools.cycle([pixels(f"{h}x{w}.png") for h, w in PAGES])

    def check() -> list[float]:
        """Each line's place, letters and score, all between 0 and 1."""
        return [
            float(value)
            for box, text, score in ocr(next(pages))[0]
            for value in (
                np.mean(box) / 1000,
                zlib.crc32(text.replace(" ", "").encode()) / 2**32,
                score,
            )
        ]

    measure.report(lambda: ocr(next(pages)), check, options.seconds)

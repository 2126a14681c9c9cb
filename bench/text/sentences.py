"""The sentences, for any engine."""

from argparse import Namespace

import numpy as np

import measure
import predictors

HUB_NAME = "sentence-transformers/all-MiniLM-L6-v2"
STEM = measure.FILES / "text" / "minilm"


def report(run: predictors.Run, options: Namespace) -> None:
    ids = np.random.default_rng(0).integers(2000, 30000, (1, 64))  # which words costs nothing
    predictors.report(run, ids, options, predictors.deal([(1, n) for n in range(5, 65)], 10))

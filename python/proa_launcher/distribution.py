"""What `importlib.metadata` says of `paddlepaddle` under the alias."""

import os
from importlib.metadata import Distribution
from pathlib import Path

_FILES = {
    "METADATA": "Metadata-Version: 2.1\nName: paddlepaddle\nVersion: 3.3.1\n"
    "Summary: PaddlePaddle's interface, provided by proa\n",
    "top_level.txt": "paddle\n",
}


class PaddleDistribution(Distribution):
    def read_text(self, filename: str) -> str | None:
        return _FILES.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path

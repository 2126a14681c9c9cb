"""Networks of parallel branches: GoogLeNet and Inception v3."""

from __future__ import annotations

from typing import Any

import proa
from proa import Tensor, nn
from proa.nn import functional as F

from ._parts import Classifier, ConvNormActivation, InOrder, conv, dropout, uniform, variant

__all__ = ["GoogLeNet", "InceptionV3", "googlenet", "inception_v3"]

# The widths of: the 1x1 branch; the 3x3 and the 5x5, each after its reduction; the pool's.
_GOOGLENET = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def _bare(*sizes: int) -> nn.Layer:
    return InOrder(_conv=conv(*sizes))


class Inception(nn.Layer):
    def __init__(self, inputs: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        one, before_three, three, before_five, five, pooled = widths
        self.width = one + three + five + pooled
        self._conv1 = _bare(inputs, one, 1)
        self._conv3r, self._conv3 = _bare(inputs, before_three, 1), _bare(before_three, three, 3)
        self._conv5r, self._conv5 = _bare(inputs, before_five, 1), _bare(before_five, five, 5)
        self._pool, self._convprj = nn.MaxPool2D(3, 1, 1), _bare(inputs, pooled, 1)

    def forward(self, x: Tensor) -> Tensor:
        branches = [self._conv1(x), self._conv3(self._conv3r(x)), self._conv5(self._conv5r(x))]
        return F.relu(proa.concat([*branches, self._convprj(self._pool(x))], 1))


class GoogLeNet(nn.Layer):
    """Gives its scores and those of two auxiliary heads, for images of 224 by 224 pixels."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        self._conv, self._pool = _bare(3, 64, 7, 2), nn.MaxPool2D(3, 2)
        self._conv_1, self._conv_2 = _bare(64, 64, 1), _bare(64, 192, 3)
        width = 192
        for name, widths in _GOOGLENET.items():
            width = self.add_sublayer(f"_ince{name}", Inception(width, widths)).width
        if with_pool:
            self._pool_5 = nn.AdaptiveAvgPool2D(1)
            self._pool_o1, self._pool_o2 = nn.AvgPool2D(5, 3), nn.AvgPool2D(5, 3)
        if num_classes <= 0:
            return
        self._drop, self._fc_out = dropout(0.4), nn.Linear(1024, num_classes, uniform(1024 / 3))
        for head, inputs in (1, 512), (2, 528):
            self.add_sublayer(f"_conv_o{head}", _bare(inputs, 128, 1))
            self.add_sublayer(f"_fc_o{head}", nn.Linear(1152, 1024, uniform(2048 / 3)))
            self.add_sublayer(f"_drop_o{head}", dropout(0.7))
            self.add_sublayer(f"_out{head}", nn.Linear(1024, num_classes, uniform(1024 / 3)))

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self._conv_2(self._conv_1(self._pool(self._conv(inputs))))
        maps = {}
        for name in _GOOGLENET:
            x = maps[name] = getattr(self, f"_ince{name}")(self._pool(x) if "a" in name else x)
        early, late = maps["4a"], maps["4d"]
        if self.with_pool:
            x, early, late = self._pool_5(x), self._pool_o1(early), self._pool_o2(late)
        if self.num_classes > 0:
            x = self._fc_out(self._drop(x).flatten(1))
            early = self._out1(self._drop_o1(F.relu(self._fc_o1(self._conv_o1(early).flatten(1)))))
            late = self._out2(self._drop_o2(self._fc_o2(self._conv_o2(late).flatten(1))))
        return x, early, late


class Mixed(nn.Layer):
    """Branches of convolutions, and a pool, whose maps are joined.

    A branch lists each convolution's width and size; one of size `_FORK` forks. Without a
    `pooled` width, the last step of each branch halves the maps.
    """

    def __init__(self, inputs: int, pooled: int | None, branches: dict[str, Any]) -> None:
        super().__init__()
        self.width = pooled or inputs
        self._branches: list[list[list[str]]] = []
        for branch, steps in branches.items():
            self._branches.append([])
            width = inputs
            for number, (outputs, size) in enumerate(steps, 1):
                name = f"branch{branch}" + f"_{number}" * (len(steps) > 1)
                forks = (
                    {f"{name}a": size[0], f"{name}b": size[1]} if size is _FORK else {name: size}
                )
                halving: Any = {"stride": 2, "padding": 0}
                options = halving if not pooled and number == len(steps) else {}
                for fork, kernel in forks.items():
                    self.add_sublayer(fork, ConvNormActivation(width, outputs, kernel, **options))
                self._branches[-1].append(list(forks))
                width = outputs * len(forks)
            self.width += width
        self.branch_pool = nn.AvgPool2D(3, 1, 1, exclusive=False) if pooled else nn.MaxPool2D(3, 2)
        self._branches.append([["branch_pool"]])
        if pooled:
            self.branch_pool_conv = ConvNormActivation(inputs, pooled, 1)
            self._branches[-1].append(["branch_pool_conv"])

    def forward(self, x: Tensor) -> Tensor:
        ends = []
        for branch in self._branches:
            maps = [x]
            for step in branch:
                maps = [getattr(self, name)(maps[0]) for name in step]
            ends += maps
        return proa.concat(ends, 1)


_ROW, _COLUMN, _FORK = (1, 7), (7, 1), [(1, 3), (3, 1)]


def _v3_blocks() -> list[tuple[int | None, dict[str, Any]]]:
    """The arguments of each `Mixed`."""
    double = [(64, 1), (96, 3), (96, 3)]
    first = {"1x1": [(64, 1)], "5x5": [(48, 1), (64, 5)], "3x3dbl": double}
    last = {
        "1x1": [(320, 1)],
        "3x3": [(384, 1), (384, _FORK)],
        "3x3dbl": [(448, 1), (384, 3), (384, _FORK)],
    }

    def sevens(n: int) -> dict[str, Any]:
        twice = [(n, 1), (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW)]
        return {"1x1": [(192, 1)], "7x7": [(n, 1), (n, _ROW), (192, _COLUMN)], "7x7dbl": twice}

    crossed = [(192, size) for size in (1, _ROW, _COLUMN, 3)]
    return [
        *((pooled, first) for pooled in (32, 64, 64)),
        (None, {"3x3": [(384, 3)], "3x3dbl": double}),
        *((192, sevens(n)) for n in (128, 160, 160, 192)),
        (None, {"3x3": [(192, 1), (320, 3)], "7x7x3": crossed}),
        *[(192, last)] * 2,
    ]


class InceptionV3(Classifier):
    """A stem and eleven mixed blocks, made for images of 299 by 299 pixels."""

    def __init__(self, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        stem = InOrder(
            conv_1a_3x3=ConvNormActivation(3, 32, 3, 2, padding=0),
            conv_2a_3x3=ConvNormActivation(32, 32, 3, padding=0),
            conv_2b_3x3=ConvNormActivation(32, 64, 3),
            max_pool=nn.MaxPool2D(3, 2),
            conv_3b_1x1=ConvNormActivation(64, 80, 1),
            conv_4a_3x3=ConvNormActivation(80, 192, 3, padding=0),
            last_pool=nn.MaxPool2D(3, 2),
        )
        width, blocks = 192, []
        for pooled, branches in _v3_blocks():
            blocks.append(Mixed(width, pooled, branches))
            width = blocks[-1].width
        self.add(inception_stem=stem, inception_block_list=nn.Sequential(*blocks))
        self.add_pool("avg_pool")
        if num_classes > 0:
            self.add_head(dropout=dropout(0.2), fc=nn.Linear(width, num_classes, uniform(width)))


googlenet = variant("googlenet", GoogLeNet)
inception_v3 = variant("inception_v3", InceptionV3)

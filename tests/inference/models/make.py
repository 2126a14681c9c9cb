"""Writes this folder's models. Run it there, with PaddlePaddle 3.3.1 itself."""

import numpy as np
import paddle
from paddle import nn
from paddle.static import InputSpec


class Affine(nn.Layer):
    """Gives x @ [[0, 1, 2], [3, 4, 5]] + shift, and x itself."""

    def __init__(self):
        super().__init__()
        self.weight = self.create_parameter([2, 3])
        self.weight.set_value(np.arange(6, dtype="float32").reshape(2, 3))

    def forward(self, x, shift):
        return x @ self.weight + shift, x.reshape([-1])


class Total(nn.Layer):
    """Gives twice the sum of all that it has been fed."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", paddle.zeros([2]))

    def forward(self, x):
        return paddle._C_ops.assign_out_(self.total + x, self.total) * 2


class Noise(nn.Layer):
    def forward(self, x):
        return x + paddle.rand(paddle.shape(x))


paddle.seed(0)
layers = [nn.Conv2D(3, 4, 3, 2), nn.ReLU(), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(4, 5)]
paddle.jit.save(
    nn.Sequential(*layers), "classifier", [InputSpec([None, 3, None, None], name="image")]
)
specs = [InputSpec([None, 2], name="x"), InputSpec([3], name="shift")]
paddle.jit.save(Affine(), "affine", specs)
paddle.jit.save(Total(), "total", [InputSpec([2], name="x")])
paddle.jit.save(Noise(), "noise", [InputSpec([None], name="x")])

"""The sweep's calls on Paddle and on proa. Most rows are called by their names."""

import functools
import operator
from collections.abc import Callable

import numpy as np
import paddle
from paddle import sparse

from sweep.engine import Engine, Staged


def optimizer(name: str) -> Staged:
    def prepare(values: paddle.Tensor, grad: paddle.Tensor, *_: object) -> Callable:
        parameter = paddle.create_parameter(values.shape, values.dtype)
        parameter.set_value(values)
        (parameter * grad).sum().backward()
        step = getattr(paddle.optimizer, name)(0.01, parameters=[parameter]).step
        return lambda: step() or parameter

    return Staged(prepare)


def recurrent(kind: Callable) -> Staged:
    def prepare(x: paddle.Tensor, *weights: paddle.Tensor) -> Callable:
        layer = kind(x.shape[-1], weights[1].shape[1])
        for parameter, values in zip(layer.parameters(), weights, strict=True):
            parameter.set_value(values)
            parameter.stop_gradient = True
        return lambda: layer(x)[0]

    return Staged(prepare)


def on_sparse(function: Callable, count: int, form: str = "coo") -> Staged:
    """The first `count` operands become sparse. A sparse result's values are compared."""

    def prepare(*dense: paddle.Tensor) -> Callable:
        made = [x.to_sparse_coo(2) if form == "coo" else x.to_sparse_csr() for x in dense[:count]]
        return lambda: function(*made, *dense[count:])

    return Staged(prepare)


def masked_matmul(mask: paddle.Tensor, x: paddle.Tensor, y: paddle.Tensor) -> paddle.Tensor:
    return sparse.masked_matmul(x, y, mask)


OPTIMIZERS = "SGD Momentum Adam Lamb Adamax Adagrad Adadelta RMSProp NAdam RAdam ASGD Rprop"
SPELLINGS = {
    "_C_ops.pow_operator": operator.pow,
    "_C_ops.getitem": operator.getitem,
    "_C_ops.setitem": lambda x, index, value: x.__setitem__(index, value) or x,
    "_C_ops.reverse_axes": lambda x: x.T,
    "_C_ops.rnn_step": recurrent(paddle.nn.LSTMCell),
    "_C_ops.rnn": recurrent(functools.partial(paddle.nn.LSTM, time_major=True)),
    "_C_ops.coo_places": on_sparse(sparse.add, 2),
    "_C_ops.coo_indices": lambda x: x.to_sparse_coo(2),
    "_C_ops.csr_places": on_sparse(lambda x: x.to_dense(), 1, "csr"),
    "_C_ops.csr_crows": lambda x: x.to_sparse_csr(),
    "_C_ops.coo_matmul": on_sparse(sparse.matmul, 1),
    "_C_ops.coo_matmul_terms": on_sparse(sparse.matmul, 2),
    "_C_ops.coo_masked_matmul": on_sparse(masked_matmul, 1, "csr"),
    "_C_ops.coo_softmax": on_sparse(lambda x: sparse.nn.functional.softmax(x), 1, "csr"),
    **{f"_C_ops.{name.lower()}_step": optimizer(name) for name in OPTIMIZERS.split()},
}


def spelling(name: str) -> object:
    return SPELLINGS.get(name) or functools.reduce(getattr, name.split("."), paddle)


def array(x: object) -> np.ndarray:
    if not isinstance(x, paddle.Tensor):
        return np.asarray(x)
    return (x.to_dense() if x.is_sparse() else x).numpy()


if __name__ == "__main__":
    Engine(
        spelling,
        lambda data, grad: paddle.to_tensor(data, stop_gradient=not grad),
        array,
        lambda x: not x.stop_gradient and (x.is_floating_point() or x.is_complex()),
        paddle.grad,
    ).serve()

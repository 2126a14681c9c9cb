"""The optimizers' updates, and clipping by norm."""

import numpy as np
from harness import Case, Op, Raises, T

RATE = 0.1


def regularized(param, grad, decay):
    return grad + (decay or 0) * param


def sgd(param, grad, master, rate, decay):
    return None, param - rate * regularized(param, grad, decay)


def momentum(param, grad, master, rate, decay, velocity, keep, rescale, nesterov):
    grad = regularized(param, grad * rescale, decay)
    velocity = keep * velocity + grad
    return None, param - rate * (grad + keep * velocity if nesterov else velocity), velocity


def moments(grad, m1, m2, power1, power2, beta1, beta2):
    return (
        beta1 * m1 + (1 - beta1) * grad,
        beta2 * m2 + (1 - beta2) * grad**2,
        power1 * beta1,
        power2 * beta2,
    )


def ratio(m1, m2, power1, power2, epsilon):
    return m1 / (1 - power1[0]) / (np.sqrt(m2 / (1 - power2[0])) + epsilon)


def adam(param, grad, master, rate, decay, m1, m2, power1, power2, most, beta1, beta2, eps, shrink):
    state = moments(regularized(param, grad, decay), m1, m2, power1, power2, beta1, beta2)
    peak = [] if most is None else [np.maximum(most, state[1])]
    change = ratio(state[0], peak[0] if peak else state[1], power1, power2, eps)
    return None, param * (1 - rate * (shrink or 0)) - rate * change, *state, *peak


def lamb(
    param, grad, master, rate, decay, m1, m2, power1, power2, beta1, beta2, eps, shrink, adapt
):
    state = moments(grad, m1, m2, power1, power2, beta1, beta2)
    change = ratio(*state[:2], power1, power2, eps) + shrink * param
    trust = np.linalg.norm(param) / np.linalg.norm(change) if adapt and param.any() else 1
    return None, param - rate * trust * change, *state


def adamax(param, grad, master, rate, decay, mean, peak, power, beta1, beta2, epsilon):
    mean, peak = beta1 * mean + (1 - beta1) * grad, np.maximum(abs(grad), beta2 * peak + epsilon)
    return None, param - rate / (1 - power[0]) * mean / peak, mean, peak, power * beta1


def adagrad(param, grad, master, rate, decay, total, epsilon):
    total = total + grad**2
    return None, param - rate * grad / (np.sqrt(total) + epsilon), total


def adadelta(param, grad, master, rate, decay, grads, changes, rho, epsilon):
    grads = rho * grads + (1 - rho) * grad**2
    change = np.sqrt((changes + epsilon) / (grads + epsilon)) * grad
    return None, param - rate * change, grads, rho * changes + (1 - rho) * change**2


def rmsprop(param, grad, master, rate, decay, velocity, square, mean, rho, epsilon, keep):
    square = rho * square + (1 - rho) * grad**2
    means = [] if mean is None else [rho * mean + (1 - rho) * grad]
    velocity = keep * velocity + rate * grad / np.sqrt(square - sum(means) ** 2 + epsilon)
    return None, param - velocity, velocity, square, *means


def signed():
    return T(5, 7, low=-1, high=1)


def positive():
    return T(5, 7, low=2, high=3)


def case(*rest, decay=None, param=None):
    return Case(param or signed(), signed(), None, RATE, decay, *rest)


def adam_state():
    return signed(), positive(), T.of([0.5]), T.of([0.25])


def step(name, reference, states, cases, kernels=1):
    """`states` is the number of tensors that the op updates, after the shared five arguments."""
    short = Case(signed(), T(5, 6), *cases[0].args[2:])
    errors = [Raises(ValueError, r"grad has shape \[5, 6\]", short)]
    updates = [0, *range(5, 5 + states)]
    return Op(f"_C_ops.{name}", reference, cases, errors, grad=0, kernels=kernels, updates=updates)


ROWS = [
    step("sgd_step", sgd, 0, [case(), case(decay=0.5)]),
    step(
        "momentum_step",
        momentum,
        1,
        [case(signed(), 0.9, 1.0, False), case(signed(), 0.5, 0.25, True, decay=0.5)],
    ),
    step(
        "adam_step",
        adam,
        4,
        kernels=2,
        cases=[
            case(*adam_state(), None, 0.5, 0.75, 0.01, None),
            case(*adam_state(), None, 0.5, 0.75, 0.01, 0.5, decay=0.25),
            case(*adam_state(), positive(), 0.5, 0.75, 0.01, None).using(
                updates=[0, 5, 6, 7, 8, 9]
            ),
        ],
    ),
    step(
        "lamb_step",
        lamb,
        4,
        kernels=2,
        cases=[
            case(*adam_state(), 0.5, 0.75, 0.01, 0.25, False),
            case(*adam_state(), 0.5, 0.75, 0.01, 0.25, True),
            case(*adam_state(), 0.5, 0.75, 0.01, 0.25, True, param=T.of(np.zeros((5, 7)))),
        ],
    ),
    step("adamax_step", adamax, 3, [case(signed(), positive(), T.of([0.5]), 0.5, 0.25, 0.01)], 2),
    step("adagrad_step", adagrad, 1, [case(positive(), 0.01)]),
    step("adadelta_step", adadelta, 2, [case(positive(), positive(), 0.75, 0.01)]),
    step(
        "rmsprop_step",
        rmsprop,
        2,
        [
            case(signed(), positive(), None, 0.75, 0.01, 0.5),
            case(signed(), positive(), signed(), 0.75, 0.01, 0.5).using(updates=[0, 5, 6, 7]),
        ],
    ),
    Op(
        "_C_ops.add_squares",
        lambda x, total: total + np.sum(x * x),
        [Case(T(5, 7), 2.0)],
        [Raises(RuntimeError, "x", Case(T(2, dtype="int32"), 0.0))],
        result="float64",
        any_shape=True,
    ),
    Op(
        "_C_ops.limit_norm",
        lambda x, squares, limit: x * (1 if squares <= limit**2 else limit / np.sqrt(squares)),
        [Case(T(5, 7), 16.0, 1.0), Case(T(3), 1.0, 2.0), Case(T(3), 0.0, 0.0)],
        [Raises(RuntimeError, "x", Case(T(2, dtype="int32"), 1.0, 1.0))],
        kernels=1,
        any_shape=True,
    ),
]

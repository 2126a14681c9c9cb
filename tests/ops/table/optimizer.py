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


def nadam(param, grad, master, rate, decay, fade, power, product, m1, m2, beta1, beta2, eps, pace):
    fade, power = fade * 0.96, power * beta2
    mu, next_mu = (beta1 * (1 - (fade * later) ** pace / 2) for later in (1, 0.96))
    m1, m2 = beta1 * m1 + (1 - beta1) * grad, beta2 * m2 + (1 - beta2) * grad**2
    product = product * mu
    ahead = next_mu * m1 / (1 - product * next_mu) + (1 - mu) * grad / (1 - product)
    param = param - rate * ahead / (np.sqrt(m2 / (1 - power)) + eps)
    return None, param, fade, power, product, m1, m2


def radam(param, grad, master, rate, decay, power1, power2, rho, m1, m2, beta1, beta2, eps):
    power1, power2 = power1 * beta1, power2 * beta2
    rho = (rho * (beta2 - power2) + power2) / (1 - power2)
    m1, m2 = beta1 * m1 + (1 - beta1) * grad, beta2 * m2 + (1 - beta2) * grad**2
    limit, change = 2 / (1 - beta2) - 1, m1 / (1 - power1)
    if ((span := limit - 2 * rho) > 5).all():
        trust = (span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span)
        change = change * np.sqrt(trust * (1 - power2)) / (np.sqrt(m2) + eps)
    return None, param - rate * change, power1, power2, rho, m1, m2


def asgd(param, grad, master, rate, decay, total, count, oldest, most):
    total = total - oldest + grad
    return None, param - rate * total / min(count.item() + 1, most), total, count + 1, grad


def rprop(param, grad, master, rate, decay, previous, rates, least, most, shrink, grow):
    trend = grad * previous
    rates = np.clip(rates * np.select([trend < 0, trend > 0], [shrink, grow], 1), least, most)
    grad = np.where(trend < 0, 0, grad)
    return None, param - rates * np.sign(grad), grad, rates


def filled(*values):
    return [T.of(np.full((5, 7), value)) for value in values]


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
    step(
        "nadam_step",
        nadam,
        5,
        [case(*filled(0.5, 0.25, 0.125), signed(), positive(), 0.5, 0.75, 0.01, 0.25)],
        None,
    ),
    step(
        "radam_step",
        radam,
        5,
        [
            case(*filled(0.5, 0.25, rho), signed(), positive(), 0.5, 0.875, 0.01)
            for rho in (1.0, 7.0)
        ],
        None,
    ),
    step(
        "asgd_step",
        asgd,
        3,
        [case(signed(), T.of([count], "int64"), signed(), 3) for count in (4, 1)],
        None,
    ),
    step("rprop_step", rprop, 2, [case(signed(), positive(), 1.25, 3.0, 0.5, 1.25)]),
    Op(
        "_C_ops.unscale",
        lambda grad, found, scale: (None, grad / scale, found | ~np.isfinite(grad).all()),
        [
            Case(T(5, 7), T.of([False], "bool"), 4.0),
            Case(T(3), T.of([True], "bool"), 4.0),
            *(Case(T.of([1.0, bad]), T.of([False], "bool"), 4.0) for bad in (np.nan, -np.inf)),
        ],
        [Raises(RuntimeError, "grad", Case(T(2, dtype="int32"), T.of([False], "bool"), 1.0))],
        grad=0,
        updates=[0, 1],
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

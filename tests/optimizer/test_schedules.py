"""Learning-rate schedules."""

import itertools
import math

import pytest

import proa as paddle
from proa.optimizer import lr

RATES = [
    (lambda: lr.NoamDecay(4, 4), [0, 1 / 16, 1 / 8, 3 / 16, 1 / 4, 0.5 / 5**0.5]),
    (lambda: lr.PiecewiseDecay([1, 3], [3, 2, 1]), [3, 2, 2, 1, 1]),
    (lambda: lr.NaturalExpDecay(1, math.log(2)), [1, 0.5, 0.25]),
    (lambda: lr.InverseTimeDecay(6, 1), [6, 3, 2]),
    (lambda: lr.PolynomialDecay(5, 2, 1, power=2), [5, 2, 1, 1]),
    (lambda: lr.PolynomialDecay(4, 2, 0, cycle=True), [4, 2, 0, 1, 0]),
    (lambda: lr.LinearWarmup(3, 2, 0, 2), [0, 1, 3, 3]),
    (lambda: lr.LinearWarmup(lr.LinearLR(4, 2, 1, 0.5), 2, 0, 4), [0, 2, 4, 3, 2, 2]),
    (lambda: lr.ExponentialDecay(4, 0.5), [4, 2, 1]),
    (lambda: lr.MultiStepDecay(4, [1, 3], 0.5), [4, 2, 2, 1, 1]),
    (lambda: lr.StepDecay(4, 2, 0.5), [4, 4, 2, 2, 1]),
    (lambda: lr.LambdaDecay(2, lambda epoch: epoch + 1), [2, 4, 6]),
    (lambda: lr.MultiplicativeDecay(1, lambda epoch: epoch + 1), [1, 2, 6, 24]),
    (lambda: lr.CosineAnnealingDecay(5, 3, 1), [5, 4, 2, 1, 2, 4, 5]),
    (lambda: lr.CosineAnnealingDecay(5, 3, 1, last_epoch=1), [2, 1, 2]),
    (lambda: lr.CosineAnnealingWarmRestarts(4, 1, 3), [4, 4, 3, 1, 4]),
    (lambda: lr.OneCycleLR(4, 6, 2, 1, 0.5, "linear"), [2, 3, 4, 3, 2, 1]),
    (lambda: lr.OneCycleLR(4, 5, 2, 0, 0.4, three_phase=True), [2, 4, 2, 1, 0]),
    (lambda: lr.CyclicLR(1, 5, 1, 2, "triangular2"), [1, 5, 3, 1, 3, 2, 1]),
    (lambda: lr.CyclicLR(0, 8, 1, mode="exp_range", exp_gamma=0.5), [0, 4, 0, 1]),
]


@pytest.mark.parametrize(("make", "rates"), RATES)
def test_rates_from_the_start_and_from_each_saved_state(make, rates):
    schedule = make()
    for rate, following in itertools.pairwise(rates):
        assert schedule() == pytest.approx(rate)
        resumed = make()
        resumed.set_state_dict(schedule.state_dict())
        resumed.step()
        schedule.step()
        assert resumed() == schedule() == pytest.approx(following)


def test_warm_restarts_take_a_fraction_of_an_epoch():
    schedule = lr.CosineAnnealingWarmRestarts(4, 1)
    schedule.step(2.5)
    assert (schedule.last_epoch, schedule()) == (2, pytest.approx(2))


def test_plateau():
    schedule = lr.ReduceOnPlateau(8, factor=0.5, patience=1, cooldown=1, min_lr=3)
    rates = []
    for loss in [5.0, 4.0, 4.0, 4.0, 4.0, 4.0, 4.0]:
        schedule.step(paddle.to_tensor([loss]))
        rates.append(schedule())
    assert rates == [8, 8, 8, 4, 4, 4, 3]
    assert schedule.state_dict()["best"] == 4


def test_an_optimizer_follows_its_schedule():
    schedule = lr.StepDecay(1.0, 1)
    opt = paddle.optimizer.SGD(schedule, [])
    schedule.step()
    assert opt.get_lr() == pytest.approx(0.1)
    with pytest.raises(RuntimeError, match="scheduler"):
        opt.set_lr(0.5)


def test_errors_name_the_schedule_the_argument_and_the_value():
    with pytest.raises(
        ValueError, match=r"MultiStepDecay: milestones must be rising, got \[2, 1\]"
    ):
        lr.MultiStepDecay(1, [2, 1])
    with pytest.raises(RuntimeError, match="lacks"):
        lr.StepDecay(1, 1).set_state_dict({})

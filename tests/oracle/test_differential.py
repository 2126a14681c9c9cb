"""The parts of the differential runner that need no Paddle."""

import copy
import pathlib
import pickle
import sys

sys.path.append(str(pathlib.Path(__file__).parents[1] / "ops"))

from differential import disagreement, outcome, reported
from known_differences import KNOWN, explanation
from random_calls import ROWS, random_call


def calls_of(name, count):
    number = [row.name for _, row in ROWS].index(name)
    return [random_call(number, seed) for seed in range(count)]


def test_a_seed_gives_one_call_of_any_row():
    for number in range(len(ROWS)):
        first, again = (pickle.dumps(random_call(number, 7)) for _ in range(2))
        assert first == again


def test_the_calls_vary():
    calls = calls_of("cumsum", 400)
    changes = {change for call in calls for change in call.changes}
    assert changes >= {"empty", "0-d", "layout", "nonfinite", "ties", "axis=", "axis:T", "twin"}
    assert {call.args[0].data.ndim for call in calls if call.args} == set(range(7))


def test_a_wrong_gradient_is_found_and_judged():
    call = next(
        c for c in calls_of("sin", 99) if c.tracked and c.changes == ["size"] and not c.case
    )
    right = outcome(call)
    assert disagreement(call, right) is None
    wrong = copy.deepcopy(right)
    wrong["gradient", 0][2][...] += 1
    report = reported(call, disagreement(call, wrong))
    assert report.startswith("gradient sin(") and report.endswith("(differences say proa)")
    assert explanation(report) is None


def test_each_known_difference_has_its_line():
    page = (pathlib.Path(__file__).parents[2] / "docs" / "differences.md").read_text()
    assert [line for line, *_ in KNOWN if f"\n| {line}" not in page] == []

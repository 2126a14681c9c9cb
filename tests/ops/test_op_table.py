"""Runs every row of table/. See harness.py for what a row holds."""

import importlib
import pathlib
import re

import numpy as np
import pytest
from gradients import check_gradients, check_narrow_gradients
from harness import FLOATS, ON_PADDLE, SWEEP, paddle
from trial import LAYOUTS, USER_ERRORS, Trial, is_own_fault, resolve, to_array

FAMILIES = {
    path.stem: importlib.import_module(f"table.{path.stem}").ROWS
    for path in sorted(pathlib.Path(__file__).with_name("table").glob("*.py"))
}
DECLARED = {} if ON_PADDLE else {op.paths[0]: op for op in paddle._core.op_table()}
# The number or the rank of their results, or the axis that they work on, follows from a size.
# For the last, the search finds no sizes if some of the filter's are free.
NEED_SIZES = (
    "compat.split",
    "unbind",
    "unstack",
    "_C_ops.unstack",
    "squeeze",
    "cross",
    "_C_ops.deformable_conv",
)
proa_only = pytest.mark.skipif(ON_PADDLE, reason="needs proa's own table or counters")


def rows(wanted=lambda op: True):
    """Runs a test for each wanted row. Its id is FAMILY/NAME, for `pytest -k`."""
    found = [(family, op) for family, ops in FAMILIES.items() for op in ops if wanted(op)]
    return pytest.mark.parametrize("op", [pytest.param(op, id=f"{f}/{op.name}") for f, op in found])


def has_trait(trait):
    return lambda op: not op.call and op.name in DECLARED and getattr(DECLARED[op.name], trait)


def short_name(op):
    return op.name.rpartition(".")[2]


@proa_only
def test_every_op_has_a_row():
    ops = [op for family in FAMILIES.values() for op in family]
    assert sorted(DECLARED.keys() - {op.name for op in ops if op.cases}) == []
    assert sorted(DECLARED.keys() - {op.name for op in ops if op.errors is None or op.errors}) == []
    assert [op.name for op in ops if not (op.reference or op.check)] == []


@rows()
def test_values(op):
    for number, case in enumerate(op.cases):
        dtypes = op.adjusted(case).dtypes
        crossed = SWEEP or number == 0 or "dtypes" in case.overrides
        for dtype in dtypes if crossed else dtypes[:1]:
            Trial(op, case, dtype).check_values()


@rows()
def test_layouts(op):
    for case in op.cases if SWEEP else op.cases[:1]:
        dtypes = op.adjusted(case).dtypes
        for dtype in dtypes if SWEEP else dtypes[:1]:
            for layout in LAYOUTS[1:]:
                Trial(op, case, dtype, layout).check_values()


@proa_only
@rows(lambda op: op.name != "_C_ops.broadcast_shape")
def test_in_a_static_program(op):
    """With all sizes free, with some and with none, the declared types and the values are right."""
    rng = np.random.default_rng(0)
    for case in op.cases if SWEEP else op.cases[:1]:
        for share in (0,) if op.name in NEED_SIZES else (1, 0.5, 0):
            trial = Trial(op, case)
            with trial.named():
                trial.judge(trial.run_in_program(lambda share=share: rng.random() < share))


@rows(lambda op: op.reference)
def test_empty_and_zero_d(op):
    """With each size in turn made 0, then every tensor 0-d, the result is right or refused."""
    for case in op.cases if SWEEP else op.cases[:1]:
        sizes = sorted({size for item in Trial(op, case).inputs for size in item.data.shape} - {1})
        reshapes = [lambda shape, z=z: tuple(0 if n == z else n for n in shape) for z in sizes]
        for reshape in [*reshapes, lambda shape: ()]:
            trial = Trial(op, case, reshape=reshape)
            with trial.named():
                required = op.any_shape and case is op.cases[0]
                try:
                    outs = trial.run(trial.tensors())
                except USER_ERRORS as error:
                    if required or is_own_fault(error):
                        raise
                    continue
                if required or reference_works(trial):
                    trial.judge(outs)


def reference_works(trial):
    try:
        trial.expected()
    except (ValueError, IndexError, TypeError, ZeroDivisionError, RuntimeError):
        return False
    return True


@rows(lambda op: any(op.adjusted(case).grad for case in op.cases))
def test_gradients(op):
    for number, case in enumerate(op.cases):
        row, crossed = op.adjusted(case), SWEEP or number == 0
        wide = [dtype for dtype in ("float64", "complex128") if dtype in row.dtypes]
        if not row.grad or not wide:
            continue
        for dtype in wide if crossed else wide[:1]:
            check_gradients(Trial(op, case, dtype), row.grad if crossed or number < 3 else 1)
        if crossed and not row.random:
            narrow = FLOATS if SWEEP else ("float32", "float16")
            for dtype in set(narrow) & set(row.dtypes) - {"float64"}:
                check_narrow_gradients(Trial(op, case, dtype))


@rows(lambda op: op.errors)
def test_errors(op):
    for raises in op.errors:
        trial = Trial(op, raises.case)
        with trial.named():
            try:
                trial.run(trial.tensors())
            except raises.error as error:
                message = str(error)
            else:
                raise AssertionError(f"no {raises.error.__name__} was raised")
            if not ON_PADDLE:
                assert re.search(raises.pattern, message), message
                assert trial.op.call or short_name(op) in message, message


@rows(has_trait("is_method"))
def test_method(op):
    trial = Trial(op, op.cases[0])
    trial.judge(trial.run(trial.tensors(), getattr(paddle.Tensor, short_name(op))))


@rows(has_trait("has_in_place"))
def test_in_place(op):
    trial = Trial(op, op.cases[0])
    tensors = trial.tensors()
    outs = trial.run(tensors, resolve(op.name + "_"))
    assert any(outs[0] is tensor for tensor in tensors)
    trial.judge(outs)


@rows(lambda op: op.random)
def test_follows_the_seed(op):
    trial = Trial(op, op.cases[0])
    first, following, again, other = (
        to_array(trial.run(trial.tensors(), seed=seed)[0]) for seed in (7, None, 7, 8)
    )
    np.testing.assert_array_equal(again, first)
    assert not np.array_equal(following, first)
    assert not np.array_equal(other, first)


@pytest.mark.skipif(paddle.get_device() == "cpu", reason="compares TEST_DEVICE with the CPU")
@rows(lambda op: op.random and not op.name.startswith("_C_ops."))
def test_draws_what_the_cpu_draws(op):
    trial = Trial(op, op.cases[0])
    with paddle.device.device_guard("cpu"):
        wants = trial.run(trial.tensors())
    for got, want in zip(trial.run(trial.tensors()), wants, strict=True):
        np.testing.assert_allclose(to_array(got), to_array(want), rtol=1e-5, atol=1e-5)


@proa_only
@rows(lambda op: op.kernels is not None)
def test_kernel_count(op):
    trial = Trial(op, op.cases[0])
    tensors = trial.tensors()
    before = paddle._core.counts()["kernels"]
    trial.run(tensors)
    # Only the CPU's products take in the work that follows them.
    for_bias = op.name == "nn.functional.linear" and paddle.get_device() != "cpu"
    assert paddle._core.counts()["kernels"] - before <= op.kernels + for_bias

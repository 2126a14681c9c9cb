"""A sample of the op table, exported with free sizes. tests/oracle/exported_rows.py runs it all."""

import pytest
from exporting import export, sizes_of
from harness import paddle
from predicting import check_answers
from test_op_table import FAMILIES, proa_only

# Ops that are written whole, and ops that need the less plain of the primitives.
SAMPLE = """gather_tree
    conv1d conv2d_transpose max_pool2d adaptive_avg_pool1d linear layer_norm group_norm
    prelu embedding interpolate getitem setitem mse_loss cross_entropy pad unfold fold rot90
    diagonal sort cumprod rfft nonzero index_add nms rnn randn arange_of_sizes roll masked_select
    cummax digamma ctc_loss rnnt_loss gcd signbit frexp ldexp lu qr eigvalsh pinv lstsq matrix_rank
    matrix_exp randperm"""

# Ops that divide by a size, or take an extreme of all elements.
ON_EMPTY = "bincount nonzero fftshift dist"


@proa_only
@pytest.mark.parametrize(
    ("name", "empty"), [(x, False) for x in SAMPLE.split()] + [(x, True) for x in ON_EMPTY.split()]
)
def test_an_exported_call_gives_the_eager_answers(name, empty, tmp_path):
    rows = [op for ops in FAMILIES.values() for op in ops if op.name.rpartition(".")[2] == name]
    op = min(rows, key=lambda op: op.name.startswith("_C_ops"))
    for case in op.cases[: 4 if empty else 2]:
        runs = export(op, case, str(tmp_path / "model"), sizes_of(op, case), empty)
        assert runs
        check_answers(paddle, tmp_path / "model", runs, op.adjusted(case).random)

"""Ops that only Paddle's GPU build writes or runs, against the functions that call them.

The files are made here, with the operands and attributes that Paddle 3.3.1's headers declare.
"""

import importlib
import json

import numpy as np
import pytest

import proa
from proa import inference
from proa.incubate.nn import functional as fused
from proa.nn import functional as F

flash = importlib.import_module("proa.nn.functional.flash_attention")
rng = np.random.default_rng(0)


def floats(*shape):
    return proa.to_tensor(rng.uniform(-1, 1, shape), "float32")


def ints(*values):
    return proa.to_tensor(values, "int32")


def attribute(value):
    if isinstance(value, list):
        return {"#": "0.a_array", "D": list(map(attribute, value))}
    return {
        "#": f"0.a_{({int: 'i32', float: 'f32'}).get(type(value), type(value).__name__)}",
        "D": value,
    }


def op(name, operands, results, /, **attributes):
    """A result is a number and a tensor of its type."""
    kinds = {proa.float32: "f32", proa.int32: "i32", proa.int64: "i64"}
    types = [[{"#": f"0.t_{kinds[x.dtype]}"}, list(x.shape), "NCHW", [], 0] for _, x in results]
    return {
        "#": f"1.{name}",
        "A": [{"N": key, "AT": attribute(value)} for key, value in attributes.items()],
        "I": [{"%": number} for number in operands],
        "O": [
            {"%": number, "TT": {"#": "0.t_dtensor", "D": type}}
            for (number, _), type in zip(results, types, strict=True)
        ],
    }


def write(prefix, name, operands, attributes, wanted):
    """`wanted` has None for each result that is not fetched."""
    inputs = {n + 1: x for n, x in enumerate(operands) if x is not None}
    results = [(100 + n, floats(1) if y is None else y) for n, y in enumerate(wanted)]
    fetched = [result for result, y in zip(results, wanted, strict=True) if y is not None]
    ops = [op("data", [], [(n, x)], name=f"x{n}") for n, x in inputs.items()]
    ops += [
        op(name, [(n + 1) * (n + 1 in inputs) for n in range(len(operands))], results, **attributes)
    ]
    ops += [op("fetch", [n], [(n + 100, y)], name=f"y{n}", col=n) for n, y in fetched]
    program = {"regions": [{"blocks": [{"args": [], "ops": ops}]}]}
    text = json.dumps({"base_code": {"magic": "pir", "version": 4}, "program": program})
    prefix.with_suffix(".json").write_text(text)
    return list(inputs.values())


Q, K, V = (floats(2, 3, 2, 4) for _ in range(3))
QKV, MASK, X, W = floats(2, 3, 4, 1, 4), floats(2, 1, 3, 3), floats(3, 4), floats(4)
RANGES, ENDS, MOST = ints([[[2], [3], [3]]], [[[1], [2], [3]]]), ints(0, 2, 6), ints(4)
ROWS = [x.flatten(0, 1) for x in (Q, K, V)]
ROUTES, SHARES = ints([0, 1], [1, -1], [0, -1]), floats(3, 2)
OLD = {"dropout": 0.5, "causal": True, "return_softmax": False, "is_test": True, "rng_name": ""}
NEW = {"softmax_scale": 0.25, "window_size_left": 1, "window_size_right": -1, "softcap": 0.0}
NEW |= {"num_splits": 1, "manual_set_pack_gqa": False, "sm_margin": 0}
PLAIN = {"epsilon": 1e-5, "begin_norm_axis": 1, "quant_scale": -1.0, "quant_round_type": 0}
PLAIN |= {"quant_max_bound": 0.0, "quant_min_bound": 0.0}
EXPERTS = {"num_experts": 2, "tokens_per_expert": [2, 2], "padding_alignment": 2, "do_gather": True}

#: The op, its operands, its attributes, and what gives its results.
CASES = [
    ("flash_attn", [Q, K, V, None, None], OLD,
     lambda: [F.scaled_dot_product_attention(Q, K, V, is_causal=True), None, None, None]),
    ("flash_attn", [Q, K, V, None, MASK], OLD | {"causal": False},
     lambda: [F.scaled_dot_product_attention(Q, K, V, MASK), None, None, None]),
    ("flash_attn_qkvpacked", [QKV, None, None], OLD | {"return_softmax": True},
     lambda: [*F.flash_attn_qkvpacked(QKV, 0.0, True, True), None, None]),
    ("memory_efficient_attention", [Q, K, V, MASK, *[None] * 4, MOST, MOST],
     {"causal": False, "dropout_p": 0.5, "scale": -1.0, "is_test": True},
     lambda: [F.scaled_dot_product_attention(Q, K, V, MASK), None, None]),
    ("flashmask_attention", [Q, K, V, RANGES, None], OLD,
     lambda: [F.flashmask_attention(Q, K, V, RANGES, causal=True), None, None, None]),
    ("flashmask_attention_v2", [Q, K, V, RANGES, None], {"softmax_scale": 0.5, "is_causal": True},
     lambda: F.flashmask_attention(Q, K, V, RANGES, causal=True, return_softmax_lse=True)),
    ("flash_attn_v3", [Q, K, V, *[None] * 4], NEW | {"is_causal": True, "pack_gqa_": False},
     lambda: F.flashmask_attention(
         Q, K, V, causal=True, window_size=1, softmax_scale=0.25, return_softmax_lse=True)),
    ("flash_attn_unpadded", [*ROWS, ENDS, ENDS, None, None, MOST, MOST], OLD | {"scale": 0.25},
     lambda: [*flash.flash_attn_unpadded(*ROWS, ENDS, ENDS, 4, 4, 0.25, causal=True), None, None]),
    ("flash_attn_varlen_qkvpacked",
     [QKV.flatten(0, 1), *[ints(0, 2, 5)] * 2, None, None, *[ints(3)] * 2],
     OLD | {"scale": 0.25, "varlen_padded": True},
     lambda: F.flash_attn_varlen_qkvpacked(
         QKV.flatten(0, 1), *[ints(0, 2, 5)] * 2, 3, 3, 0.25, causal=True)),
    ("flash_attn_v3_varlen", [*ROWS, ENDS, ENDS, *[None] * 6, MOST, MOST],
     NEW | {"causal": True, "pack_gqa": False},
     lambda: F.flash_attention_v3_varlen(
         *ROWS, ENDS, ENDS, 4, 4, None, None, 0.25, True, window_size=(1, -1))),
    ("fused_rotary_position_embedding", [Q, K, *[None] * 4],
     {"use_neox_rotary_style": False, "time_major": False, "rotary_emb_base": 100.0},
     lambda: fused.fused_rotary_position_embedding(Q, K, *[None] * 4, False, False, 100.0)),
    ("fused_rms_norm_quant", [X, W * 2, X * X, W, None], PLAIN,
     lambda: [*fused.fused_rms_norm(X, W, None, 1e-5, 1, W * 2, X * X), None]),
    ("fused_bias_residual_layernorm", [X, None, X * X, W, W * 2], PLAIN | {"residual_alpha": 0.5},
     lambda: fused.fused_layer_norm(X, W, W * 2, 1e-5, 0.5, 1, None, X * X)),
    ("max_with_index", [X], {"dim": 1, "keepdim": True, "flatten": False},
     lambda: proa.compat.max(X, 1, True)),
    ("min_with_index", [X], {"dim": 0, "keepdim": False, "flatten": False},
     lambda: proa.compat.min(X, 0)),
    ("margin_cross_entropy", [X, ints([3], [0], [1])],
     {"return_softmax": False, "ring_id": 0, "rank": 0, "nranks": 1, "margin2": 0.25},
     lambda: F.margin_cross_entropy(
         X, ints(3, 0, 1), margin2=0.25, return_softmax=True, reduction=None)[::-1]),
    ("moe_permute", [X, None, ROUTES, SHARES], EXPERTS,
     lambda: [*F.moe_permute(X, None, ROUTES, SHARES, **EXPERTS), None]),
    ("moe_unpermute", [X, ints([0, 2], [-1, 1], [1, -1]), ROUTES, W[:3]],
     {"total_zipped_tokens_num": 3, "num_experts": 2, "use_mix_precision": True},
     lambda: F.moe_unpermute(X, ints([0, 2], [-1, 1], [1, -1]), ROUTES, W[:3], 3, 2)),
]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "operands", "attributes", "function"), CASES, ids=[case[0] for case in CASES]
)
def test_it_gives_what_its_function_does(name, operands, attributes, function, tmp_path):
    wanted = list(function())
    inputs = write(tmp_path / "model", name, operands, attributes, wanted)
    predictor = inference.create_predictor(inference.Config(str(tmp_path / "model.json"), ""))
    for results in proa.jit.load(tmp_path / "model")(*inputs), predictor.run(inputs):
        for got, want in zip(
            proa.utils.flatten(results), [y for y in wanted if y is not None], strict=True
        ):
            np.testing.assert_allclose(got.numpy(), want.numpy(), 1e-5, 1e-5, strict=True)


def test_an_argument_that_the_function_lacks_is_refused_by_name(tmp_path):
    write(tmp_path / "model", "flash_attn", [Q, K, V, ints(1, 2), None], OLD, [Q])
    with pytest.raises(NotImplementedError, match=r"flash_attn.*fixed_seed_offset"):
        proa.jit.load(tmp_path / "model")

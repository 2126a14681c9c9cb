"""Sharded checkpoints in one process: safetensors, the rules of aoa_config, and damaged folders."""

import contextlib
import os
import pickle
from unittest import mock

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import proa as paddle
from proa import distributed as dist
from proa import nn

RNG = np.random.default_rng(0)
Q, K, V = (RNG.standard_normal((rows, 3), "float32") for rows in (8, 4, 4))
STORED = {"q": Q, "k": K, "v": V, "l.0.w": K, "l.1.w": V, "l.10.w": -K, "t": Q.reshape(2, 4, 3)}
HEADS = "num_heads=4, num_key_value_groups = 2"
BY_GROUP = np.concatenate([Q[:4], K[:2], V[:2], Q[4:], K[2:], V[2:]])

# Statements, and what they make. Paddle 3.3.1 agrees, but refuses the second and fifth.
RULES = [
    ([], {"q": Q}),
    (["q^T -> a", "q -> b", "a -> a, dtype='float64'"], {"a": Q.T.astype("float64"), "b": Q}),
    (["q -> a, dtype='float16'", "a -> a, dtype='float32'"], {"a": Q.astype("f2").astype("f4")}),
    (["l.$LAYER_ID.w^T -> m.$LAYER_ID.w"], {"m.0.w": K.T, "m.10.w": -K.T}),
    (["l.$LAYER_ID_OFFSET.w -> m.$LAYER_ID_OFFSET.w"], {"m.0.w": V, "m.9.w": -K}),
    (["l.*.w -> a, axis=1"], {"a": np.concatenate([K, V, -K], 1)}),
    (["q -> p[0:2], axis=0", "p_1^T, k^T -> a, axis=0"], {"a": np.concatenate([Q[4:].T, K.T])}),
    (["t -> a, permute='[1, 2, 0]'"], {"a": STORED["t"].transpose(1, 2, 0)}),
    (["k^T, v^T -> a, fused_ffn"], {"a": np.concatenate([K, V]).T}),
    (["q -> a, b, fused_ffn, axis=0"], {"a": Q[:4], "b": Q[4:]}),
    ([f"q^T, k^T, v^T -> a, fused_qkv, {HEADS}"], {"a": BY_GROUP.T}),
    ([f"q, k, v -> a, fused_qkv_old, {HEADS}, axis=0"], {"a": np.concatenate([Q, K, V])}),
    (
        [f"q, k, v -> f, fused_qkv, {HEADS}, axis=0", f"f -> a, b, c , fused_qkv, {HEADS}, axis=0"],
        {"a": Q, "b": K, "c": V},
    ),
    (["_ -> a", "q -> _"], {"a": np.zeros(2, "float32"), "k": K}),
]


@pytest.fixture
def folder(tmp_path):
    save_file({key: STORED[key] for key in list(STORED)[:3]}, tmp_path / "a.safetensors")
    save_file({key: STORED[key] for key in list(STORED)[3:]}, tmp_path / "b.safetensors")
    return tmp_path


def load(folder, like, statements, **config):
    state = {key: paddle.to_tensor(np.zeros_like(value)) for key, value in like.items()}
    config["aoa_statements"] = statements
    shards = dist.build_sharded_state_dict(state)
    dist.load_state_dict(shards, folder, aoa_config=config, safetensors=True)
    return {key: value.numpy() for key, value in state.items()}


@pytest.mark.parametrize(("statements", "expected"), RULES)
def test_rules_make_a_models_tensors(folder, statements, expected):
    np.testing.assert_equal(load(folder, expected, statements), expected)
    assert sorted(os.listdir(folder)) == ["a.safetensors", "b.safetensors"]


def test_rules_run_backwards(folder):
    statements = ["a^T -> b", "b -> q, src_dtype='float64', dst_dtype='float32'"]
    statements += ["c -> t, permute='[1, 2, 0]'", "d -> k, v, fused_ffn, axis=0"]
    expected = {"a": Q.T.astype("float64"), "c": STORED["t"].transpose(2, 0, 1)}
    expected["d"] = np.concatenate([K, V])
    np.testing.assert_equal(load(folder, expected, statements, aoa_config_reverse=True), expected)


def test_a_fused_weight_is_laid_out_for_the_ranks_that_split_it(folder):
    local = paddle.zeros([4, 3])
    second = {"a": dist.ShardedWeight("a", local, (4, 3), (8, 3), (4, 0))}
    config = {"aoa_statements": ["k, v -> a, fused_ffn, axis=0"]}
    dist.load_state_dict(second, folder, aoa_config=config, safetensors=True)
    np.testing.assert_equal(local.numpy(), np.concatenate([K[2:], V[2:]]))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x -> a", "cannot follow 'x -> a': neither the checkpoint nor .* has x"),
        ("q a", "cannot follow 'q a'"),
        ("q, k -> a", "'axis' is missing"),
        ("q, k -> a, axis=1", "cannot join"),
        ("q -> a, b, c, axis=0", "no multiple of 3"),
        ("q -> a, colour='red'", "no setting colour"),
        ("q^T -> a", r"a has shape \(8, 3\), not \(3, 8\)"),
        ("q -> a, dtype='float16'", "a has dtype float32, not float16"),
        ("q -> b", r"gives \['a'\]"),
    ],
)
def test_a_bad_rule_is_named(folder, statement, message):
    with pytest.raises((ValueError, KeyError), match=message):
        load(folder, {"a": Q}, [statement])


def test_rules_rewrite_a_models_own_state():
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1, bias_attr=False))
    statements = ["0.weight^T -> a, dtype='bfloat16'", "0.bias -> _"]
    full = dict(model.full({"aoa_statements": statements}))
    assert sorted(full) == ["1.weight", "a"]
    assert paddle.equal_all(full["a"].float(), model[0].weight.T.bfloat16().float())


@pytest.mark.parametrize("safetensors", [False, True])
def test_every_dtype_and_nesting_comes_back(tmp_path, safetensors):
    dtypes = ["bool", "uint8", "int64", "float16", "bfloat16", "float64", "complex64"]
    saved = {name: paddle.arange(6).reshape([2, 3]).astype(name) for name in dtypes}
    saved |= {"scalar": paddle.to_tensor(3.0), "empty": paddle.zeros([0, 2])}
    dist.save_state_dict({"inner": saved}, tmp_path, safetensors=safetensors)
    loaded = {key: paddle.zeros_like(value) for key, value in saved.items()}
    with pytest.warns(UserWarning, match=r"does not have \['other'\]"):
        dist.load_state_dict({"inner": loaded, "other": paddle.ones([1])}, tmp_path)
    assert {k: x.tolist() for k, x in loaded.items()} == {k: x.tolist() for k, x in saved.items()}


def test_the_safetensors_library_reads_what_is_saved(tmp_path):
    saved = {"a": np.arange(3, dtype="int8"), "q": Q}
    state = {key: paddle.to_tensor(value) for key, value in saved.items()}
    dist.save_state_dict(state, tmp_path, safetensors=True)
    np.testing.assert_equal(load_file(tmp_path / "0_0.safetensors"), saved)


@pytest.mark.parametrize("seed", range(8))
def test_any_flat_range_is_saved_and_loaded(tmp_path, seed):
    whole = np.arange(60, dtype="float32").reshape(3, 4, 5)
    start, stop = sorted(np.random.default_rng(seed).choice(31, 2, replace=False).tolist())
    dist.save_state_dict({"w": paddle.to_tensor(whole)}, tmp_path)
    flat = paddle.zeros([stop - start])
    part = dist.ShardedWeight(
        "w", flat, (3, 2, 5), whole.shape, (0, 1, 0), True, slice(start, stop)
    )
    dist.load_state_dict({"w": part}, tmp_path)
    np.testing.assert_equal(flat.numpy(), whole[:, 1:3].ravel()[start:stop])

    dist.save_state_dict({"w": part}, tmp_path)
    flat.zero_()
    dist.load_state_dict({"w": part}, tmp_path)
    np.testing.assert_equal(flat.numpy(), whole[:, 1:3].ravel()[start:stop])
    with pytest.raises(ValueError, match=r"parts of w in .* do not make up its whole"):
        dist.load_state_dict({"w": paddle.zeros(whole.shape)}, tmp_path)


def test_what_paddle_saved_on_two_ranks_loads():
    """It is split by rows, by columns and by a flat range; see oracle/sharded_checkpoints.py."""
    state = {key: paddle.zeros([6, 12]) for key in ("rows", "columns", "flat")}
    state["half"] = paddle.zeros([6, 12], "bfloat16")
    dist.load_state_dict(state, os.path.join(os.path.dirname(__file__), "from_paddle"))
    for tensor in state.values():
        assert tensor.flatten().tolist() == list(range(72))


def test_metadata_names_paddles_classes_even_if_the_pickler_is_patched(tmp_path, monkeypatch):
    monkeypatch.setitem(pickle._Pickler.dispatch, type, pickle._Pickler.save_global)  # As by dill.
    dist.save_state_dict({"w": paddle.ones([2])}, tmp_path)
    written = (tmp_path / "0.metadata").read_bytes()
    assert b"paddle.distributed.flex_checkpoint.dcp.metadata" in written and b"proa" not in written


def test_damaged_and_missing_files_are_named(folder):
    state = {"q": paddle.zeros([8, 3])}
    with pytest.raises(FileNotFoundError, match="pass safetensors=True"):
        dist.load_state_dict(state, folder)
    whole = (folder / "a.safetensors").read_bytes()
    for size in (0, 7, 30, len(whole) - 1):
        (folder / "a.safetensors").write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"cannot read .*a\.safetensors"):
            dist.load_state_dict(state, folder, safetensors=True)
    (folder / "0.metadata").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(ValueError, match=r"0\.metadata: it needs posix\.getcwd"):
        dist.load_state_dict(state, folder)
    with pytest.raises(ValueError, match=r"only tensors, but rate\.now is 0\.1"):
        dist.save_state_dict({"rate": {"now": 0.1}}, folder)


@pytest.mark.parametrize("call", ["fsync", "replace", "unlink"])
def test_a_save_that_stops_at_any_call_leaves_a_whole_checkpoint(tmp_path, call):
    """Each save changes the tensor's shape, so that old metadata does not fit a new file."""
    real, seen = getattr(os, call), set()
    for stop in range(6):
        dist.save_state_dict({"w": paddle.full([1], 1.0)}, tmp_path, safetensors=True)
        assert sorted(os.listdir(tmp_path)) == ["0.metadata", "0_0.safetensors"]
        effects = [mock.DEFAULT] * stop + [KeyboardInterrupt] * 9
        stopping = mock.patch.object(os, call, wraps=real, side_effect=effects)
        with stopping, contextlib.suppress(KeyboardInterrupt):
            dist.save_state_dict({"w": paddle.full([2], 2.0)}, tmp_path)
        size = paddle.load(tmp_path / "0.metadata").state_dict_metadata["w"][0].global_shape[0]
        dist.load_state_dict({"w": (w := paddle.zeros([size]))}, tmp_path)
        assert w.tolist() == [size] * size
        seen.add(size)
    assert seen == ({2} if call == "unlink" else {1, 2})

"""Model files that are odd, old, broken or too much."""

import json
import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from proa import inference

HERE = Path(__file__).parent
JSON, OLD = (HERE / "network.json").read_bytes(), (HERE / "old_network.pdmodel").read_bytes()
WEIGHTS = (HERE / "network.pdiparams").read_bytes()
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


def open_model(program, weights):
    return inference.create_predictor(inference.Config(str(program), str(weights)))


@pytest.fixture
def load(tmp_path):
    def load(program, weights=WEIGHTS):
        if isinstance(program, dict):
            program = json.dumps(program).encode()
        (tmp_path / "m.json").write_bytes(program)
        (tmp_path / "m.pdiparams").write_bytes(weights)
        return open_model(tmp_path / "m.json", tmp_path / "m.pdiparams")

    return load


def run(predictor, x):
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def check_network(predictor):
    arrays = np.load(HERE / "network.npz")
    np.testing.assert_allclose(run(predictor, arrays["in0"]), arrays["out0"], atol=1e-6)


def edited(name="network.json"):
    """A program, and its list of ops."""
    program = json.loads((HERE / name).read_text())
    return program, program["program"]["regions"][0]["blocks"][0]["ops"]


def first(ops, kind):
    return next(op for op in ops if op["#"] == kind)


def message(*fields):
    """A protobuf of (number, value) pairs."""

    def varint(value):
        value %= 1 << 64
        return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value >> 7)

    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        if isinstance(value, float):
            return varint(number << 3 | 5) + struct.pack("<f", value)
        value = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(value)) + value

    return b"".join(field(*pair) for pair in fields)


def tensor(shape):
    return message((1, 5), *((2, size) for size in shape))


def old_op(kind, inputs, outputs, **attributes):
    def attribute(name, value):
        number = {int: 3, float: 4, str: 5, list: 6, bool: 10}[type(value)]
        values = value if isinstance(value, list) else [value]
        return message((1, name), *((number, item) for item in values))

    def slots(number, named):
        return [
            (number, message((1, slot), *((2, name) for name in names.split())))
            for slot, names in named.items()
        ]

    described = [(4, attribute(*pair)) for pair in attributes.items()]
    return message((3, kind), *slots(1, inputs), *slots(2, outputs), *described)


def old_program(shapes, *ops, weights=(), blocks=()):
    """From x to y. `shapes` declares the variables, and each of `blocks` is a list of ops."""
    variables = [
        message((1, name), (2, message((1, 7), (3, message((1, tensor(shape)))))), (3, is_weight))
        for name, shape in shapes.items()
        for is_weight in [name in weights]
    ]
    feed = old_op("feed", {"X": "feed"}, {"Out": "x"}, col=0)
    fetch = old_op("fetch", {"X": "y"}, {"Out": "fetch"}, col=0)
    outer = message((1, 0), *((3, v) for v in variables), *((4, op) for op in [feed, *ops, fetch]))
    return message((1, outer), *((1, message(*((4, op) for op in block))) for block in blocks))


def record(shape, elements, levels=bytes(8)):
    description = tensor(shape)
    return (
        bytes(4) + levels + bytes(4) + struct.pack("<i", len(description)) + description + elements
    )


def adding(weight="w", shape=(2,)):
    add = old_op("elementwise_add", {"X": "x", "Y": weight}, {"Out": "y"})
    return old_program({"x": [2], weight: shape, "y": [2]}, add, weights=[weight])


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"\n\n"])
def test_json_as_an_editor_saves_it(load, start):
    program, ops = edited()
    ops[:] = [dict(reversed(op.items())) for op in ops]
    check_network(load(start + json.dumps(program, indent=2).replace("\n", "\r\n").encode()))


def test_format_is_told_by_contents(load):
    assert load(OLD).get_input_names() == ["in0"]


@pytest.mark.parametrize(
    ("program", "weights", "cause"),
    [
        (b"", WEIGHTS, "m.json': it is empty"),
        (JSON, b"", "m.pdiparams': it is empty"),
        (WEIGHTS, JSON, "m.json': .*swapped"),
        (JSON, OLD, "m.pdiparams': it holds a program"),
        (POINTER, WEIGHTS, "m.json': .*Git LFS pointer"),
        (JSON, POINTER, "m.pdiparams': .*Git LFS pointer"),
        (JSON, pickle.dumps({"w": 1}, 4), "m.pdiparams': .*pdparams.*paddle.jit.save"),
        (b"<!DOCTYPE html>", WEIGHTS, "not a Paddle model's file"),
        (b'{"hidden_size": 8}', WEIGHTS, "JSON, but not a Paddle program"),
        (JSON[:3000], WEIGHTS, "m.json': it is cut short or corrupt"),
        (OLD[:3000], WEIGHTS, "m.json': it is cut short or corrupt"),
        (JSON, WEIGHTS[:-1], "m.pdiparams': it is cut short.*linear_0.w_0"),
        (JSON, WEIGHTS + WEIGHTS, "another program: 508 bytes follow"),
        (
            JSON,
            record([7], bytes(28)),
            r"another program: it holds float32\[7\] where float32\[3\]",
        ),
        (adding(), record([2], bytes(8), struct.pack("<Q", 1 << 62)), "cut short"),
        (adding(shape=[-1]), record([1 << 50], b""), "cut short"),
        (adding(shape=[-1, -1]), record([1 << 62, 4], b""), "corrupt, at the weight 'w'"),
        (adding(shape=[1] * 10), b"", "10 axes"),
        (message((1, message((1, 0)) * (1 << 23))), b"", "more than 8388608 items"),
        (b'{"a":' + b"[" * 10**6, b"", "nested more than 512 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_contents(load, program, weights, cause):
    with pytest.raises(ValueError, match=cause):
        load(program, weights)


def test_each_cut_of_the_weights(load):
    for end in range(len(WEIGHTS)):
        with pytest.raises(ValueError, match=r"m\.pdiparams"):
            load(JSON, WEIGHTS[:end])


def test_wrong_paths(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for weights, cause in [
        ("none", "none': No such file"),
        ("pipe", "pipe': it is not a plain file"),
        ("", "the weight 'batch_norm.*' from the directory .* No such file"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            open_model(HERE / "network.json", tmp_path / weights)


def test_too_large_a_program(tmp_path):
    with open(tmp_path / "m.json", "wb") as file:
        file.write(JSON)
        file.truncate(1 << 40)
    with pytest.raises(ValueError, match="the most for a program is 268435456"):
        open_model(tmp_path / "m.json", HERE / "network.pdiparams")


def test_a_file_for_each_weight(tmp_path):
    lod = struct.pack("<4Q", 1, 16, 0, 2)
    (tmp_path / "w").write_bytes(record([2], struct.pack("<2f", 3, 4), lod))
    (tmp_path / "__model__").write_bytes(adding())
    predictor = open_model(tmp_path / "__model__", tmp_path)
    assert run(predictor, np.ones(2, "float32")).tolist() == [4, 5]
    (tmp_path / "__model__").write_bytes(adding("../w"))
    with pytest.raises(ValueError, match="leads outside"):
        open_model(tmp_path / "__model__", tmp_path)


def test_newer_version(load):
    program, _ = edited()
    program["base_code"]["version"] = 5
    with pytest.raises(NotImplementedError, match="version 5 of the format"):
        load(program)


def test_all_unknown_ops_are_named(load):
    program, ops = edited()
    first(ops, "1.relu")["#"], first(ops, "1.conv2d")["#"] = "1.warp_", "custom_op.weft"
    with pytest.raises(NotImplementedError, match=r"not supported: \[custom_op.weft, warp_\]"):
        load(program)
    ops = old_op("weft", {"X": "x"}, {"Z": "z"}), old_op("warp", {"X": "z"}, {"Out": "y"})
    with pytest.raises(NotImplementedError, match=r"not supported: \[warp, weft\]"):
        load(old_program({"x": [2], "y": [2]}, *ops))


@pytest.mark.parametrize(
    ("name", "kind", "value", "error", "cause"),
    [
        ("use_cudnn", "0.a_bool", True, None, None),
        ("fuse_relu", "0.a_bool", False, None, None),
        ("fuse_relu", "0.a_bool", True, NotImplementedError, r"argument fuse_relu \(here True\)"),
        ("gain", "0.a_f32", 2.5, NotImplementedError, r"argument gain \(here 2.5\)"),
        ("groups", "0.a_i64", 1, None, None),
        ("groups", "0.a_f32", 1.5, ValueError, "groups must be an integer, got 1.5"),
        ("data_format", "0.a_i32", 3, ValueError, "data_format must be a string, got 3"),
    ],
)
def test_attributes(load, name, kind, value, error, cause):
    program, ops = edited()
    op = first(ops, "1.conv2d")
    op["A"] = [{"N": name, "AT": {"#": kind, "D": value}}, *(a for a in op["A"] if a["N"] != name)]
    if not error:
        return check_network(load(program))
    with pytest.raises(error, match=rf"conv2d \(op {ops.index(op)}\): .*{cause}"):
        load(program)


def test_reading_before_defining(load):
    program, ops = edited()
    relu = first(ops, "1.relu")
    relu["I"][0]["%"] = relu["O"][0]["%"]
    with pytest.raises(ValueError, match=r"relu \(op \d+\): it reads the value %\d+ before"):
        load(program)

    program, ops = edited("branch.json")
    inner = first(ops, "1.if")["regions"][0]["blocks"][0]["ops"][0]
    ops[-1]["I"][0]["%"] = inner["O"][0]["%"]
    with pytest.raises(ValueError, match=r"fetch \(op \d+\): it reads the value %\d+ before"):
        load(program)

    with pytest.raises(ValueError, match=r"relu \(op 1\): it reads the variable 'y' before"):
        load(old_program({"x": [2], "y": [2]}, old_op("relu", {"X": "y"}, {"Out": "y"})))


def test_blocks_that_nest_without_end(load):
    def loop(block):
        return old_op("while", {"Condition": "x"}, {}, sub_block=block)

    shapes = {"x": [1], "y": [1]}
    with pytest.raises(ValueError, match="block 1 is missing or used twice"):
        load(old_program(shapes, loop(1), blocks=[[loop(1)]]))
    with pytest.raises(ValueError, match="nested more than 64 deep"):
        load(old_program(shapes, loop(1), blocks=[[loop(i + 2)] for i in range(1000)]))


def test_a_name_that_is_not_text(load):
    with pytest.raises(ValueError, match=r"'w\?' is no name"):
        load(adding("w!").replace(b"w!", b"w\xff"))


def test_lone_numbers_keep_their_axis_from_before_rank_0(load):
    program = old_program(
        {"x": [3], "a": [1], "b": [1], "y": [2]},
        old_op("slice", {"Input": "x"}, {"Out": "a"}, axes=[0], starts=[1], ends=[2],
               decrease_axis=[0]),
        old_op("reduce_max", {"X": "x"}, {"Out": "b"}, dim=[0], reduce_all=True),
        old_op("concat", {"X": "a b"}, {"Out": "y"}, axis=0),
    )  # fmt: skip
    assert run(load(program), np.float32([4, 5, 6])).tolist() == [5, 6]


def test_old_constants_are_honoured_or_refused(load):
    def swish(beta):
        op = old_op("swish", {"X": "x"}, {"Out": "y"}, beta=beta)
        return load(old_program({"x": [1], "y": [1]}, op))

    assert run(swish(1.0), np.float32([1])) == pytest.approx(1 / (1 + np.exp(-1)))
    with pytest.raises(NotImplementedError, match=r"swish \(op 1\): only 1.* for beta"):
        swish(2.0)


def test_shadow_outputs_and_gradient_stacks(load):
    program, ops = edited()
    fetch = ops.pop()
    name = {"N": "output_name", "AT": {"#": "0.a_str", "D": "scores"}}
    stack = [{"%": 900 + i, "TT": {"#": f"2.t_{t}"}} for i, t in enumerate(["stack", "inlet"])]
    ops += [
        {"#": "2.stack_create", "A": [], "I": [], "O": stack},
        {"#": "2.tuple_push", "A": [], "I": [{"%": 901}, *fetch["I"]], "O": []},
        {"#": "0.shadow_output", "A": [name], "I": fetch["I"], "O": []},
    ]
    predictor = load(program)
    assert predictor.get_output_names() == ["scores"]
    check_network(predictor)

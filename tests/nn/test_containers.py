"""The containers, and the helpers for nests and names."""

from collections import namedtuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import proa as paddle
from proa import nn, utils

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(st.lists(st.tuples(st.sampled_from(["append", "insert", "pop", "set"]), st.integers())))
def test_layer_list_acts_like_a_list(edits):
    layers, model = nn.LayerList(), []
    for edit, number in edits:
        new = nn.Identity()
        index = number % (2 * len(model)) - len(model) if model else None
        for each in (layers, model):
            if edit == "append" or index is None:
                each.append(new)
            elif edit == "insert":
                each.insert(index, new)
            elif edit == "pop":
                each.pop(index)
            else:
                each[index] = new
        assert list(layers.named_children()) == [(str(i), each) for i, each in enumerate(model)]
        assert [layers[i] for i in range(len(model))] == model
        assert list(layers[::-2]) == model[::-2]
    with pytest.raises(IndexError, match="out of range"):
        layers[len(model)]


def test_sequential_takes_names_and_positions():
    net = nn.Sequential(("a", nn.ReLU()), ("b", nn.Hardtanh()))
    assert net(paddle.to_tensor([-2.0, 2.0])).tolist() == [0, 1]
    net[0] = nn.Identity()
    assert net["a"] is net.a is net[-2] and len(net) == 2
    assert net(paddle.to_tensor([-2.0, 2.0])).tolist() == [-1, 1]
    with pytest.raises(TypeError, match="a layer or"):
        nn.Sequential([nn.ReLU(), nn.ReLU()])


def test_appending_after_a_deletion_loses_nothing():
    net = nn.Sequential(nn.ReLU(), nn.Tanh())
    del net[0]
    assert [type(each) for each in net.append(nn.ELU())] == [nn.Tanh, nn.ELU]


def test_dict_keys_may_be_named_like_methods():
    layers = nn.LayerDict({"keys": nn.Linear(1, 1, bias_attr=False), "train": nn.ReLU()})
    assert list(layers.keys()) == ["keys", "train"]
    assert list(layers.train().state_dict()) == ["keys.weight"]
    assert isinstance(layers.pop("train"), nn.ReLU) and "train" not in layers


def test_parameter_containers():
    a, b = nn.Linear(1, 1).parameters()
    assert list(nn.ParameterList([a]).append(b).state_dict()) == ["0", "1"]
    assert nn.ParameterList([a, b])[-1] is b
    assert nn.ParameterDict({"a": a, "b": b}).state_dict()["b"] is b
    with pytest.raises(TypeError, match="must be a Parameter"):
        nn.ParameterList([paddle.ones([1])])


Pair = namedtuple("Pair", "left right")
nests = st.recursive(
    st.integers(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.builds(Pair, inner, inner)
        | st.dictionaries(st.sampled_from("abc"), inner)
    ),
    max_leaves=8,
)


@seeded
@given(nests)
def test_nests_survive_flattening(nest):
    assert repr(utils.pack_sequence_as(nest, utils.flatten(nest))) == repr(nest)
    doubled = utils.map_structure(lambda a, b: a + b, nest, nest)
    assert utils.flatten(doubled) == [2 * leaf for leaf in utils.flatten(nest)]
    with pytest.raises(ValueError, match="differ in structure"):
        utils.map_structure(max, nest, [nest])


def test_dicts_flatten_in_key_order():
    assert utils.flatten({"b": 1, "a": [2, (3, None)]}) == [2, 3, None, 1]


def test_a_guard_restarts_and_restores_the_counts():
    generate = utils.unique_name.generate
    assert generate("a") == "a_0"
    with utils.unique_name.guard("p"):
        assert generate("a") == "pa_0"
    assert generate("a") == "a_1"


def test_try_import_says_what_to_install():
    assert utils.try_import("pytest") is pytest
    with pytest.raises(ImportError, match="pip install no_such_package`"):
        utils.try_import("no_such_package.part")

"""`nn.Layer`: members, names, hooks, state, casts and copies."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import proa as paddle
from proa import nn


class MyNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 3)
        self.norm = nn.BatchNorm1D(3)
        self.gain = self.create_parameter([3])
        self.register_buffer("steps", paddle.arange(3))
        self.scratch = paddle.ones([3])

    def forward(self, x):
        return self.norm(self.fc(x)) * self.gain


def names(pairs):
    return [name for name, _ in pairs]


def test_keys_are_paths_and_names_count_by_class():
    nn.Linear(1, 1)
    state = MyNet().state_dict()
    assert list(state)[:2] == ["gain", "steps"]
    assert {key: value.name for key, value in state.items() if key != "steps"} == {
        "gain": "my_net_0.w_0",
        "fc.weight": "linear_1.w_0",
        "fc.bias": "linear_1.b_0",
        "norm.weight": "batch_norm1d_0.w_0",
        "norm.bias": "batch_norm1d_0.b_0",
        "norm._mean": "batch_norm1d_0.w_1",
        "norm._variance": "batch_norm1d_0.w_2",
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ReLU6", "re_lu6"),
        ("Conv2DTranspose", "conv2d_transpose"),
        ("LSTMCell", "lstm_cell"),
        ("_Foo", "__foo"),
    ],
)
def test_class_names_become_snake_case(name, expected):
    assert type(name, (nn.Layer,), {})().full_name() == f"{expected}_0"


def test_param_attr_reaches_the_parameter():
    decay = paddle.regularizer.L2Decay(0.1)
    attr = paddle.ParamAttr("w", nn.initializer.Constant(2), 0.5, decay, False, need_clip=False)
    weight = nn.Linear(1, 2, attr).weight
    assert (weight.name, weight.tolist(), weight.regularizer) == ("w", [[2, 2]], decay)
    assert weight.optimize_attr == {"learning_rate": 0.5}
    assert weight.stop_gradient and not weight.need_clip
    with pytest.raises(ValueError, match="'w' is taken"):
        nn.Linear(1, 2, attr)
    assert nn.Linear(1, 2, bias_attr=False).bias is None
    assert paddle.create_parameter([1], "float32").name == "create_parameter_0.w_0"
    with pytest.raises(TypeError, match="needs a default_initializer"):
        paddle.create_parameter([1], "int32")


def test_assignment_keeps_each_member_of_its_kind():
    net = MyNet()
    for name, value in [("gain", paddle.ones([3])), ("gain", nn.ReLU()), ("fc", 3), ("steps", 3)]:
        with pytest.raises(TypeError, match=f"'{name}' must be"):
            setattr(net, name, value)
    net.steps = net.steps + 1
    assert net.state_dict()["steps"].tolist() == [1, 2, 3]
    net.norm = net.gain = None
    assert names(net.named_parameters()) == ["fc.weight", "fc.bias"]
    net.fc = net.fc.bias
    assert names(net.named_parameters()) == ["fc"] and net.sublayers() == []
    del net.fc
    assert not hasattr(net, "fc") and net.parameters() == []
    with pytest.raises(KeyError, match="exists already"):
        net.register_buffer("training", None)


def test_members_need_the_base_constructor():
    class Forgetful(nn.Layer):
        def __init__(self):
            self.size = 3
            self.fc = nn.Linear(1, 1)

    with pytest.raises(ValueError, match=r"super\(\).__init__\(\) before setting fc"):
        Forgetful()


def test_properties_take_assignments_and_report_their_own_errors():
    class Tied(nn.Linear):
        table = property(lambda self: self.typo, lambda self, value: setattr(self, "weight", value))

    layer, other = Tied(1, 1), nn.Linear(1, 1)
    layer.table = other.weight
    assert layer.weight is other.weight and len(layer._parameters) == 2
    with pytest.raises(AttributeError, match="typo"):
        _ = layer.table


EDITS = {
    "set": lambda table, key: table.__setitem__(key, nn.Identity()),
    "update": lambda table, key: table.update({key: nn.Identity()}),
    "setdefault": lambda table, key: table.setdefault(key, nn.Identity()),
    "pop": lambda table, key: table.pop(key, None),
    "del": lambda table, key: key in table and table.__delitem__(key),
    "popitem": lambda table, key: table and table.popitem(),
    "clear": lambda table, key: table.clear(),
}


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(list(EDITS)), st.sampled_from(["a", "b", "training", "eval"]))
    )
)
def test_attributes_follow_direct_edits_of_the_tables(edits):
    layer = nn.Layer()
    for edit, key in edits:
        EDITS[edit](layer._sub_layers, key)
        assert getattr(layer, "a", None) is layer._sub_layers.get("a")
        assert getattr(layer, "b", None) is layer._sub_layers.get("b")
        assert layer.training is True and layer.eval.__self__ is layer


def test_a_dropped_model_is_freed_at_once():
    gc.disable()
    try:
        child = weakref.ref(MyNet().fc)
        assert child() is None
    finally:
        gc.enable()


def test_walks_meet_shared_members_once_but_state_lists_each_path():
    shared = nn.Linear(1, 1, bias_attr=False)
    net = nn.Sequential(shared, nn.Sequential(shared, nn.ReLU()))
    assert names(net.named_sublayers("net", True)) == ["net", "net.0", "net.1", "net.1.1"]
    assert names(net.named_parameters()) == ["0.weight"]
    assert names(net.named_parameters(remove_duplicate=False)) == ["0.weight", "1.0.weight"]
    assert list(net.state_dict()) == ["0.weight", "1.0.weight"]
    assert net.parameters(recurse=False) == []
    assert net.get_parameter("1.0.weight") is shared.weight
    net.set_sublayer("1.1", nn.Tanh(), strict=True)
    visited = []
    net[1].apply(lambda layer: visited.append(type(layer)))
    assert visited == [nn.Linear, nn.Tanh, nn.Sequential]
    with pytest.raises(AttributeError, match=r"'1\.2'"):
        net.get_sublayer("1.2")
    assert not any(layer.training for layer in net.eval().sublayers(True))
    assert all(layer.training for layer in net.train().sublayers(True))


def test_hooks_run_in_order_and_replace_values():
    layer = nn.Identity()
    first = layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + "a")
    layer.register_forward_pre_hook(lambda _, inputs: (inputs[0] + "b",), prepend=True)
    layer.register_forward_post_hook(lambda _, inputs, output: output + "c")
    layer.register_forward_post_hook(lambda _, inputs, output: None)
    assert layer("") == "bac"
    first.remove()
    layer.register_forward_pre_hook(lambda _, a, k: ((), {"input": a[0] + "k"}), with_kwargs=True)
    assert layer("") == "bkc"


def test_an_always_call_hook_outlasts_an_error():
    layer, calls = nn.Layer(), []
    layer.register_forward_hook(lambda *_: calls.append("plain"))
    layer.register_forward_hook(lambda *_: calls.append("always"), always_call=True)
    with pytest.raises(NotImplementedError):
        layer()
    assert calls == ["always"]


def test_set_state_dict_reports_what_it_skips():
    layer = nn.Linear(2, 3)
    state = {"weight": np.ones((3, 2), "float32"), "bias": paddle.ones([3]), "other": None}
    with pytest.warns(UserWarning, match="Skip loading for weight"):
        assert layer.set_state_dict(state) == (["weight"], ["weight", "other"])
    assert layer.bias.tolist() == [1, 1, 1]
    with pytest.warns(UserWarning), pytest.raises(RuntimeError, match="misses the keys"):
        layer.load_state_dict({})
    by_name = {each.name: paddle.full_like(each, 5) for each in layer.parameters()}
    assert layer.set_state_dict(by_name, use_structured_name=False) == ([], [])
    assert layer.bias.tolist() == [5, 5, 5]


def test_a_wrong_dtype_is_found_before_anything_is_loaded():
    layer = nn.Linear(1, 1, nn.initializer.Constant(2))
    with pytest.raises(AssertionError, match="bias has dtype"):
        layer.set_state_dict({"weight": np.ones((1, 1), "float32"), "bias": np.ones(1)})
    assert layer.weight.item() == 2


def test_state_dict_hooks_edit_what_is_saved():
    layer = nn.Linear(1, 1)
    layer.register_state_dict_hook(lambda state: {"w": state["weight"]})
    assert list(layer.state_dict()) == ["w"]
    assert list(layer.state_dict(use_hook=False, prefix="fc.")) == ["fc.weight", "fc.bias"]


def test_casts_keep_the_tensors_and_their_gradients():
    net = MyNet()
    weight = net.fc.weight
    net(paddle.rand([4, 2])).sum().backward()
    net.astype("float64")
    assert net.fc.weight is weight and not weight.stop_gradient
    assert weight.dtype == weight.grad.dtype == net.scratch.dtype == paddle.float64
    assert net.steps.dtype == paddle.int64
    assert net(paddle.rand([4, 2], "float64")).dtype == paddle.float64
    net.bfloat16(excluded_layers=[nn.BatchNorm1D])
    assert (weight.dtype, net.norm.weight.dtype) == (paddle.bfloat16, paddle.float64)
    assert net.to("cpu", "float32").steps.dtype == paddle.float32
    with pytest.raises(ValueError, match="gpu"):
        net.to("gpu:99")


def test_gradients_clear_to_zero_or_to_none():
    layer = nn.Linear(1, 1)
    layer(paddle.ones([1, 1])).backward()
    layer.clear_gradients()
    assert layer.bias.grad.tolist() == [0]
    layer.zero_grad()
    assert layer.bias.grad is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_and_keep_their_ties(duplicate):
    net = MyNet()
    net.tied = net.fc.weight
    twin = duplicate(net)
    x = paddle.rand([4, 2])
    assert twin(x).tolist() == net(x).tolist()
    assert twin.tied is twin.fc.weight is twin.fc._parameters["weight"] is not net.tied
    twin._sub_layers["fc"] = nn.ReLU()
    assert isinstance(twin.fc, nn.ReLU) and isinstance(net.fc, nn.Linear)


def test_repr_nests():
    net = nn.Sequential(nn.Conv2D(1, 2, 3, padding=1), nn.Sequential(nn.ELU(name="a")))
    assert repr(net).splitlines() == [
        "Sequential(",
        "  (0): Conv2D(1, 2, kernel_size=[3, 3], padding=1, data_format=NCHW)",
        "  (1): Sequential(",
        "    (0): ELU(alpha=1.0, name=a)",
        "  )",
        ")",
    ]

"""Names of devices, and the plugins behind them."""

import os

import pytest
from accelerator import NAME, build_plugin, library_of, run_python
from accelerator import place as place

import proa as paddle


@pytest.mark.parametrize("name", ["", "gpu:", "gpu:-1", "gpu:x", "a/b", "cpu:0:0", -1, 1.5, [0]])
def test_bad_names(name):
    with pytest.raises(ValueError, match="a device is a Place or a name"):
        paddle.set_device(name)


def test_a_missing_plugin_is_named():
    for ask in (
        paddle.XPUPlace,
        lambda: paddle.set_device("xpu"),
        lambda: paddle.ones([1]).to("xpu"),
    ):
        with pytest.raises(ValueError, match="no plugin for the device 'xpu'"):
            ask()
    assert not paddle.is_compiled_with_xpu() and not paddle.is_compiled_with_custom_device("npu")


def test_without_a_gpu():
    if paddle.is_compiled_with_cuda():
        pytest.skip("there is one")
    assert paddle.cuda.device_count() == paddle.device.cuda.device_count() == 0
    assert not paddle.cuda.is_available() and paddle.get_cuda_rng_state() == []
    assert paddle.device("cuda") == "cuda:0" and paddle.device("gpu:1").type == "cuda"
    with paddle.device.device_guard("cpu"):
        x = paddle.ones([1])
        paddle.cuda.empty_cache()
        asks = paddle.CUDAPlace, x.cuda, paddle.cuda.Stream, paddle.device.cuda.memory_allocated
        for ask in (*asks, lambda: paddle.set_device("cuda:0"), lambda: x.to(0)):
            with pytest.raises(ValueError, match="'gpu'"):
                ask()
        for pin in (x.pin_memory, paddle.CUDAPinnedPlace, lambda: paddle.ones(1, pin_memory=True)):
            with pytest.raises(RuntimeError, match="pinned memory"):
                pin()


def test_nothing_is_looked_for_until_it_is_asked_for():
    code = """
paddle.set_device("cpu"), paddle.to_tensor([1], place="cpu") + 1
maps = open("/proc/self/maps").read()
print(paddle.device.plugins._installed.cache_info().misses, "libproa_" in maps)"""
    assert run_python(code) == "0 False"


def test_the_first_default_device(place):
    assert run_python("print(paddle.to_tensor(1).place)", PROA_DEVICE=NAME) == str(place)
    assert "ValueError: PROA_DEVICE=abacus: no plugin" in run_python("", PROA_DEVICE="abacus")


def test_an_entry_point_gives_a_plugin_its_name(place, tmp_path):
    (tmp_path / "vendor.py").write_text(f"def library(): return {library_of(place)!r}")
    (info := tmp_path / "vendor-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: vendor\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[proa.devices]\nxpu = vendor:library\n")
    code = f"""paddle.set_device("xpu")
x = paddle.to_tensor([1.0])
print(paddle.is_compiled_with_xpu(), x.place, x.place == paddle.XPUPlace(0), x.to({NAME!r}).item())
x + x.to({NAME!r})"""
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    first, *_, last = run_python(code, PYTHONPATH=path).splitlines()
    assert first == "True Place(xpu:0) True 1.0"
    assert last.startswith("ValueError") and "xpu:0" in last and place.get_device_type() in last


def test_a_plugin_that_cannot_be_used_says_why(tmp_path, monkeypatch):
    sources = {
        "future": "unsigned table[64] = {99, 256}; void* proa_device_plugin() { return table; }",
        "stranger": "int nothing;",
    }
    for name, source in sources.items():
        build_plugin(tmp_path, name, source)
    (tmp_path / "libproa_text.so").write_text("not a library")
    monkeypatch.setenv("PROA_PLUGIN_PATH", str(tmp_path), prepend=os.pathsep)
    reasons = {"future": "version 99", "stranger": "no proa_device_plugin", "text": "be loaded"}
    for name, reason in reasons.items():
        with pytest.raises(ValueError, match=reason):
            paddle.set_device(name)
    assert not set(reasons) & set(paddle.device.get_all_device_type())

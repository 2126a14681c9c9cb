"""Versions, downloads, readers, and the names that are left out."""

import hashlib
import importlib
import io
import subprocess
import sys
import tarfile
import urllib.request

import pytest

import proa as paddle
from proa import _left_out
from proa.utils import download


def test_versions(capsys):
    paddle.utils.require_version("2.6", "3.3.1")
    with pytest.raises(RuntimeError, match=r"3\.10 or later"):
        paddle.utils.require_version("3.10")
    with pytest.warns(UserWarning, match="paddle.new"):
        assert paddle.utils.deprecated("paddle.new", "2.0", level=1)(lambda: 3)() == 3
    paddle.utils.run_check()
    assert "works on" in capsys.readouterr().out


def test_readers():
    assert list(paddle.batch(lambda: range(5), 2, drop_last=True)()) == [[0, 1], [2, 3]]
    assert list(paddle.reader.xmap_readers(abs, lambda: [-3, 1, -2], 2, 0, True)()) == [3, 1, 2]
    with pytest.raises(TypeError):
        list(paddle.reader.xmap_readers(abs, lambda: [1, "2"], 2, 4)())


def tar_of(*names):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(name))
    return content.getvalue()


def test_a_download_is_checked_unpacked_and_kept(tmp_path, monkeypatch):
    class Reply(io.BytesIO):
        length = 0

    content, url = tar_of("net/a", "net/b"), "https://example.invalid/weights.tar"
    replies = [Reply(content), Reply(content[1:])]
    monkeypatch.setattr(urllib.request, "urlopen", lambda url, timeout: replies.pop())
    md5 = hashlib.md5(content).hexdigest()
    with pytest.raises(RuntimeError, match="MD5"):
        download.get_path_from_url(url, tmp_path, md5)
    assert list(tmp_path.iterdir()) == []
    for _ in range(2):
        assert download.get_path_from_url(url, tmp_path, md5) == str(tmp_path / "net")
    assert (tmp_path / "net/b").exists()


def test_an_archive_stays_in_its_folder(tmp_path):
    path = tmp_path / "inner" / "loose.tar"
    path.parent.mkdir()
    path.write_bytes(tar_of("a", "b"))
    assert download._decompress(path) == str(path.with_suffix(""))
    path.write_bytes(tar_of("../c"))
    with pytest.raises(ValueError, match="outside"):
        download._decompress(path)


def test_each_name_that_is_left_out_imports_and_says_so():
    for full_name in _left_out.ADVICE.keys() - {"proa.base.core.eager._run_custom_op"}:
        module, _, name = full_name.rpartition(".")
        with pytest.raises(NotImplementedError, match=f"leaves out paddle.*{name}; "):
            getattr(importlib.import_module(module), name)(1, key=2)
    with pytest.raises(NotImplementedError, match="PyLayer"):
        paddle.base.core.eager._run_custom_op()
    with pytest.raises(NotImplementedError, match=r"Tensor\.rows"):
        paddle.ones([1]).rows()
    assert not hasattr(paddle.ones([1]), "process_mesh") and not hasattr(paddle.hub, "other")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("proa.hub.other")


def test_importing_proa_loads_none_of_this():
    program = "import proa, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "proa.tensor" in loaded
    assert not {"proa._left_out", "proa.hapi", "proa.profiler", "proa.vision"} & {*loaded.split()}

"""`proa run` is `python`, with proa in place of paddle."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import pytest

import proa
import proa_launcher

IS_PROA = "import paddle; print(paddle.__name__)"
SOURCES = str(Path(proa_launcher.__file__).parents[1])


def run(*command, path=(), python=sys.executable, **options):
    given = filter(None, [*map(str, path), os.environ.get("PYTHONPATH")])
    env = os.environ | {"PYTHONPATH": os.pathsep.join(given), "PROA_ALIAS": ""}
    options = {"capture_output": True, "text": True, "env": env, "timeout": 60} | options
    return subprocess.run([python, *map(str, command)], check=False, **options)


def proa_run(*arguments, **options):
    return run("-m", "proa_launcher", "run", *arguments, **options)


def output(code, **options):
    done = proa_run("-c", textwrap.dedent(code), **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.fixture
def other_paddle(tmp_path):
    folder = tmp_path / "other"
    (folder / "paddlepaddle-2.0.dist-info").mkdir(parents=True)
    (folder / "paddlepaddle-2.0.dist-info/METADATA").write_text("Name: paddlepaddle\nVersion: 2.0")
    (folder / "paddle.py").write_text("")
    return folder


@pytest.mark.parametrize(
    "how", [["show.py"], ["-m", "show"], ["-O", "-u", "show.py"], ["-c", "import show"], ["-"]]
)
def test_behaves_as_python(tmp_path, how):
    code = "import sys; print(sys.argv, sys.path, __name__, sys.flags, sys.stdin.read()); exit(7)"
    (tmp_path / "show.py").write_text(code)
    arguments, options = [*how, "--version", "a b", ""], {"cwd": tmp_path, "input": code}
    ours, plain = proa_run(*arguments, **options), run(*arguments, **options)
    assert (ours.returncode, ours.stdout, ours.stderr) == (7, plain.stdout, plain.stderr)


def test_a_signal_ends_the_command_itself():
    assert proa_run("-c", "import os; os.kill(os.getpid(), 15)").returncode == -signal.SIGTERM


def test_modules_are_the_same_objects():
    code = """
        import paddle.optimizer.lr as lr
        from paddle.io.dataloader.collate import default_collate_fn
        import paddle, proa, sys
        assert paddle is proa and lr is proa.optimizer.lr is sys.modules["paddle.optimizer.lr"]
        assert default_collate_fn is proa.io.dataloader.collate.default_collate_fn
        print(lr.__spec__.name, paddle.__version__)
        try:
            import paddle.io.nothing
        except ModuleNotFoundError as error:
            print(error.name)
    """
    assert output(code) == ["proa.optimizer.lr", "3.3.1", "paddle.io.nothing"]


def test_is_found_before_an_installed_paddle_without_being_imported(other_paddle):
    code = """
        import importlib.metadata, importlib.util, sys
        print(importlib.util.find_spec("paddle").name, importlib.metadata.version("paddlepaddle"))
        assert not {"proa", "numpy"} & set(sys.modules)
        import paddle
        print(paddle.__name__)
    """
    assert output(code, path=[other_paddle]) == ["paddle", proa.__version__, "proa"]


def test_children_have_the_alias():
    code = f"""
        import multiprocessing, subprocess, sys
        for method in "fork", "spawn", "forkserver":
            child = multiprocessing.get_context(method).Process(target=exec, args=[{IS_PROA!r}])
            child.start()
            child.join()
        subprocess.run([sys.executable, "-c", {IS_PROA!r}])
    """
    assert output(code) == ["proa"] * 4


def test_a_users_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mine = 'mine'")
    assert output("import sitecustomize; print(sitecustomize.mine)", path=[tmp_path]) == ["mine"]


@pytest.fixture
def bare_python(tmp_path):
    """Another Python with nothing installed, and its site-packages."""
    venv.create(tmp_path / "venv", symlinks=True)
    return str(tmp_path / "venv/bin/python"), next(tmp_path.glob("venv/lib/*/site-packages"))


def test_a_python_without_proa_keeps_its_own_paddle(bare_python, other_paddle):
    python, packages = bare_python
    shutil.copy(other_paddle / "paddle.py", packages)
    env = {"PYTHONPATH": f"{SOURCES}/proa_launcher/startup", "PROA_ALIAS": "1"}
    done = run("-c", IS_PROA, python=python, env=env)
    assert (done.stdout, done.stderr) == ("paddle\n", "")


def test_once_installed_a_child_may_replace_pythonpath(bare_python):
    python, packages = bare_python
    shutil.copytree(f"{SOURCES}/proa_launcher", packages / "proa_launcher")
    shutil.copy(packages / "proa_launcher/startup/proa_alias.pth", packages)
    (packages / "proa.py").write_text("class Tensor: ...")
    code = f"""
        import os, subprocess, sys
        assert "PYTHONPATH" not in os.environ
        subprocess.run([sys.executable, "-c", {IS_PROA!r}], env=os.environ | {{"PYTHONPATH": "x"}})
        subprocess.run([sys.executable, "-I", "-c", {IS_PROA!r}])
    """
    assert output(code, python=python, env={}) == ["proa", "proa"]
    assert "No module named 'paddle'" in run("-c", IS_PROA, python=python, env={}).stderr


def test_install_alias(other_paddle):
    install = "import proa; proa.install_alias(); proa.install_alias()"
    assert run("-c", f"{install}; {IS_PROA}", path=[other_paddle]).stdout == "proa\n"
    assert "already imported" in run("-c", f"import paddle; {install}", path=[other_paddle]).stderr


def test_version():
    assert run("-m", "proa", "--version").stdout.startswith(f"proa {proa.version.proa_version} ")


@pytest.mark.parametrize(
    ("arguments", "words"), [([], "a command is needed"), (["train.py"], "put `run` before it")]
)
def test_usage_errors(arguments, words):
    done = run("-m", "proa_launcher", *arguments)
    assert done.returncode == 2
    assert words in done.stderr
    assert "usage: proa run" in done.stderr


OWN_NAME = Path(__file__).parents[2] / "packaging/proa-paddle"


def test_proa_paddle_needs_no_launcher():
    code = "import paddle.nn.functional as F, paddle, proa; print(paddle is proa, F.__name__)"
    assert run("-c", code, path=[OWN_NAME]).stdout.split() == ["True", "proa.nn.functional"]


def test_proa_paddle_does_not_hide_another_paddle(other_paddle):
    done = run("-c", IS_PROA, path=[OWN_NAME, other_paddle])
    assert f"would hide {other_paddle}" in done.stderr
    assert output(IS_PROA, path=[OWN_NAME, other_paddle]) == ["proa"]

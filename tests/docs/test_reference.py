"""The API reference is whole and current, and its examples give what they show."""

import doctest
import importlib.util
import pathlib
import subprocess
import sys

import numpy as np
import pytest

import proa

SCRIPT = pathlib.Path(__file__).parents[2] / "scripts" / "reference.py"
spec = importlib.util.spec_from_file_location("reference", SCRIPT)
reference = importlib.util.module_from_spec(spec)
spec.loader.exec_module(reference)

DOCS = {
    entry.names[0]: reference.docstring(entry.value)
    for entries in reference.entries().values()
    for entry in entries
}


@pytest.mark.parametrize("name", [name for name, doc in DOCS.items() if ">>>" in doc])
def test_an_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "paddle": proa, "nn": proa.nn, "F": proa.nn.functional}
    example = doctest.DocTestParser().get_doctest(DOCS[name], names, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_every_entry_says_what_it_does():
    assert [name for name, doc in DOCS.items() if not doc] == []


def test_the_pages_are_current(tmp_path):
    # A new process, since a module lists more names once its submodules have been imported.
    subprocess.run([sys.executable, SCRIPT, tmp_path], check=True)
    fresh, kept = (
        {file.name: file.read_text() for file in folder.iterdir()}
        for folder in (tmp_path, reference.FOLDER)
    )
    stale = [name for name in fresh | kept if fresh.get(name) != kept.get(name)]
    assert stale == [], "run scripts/reference.py"

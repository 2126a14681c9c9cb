"""The manual's examples run, its excerpts are in the sources, and its links lead somewhere.

docs/developing.md says how a block is marked.
"""

import pathlib
import re
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), ROOT / "bench/README.md", *ROOT.glob("docs/*.md")]
ON_TWO_RANKS = {"distributed.md", "parallel-training.md"}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXCERPT = re.compile(r"(?:#|//) From (\S+)\n")


def over(pages):
    names = sorted(str(page.relative_to(ROOT)) for page in pages)
    return pytest.mark.parametrize("page", [ROOT / name for name in names], ids=names)


def blocks(page, *languages):
    """Each block's code, after as many empty lines as give it the page's line numbers."""
    text = page.read_text()
    found = [block for block in BLOCK.finditer(text) if block[1] in languages]
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in found]


@pytest.mark.cpu_only("the examples name their own devices")
@over(page for page in PAGES if blocks(page, "python"))
def test_the_examples_run(page, tmp_path):
    lines = []
    for code in blocks(page, "python"):
        compile(code, page, "exec")
        if not code.lstrip().startswith(("# Needs ", "# From ")):
            lines += code.splitlines()[len(lines) :]
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text("\n".join(lines))
    command = [sys.executable, "-m", "proa_launcher", "run"]
    if page.name in ON_TWO_RANKS:
        pytest.importorskip("mpi4py")
        command += ["-m", "paddle.distributed.launch", "--nproc_per_node", "2"]
    subprocess.run([*command, script], cwd=tmp_path, check=True, timeout=300)


def bare_lines(text):
    return filter(None, (line.strip(" ,") for line in text.splitlines()))


@over(PAGES)
def test_the_excerpts_are_in_the_sources(page):
    for code in map(str.lstrip, blocks(page, "c", "cpp")):
        assert EXCERPT.match(code), f"name the file that this is from:\n{code}"
    for code in map(str.lstrip, blocks(page, "c", "cpp", "cmake", "python", "toml")):
        if mark := EXCERPT.match(code):
            rest = bare_lines((ROOT / mark[1]).read_text())
            for line in bare_lines(code[mark.end() :]):
                assert line in rest, f"{mark[1]} has changed"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@over([*PAGES, *ROOT.glob("docs/reference/*.md")])
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []

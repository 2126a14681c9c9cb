"""`proa inspect` and `proa bench`, on the tiny detectors."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import proa

ARCHIVE = Path(__file__).parents[1] / "models" / "detectors.tar.xz"
HOSTILE = '</td></script><img src=x onerror="document.title=1">\x1b[2J\u202e&amp;=é'
SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e")
BROWSER = os.environ.get("PROA_TEST_BROWSER") or shutil.which("chromium-headless-shell")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with tarfile.open(ARCHIVE) as archive:
        for entry in archive:
            (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    program = (folder / "one_stage.json").read_text()
    (folder / "named").mkdir()
    (folder / "named/m.json").write_text(program.replace('"in0"', json.dumps(HOSTILE)))
    shutil.copy(folder / "one_stage.pdiparams", folder / "named/m.pdiparams")
    (folder / "cut.json").write_text(program[:999])
    (folder / "bare.json").write_text(program)
    np.save(folder / "scales.npy", np.ones((2, 2), "float32"))
    np.save(folder / "ints.npy", np.ones((2, 2), "int32"))
    np.save(folder / "objects.npy", np.array([{}]))
    return folder


def command(folder, *words):
    sources = str(Path(proa.__file__).parents[1])
    env = os.environ | {"PYTHONPATH": sources, "PYTHONIOENCODING": "utf-8"}
    words = [sys.executable, "-m", "proa_launcher", *words]
    return subprocess.run(words, cwd=folder, env=env, capture_output=True, encoding="utf-8")


def output(folder, *words):
    done = command(folder, *words)
    assert (done.returncode, done.stderr) == (0, "")
    return re.sub(" +", " ", done.stdout)


def test_inspect(folder):
    text = output(folder, "inspect", "one_stage", "--program")
    assert "input in0 float32 [?, 3, ?, ?] [1, 3, 224, 224] (picked)" in text
    assert "\n 1 multiclass_nms3\n" in text
    assert re.search(r"= multiclass_nms3 \(op \d+\)", text)
    assert re.search(r"s\d+ 224 axis 2 of in0", text)
    assert re.search(r"generate_shape \[s\d+\] \w+ \(op \d+\)", text)
    assert re.search(r"conv 4x4/4 \[1, 3, s0, s1\] \[4, 3, 4, 4\] -> .* conv2d .*hardswish", text)
    assert re.search(r"in 1 plan\. The arena takes .*, and the weights 4\.\d kB", text)


def test_inspect_shows_the_plans_of_a_loop(folder):
    text = output(folder, "inspect", "table.json", "--shape", "2,3,8,8")
    assert re.search(r"Plan \d+\n.* run \d times", text)
    assert "picked" not in text


def test_inspect_shows_the_steps_of_a_recurrent_layer():
    text = output(ARCHIVE.parent, "inspect", "recurrent")
    assert re.search(r"matmul \[1, 2\] \[2, 8\] -> \[1, 8\] in a loop rnn", text)


def test_bench(folder):
    options = "--shape", "in0=2,3,64,32", "--input", "in1=scales.npy", "--threads", "1"
    text = output(folder, "bench", "one_stage.pdiparams", *options, "--seconds", "0.01")
    assert re.search(r"on 1 thread: FMA \d+ GFLOP/s; L1 \d+, L2 \d+, L3 \d+, memory \d+ GB/s", text)
    assert re.search(r"conv 4x4/4 [\d.]+ [\d.]+% \d+ \d+ \d+% \w+ \[2, 3, 64, 32\] ", text)
    assert re.search(r"A whole run takes [\d.]+ .s at best", text)


def test_work_is_counted_from_the_sizes(folder):
    inputs = [proa.ones([2, 3, 64, 32]), proa.ones([2, 2])]
    [plan] = proa._core.Inspector(folder / "one_stage").run(inputs, 0).plans
    by_kind = {step.kind: step for step in plan.steps}
    stem, outputs = by_kind["conv 4x4/4"], 2 * 4 * 16 * 8
    assert 0 < stem.flops / outputs - 2 * 3 * 4 * 4 < 10  # The rest is its epilogue.
    assert 0 <= stem.bytes / 4 - (inputs[0].size + 4 * 3 * 4 * 4 + outputs) < 16
    # Of 3 taps at 8 and at 4 places, one each way falls on the padding.
    assert 0 <= by_kind["conv 3x3/2"].flops - 2 * (2 * 18 * 4 * 23 * 11) <= 2 * 18 * 8 * 4
    assert plan.steps.index(stem) in by_kind["conv 3x3/2"].sources


def test_names_stay_text_on_the_terminal(folder):
    text = output(folder, "inspect", "named", "--program", "--shape", f"{HOSTILE}=1,3,8,8")
    assert f"input {SHOWN} float32 [?, 3, ?, ?] [1, 3, 8, 8]\n" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("inspect", "required: MODEL"),
        ("inspect nowhere", "nowhere.json"),
        ("inspect .", "must hold one"),
        ("inspect cut.json", "cut.json"),
        ("inspect bare.json", "pdiparams"),
        ("inspect named --shape 1,3,8,8", r"NAME= for one of the inputs .*\\x1b"),
        ("inspect table --shape 1,3,-8,8", "must list sizes"),
        ("inspect table --shape 3,8,8", r"'in0' has the shape .* got \[3, 8, 8\]"),
        ("inspect table --shape 1,5,8,8", r"conv2d \(op \d+\): .*5 channels"),
        ("inspect table --shape 9,3,99999999999,99999999999", "cannot make the input"),
        ("inspect table --html cut.json/page.html", "cut.json"),
        ("inspect one_stage --shape in1=1,3", "give the sizes with --shape"),
        ("bench one_stage --input in1=ints.npy", "takes float32, and ints.npy has int32"),
        ("bench table --input objects.npy", "not a .npy file of numbers"),
        ("bench table --threads 0", "--threads"),
        ("bench table --seconds nan", "--seconds"),
    ],
)
def test_mistakes_get_one_line(folder, words, problem):
    done = command(folder, *words.split())
    assert done.returncode in (1, 2)
    assert re.fullmatch(f"proa {words.split()[0]}: .*{problem}.*\n", done.stderr)


# The page allows no script but its own, so it is driven from a frame around it.
DRIVER = """<!doctype html><meta charset="utf-8"><pre></pre><script>
function drive(view) {
  const page = view.document, all = (selector) => [...page.querySelectorAll(selector)];
  const heading = all("details th").find((th) => th.textContent === "us");
  const sorted = () => {
    heading.querySelector("button").click();
    const rows = [...heading.closest("table").tBodies[0].rows];
    return rows.map((row) => Number(row.cells[heading.cellIndex].dataset.value));
  };
  const middle = (node) => {
    const box = node.getBoundingClientRect();
    return box.top + box.height / 2;
  };
  const style = view.getComputedStyle(page.body);
  document.querySelector("pre").textContent = JSON.stringify({
    cells: all("td").map((cell) => cell.textContent),
    scripts: page.scripts.length,
    fetchers: all("[src], [href]").length,
    sorts: [sorted(), sorted()],
    dots: all("circle").map(middle),
    rows: all(".flow li").map(middle),
    longest: Math.max(...all(".bar").map((bar) => bar.offsetWidth)),
    colours: [style.color, style.backgroundColor],
  });
}
</script><iframe width=1200 src="page.html" onload="drive(this.contentWindow)"></iframe>"""


@pytest.mark.skipif(not BROWSER, reason="needs chromium-headless-shell")
@pytest.mark.parametrize("dark", [False, True])
def test_page_in_a_browser(folder, tmp_path, dark):
    output(folder, "bench", "named", "--seconds", "0.01", "--html", tmp_path / "page.html")
    (tmp_path / "driver.html").write_text(DRIVER)
    options = [
        "--no-sandbox",  # CI runs as root.
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--blink-settings=preferredColorScheme={int(not dark)}",
    ]
    words = [BROWSER, *options, "--dump-dom", (tmp_path / "driver.html").as_uri()]
    dom = subprocess.run(
        words, capture_output=True, encoding="utf-8", check=True, timeout=120
    ).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom)[1]))

    assert SHOWN in seen["cells"]
    assert (seen["scripts"], seen["fetchers"]) == (1, 0)
    falling, rising = seen["sorts"]
    assert rising == sorted(rising) == falling[::-1] and rising[0] < rising[-1]
    assert len(seen["rows"]) == len(rising)
    np.testing.assert_allclose(seen["dots"], seen["rows"], atol=1)
    assert seen["longest"] > 200
    ink, paper = (np.mean([int(n) for n in re.findall(r"\d+", rgb)]) for rgb in seen["colours"])
    assert (ink - paper if dark else paper - ink) > 180

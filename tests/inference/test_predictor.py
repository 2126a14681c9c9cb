"""paddle.inference, on the models that models/make.py writes."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import proa as paddle
from proa import _core, inference

MODELS = Path(__file__).parent / "models"
WEIGHT = np.arange(6, dtype="float32").reshape(2, 3)
SHIFT = np.ones(3, "float32")
MANY = 100_000  # So many rows that an output is given away rather than copied.


def load(name="affine"):
    return inference.create_predictor(inference.Config(MODELS, name))


def rows(count, start=0):
    return np.arange(start, start + 2 * count, dtype="float32").reshape(count, 2)


def feed(predictor, x):
    predictor.get_input_handle("x").copy_from_cpu(x)
    if "shift" in predictor.get_input_names():
        predictor.get_input_handle("shift").copy_from_cpu(SHIFT)


def output(predictor, index=0):
    return predictor.get_output_handle(predictor.get_output_names()[index])


def answer(predictor, x):
    feed(predictor, x)
    predictor.run()
    return output(predictor).copy_to_cpu()


def is_right(got, x):
    return np.array_equal(got, x @ WEIGHT + SHIFT)


def in_child(code, **environment):
    code = f"from test_predictor import *\n{code}"
    environment = {k: v for k, v in os.environ.items() if "NUM_THREADS" not in k} | environment
    command = [sys.executable, "-c", code]
    subprocess.run(command, cwd=MODELS.parent, env=environment, check=True, timeout=120)


@pytest.fixture
def predictor():
    return load()


class TestConfig:
    def test_every_form_finds_the_model(self, tmp_path):
        files = [shutil.copy(MODELS / f"affine.{kind}", tmp_path) for kind in ("json", "pdiparams")]
        by_parts, from_memory = inference.Config(), inference.Config()
        by_parts.set_prog_file(files[0])
        by_parts.set_params_file(files[1])
        program, params = (Path(file).read_bytes() for file in files)
        from_memory.set_model_buffer(program + b"unread", len(program), params, len(params))
        forms = [files, [tmp_path, "affine"], [str(tmp_path)], [by_parts], [from_memory]]
        for arguments in forms:
            predictor = inference.create_predictor(inference.Config(*arguments))
            assert is_right(answer(predictor, rows(2)), rows(2))
        assert inference.Config(tmp_path, "affine").prog_file() == files[0]

    def test_a_folder_may_have_a_file_for_each_parameter(self, tmp_path):
        shutil.copy(MODELS / "affine.json", tmp_path / "__model__.json")
        shutil.copy(MODELS / "affine.pdiparams", tmp_path / "affine_0.w_0")
        assert is_right(answer(inference.Predictor(inference.Config(tmp_path)), rows(2)), rows(2))

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["nowhere.json", "x"], "nowhere.json"),
            (["not text \udcff", "x"], "no model file 'not text"),
            ([MODELS, "other"], "other.pdmodel"),
            ([MODELS], "must hold one"),
            ([], "no model"),
        ],
    )
    def test_a_missing_model_is_named(self, arguments, message):
        with pytest.raises((RuntimeError, ValueError), match=message):
            inference.create_predictor(inference.Config(*arguments))

    def test_switches_are_remembered_and_change_nothing(self):
        config = inference.Config(MODELS, "affine")
        assert config.mkldnn_enabled() and config.ir_optim() and not config.new_ir_enabled()
        config.disable_mkldnn()
        config.switch_ir_optim(x=False)
        config.enable_new_ir()
        config.enable_mkldnn_bfloat16()
        config.set_cpu_math_library_num_threads(10**12)
        config.delete_pass("any name")
        copy = inference.Config(config)
        config.enable_onednn()
        assert not copy.onednn_enabled() and not copy.ir_optim() and copy.new_ir_enabled()
        assert "new_ir: True" in copy.summary()
        assert is_right(answer(inference.create_predictor(copy), rows(300)), rows(300))

    def test_other_engines_are_refused(self):
        config = inference.Config()
        with pytest.raises(RuntimeError, match="TensorRT is not available"):
            config.enable_tensorrt_engine(precision_mode=inference.Config.Precision.Int8)

    @pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
    def test_the_thread_count_is_the_predictors_alone(self):
        code = """
def workers():
    names = [task.read_text() for task in Path("/proc/self/task").glob("*/comm")]
    return names.count("proa-worker\\n")
config = inference.Config(MODELS, "affine")
for asked in (1, 1000):
    config.set_cpu_math_library_num_threads(asked)
    answer(inference.create_predictor(config).clone(), rows(MANY))
    assert workers() < min(asked, len(os.sched_getaffinity(0)))
assert workers() > 0 and paddle.get_num_threads() == 1
"""
        in_child(code, OMP_NUM_THREADS="1")


class TestHandles:
    def test_they_outlive_runs_and_their_predictor(self, predictor):
        source, result = predictor.get_input_handle("x"), output(predictor)
        assert (result.shape(), result.type()) == ([0], inference.DataType.FLOAT32)
        feed(predictor, rows(1))
        for count in (3, 0, 1, 50):
            source.reshape((count, 2))
            assert source.shape() == [count, 2]
            source.copy_from_cpu(rows(count))
            predictor.run()
            predictor.try_shrink_memory()
            predictor.clear_intermediate_tensor()
            assert result.shape() == [count, 3] and is_right(result.copy_to_cpu(), rows(count))
        del predictor
        assert np.array_equal(source.copy_to_cpu(), rows(50))

    def test_an_input_is_copied_whatever_its_layout(self, predictor):
        whole = rows(8)
        misaligned = np.frombuffer(b"." + whole.tobytes(), "float32", offset=1).reshape(8, 2)
        for x in (whole[::-2], np.asfortranarray(whole), whole.astype(">f4"), misaligned):
            assert is_right(answer(predictor, x), x)
        feed(predictor, whole)
        whole[:] = 0
        predictor.run()
        assert is_right(output(predictor).copy_to_cpu(), rows(8))

    @pytest.mark.parametrize("count", [2, MANY])
    @pytest.mark.parametrize("index", [0, 1])
    def test_an_output_is_the_callers_alone(self, predictor, count, index):
        x = rows(count)
        expected = (x @ WEIGHT + SHIFT, x.ravel())[index]
        feed(predictor, x)
        for _ in range(2):
            predictor.run()
            for _ in range(2):
                got = output(predictor, index).copy_to_cpu()
                assert np.array_equal(got, expected)
                got[...] = -1
        kept = output(predictor, index).copy_to_cpu()
        answer(predictor, x + 1)
        assert np.array_equal(kept, expected)

    def test_bfloat16_is_read_as_float32(self, predictor):
        source = predictor.get_input_handle("x")
        source.share_external_data(paddle.to_tensor([1.5, -2], "bfloat16"))
        assert source.type() == inference.DataType.BFLOAT16
        assert source.copy_to_cpu().tolist() == [1.5, -2]

    def test_random_outputs_read_the_same_twice(self):
        predictor = load("noise")
        first = answer(predictor, np.zeros(MANY, "float32"))
        assert np.array_equal(first, output(predictor).copy_to_cpu())
        assert not np.array_equal(first, answer(predictor, np.zeros(MANY, "float32")))

    def test_a_shared_tensor_is_read_at_each_run(self, predictor):
        x = paddle.to_tensor(rows(5))[1:]
        feed(predictor, rows(1))
        predictor.get_input_handle("x").share_external_data(x)
        x[0] = 7
        predictor.run()
        expected = x.numpy()
        x[:] = 0
        assert is_right(output(predictor).copy_to_cpu(), expected)
        assert np.array_equal(output(predictor, 1).copy_to_cpu(), expected.ravel())

    def test_lod_follows_the_rows(self, predictor):
        source = predictor.get_input_handle("x")
        source.set_lod([[0, 1, 3]])
        answer(predictor, rows(3))
        assert source.lod() == output(predictor).lod() == [[0, 1, 3]]
        assert output(predictor, 1).lod() == []

    def test_run_takes_and_gives_tensors(self, predictor):
        x = paddle.to_tensor(rows(3).T.copy(), stop_gradient=False).T
        result, echo = predictor.run([x, paddle.to_tensor(SHIFT)])
        assert [result.name, echo.name] == predictor.get_output_names()
        assert is_right(result.numpy(), rows(3)) and result.stop_gradient
        result.zero_()
        echo.zero_()
        assert is_right(output(predictor).copy_to_cpu(), x.numpy())


BAD_USES = {
    "no input named 'y'; it has .x, shift.": lambda p: p.get_input_handle("y"),
    "no output named 'y'": lambda p: p.get_output_handle("y"),
    "the input 'x' has no data": lambda p: p.run(),
    "'x' must have the dtype float32, got float64": lambda p: answer(p, np.ones((1, 2))),
    r"'x' must have rank 2.*\[2\]": lambda p: answer(p, rows(1)[0]),
    r"matmul.*'x' is float32\[2, 3\]": lambda p: answer(p, WEIGHT),
    "'x' takes a NumPy array of numbers": lambda p: feed(p, [[1.0, 2.0]]),
    "got an array of object": lambda p: feed(p, np.array([None])),
    "'x' can share only a tensor": lambda p: p.get_input_handle("x").share_external_data(rows(1)),
    "the input 'x'.*-1": lambda p: p.get_input_handle("x").reshape([-1, 2]),
    "has no data until a run succeeds": lambda p: output(p).copy_to_cpu(),
    "cannot be changed": lambda p: output(p).copy_from_cpu(rows(1)),
    "got 0 tensors": lambda p: p.run([]),
    "a list of tensors": lambda p: p.run([rows(1), SHIFT]),
}


@pytest.mark.parametrize("message", BAD_USES)
def test_a_bad_use_is_explained_and_leaves_it_usable(predictor, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        BAD_USES[message](predictor)
    assert is_right(answer(predictor, rows(2)), rows(2))


def test_a_failed_run_leaves_no_older_answer(predictor):
    answer(predictor, rows(1))
    with pytest.raises(ValueError):
        answer(predictor, WEIGHT)
    with pytest.raises(RuntimeError, match="has no data"):
        output(predictor).copy_to_cpu()


def test_a_pool_shares_plans():
    pool = inference.PredictorPool(inference.Config(MODELS, "affine"), 2)
    answer(pool.retrieve(0), rows(4))
    before = _core.counts()["compiles"]
    assert is_right(answer(pool.retrieve(1), rows(9)), rows(9))
    assert _core.counts()["compiles"] == before
    assert is_right(output(pool.retrieve(0)).copy_to_cpu(), rows(4))
    with pytest.raises(ValueError, match="there are 2"):
        pool.retrieve(2)


def test_assigned_parameters_last_between_runs_and_lose_no_update():
    predictor, one = load("total"), np.ones(2, "float32")
    assert [answer(p, one)[0] for p in (predictor, predictor, predictor.clone())] == [2, 4, 2]
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: answer(predictor, one)[0], range(200))
    assert sorted(totals) == list(range(6, 406, 2))
    assert answer(load("total"), one)[0] == 2


class TestThreads:
    def test_each_gets_its_own_answer(self, predictor):
        barrier = threading.Barrier(3, timeout=30)

        def work(thread):
            x = rows(thread + 1, thread)
            feed(predictor, x)
            for _ in range(20):
                barrier.wait()
                predictor.run()
                barrier.wait()
                assert all(is_right(output(predictor).copy_to_cpu(), x) for _ in range(2))

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, range(3)))

    @settings(deadline=None, derandomize=True, max_examples=30)
    @given(st.lists(st.tuples(*[st.integers(0, 2)] * 3), max_size=8))
    def test_any_may_make_each_of_the_three_calls(self, turns):
        predictor = load()
        threads = [ThreadPoolExecutor(1) for _ in range(3)]
        for turn, (feeder, runner, reader) in enumerate(turns):
            x = rows(2, turn)
            threads[feeder].submit(feed, predictor, x).result()
            threads[runner].submit(predictor.run).result()
            assert is_right(threads[reader].submit(output(predictor).copy_to_cpu).result(), x)

    def test_those_that_end_leave_nothing_behind(self):
        in_child("""
predictor, x, resident = load(), rows(MANY), []
for _ in range(200):
    thread = threading.Thread(target=lambda: (feed(predictor, x), predictor.run()))
    thread.start()
    thread.join()
    resident.append(int(Path("/proc/self/statm").read_text().split()[1]))
assert (resident[-1] - resident[20]) * os.sysconf("SC_PAGESIZE") < 50 * x.nbytes
assert is_right(output(predictor).copy_to_cpu(), x)
""")

    def test_a_child_forked_among_them_can_run(self):
        in_child("""
import signal
def work():
    while True:
        for count in (0, 1, 2, MANY):
            answer(predictor, rows(count))
predictor = load()
threading.Thread(target=work, daemon=True).start()
for count in range(30):
    predictor = load()  # So that the fork finds the other thread planning.
    threading.Event().wait(count / 20_000)
    if os.fork() == 0:
        signal.alarm(30)
        os._exit(not is_right(answer(predictor, rows(3)), rows(3)))
    assert os.wait()[1] == 0
""")

"""Compares proa with real Paddle on the ops and the models that Paddle saves.

    PYTHON_WITH_PADDLE tests/oracle/model_zoo.py write FOLDER [PATTERN...]
    python tests/oracle/model_zoo.py read FOLDER [PATTERN...]

`write` records Paddle's answers, and `read` prints those that proa does not give. A pattern
chooses among these names:

    call/OP        random calls of `paddle._C_ops.OP`, from saved_calls.py
    op/OP          the same as saved programs, each run at two sizes
    api/FUNCTION   what Paddle saves for each case of a row in tests/ops/table
    doc/NAME       what `jit.save` writes for the calls in the documented examples of a name
    vision/MODEL   one model of each family in `paddle.vision.models`, at two sizes
"""

import contextlib
import fnmatch
import functools
import os
import pathlib
import pickle
import re
import shutil
import signal
import sys
import warnings

import numpy as np
from saved_calls import CALLS, PLACE, RANDOM, Draw

WRITING = sys.argv[1:2] == ["write"]
os.environ["PROA_TEST_PADDLE"] = str(int(WRITING))
sys.path.append(str(pathlib.Path(__file__).parents[1] / "ops"))

from harness import paddle  # noqa: E402
from predicting import layer_of  # noqa: E402
from test_op_table import FAMILIES  # noqa: E402
from trial import Trial, flattened, mapped  # noqa: E402

if WRITING:
    from documented_calls import calls_of, documented

    DOCUMENTED = documented()
else:
    DOCUMENTED = sorted(x.name for root in sys.argv[2:3] for x in pathlib.Path(root).glob("doc/*"))

CALLS_PER_OP, PROGRAMS_PER_OP, CALLS_PER_NAME = 40, 4, 1
#: Some calls hang Paddle.
SECONDS = 300
#: Two draws of these may be equal.
DRAWS = r"rand|sample|bernoulli|multinomial|poisson|binomial|empty|gumbel|fractional|Random"
#: Each model's two image sizes.
VISION = {
    "LeNet": (28, 28),
    "alexnet": (224, 224),
    "densenet121": (64, 97),
    "googlenet": (224, 224),
    "inception_v3": (128, 163),
    "mobilenet_v1": (64, 97),
    "mobilenet_v2": (64, 97),
    "mobilenet_v3_large": (64, 97),
    "mobilenet_v3_small": (64, 97),
    "resnet18": (64, 97),
    "resnext50_32x4d": (64, 97),
    "shufflenet_v2_swish": (64, 64),
    "squeezenet1_1": (64, 97),
    "vgg11": (64, 97),
    "wide_resnet50_2": (64, 97),
}


def call(name, arguments):
    place = lambda item: paddle.CPUPlace() if item is PLACE else item  # noqa: E731
    dtype = lambda item: getattr(paddle, item) if item in DTYPES else item  # noqa: E731
    results = flattened(getattr(paddle._C_ops, name)(*mapped(dtype, str, [*map(place, arguments)])))
    # The rest are caches for Paddle's own gradients.
    return results[: {"einsum": 1, "median": 1, "batch_norm": 3}.get(name)]


DTYPES = ("bool", "int32", "int64", "float32", "float64")


def call_eagerly(name, seed):
    arguments = mapped(
        paddle.to_tensor, (np.ndarray, np.generic), list(CALLS[name](Draw(seed, 2 + seed % 3)))
    )
    return [result.numpy() for result in call(name, arguments)]


def predictions(prefix, runs):
    weights = f"{prefix}.pdiparams"
    config = paddle.inference.Config(f"{prefix}.json", weights if os.path.exists(weights) else "")
    config.disable_glog_info()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    predictor = paddle.inference.create_predictor(config)
    for inputs in runs:
        for name in predictor.get_input_names():
            predictor.get_input_handle(name).copy_from_cpu(inputs[int(name[1:])].copy())
        predictor.run()
        yield [
            predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
        ]


# Paddle's side.


def in_a_child(function):
    """What it returns, or None if it raises or crashes. A model's memory goes when it is done."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        signal.alarm(SECONDS)
        try:
            with open(writing, "wb") as pipe:
                pickle.dump(function(), pipe)
        finally:
            sys.stdout.flush()
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        result = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(result) if result else None


def attempts(function, items):
    """The results for the items that Paddle takes."""
    results = [in_a_child(functools.partial(function, *pair)) for pair in enumerate(items)]
    return {key: result for key, result in enumerate(results) if result is not None}


def answered(prefix, runs):
    """Each run gets a new predictor, since Paddle's can carry values over from the last one."""
    return runs, [next(predictions(prefix, [run])) for run in runs]


def free_shapes(runs):
    """The inputs' shapes, with -1 where the runs differ."""
    return [
        [n if n == m else -1 for n, m in zip(a.shape, b.shape, strict=True)]
        for a, b in zip(runs[0], runs[-1], strict=True)
    ]


def save_program(prefix, function, runs, shapes):
    """Paddle's predictor takes and gives no complex numbers, so they pass as pairs."""
    is_complex = [x.dtype.kind == "c" for x in runs[0]]
    runs = [
        [np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for x in run] for run in runs
    ]
    paddle.enable_static()
    with paddle.static.program_guard(paddle.static.Program()):
        inputs = [
            paddle.static.data(f"x{i}", shape + [2] * is_complex[i], runs[0][i].dtype.name)
            for i, shape in enumerate(shapes)
        ]
        results = function(
            [paddle.as_complex(x) if is_complex[i] else x for i, x in enumerate(inputs)]
        )
        results = [paddle.as_real(x) if paddle.is_complex(x) else x for x in results]
        paddle.static.save_inference_model(str(prefix), inputs, results, paddle.static.Executor())
    return answered(prefix, runs)


def write_calls(name, folder):
    answers = {}
    for seed in range(CALLS_PER_OP):
        with contextlib.suppress(Exception):
            answers[seed] = call_eagerly(name, seed)
    return answers


def write_op(name, folder):
    def write(seed, _):
        drawn = [list(CALLS[name](Draw(seed, n))) for n in (2, 5)]
        tensors = (np.ndarray, np.generic)
        runs = [[np.asarray(x) for x in flattened(run) if isinstance(x, tensors)] for run in drawn]

        def function(inputs):
            rest = iter(inputs)
            return call(name, mapped(lambda _: next(rest), tensors, drawn[0]))[
                : 1 if name == "batch_norm" else None
            ]

        return save_program(folder / str(seed), function, runs, free_shapes(runs))

    return attempts(write, range(PROGRAMS_PER_OP))


def write_api(op, folder):
    def write(key, item):
        trial, free = Trial(op, item[0]), item[1]
        inputs = [given.data for given in trial.inputs]
        shapes = [
            [-1 if free and axis == 0 else n for axis, n in enumerate(x.shape)] for x in inputs
        ]
        # Paddle's predictor loses the digits that such cases are about, and garbles bfloat16.
        if "tol" in item[0].overrides or "bfloat16" in repr(item[0]):
            return None
        if not trial.op.random:
            # The cases that Paddle gets wrong are in docs/differences.md.
            trial.judge(trial.run(trial.tensors()))
        return save_program(folder / str(key), trial.run, [inputs], shapes)

    return attempts(
        write, [(case, number % 2) for number, case in enumerate(op.cases)] + [(op.cases[0], 1)]
    )


class Calling(paddle.nn.Layer):
    def __init__(self, function, owner):
        super().__init__()
        self.function, self.owner = function, owner

    def forward(self, inputs=()):
        return self.function(inputs)


def write_documented(name, folder):
    """Where Paddle has no CPU kernel there are no answers, and the file only has to run."""

    def is_dense(x):
        return x.is_dense() if isinstance(x, paddle.Tensor) else x.is_dense_tensor_type()

    def write(key, call):
        (function, args, kwargs), given = call, []
        mapped(given.append, paddle.Tensor, (args, kwargs))
        # A program can make a sparse tensor only as COO, and from its parts.
        given = [x.to_sparse_coo(x.ndim) if x.is_sparse_csr() else x for x in given]
        parts = flattened([x if is_dense(x) else [x.indices(), x.values()] for x in given])

        @paddle.jit.not_to_static
        def run(inputs):
            rest, coo = iter(inputs), paddle.sparse.sparse_coo_tensor
            made = (
                next(rest) if is_dense(x) else coo(next(rest), next(rest), x.shape) for x in given
            )
            own, keywords = mapped(lambda _: next(made), paddle.Tensor, (args, kwargs))
            results = flattened(function(*own, **keywords))
            results = [y for y in results if isinstance(y, paddle.Tensor | paddle.pir.Value)]
            return [y if is_dense(y) else y.to_dense() for y in results]

        model = Calling(run, args[0] if args and isinstance(args[0], paddle.nn.Layer) else None)
        model.eval()
        specs = [paddle.static.InputSpec(x.shape, x.dtype, f"x{n}") for n, x in enumerate(parts)]
        paddle.jit.save(model, str(folder / str(key)), [specs] if specs else [])
        inputs, draws = [x.numpy() for x in parts], []
        with contextlib.suppress(Exception):
            loaded = layer_of(paddle, folder / str(key))
            draws = [loaded(inputs), loaded(inputs)]
        if draws and not draws[0]:
            return None
        is_drawn = re.search(DRAWS, name + function.__name__) or str(draws[:1]) != str(draws[1:])
        return inputs, draws and draws[0], bool(is_drawn)

    calls = calls_of(*DOCUMENTED[name])
    earlier = lambda n: sum(other[0] is calls[n][0] for other in calls[:n])  # noqa: E731
    return attempts(write, [call for n, call in enumerate(calls) if earlier(n) < CALLS_PER_NAME])


def write_vision(name, folder):
    paddle.seed(0)
    model, rng = getattr(paddle.vision.models, name)(), np.random.default_rng(0)
    channels, sizes = 1 if name == "LeNet" else 3, VISION[name]
    runs = [
        [rng.standard_normal((batch, channels, size, size), "float32")]
        for batch, size in zip((3, 1), sizes, strict=True)
    ]
    # One step with no momentum gives the batch norms statistics that keep the values in range.
    for layer in model.sublayers():
        if hasattr(layer, "_momentum"):
            layer._momentum = 0.0
    with paddle.no_grad():
        model(paddle.randn([8, *runs[0][0].shape[1:]]))
    model.eval()
    paddle.jit.save(
        model, str(folder / "0"), [paddle.static.InputSpec(free_shapes(runs)[0], name="x0")]
    )
    return {0: answered(folder / "0", runs)}


# proa's side.


def compare(name, gots, wants, is_drawn=False):
    assert len(gots) == len(wants), f"{len(gots)} results, not {len(wants)}"
    for pair in zip(gots, wants, strict=True):
        # bfloat16 comes as its bits, except from the predictor.
        got, want = ((x.astype("u4") << 16).view("f4") if x.dtype == "u2" else x for x in pair)
        assert (got.shape, got.dtype) == (want.shape, want.dtype), (
            f"{got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        )
        if is_drawn or name in DRAWN:
            continue
        if want.dtype.kind not in "fc":
            np.testing.assert_array_equal(got, want)
            continue
        size = np.abs(want[np.isfinite(want)]).max(initial=0)
        tolerance = 2e-2 if pair[1].itemsize == 2 else 2e-3 if name in VISION else 1e-4
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * size / 10 + 1e-6)


def read_call(name, folder, seed, wants):
    compare(name, call_eagerly(name, seed), wants)


def read_program(name, folder, key, answers):
    for gots, wants in zip(predictions(folder / str(key), answers[0]), answers[1], strict=True):
        compare(name, gots, wants)


def read_documented(name, folder, key, answers):
    inputs, wants, is_drawn = answers
    gots = layer_of(paddle, folder / str(key))(inputs)
    for results in gots, next(predictions(folder / str(key), [inputs])):
        compare(name, results, wants or gots, is_drawn)


ROWS = {
    op.name: op for ops in FAMILIES.values() for op in ops if op.call or "_C_ops" not in op.name
}
DRAWN = {*RANDOM, *(name for name, op in ROWS.items() if op.random or name.startswith("empty"))}
KINDS = {
    "call": (CALLS, write_calls, read_call),
    "op": (CALLS, write_op, read_program),
    "api": (ROWS, lambda name, folder: write_api(ROWS[name], folder), read_program),
    "doc": (DOCUMENTED, write_documented, read_documented),
    "vision": (VISION, write_vision, read_program),
}


def write(kind, name, folder):
    """Returns what went wrong, as `read` does."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    answers = KINDS[kind][1](name, folder)
    (folder / "answers").write_bytes(pickle.dumps(answers))
    if not answers:
        print(f"{kind}/{name}: Paddle takes none", flush=True)
    return ""


def read(kind, name, folder):
    answers, faults = pickle.loads((folder / "answers").read_bytes()), {}
    for key, answer in answers.items():
        try:
            KINDS[kind][2](name, folder, key, answer)
        except Exception as error:
            faults[key] = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return faults and f"{list(faults)} of {len(answers)}: {faults[min(faults)]}"


def main(side, root, *patterns):
    warnings.simplefilter("ignore")
    labels = [f"{kind}/{name}" for kind, (names, *_) in KINDS.items() for name in names]
    labels = [a for a in labels if any(fnmatch.fnmatchcase(a, b) for b in patterns or ["*"])]
    step, failed = {"write": write, "read": read}[side], 0
    for label in labels:
        fault = in_a_child(functools.partial(step, *label.split("/"), pathlib.Path(root, label)))
        if fault or fault is None:
            print(f"{label}: {fault or 'no answers, or a crash'}", flush=True)
            failed += 1
    print(f"{len(labels) - failed} of {len(labels)} passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)

"""Writes the models in this folder, and their answers. Run it twice, with real Paddle:

Paddle 3.3.1 writes each NAME.json, and Paddle 2.6.2 each old_NAME.pdmodel. Beside it is an .npz of
its inputs (in0, ...) and of what that Paddle gives for them (out0, ...). ops.tar.xz and
old_ops.tar.xz hold the same for each case of `op_cases.py`.
"""

import io
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import op_cases
import paddle
from paddle import nn, static
from paddle.base.proto import framework_pb2

HERE = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
PREFIX, SUFFIX = ("old_", ".pdmodel") if paddle.__version__ < "3" else ("", ".json")


def network(x):
    features = nn.Sequential(nn.Conv2D(2, 3, 3, padding=1), nn.BatchNorm2D(3))
    features.eval()
    y = features(x)
    return nn.Linear(3, 2)(nn.functional.relu(y).mean([2, 3]))


def branch(x):
    return [static.nn.cond(x.sum() * sign > 0, lambda: x + 1, lambda: x * x) for sign in (1, -1)]


def loop(x):
    count = paddle.zeros([1], "int64")
    return static.nn.while_loop(
        lambda _, y: y.abs().sum() < 100, lambda i, y: [i + 1, y * 2], [count, x]
    )


def arrays(x):
    items = paddle.tensor.create_array("float32", [x])

    def append(i):
        paddle.tensor.array_write(paddle.tensor.array_read(items, i) * 2, i + 1, items)
        return [i + 1]

    static.nn.while_loop(lambda i: i < 3, append, [paddle.zeros([1], "int64")])
    return (
        paddle.stack(items),
        paddle.concat(items[1:]),
        items[2],
        paddle.tensor.array_length(items),
    )


class Mutations(nn.Layer):
    """What `to_static` makes of a list's `pop`, writes in place, `break` and a PyLayer."""

    class Twice(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    def forward(self, x):
        rows = []
        for i in range(paddle.shape(x)[0]):
            row = x[i] + paddle.to_tensor([1.0, 2.0, 3.0])
            row[0] = row[1]
            if i > 2:
                break
            rows.append(row)
        last = rows.pop()
        return paddle.stack(rows), self.Twice.apply(last)


def save(path, function, inputs, any_batch=False):
    startup = static.Program()
    with static.program_guard(static.Program(), startup), paddle.utils.unique_name.guard():
        feeds = [
            static.data(f"in{index}", [-1, *x.shape[1:]] if any_batch else x.shape, x.dtype)
            for index, x in enumerate(inputs)
        ]
        fetches = paddle.utils.flatten(function(*feeds))
        executor = static.Executor(paddle.CPUPlace())
        executor.run(startup)
        static.save_inference_model(str(path.with_suffix("")), feeds, fetches, executor)
    answer(path, inputs)


def drop_call_stacks(path):
    """They hold paths of the machine that wrote the file."""
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for op in (op for block in program.blocks for op in block.ops):
        for attribute in op.attrs:
            if attribute.name == "op_callstack":
                del attribute.strings[:]
    path.write_bytes(program.SerializeToString())


def answer(path, inputs):
    if SUFFIX == ".pdmodel":
        drop_call_stacks(path)
    executor = static.Executor(paddle.CPUPlace())
    program, names, fetches = static.load_inference_model(str(path.with_suffix("")), executor)
    feed = dict(zip(names, inputs, strict=True))
    outputs = map(np.array, executor.run(program, feed, fetches, return_numpy=False))
    named = {f"in{index}": x for index, x in enumerate(inputs)}
    np.savez(path.with_suffix(".npz"), **named, **{f"out{i}": y for i, y in enumerate(outputs)})


def main():
    paddle.seed(0)
    image, rows = op_cases.floats(2, 2, 4, 4), op_cases.floats(5, 3)
    layers = {"mutations": (Mutations(), rows), "recurrent": (nn.LSTM(4, 2), image[0])}
    for name, (layer, x) in layers.items():
        spec = static.InputSpec([None, *x.shape[1:]], name="in0")
        paddle.jit.save(layer, str(HERE / f"{PREFIX}{name}"), [spec])
    paddle.enable_static()
    for name, (_, x) in layers.items():
        answer(HERE / f"{PREFIX}{name}{SUFFIX}", [x])
        (HERE / f"{PREFIX}{name}.pdiparams.info").unlink(missing_ok=True)
    for function, x in (network, image), (branch, rows), (loop, rows), (arrays, rows):
        save(HERE / f"{PREFIX}{function.__name__}{SUFFIX}", function, [x], any_batch=True)
    folder = Path(tempfile.mkdtemp())
    for name, (function, inputs, suffixes) in op_cases.CASES.items():
        if SUFFIX in suffixes:
            save(folder / f"{PREFIX}{name}{SUFFIX}", function, inputs)
    with tarfile.open(HERE / f"{PREFIX}ops.tar.xz", "w:xz") as archive:
        for path in sorted(folder.iterdir(), key=lambda path: (path.suffix, path.name)):
            entry = tarfile.TarInfo(path.name)
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()

"""Damages checkpoints and reads them. It runs as bad_programs.py does, with 50 files a seed."""

import json
import pathlib
import pickle
import re

from bad_calls import HUGE, ODD, SMALL, any_number, is_own_fault, paddle
from bad_programs import main

from proa.distributed.flex_checkpoint import safetensors_file


def with_other_field(rng, value):
    """`value`, with one thing in it changed or left out."""
    if type(value) in (list, tuple) and value and rng.random() < 0.8:
        at = rng.randrange(len(value))
        return type(value)([*value[:at], with_other_field(rng, value[at]), *value[at + 1 :]])
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    if not fields or rng.random() < 0.1:
        return rng.choice([any_number(rng), rng.choice(ODD)])
    key = rng.choice(list(fields))
    fields[key] = with_other_field(rng, fields[key])
    if rng.random() < 0.1:
        del fields[key]
    return value


def damaged(rng, path):
    data = path.read_bytes()
    at, width = rng.randrange(min(len(data), rng.choice([64, 10**6]))), rng.choice([1, 1, 2, 4, 8])
    number = (rng.choice(HUGE + SMALL) % 256**width).to_bytes(width, "little")
    if rng.random() < 0.5 and path.suffix == ".safetensors":
        end = 8 + int.from_bytes(data[:8], "little")
        text = json.dumps(with_other_field(rng, json.loads(data[8:end])), default=str).encode()
        return len(text).to_bytes(8, "little") + text + data[end:]
    if rng.random() < 0.5 and data[0] == pickle.PROTO[0]:
        kept = paddle.load(path, return_numpy=True, keep_name_table=True)
        return pickle.dumps(with_other_field(rng, kept), 4)
    middle = rng.choice([number, number, rng.randbytes(width), b"", data[at // 2 : at]])
    return data[:at] if rng.random() < 0.1 else data[:at] + middle + data[at + width :]


def read_damaged_files(rng, attempt):
    layer, x = paddle.nn.Linear(2, 3), paddle.ones([1, 2])
    state, sharded = layer.state_dict(), paddle.distributed
    optimizer = paddle.optimizer.Adam(
        paddle.optimizer.lr.StepDecay(1.0, 2), parameters=[*state.values()]
    )
    layer(x).backward(), optimizer.step()
    paddle.save(state, "a/a.pdparams", protocol=rng.choice([2, 4]))
    paddle.save(optimizer.state_dict(), "b/b.pdopt")
    paddle.save(x, "c/c.pdtensor", use_binary_format=True)
    paddle.jit.save(layer, "d/d", [x])
    paddle.save(
        {layer.bias.name: {"trainable": True, "structured_name": "b"}}, "d/d.pdiparams.info"
    )
    sharded.save_state_dict(state, "e"), sharded.save_state_dict(state, "f", safetensors=True)
    pathlib.Path("g").mkdir(), paddle.audio.save("a/a.wav", x, 8000)
    with open("g/g.safetensors", "wb") as file:
        safetensors_file.write(state, file)

    def read(path):
        try:
            match path.suffix:
                case ".wav":
                    return paddle.audio.info(path), paddle.audio.load(path)
                case ".pdiparams" | ".info":
                    return paddle.jit.load("d/d"), paddle.load("d/d")
                case ".pdparams" | ".pdopt" | ".pdtensor":
                    return paddle.load(path)
            return sharded.load_state_dict(state, path.parent, safetensors=True)
        except BaseException as error:
            # Only a sentence can say the cause. Of a folder's files, any may be the one to blame.
            is_clear = re.search(rf"\b{path.parent}(/.* [a-z]+,? [a-z]+|[ ;]|$)", str(error))
            is_clear = is_clear or (isinstance(error, OSError) and error.filename)
            assert is_clear and not is_own_fault(error), f"internal error: unclear {error!r}"

    paths = sorted(path for path in pathlib.Path().glob("?/*") if path.suffix != ".json")
    for path in rng.choices(paths, k=50):
        whole = path.read_bytes()
        path.write_bytes(damaged(rng, path))
        loaded = attempt(read, path)
        if user := {".pdparams": layer, ".pdopt": optimizer}.get(path.suffix):
            attempt(lambda: (user.set_state_dict(loaded), optimizer.step()))  # noqa: B023
        path.write_bytes(whole)


if __name__ == "__main__":
    main(read_damaged_files)

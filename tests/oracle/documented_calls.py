"""The calls that Paddle's documented examples make, read from its wheel. Runs on real Paddle."""

import contextlib
import copy
import doctest
import functools
import importlib
import inspect
import io
import re

import paddle

MODULES = """tensor compat compat.nn compat.nn.functional linalg signal fft nn nn.functional
    nn.functional.flash_attention nn.quant nn.utils distribution distribution.transform geometric
    audio.functional audio.features vision.ops vision.transforms metric sparse sparse.nn
    sparse.nn.functional"""
OTHERS = """text.viterbi_decode text.ViterbiDecoder incubate.softmax_mask_fuse
    incubate.softmax_mask_fuse_upper_triangle incubate.nn.FusedLinear incubate.nn.FusedDropoutAdd
    incubate.nn.functional.swiglu incubate.nn.functional.fused_linear"""
#: Examples that reach outside their process, or leave eager mode.
UNFIT = re.compile(
    r"https?:|download|[dD]ataset|pretrained|distributed|fleet|enable_static|static\.|\bopen\("
)


def documented():
    """For each function or class with an example: its name, its module and its own name there."""
    found = {}
    for prefix in ["", *MODULES.split()]:
        module = importlib.import_module(f"paddle.{prefix}".rstrip("."))
        names = getattr(module, "tensor_method_func" if prefix == "tensor" else "__all__", [])
        if prefix.endswith("flash_attention"):
            names = [name for name in vars(module) if name.startswith("flash")]
        for name in names:
            found.setdefault(id(getattr(module, name, None)), (prefix, module, name))
    for path in OTHERS.split():
        prefix, _, name = path.rpartition(".")
        found[path] = prefix, importlib.import_module(f"paddle.{prefix}"), name
    return {
        f"{prefix}.{name}".lstrip("."): (module, name)
        for prefix, module, name in found.values()
        if callable(value := getattr(module, name, None)) and ">>>" in (value.__doc__ or "")
    }


def calls_of(module, name):
    """Runs the examples. Gives (function, args, kwargs) for each call of it, or of its methods."""
    value, calls, made, depth = getattr(module, name), [], {}, 0
    docs = [value.__doc__]
    is_layer = inspect.isclass(value) and issubclass(value, paddle.nn.Layer)

    def recording(function):
        @functools.wraps(function)
        def on_a_new_one(given, *args, **kwargs):
            """So that a distribution's own tensors are inputs too."""
            return function(value(*given[0], **given[1]), *args, **kwargs)

        @functools.wraps(function)
        def record(*args, **kwargs):
            nonlocal depth
            if depth == 0 and function.__name__ == "__init__":
                made[id(args[0])] = copied((args[1:], kwargs))
            elif depth == 0 and args and id(args[0]) in made:
                calls.append((on_a_new_one, (made[id(args[0])], *args[1:]), kwargs))
            elif depth == 0:
                calls.append((function, copied(args), copied(kwargs)))
            depth += 1
            try:
                return function(*args, **kwargs)
            finally:
                depth -= 1

        return record

    if inspect.isclass(value):
        for member in ["forward"] if is_layer else dir(value):
            found = inspect.getattr_static(value, member)
            if member.startswith("_") and member not in ("__init__", "__call__"):
                continue
            if isinstance(found, property):
                setattr(value, member, property(recording(found.fget), found.fset))
            elif inspect.isfunction(found):
                setattr(value, member, recording(found))
            docs.append(found.__doc__ or "")
    else:
        for owner in {module, paddle, paddle.Tensor, paddle.linalg, paddle.nn.functional}:
            if getattr(owner, name, None) is value:
                setattr(owner, name, recording(value))

    for block in (block for doc in docs for block in str(doc).split(".. code-block::")):
        names = {"paddle": paddle}
        with contextlib.suppress(ValueError), contextlib.redirect_stdout(io.StringIO()):
            lines = doctest.DocTestParser().get_examples(re.sub(r"# *doctest:.*", "", block))
            for line in [] if any(UNFIT.search(x.source) for x in lines) else lines:
                # A call with no CPU kernel fails, but only after it is recorded.
                with contextlib.suppress(Exception):
                    exec(line.source, names)
    depth = 1
    return calls


def copied(tree):
    """A call in place would change the tensors that were recorded."""
    is_dense = lambda x: isinstance(x, paddle.Tensor) and x.is_dense()  # noqa: E731
    if isinstance(tree, dict):
        return {key: copied(item) for key, item in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(map(copied, tree))
    return copy.deepcopy(tree.detach()) if is_dense(tree) else tree

"""Single eager Paddle calls, training steps and decoding, on an accelerator."""

from argparse import Namespace
from collections.abc import Callable

import paddle
import paddle.nn.functional as F
from paddle import Tensor
from paddle.incubate.nn.functional import fused_rotary_position_embedding

from gpu import common
from train import common as steps
from train.on_paddle import CASES, Transformer, classify, trainer


def rope(q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    return fused_rotary_position_embedding(
        q, k, use_neox_rotary_style=False, rotary_emb_base=common.ROPE_BASE
    )[:2]


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return total, F.rms_norm(total, weight.shape, weight, 1e-6)[0]


OPS = {
    "copy": lambda x: (-x,),  # a clone would share its memory
    "cast": lambda x: (x.astype(paddle.bfloat16),),
    "rope": rope,
    "outer": lambda x, y: (paddle.outer(x, y),),
    "ifftshift": lambda x: (paddle.fft.ifftshift(x),),
    "add-rms-norm": add_rms_norm,
    "softmax": lambda x: (F.softmax(x),),
    "tiny-add": lambda x: (x + x,),
}


def time_decoding(args: Namespace) -> None:
    from llama.on_paddle import HEAD, KV_HEADS, LAYERS, Llama

    model, cache = Llama().to(dtype="bfloat16").eval(), []
    for name, p in model.named_parameters():
        order = -1 if name.endswith("proj.weight") else 1
        weight = paddle.to_tensor(common.llama_weight(name, p.shape[::order]))
        p.set_value((weight.T if order < 0 else weight).astype(p.dtype))
    advance = model
    if args.case == "llama-graph":
        past = paddle.static.InputSpec([1, None, KV_HEADS, HEAD], "bfloat16")
        spec = [paddle.static.InputSpec([1, 1], "int64"), [(past, past)] * LAYERS]
        advance = paddle.jit.to_static(model.forward, input_spec=spec, full_graph=True)

    def start(prompt: Tensor) -> Callable[[], None]:
        first = model(prompt)[1]
        return lambda: cache.__setitem__(slice(None), first)

    def feed(token: Tensor) -> Tensor:
        logits, cache[:] = advance(token, cache)
        return logits

    with paddle.no_grad():
        common.time_decoding(start, feed, paddle.to_tensor, to_numpy, args)


def time_bert(args: Namespace) -> None:
    sizes, batch = common.bert(args)
    step = trainer(
        lambda: Transformer(sizes),
        lambda *inputs: paddle.amp.auto_cast(dtype="bfloat16")(classify)(*inputs),
        lambda parameters: paddle.optimizer.AdamW(1e-5, parameters=parameters),
    )
    steps.time_steps(step, batch, paddle.to_tensor, args.seconds)


def to_numpy(x: Tensor) -> object:
    return x.astype("float32").numpy()


if __name__ == "__main__":
    args = common.options()
    paddle.set_device(args.device)
    if args.case in OPS:
        common.time_op(
            OPS[args.case],
            lambda array, dtype: paddle.to_tensor(array).astype(dtype),
            to_numpy,
            paddle.device.synchronize,
            args,
        )
    elif args.case in common.MODELS:
        (time_bert if args.case == "bert" else time_decoding)(args)
    else:
        step = trainer(*CASES[args.case])
        steps.time_steps(step, steps.BATCH[args.case], paddle.to_tensor, args.seconds)

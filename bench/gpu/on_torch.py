"""The same on PyTorch. Compiled training steps use CUDA graphs, and cuDNN times its algorithms."""

import os
from argparse import Namespace
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from gpu import common
from train import common as steps
from train.on_torch import CASES, Transformer, classify, to_tensor, trainer


def rope(q: Tensor, k: Tensor) -> tuple[Tensor, ...]:
    positions, width = q.shape[1], q.shape[3]
    rates = common.ROPE_BASE ** (-torch.arange(0, width, 2, device=q.device) / width)
    angles = torch.arange(positions, device=q.device)[:, None, None] * rates
    cos, sin = angles.cos(), angles.sin()

    def turned(x: Tensor) -> Tensor:
        a, b = x.float().chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)

    return turned(q), turned(k)


def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return total, F.rms_norm(total, weight.shape, weight, 1e-6)


OPS = {
    "copy": lambda x: (x.clone(),),
    "cast": lambda x: (x.to(torch.bfloat16),),
    "rope": rope,
    "outer": lambda x, y: (torch.outer(x, y),),
    "ifftshift": lambda x: (torch.fft.ifftshift(x),),
    "add-rms-norm": add_rms_norm,
    "softmax": lambda x: (x.softmax(-1),),
    "tiny-add": lambda x: (x + x,),
}


def time_decoding(args: Namespace, device: torch.device) -> None:
    import transformers

    sizes = common.generation
    config = transformers.LlamaConfig(
        vocab_size=sizes.VOCABULARY,
        hidden_size=sizes.WIDTH,
        intermediate_size=sizes.HIDDEN,
        num_hidden_layers=sizes.LAYERS,
        num_attention_heads=sizes.HEADS,
        num_key_value_heads=sizes.KV_HEADS,
        rms_norm_eps=sizes.EPSILON,
        rope_theta=sizes.THETA,
        tie_word_embeddings=True,
    )
    model = transformers.LlamaForCausalLM(config).to(device).eval()
    for name, p in model.model.named_parameters():
        p.data = torch.from_numpy(common.llama_weight(name, p.shape)).to(device, torch.bfloat16)
    cache = transformers.StaticCache(config=config, max_cache_len=common.PROMPT + common.TOKENS)

    def feed(tokens: Tensor) -> Tensor:
        return model(tokens, past_key_values=cache).logits

    def start(prompt: Tensor) -> Callable[[], None]:
        feed(prompt)
        lengths = [layer.cumulative_length for layer in cache.layers]
        return lambda: [length.fill_(common.PROMPT) for length in lengths]

    fast = torch.compile(feed, mode="reduce-overhead") if args.compile else feed
    with torch.no_grad():
        common.time_decoding(start, fast, lambda array: to_tensor(array).to(device), to_numpy, args)


def bert_case(args: Namespace, device: torch.device) -> tuple[Callable, ...]:
    sizes, batch = common.bert(args)
    return (
        lambda: Transformer(sizes),
        torch.autocast(device.type, torch.bfloat16)(classify),
        lambda parameters: torch.optim.AdamW(parameters, 1e-5, fused=True),
        batch,
    )


def to_numpy(x: Tensor) -> object:
    return x.float().cpu().numpy()


if __name__ == "__main__":
    args = common.options()
    device = torch.device(args.device)
    is_cuda = device.type == "cuda"
    if is_cuda:
        torch.cuda.set_device(device.index or 0)
    uses_tf32 = os.environ.get("PROA_CUDA_TF32") == "1"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = uses_tf32
    torch.backends.cudnn.benchmark = True
    if args.case in OPS:
        common.time_op(
            torch.compile(OPS[args.case], dynamic=False) if args.compile else OPS[args.case],
            lambda array, dtype: torch.from_numpy(array).to(device, getattr(torch, dtype)),
            to_numpy,
            torch.cuda.synchronize if is_cuda else lambda: None,
            args,
        )
    elif args.case.startswith("llama"):
        time_decoding(args, device)
    else:
        build, loss_of, optimize, batch = (
            (*CASES[args.case], steps.BATCH[args.case])
            if args.case in CASES
            else bert_case(args, device)
        )
        if args.compile:
            loss_of = torch.compile(loss_of, dynamic=False, mode="reduce-overhead")
        model = build().to(device)
        step = trainer(lambda: model, loss_of, optimize, mode="")
        for layer in model.modules():
            if isinstance(layer, torch.nn.LSTM):
                layer.flatten_parameters()  # seeding took its weights out of cuDNN's one block
        steps.time_steps(step, batch, lambda array: to_tensor(array).to(device), args.seconds)

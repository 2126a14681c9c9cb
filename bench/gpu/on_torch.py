"""The same on PyTorch. Compiled training steps use CUDA graphs, and cuDNN times its algorithms."""

import os

import torch
import torch.nn.functional as F
from torch import Tensor

from gpu import common
from train import common as steps
from train.on_torch import CASES, to_tensor, trainer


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
            lambda x: x.float().cpu().numpy(),
            torch.cuda.synchronize if is_cuda else lambda: None,
            args,
        )
    else:
        build, loss_of, optimize = CASES[args.case]
        if args.compile:
            loss_of = torch.compile(loss_of, dynamic=False, mode="reduce-overhead")
        model = build().to(device)
        step = trainer(lambda: model, loss_of, optimize, mode="")
        for layer in model.modules():
            if isinstance(layer, torch.nn.LSTM):
                layer.flatten_parameters()  # seeding took its weights out of cuDNN's one block
        steps.time_steps(
            step, steps.BATCH[args.case], lambda array: to_tensor(array).to(device), args.seconds
        )

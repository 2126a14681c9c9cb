"""Single eager Paddle calls, and the `train` workload's steps, on an accelerator."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor
from paddle.incubate.nn.functional import fused_rotary_position_embedding

from gpu import common
from train import common as steps
from train.on_paddle import CASES, trainer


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

if __name__ == "__main__":
    args = common.options()
    paddle.set_device(args.device)
    if args.case in OPS:
        common.time_op(
            OPS[args.case],
            lambda array, dtype: paddle.to_tensor(array).astype(dtype),
            lambda x: x.astype("float32").numpy(),
            paddle.device.synchronize,
            args,
        )
    else:
        step = trainer(*CASES[args.case])
        steps.time_steps(step, steps.BATCH[args.case], paddle.to_tensor, args.seconds)

"""The same step with the model of transformers. Compiling takes each block, and the loss."""

import torch
import torch.nn.functional as F
import transformers
import tuning
from torch import Tensor, nn

import measure
from train import common


class LoRA(nn.Module):
    def __init__(self, base: nn.Linear, name: str) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.tensor(tuning.first_factor(name, base.in_features)))
        self.up = nn.Parameter(torch.zeros(tuning.RANK, base.out_features))

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + x @ self.down.to(x.dtype) @ self.up.to(x.dtype)


def loss_of(states: Tensor, labels: Tensor) -> Tensor:
    logits = F.linear(states, model.embed_tokens.weight)
    return F.cross_entropy(logits.float().flatten(0, 1), labels.flatten())


def step(ids: Tensor, labels: Tensor) -> float:
    loss = loss_of(model(ids, use_cache=False).last_hidden_state, labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


options = measure.options()
torch.set_num_threads(options.threads)
model = transformers.AutoModel.from_pretrained(tuning.HUB_NAME, dtype=getattr(torch, options.case))
model.requires_grad_(False).train()
for name, layer in list(model.named_modules()):
    if isinstance(layer, nn.Linear):
        model.set_submodule(name, LoRA(layer, name))
adapters = [p for p in model.parameters() if p.requires_grad]
optimizer = torch.optim.AdamW(adapters, tuning.RATE, fused=True)
if options.mode == "compile":
    loss_of = torch.compile(loss_of, dynamic=False)
    for block in model.layers:
        block.compile(dynamic=False)
common.time_steps(step, tuning.batch, torch.tensor, options.seconds)

"""MiniLM from transformers."""

import sentences
import torch
import transformers

import measure
import predictors


class MiniLM(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.bert = transformers.BertModel.from_pretrained(
            sentences.HUB_NAME, add_pooling_layer=False
        )

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.normalize(self.bert(ids).last_hidden_state.mean(dim=1))


options = measure.options()
model = MiniLM()
if options.mode != "compile":  # the compiler rejects weights that are already packed
    predictors.pack_linears(model, rows=32)
sentences.report(predictors.on_torch(model, options, dynamic=True), options)

"""MiniLM on `nn.TransformerEncoder`, which is what PaddleNLP builds its BERT on."""

import paddle
import sentences
from paddle import nn

import measure
import predictors


class MiniLM(nn.Layer):
    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.words = nn.Embedding(30522, width)
        self.positions = nn.Embedding(512, width)
        self.segments = nn.Embedding(2, width)
        self.norm = nn.LayerNorm(width, epsilon=1e-12)
        layer = nn.TransformerEncoderLayer(
            width, 12, 4 * width, activation="gelu", layer_norm_eps=1e-12
        )
        self.encoder = nn.TransformerEncoder(layer, 6)

    def forward(self, ids: paddle.Tensor) -> paddle.Tensor:
        positions = paddle.ones_like(ids).cumsum(axis=1) - 1
        x = self.words(ids) + self.positions(positions) + self.segments(paddle.zeros_like(ids))
        padding = (ids == 0).astype("float32").unsqueeze([1, 2]) * -1e4
        return nn.functional.normalize(self.encoder(self.norm(x), padding).mean(axis=1))


if __name__ == "__main__":
    options = measure.options()
    if options.case.endswith("-eager"):
        run = predictors.on_paddle_eager(MiniLM(), sentences.STEM)
    else:
        run = predictors.on_paddle(sentences.STEM.with_suffix(".json"), options)
    sentences.report(run, options)

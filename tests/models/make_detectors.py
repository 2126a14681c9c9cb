"""Writes detectors.tar.xz: tiny models shaped like PaddleDetection's and SLANet, with answers.

Run it with real Paddle. The archive is laid out as `make.py` describes.
"""

# ruff: noqa: B905 (to_static's zip takes no `strict`)
import io
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import paddle
from paddle import _C_ops, nn
from paddle.nn import functional as F
from paddle.vision import ops

WIDTH, CLASSES, BINS = 4, 3, 4


class Pyramid(nn.Layer):
    strides = (4, 8)

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2D(3, WIDTH, 4, 4), nn.BatchNorm2D(WIDTH), nn.Hardswish())
        self.offsets = nn.Conv2D(WIDTH, 18, 3, 2, 1)
        self.coarse = ops.DeformConv2D(WIDTH, WIDTH, 3, 2, 1)

    def forward(self, image):
        fine = self.fine(image)
        return fine, self.coarse(fine, self.offsets(fine))


def cell_centres(features, stride):
    sizes = paddle.shape(features)
    y, x = paddle.meshgrid(paddle.arange(sizes[2]), paddle.arange(sizes[3]))
    return (paddle.stack([x, y], -1).astype("float32").reshape([-1, 2]) + 0.5) * stride


class OneStage(nn.Layer):
    """PicoDet's head: each side's distance is the mean of a distribution."""

    def __init__(self):
        super().__init__()
        self.pyramid, self.head = Pyramid(), nn.Conv2D(WIDTH, CLASSES + 4 * BINS, 1)

    def forward(self, in0, in1):
        scores, boxes = [], []
        for features, stride in zip(self.pyramid(in0), Pyramid.strides):
            logits, sides = self.head(features).flatten(2).split([CLASSES, 4 * BINS], 1)
            sides = F.softmax(sides.transpose([0, 2, 1]).reshape([0, -1, 4, BINS]))
            before, after = (sides @ paddle.linspace(0, BINS - 1, BINS) * stride).split(2, -1)
            centres = cell_centres(features, stride)
            boxes.append(paddle.concat([centres - before, centres + after], -1))
            scores.append(F.sigmoid(logits))
        scale_y, scale_x = in1.split(2, -1)
        scale = paddle.concat([scale_x, scale_y, scale_x, scale_y], -1).reshape([-1, 1, 4])
        boxes, scores = paddle.concat(boxes, 1) / scale, paddle.concat(scores, -1)
        return _C_ops.multiclass_nms3(boxes, scores, None, 0.6, 50, 10, 0.5, True, 1.0, -1)


class TwoStage(nn.Layer):
    """Faster R-CNN over a pyramid, with its loops over the images."""

    def __init__(self):
        super().__init__()
        self.pyramid, self.proposer = Pyramid(), nn.Conv2D(WIDTH, 5, 1)
        self.head = nn.Linear(WIDTH * 4, 5 * CLASSES + 1)

    def proposals(self, levels, image_shapes):
        outputs = [self.proposer(features) for features in levels]
        all_rois, counts = [], []
        for i in range(paddle.shape(image_shapes)[0]):
            rois, worth = [], []
            for output, stride in zip(outputs, Pyramid.strides):
                centres = cell_centres(output, stride)
                anchors = paddle.concat([centres - stride, centres + stride], 1)
                score, deltas = output[i : i + 1].split([1, 4], 1)
                tensors = score, deltas * 0.2, image_shapes[i : i + 1], anchors
                found = ops.generate_proposals(
                    *tensors, paddle.ones_like(anchors), 30, 8, return_rois_num=True
                )
                rois.append(found[0])
                worth.append(found[1])
            rois, worth = paddle.concat(rois), paddle.concat(worth).flatten()
            if paddle.shape(worth)[0] > 12:
                rois = paddle.gather(rois, paddle.topk(worth, 12)[1])
            all_rois.append(rois)
            counts.append(paddle.shape(rois)[0:1].astype("int32"))
        return paddle.concat(all_rois), paddle.concat(counts)

    def forward(self, in0, in1):
        levels = self.pyramid(in0)
        rois, counts = self.proposals(levels, in1 * 32)
        dealt, restore, dealt_counts = ops.distribute_fpn_proposals(
            rois, 2, 3, 3, 12, rois_num=counts
        )
        pooled = [
            ops.roi_align(levels[i], dealt[i], dealt_counts[i], 2, 1 / Pyramid.strides[i], 0)
            for i in range(2)
        ]
        features = paddle.gather(paddle.concat(pooled), restore.flatten()).flatten(1)
        logits, deltas = self.head(features).split([CLASSES + 1, 4 * CLASSES], 1)
        deltas = deltas.reshape([-1, CLASSES, 4])
        boxes = ops.box_coder(rois, [0.1, 0.1, 0.2, 0.2], deltas, "decode_center_size", False, 1)
        scores = F.softmax(logits)[:, :CLASSES]
        found, _, kept = _C_ops.multiclass_nms3(
            boxes, scores, counts, 0.3, -1, 6, 0.5, True, 1.0, -1
        )
        if paddle.shape(found)[0] == 0:
            found = paddle.full([1, 6], -1.0)
        return found, kept


class TableDecoder(nn.Layer):
    """SLANet's head: attention and a GRU write tokens and cells until each row has ended."""

    def __init__(self):
        super().__init__()
        self.pyramid, self.cell = Pyramid(), nn.GRUCell(WIDTH + CLASSES, WIDTH)
        self.key, self.query, self.score = (nn.Linear(WIDTH, size) for size in (WIDTH, WIDTH, 1))
        self.token, self.place = nn.Linear(WIDTH, CLASSES), nn.Linear(WIDTH, 4)

    def forward(self, in0):
        memory = self.pyramid(in0)[0].flatten(2).transpose([0, 2, 1])
        batch, steps = paddle.shape(memory)[0], paddle.to_tensor(6)
        hidden, token = paddle.zeros([batch, WIDTH]), paddle.zeros([batch], "int64")
        logits, tokens = paddle.zeros([batch, 6, CLASSES]), paddle.zeros([batch, 6], "int64")
        places = []
        for i in range(steps):
            match = self.score(paddle.tanh(self.key(memory) + self.query(hidden).unsqueeze(1)))
            context = (F.softmax(match, 1).transpose([0, 2, 1]) @ memory).squeeze(1)
            hidden, _ = self.cell(paddle.concat([context, F.one_hot(token, CLASSES)], 1), hidden)
            step = self.token(hidden)
            token = step.argmax(1)
            logits[:, i], tokens[:, i] = step, token
            places.append(F.sigmoid(self.place(hidden)))
            if i > 2 and (tokens == CLASSES - 1).any(-1).all():
                break
        return F.softmax(logits[:, : i + 1]), paddle.stack(places, 1)


def export(folder):
    """Yields each model's prefix, and its number of inputs."""
    specs = [
        paddle.static.InputSpec([None, 3, None, None], name="in0"),
        paddle.static.InputSpec([None, 2], name="in1"),
    ]
    paddle.seed(0)
    models = {"one_stage": (OneStage, 2), "two_stage": (TwoStage, 2), "table": (TableDecoder, 1)}
    for name, (kind, count) in models.items():
        model = kind()
        model.eval()
        paddle.jit.save(model, str(folder / name), specs[:count])
        yield folder / name, count


def main():
    folder, random = Path(tempfile.mkdtemp()), np.random.default_rng(0)
    image, scales = random.integers(-4, 5, (2, 3, 24, 32)) / 2, [[0.75, 1.0], [0.5, 0.875]]
    for prefix, count in export(folder):
        inputs = [np.asarray(x, "float32") for x in (image, scales)][:count]
        outputs = paddle.jit.load(str(prefix))(*map(paddle.to_tensor, inputs))
        named = {f"in{i}": x for i, x in enumerate(inputs)}
        np.savez(prefix, **named, **{f"out{i}": y.numpy() for i, y in enumerate(outputs)})
    with tarfile.open(Path(__file__).with_name("detectors.tar.xz"), "w:xz") as archive:
        for path in sorted(path for path in folder.iterdir() if path.suffix != ".info"):
            entry = tarfile.TarInfo(path.name)
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))


if __name__ == "__main__":
    main()

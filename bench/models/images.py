"""Models of images, in the spelling that Paddle and PyTorch share."""

import itertools

from library import BatchNorm2d, BiLSTM, ConvTranspose2d, F, attend, lib, nms, nn


def conv(source, width, size=3, stride=1, activation=nn.SiLU):
    layer = nn.Conv2d(source, width, size, stride, size // 2)
    return nn.Sequential(layer, BatchNorm2d(width), activation())


class CrossStage(nn.Module):
    def __init__(self, source, width, depth=1):
        super().__init__()
        half = width // 2
        self.enter = conv(source, width, 1)
        self.blocks = nn.ModuleList(
            [nn.Sequential(conv(half, half), conv(half, half)) for _ in range(depth)]
        )
        self.leave = conv((2 + depth) * half, width, 1)

    def forward(self, x):
        parts = list(self.enter(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.leave(lib.cat(parts, 1))


class Detector(nn.Module):
    """In the manner of YOLOv8n, to the 20 best boxes that survive suppression."""

    def __init__(self, classes=80):
        super().__init__()
        self.stem = nn.Sequential(conv(3, 16, 3, 2), conv(16, 32, 3, 2), CrossStage(32, 32))
        self.stages = nn.ModuleList(
            [nn.Sequential(conv(w // 2, w, 3, 2), CrossStage(w, w, 2)) for w in (64, 128, 256)]
        )
        self.pooled = conv(4 * 256, 256, 1)
        self.necks = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.heads = nn.ModuleList(
            [nn.Sequential(conv(w, 80), nn.Conv2d(80, 4 + classes, 1)) for w in (256, 128, 64)]
        )

    def forward(self, x):
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        pools = [maps[3]]
        for _ in range(3):
            pools.append(F.max_pool2d(pools[-1], 5, 1, 2))
        levels = [self.pooled(lib.cat(pools, 1))]
        for neck, skip in zip(self.necks, (maps[2], maps[1])):
            levels.append(neck(lib.cat([F.interpolate(levels[-1], scale_factor=2.0), skip], 1)))
        boxes, scores = [], []
        for head, level, stride in zip(self.heads, levels, (32, 16, 8)):
            out, side = head(level)[0].flatten(1).transpose(0, 1), level.shape[3]
            cell = lib.arange(side * side)
            centre = lib.stack([cell % side, cell // side], 1).float() + 0.5
            reach = F.softplus(out[:, :4]) * 3
            boxes.append(lib.cat([centre - reach[:, :2], centre + reach[:, 2:]], 1) * stride)
            scores.append(lib.amax(F.sigmoid(out[:, 4:]), 1))
        best, places = lib.topk(lib.cat(scores), 300)
        chosen = lib.cat(boxes)[places]
        return chosen[nms(chosen, best, 0.5)[:20]]


class UNet(nn.Module):
    def __init__(self, widths=(20, 40, 72, 136), classes=19):
        super().__init__()

        def pair(source, width):
            return nn.Sequential(
                conv(source, width, 3, 1, nn.ReLU), conv(width, width, 3, 1, nn.ReLU)
            )

        self.down = nn.ModuleList([pair(a, b) for a, b in zip((3, *widths), widths)])
        steps = list(zip(widths[:0:-1], widths[-2::-1]))
        self.widen = nn.ModuleList([ConvTranspose2d(a, b, 2, 2) for a, b in steps])
        self.up = nn.ModuleList([pair(2 * b, b) for _, b in steps])
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(block(F.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for widen, block in zip(self.widen, self.up):
            x = block(lib.cat([widen(x), skips.pop()], 1))
        return self.head(x)


class SelfAttention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x):
        batch, length, width = x.shape
        qkv = self.qkv(self.norm(x)).reshape(batch, length, 3, self.heads, width // self.heads)
        return x + self.out(attend(*qkv.unbind(2)).reshape(batch, length, width))


class FeedForward(nn.Module):
    def __init__(self, width, activation=nn.GELU):
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            activation(),
            nn.Linear(4 * width, width),
        )

    def forward(self, x):
        return x + self.layers(x)


class VisionTransformer(nn.Module):
    def __init__(self, patches=196, patch=16, width=192, depth=12):
        super().__init__()
        self.patches, self.places = (
            nn.Conv2d(3, width, patch, patch),
            nn.Embedding(patches + 1, width),
        )
        self.blocks = nn.Sequential(
            *[part for _ in range(depth) for part in (SelfAttention(width, 3), FeedForward(width))]
        )
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 100)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = lib.cat([lib.zeros_like(x[:, :1]), x], 1) + self.places.weight
        return self.head(self.norm(self.blocks(x)[:, 0]))


class NextBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.depthwise = nn.Conv2d(width, width, 7, 1, 3, groups=width)
        self.layers = FeedForward(width).layers

    def forward(self, x):
        return x + self.layers(self.depthwise(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def convnext(widths=(40, 80, 160, 320), depths=(2, 2, 6, 2)):
    layers = []
    for source, width, depth in zip((3, *widths), widths, depths):
        size = 4 if source == 3 else 2
        layers += [nn.Conv2d(source, width, size, size), *[NextBlock(width) for _ in range(depth)]]
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 1000)
    )


class TimedBlock(nn.Module):
    def __init__(self, source, width):
        super().__init__()
        self.first, self.second = (
            nn.Sequential(nn.GroupNorm(8, w), nn.SiLU(), nn.Conv2d(w, width, 3, 1, 1))
            for w in (source, width)
        )
        self.time, self.skip = nn.Linear(64, width), nn.Conv2d(source, width, 1)

    def forward(self, x, time):
        return self.skip(x) + self.second(self.first(x) + self.time(time)[:, :, None, None])


class Denoiser(nn.Module):
    """One step of a diffusion model."""

    def __init__(self):
        super().__init__()
        self.enter, self.leave = nn.Conv2d(3, 64, 3, 1, 1), nn.Conv2d(64, 3, 3, 1, 1)
        widths = [(64, 64), (64, 128), (128, 128), (256, 128), (192, 64)]
        self.blocks = nn.ModuleList([TimedBlock(*pair) for pair in widths])
        self.attention = SelfAttention(128, 4)

    def forward(self, x, step):
        angles = step[:, None] * lib.exp(lib.arange(32).float() * -0.29)
        time = lib.cat([angles.sin(), angles.cos()], 1)
        fine = self.blocks[0](self.enter(x), time)
        middle = self.blocks[1](F.avg_pool2d(fine, 2), time)
        x = self.blocks[2](F.avg_pool2d(middle, 2), time)
        x = self.attention(x.flatten(2).transpose(1, 2)).transpose(1, 2).reshape(x.shape)
        for block, skip in zip(self.blocks[3:], (middle, fine)):
            x = block(lib.cat([F.interpolate(x, scale_factor=2.0), skip], 1), time)
        return self.leave(x)


class Autoencoder(nn.Module):
    """Variational, with DCGAN's layers. It returns its loss."""

    def __init__(self, widths=(3, 32, 64, 128), code=50):
        super().__init__()
        down, up = [], []
        for a, b in itertools.pairwise(widths):
            down += [nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2)]
            up = [BatchNorm2d(b), nn.ReLU(), ConvTranspose2d(b, a, 4, 2, 1), *up]
        self.encode = nn.Sequential(*down, nn.Flatten(), nn.Linear(widths[-1] * 16, 2 * code))
        self.spread, self.decode = nn.Linear(code, widths[-1] * 16), nn.Sequential(*up)

    def forward(self, x, noise):
        mean, spread = self.encode(x).chunk(2, 1)
        seed = self.spread(mean + noise * lib.exp(0.5 * spread)).reshape(x.shape[0], -1, 4, 4)
        divergence = (mean * mean + spread.exp() - spread - 1).mean()
        return F.mse_loss(lib.tanh(self.decode(seed)), x) + 0.1 * divergence


def upscaler():
    """FSRCNN's layers, and a pixel shuffle."""
    layers = []
    for source, width, size in [(3, 56, 5), (56, 12, 1), *4 * [(12, 12, 3)], (12, 56, 1)]:
        layers += [nn.Conv2d(source, width, size, 1, size // 2), nn.PReLU(width)]
    return nn.Sequential(*layers, nn.Conv2d(56, 27, 3, 1, 1), nn.PixelShuffle(3))


class LineReader(nn.Module):
    """A CRNN: convolutions, then two LSTMs each way."""

    def __init__(self):
        super().__init__()
        widths = (1, 32, 64, 96)
        self.convs = nn.ModuleList(
            [conv(a, b, 3, 1, nn.ReLU) for a, b in itertools.pairwise(widths)]
        )
        self.lstm, self.head = BiLSTM(96 * 4, 96, num_layers=2), nn.Linear(192, 97)

    def forward(self, x):
        for layer, pool in zip(self.convs, ((2, 2), (2, 2), (2, 1))):
            x = F.max_pool2d(layer(x), pool)
        return F.softmax(self.head(self.lstm(x.flatten(1, 2).transpose(1, 2))[0]), -1)

"""Models of speech, text, clicks, graphs, points and fields, in the same spelling."""

import itertools

from images import FeedForward, SelfAttention
from library import GRU, BatchNorm1d, F, lib, nn, sum_at


class ConformerBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.before = nn.Sequential(FeedForward(width, nn.SiLU), SelfAttention(width, 4))
        self.norm, self.gate = nn.LayerNorm(width), nn.Conv1d(width, 2 * width, 1)
        self.convs = nn.Sequential(
            nn.Conv1d(width, width, 15, 1, 7, groups=width),
            BatchNorm1d(width),
            nn.SiLU(),
            nn.Conv1d(width, width, 1),
        )
        self.after = nn.Sequential(FeedForward(width, nn.SiLU), nn.LayerNorm(width))

    def forward(self, x):
        x = self.before(x)
        gated = F.glu(self.gate(self.norm(x).transpose(1, 2)), 1)
        return self.after(x + self.convs(gated).transpose(1, 2))


class Conformer(nn.Module):
    def __init__(self, depth=8, width=144):
        super().__init__()
        self.shorten = nn.Sequential(
            nn.Conv2d(1, 32, 3, 2), nn.ReLU(), nn.Conv2d(32, 32, 3, 2), nn.ReLU()
        )
        blocks = [ConformerBlock(width) for _ in range(depth)]
        self.layers = nn.Sequential(nn.Linear(32 * 19, width), *blocks, nn.Linear(width, 29))

    def forward(self, frames):
        return self.layers(self.shorten(frames[:, None]).transpose(1, 2).flatten(2))


class Vocoder(nn.Module):
    """WaveNet's gated, dilated convolutions."""

    def __init__(self, width=48):
        super().__init__()
        self.enter, self.leave = nn.Conv1d(1, width, 1), nn.Conv1d(width, 1, 1)
        self.wide = nn.ModuleList([nn.Conv1d(width, 2 * width, 3, 1, 2**i, 2**i) for i in range(8)])
        self.mix = nn.ModuleList([nn.Conv1d(width, width, 1) for _ in range(8)])

    def forward(self, x):
        x = self.enter(x)
        for wide, mix in zip(self.wide, self.mix):
            value, gate = wide(x).chunk(2, 1)
            x = (x + mix(lib.tanh(value) * F.sigmoid(gate))) * 0.7
        return self.leave(F.relu(x))


class Translator(nn.Module):
    """Two GRUs, the second of which attends to the first."""

    def __init__(self, words=3001, width=200):
        super().__init__()
        self.words = nn.Embedding(words, width)
        self.encoder, self.decoder = GRU(width, width), GRU(width, width)
        self.mix, self.head = nn.Linear(2 * width, width), nn.Linear(width, words)

    def forward(self, source, target):
        memory, state = self.encoder(self.words(source))
        x, _ = self.decoder(self.words(target), state)
        context = F.softmax(x @ memory.transpose(1, 2), -1) @ memory
        return self.head(lib.tanh(self.mix(lib.cat([x, context], 2)))).flatten(0, 1)


def dense(*widths):
    pairs = itertools.pairwise(widths)
    return nn.Sequential(*[part for pair in pairs for part in (nn.Linear(*pair), nn.ReLU())][:-1])


class Recommender(nn.Module):
    """DLRM, whose tables have sparse gradients."""

    def __init__(self, tables=8, rows=200_000, width=32):
        super().__init__()
        self.tables = nn.ModuleList([nn.Embedding(rows, width, sparse=True) for _ in range(tables)])
        self.bottom, self.top = dense(13, 128, width), dense(width + (tables + 1) ** 2, 256, 64, 1)

    def forward(self, numbers, ids):
        x = self.bottom(numbers)
        rows = lib.stack([x, *[table(ids[:, i]) for i, table in enumerate(self.tables)]], 1)
        return self.top(lib.cat([x, (rows @ rows.transpose(1, 2)).flatten(1)], 1))


class GraphAttention(nn.Module):
    def __init__(self, source, heads, width):
        super().__init__()
        self.heads = heads
        self.values, self.scores = nn.Linear(source, heads * width), nn.Linear(source, 2 * heads)

    def forward(self, x, senders, receivers):
        count = x.shape[0]
        sent, received = self.scores(x).chunk(2, 1)
        weights = F.leaky_relu(sent[senders] + received[receivers], 0.2).exp()
        weights = weights / sum_at(weights, receivers, count)[receivers]
        values = self.values(x).reshape(count, self.heads, -1)
        return sum_at(values[senders] * weights[:, :, None], receivers, count).flatten(1)


class GraphNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = GraphAttention(100, 4, 16), GraphAttention(64, 1, 47)

    def forward(self, x, *edges):
        return self.second(F.elu(self.first(x, *edges)), *edges)


class PointNet(nn.Module):
    def __init__(self):
        super().__init__()
        layers = []
        for source, width in [(3, 64), (64, 128), (128, 512)]:
            layers += [nn.Conv1d(source, width, 1), BatchNorm1d(width), nn.ReLU()]
        self.points, self.head = nn.Sequential(*layers[:-1]), dense(512, 256, 40)

    def forward(self, x):
        return self.head(lib.amax(self.points(x), 2))


class FourierOperator(nn.Module):
    """Of one-dimensional fields."""

    def __init__(self, width=48, modes=16):
        super().__init__()
        self.modes = modes
        self.enter, self.leave = nn.Linear(2, width), dense(width, 128, 1)
        self.spectra = nn.ModuleList([nn.Embedding(2 * width * width, modes) for _ in range(4)])
        self.mix = nn.ModuleList([nn.Conv1d(width, width, 1) for _ in range(4)])

    def forward(self, x):
        x = self.enter(x).transpose(1, 2)
        _, width, length = x.shape
        for spectrum, mix in zip(self.spectra, self.mix):
            weights = lib.complex(*spectrum.weight.reshape(2, width, width, -1).unbind(0))
            low = lib.einsum("bim,iom->bom", lib.fft.rfft(x)[:, :, : self.modes], weights)
            x = F.gelu(lib.fft.irfft(low, length) + mix(x))
        return self.leave(x.transpose(1, 2))

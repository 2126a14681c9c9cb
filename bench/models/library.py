"""PyTorch or Paddle, whichever the script has imported, under the names that the models use."""

import functools
import sys

if "torch" in sys.modules:
    import torch as lib
    from torch import nn
    from torch.nn import functional as F
    from torchvision.ops import nms as _nms

    BatchNorm1d, BatchNorm2d, ConvTranspose2d = nn.BatchNorm1d, nn.BatchNorm2d, nn.ConvTranspose2d
    GRU = functools.partial(nn.GRU, batch_first=True)
    BiLSTM = functools.partial(nn.LSTM, batch_first=True, bidirectional=True)

    def attend(q, k, v):
        """Over [batch, length, heads, width]."""
        heads_first = (x.transpose(1, 2) for x in (q, k, v))
        return F.scaled_dot_product_attention(*heads_first).transpose(1, 2)

    def sum_at(rows, places, count):
        return rows.new_zeros(count, *rows.shape[1:]).index_add(0, places, rows)

    def nms(boxes, scores, threshold):
        return _nms(boxes, scores, threshold)

    def ctc_loss(scores, labels, steps, lengths):
        return F.ctc_loss(scores.log_softmax(-1), labels, steps, lengths)

else:
    import paddle as lib
    from paddle import nn
    from paddle.nn import functional as F

    BatchNorm1d, BatchNorm2d, ConvTranspose2d = nn.BatchNorm1D, nn.BatchNorm2D, nn.Conv2DTranspose
    GRU = nn.GRU
    BiLSTM = functools.partial(nn.LSTM, direction="bidirect")

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v)

    def sum_at(rows, places, count):
        return lib.index_add(lib.zeros([count, *rows.shape[1:]], rows.dtype), places, 0, rows)

    def nms(boxes, scores, threshold):
        """The boxes come sorted."""
        return lib.vision.ops.nms(boxes, threshold)

    def ctc_loss(scores, labels, steps, lengths):
        return F.ctc_loss(scores, labels.astype("int32"), steps, lengths)

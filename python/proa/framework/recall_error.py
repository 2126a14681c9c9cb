"""The messages with which trainers stop, which tools that watch their logs look for."""

LOSS_NAN_ERROR = "PaddleRecall error(102): LossNan"
LOSS_INF_ERROR = "PaddleRecall error(104): LossInf"

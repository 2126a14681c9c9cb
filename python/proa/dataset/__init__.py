"""What remains of Paddle's older data sets."""

from proa.dataset import common

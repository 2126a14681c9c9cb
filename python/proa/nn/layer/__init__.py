"""Every layer, by family."""

from .activation import *
from .attention import *
from .batch_norm import *
from .common import *
from .container import *
from .conv import *
from .dropout import *
from .layers import *
from .loss import *
from .norm import *
from .padding import *
from .pooling import *
from .rnn import *
from .rnn_cell import *
from .transformer import *
from .vision import *

"""Functions on sparse tensors. The tensor itself is in tensor/sparse_tensor.py."""

from proa.sparse import nn as nn
from proa.sparse.binary import *
from proa.sparse.creation import *
from proa.sparse.linalg import *
from proa.sparse.manipulation import *
from proa.sparse.unary import *

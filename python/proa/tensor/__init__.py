"""The functions on tensors. Calling the module itself makes a tensor, as in PyTorch."""

from typing import TYPE_CHECKING

from proa import _core
from proa._modules import add_families, expose_ops, make_callable, ops_under

# The ops come first, so that a function below can stand in front of one.
expose_ops(__name__, "")
for _name, _function in ops_under("Tensor").items():
    setattr(_core.Tensor, _name, _function)

from proa.tensor import (  # noqa: E402
    attributes,
    conversion,
    copying,
    gradients,
    results,
    sparse_tensor,
)
from proa.tensor.array import array_length, array_read, array_write, create_array  # noqa: E402
from proa.tensor.attributes import (  # noqa: E402
    broadcast_shape,
    is_complex,
    is_floating_point,
    is_integer,
    is_tensor,
)
from proa.tensor.conversion import tolist  # noqa: E402
from proa.tensor.creation import (  # noqa: E402
    BFloat16Tensor,
    BoolTensor,
    ByteTensor,
    CharTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
    as_tensor,
    from_numpy,
    to_tensor,
)
from proa.tensor.dlpack import from_dlpack, to_dlpack  # noqa: E402
from proa.tensor.factories import arange, assign, atleast_1d, atleast_2d, atleast_3d  # noqa: E402
from proa.tensor.mapped import MmapStorage  # noqa: E402
from proa.tensor.printing import set_printoptions  # noqa: E402
from proa.tensor.spellings import (  # noqa: E402
    asarray,
    bitwise_left_shift_,
    bitwise_right_shift_,
    broadcast_shapes,
    create_tensor,
    diag_embed,
    dsplit,
    histogramdd,
    hsplit,
    vsplit,
)
from proa.tensor.views import as_strided, view, view_as  # noqa: E402

if TYPE_CHECKING:
    from proa._stubs.top import *

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "MmapStorage",
    "ShortTensor",
    "arange",
    "as_strided",
    "as_tensor",
    "asarray",
    "assign",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_shape",
    "broadcast_shapes",
    "dsplit",
    "from_dlpack",
    "from_numpy",
    "histogramdd",
    "hsplit",
    "is_complex",
    "is_floating_point",
    "is_integer",
    "is_tensor",
    "set_printoptions",
    "to_dlpack",
    "to_tensor",
    "tolist",
    "view",
    "view_as",
    "vsplit",
]
__all__ += ops_under("")
add_families(
    __name__, "attribute", "linalg", "logic", "manipulation", "math", "random", "search", "stat"
)


make_callable(__name__, as_tensor)

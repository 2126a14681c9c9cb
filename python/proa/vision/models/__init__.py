"""Image classifiers, with the parameter names of Paddle's checkpoints."""

from proa._modules import add_families

from . import densenet, inception, mobile, plain, resnet
from .densenet import *
from .inception import *
from .lenet import LeNet
from .mobile import *
from .plain import *
from .resnet import *

__all__ = ["LeNet"]
__all__ += densenet.__all__
__all__ += inception.__all__
__all__ += mobile.__all__
__all__ += plain.__all__
__all__ += resnet.__all__
add_families(__name__, "inceptionv3", "shufflenetv2", "squeezenet", "vgg")
add_families(__name__, "mobilenetv1", "mobilenetv2", "mobilenetv3")

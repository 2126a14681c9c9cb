"""Models, datasets and transforms for images. Each loads when first used."""

from proa._modules import lazy_names

_SOURCES = {
    "proa.vision.image": "get_image_backend image_load set_image_backend",
    "proa.vision.datasets": "FashionMNIST MNIST",
    "proa.vision.models": "LeNet ResNet resnet18 resnet34 resnet50 resnet101 resnet152",
    "proa.vision.transforms": "Compose Normalize Resize ToTensor Transpose",
}

__getattr__ = lazy_names(
    __name__, {name: module for module, names in _SOURCES.items() for name in names.split()}
)

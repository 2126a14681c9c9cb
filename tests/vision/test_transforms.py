"""Transforms give the same pixels for PIL images, arrays and tensors."""

import gzip
import random

import numpy as np
import pytest
from PIL import Image

import proa as paddle
from proa.vision import datasets
from proa.vision import transforms as T

PIXELS = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
KINDS = {
    "pil": Image.fromarray,
    "array": np.array,
    "tensor": lambda pixels: paddle.to_tensor(pixels.transpose(2, 0, 1)),
}


def pixels_of(img):
    return img.numpy().transpose(1, 2, 0) if isinstance(img, paddle.Tensor) else np.asarray(img)


def padded(mode, **options):
    return np.pad(PIXELS, [(2, 4), (1, 3), (0, 0)], mode, **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (T.RandomHorizontalFlip(1), PIXELS[:, ::-1]),
        (T.RandomVerticalFlip(1), PIXELS[::-1]),
        (T.RandomVerticalFlip(0), PIXELS),
        (T.CenterCrop((2, 4)), PIXELS[2:4, 2:6]),
        (T.CenterCrop(8), np.pad(PIXELS, [(1, 1), (0, 0), (0, 0)])),
        (T.Pad((1, 2, 3, 4), fill=(9, 9, 9)), padded("constant", constant_values=9)),
        *(
            (T.Pad((1, 2, 3, 4), 0, mode), padded(mode))
            for mode in ["edge", "reflect", "symmetric"]
        ),
        (T.Resize(12, "nearest"), PIXELS.repeat(2, 0).repeat(2, 1)),
        (T.RandomCrop(3), PIXELS[3:6, 3:6]),
        (T.RandomResizedCrop(6, scale=(2, 2), ratio=(1, 1)), PIXELS[:, 1:7]),
    ],
)
def test_geometry(kind, transform, expected):
    random.seed(0)
    img = KINDS[kind](PIXELS)
    out = transform(img)
    assert type(out) is type(img)
    np.testing.assert_array_equal(pixels_of(out), expected, strict=True)


def test_halving_an_array_averages_it():
    means = PIXELS.reshape(3, 2, 4, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(T.resize(PIXELS, 3), means, atol=0.5)
    assert T.resize(PIXELS[..., 0], (2, 5)).shape == (2, 5)


@pytest.mark.parametrize("kind", ["pil", "array"])
def test_both_usual_pipelines(kind):
    img, mean, std = KINDS[kind](PIXELS), np.array([0.1, 0.2, 0.3]), np.array([0.5, 0.25, 2])
    expected = ((PIXELS / 255 - mean) / std).transpose(2, 0, 1)
    tensor = T.Compose([T.ToTensor(), T.Normalize(mean, std)])(img)
    array = T.Compose([T.Transpose(), T.Normalize(mean * 255, std * 255)])(img)
    for out in tensor.numpy(), array:
        assert out.dtype == np.float32
        np.testing.assert_allclose(out, expected, atol=1e-6)


def test_keys_choose_the_fields():
    class Shift(T.BaseTransform):
        def _get_params(self, inputs):
            return len(inputs)

        def _apply_image(self, img):
            return img + self.params

    assert Shift(keys=("label", "image"))((1, 1, 1)) == (1, 4, 1)
    with pytest.raises(NotImplementedError, match="boxes"):
        Shift(keys=("image", "boxes"))((1, 1))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: T.hflip([1]), TypeError, "hflip: img must be"),
        (lambda: T.resize(PIXELS, 0), ValueError, "of size 0"),
        (lambda: T.resize(PIXELS, 2, "magic"), ValueError, "got 'magic'"),
        (lambda: T.RandomCrop(7)(PIXELS), ValueError, "beyond"),
        (lambda: T.Pad((1, 2, 3)), ValueError, "2 or 4"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_mnist_from_idx_files(tmp_path):
    images, labels = tmp_path / "images.gz", tmp_path / "labels"
    images.write_bytes(gzip.compress(np.array([0x803, 2, 1, 3], ">u4").tobytes() + bytes(range(6))))
    labels.write_bytes(np.array([0x801, 2], ">u4").tobytes() + bytes([7, 9]))
    image, label = datasets.FashionMNIST(images, labels, transform=T.hflip)[1]
    assert (np.asarray(image).tolist(), label.tolist(), label.dtype) == ([[5, 4, 3]], [9], np.int64)
    assert datasets.MNIST(images, labels, backend="cv2")[0][0].dtype == np.float32
    images.write_bytes(images.read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"images\.gz is damaged"):
        datasets.MNIST(images, labels)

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


CORNERS = np.array([[0, 0], [8, 0], [8, 6], [0, 6]])
MOVED = np.pad(PIXELS, [(1, 0), (2, 0), (0, 0)], constant_values=9)[:6, :8]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda img: T.affine(img, 180, (0, 0), 1, 0), PIXELS[::-1, ::-1]),
        (lambda img: T.affine(img, 0, (2, 1), 1, 0, fill=9), MOVED),
        (lambda img: T.perspective(img, CORNERS, CORNERS + np.array([2, 1]), fill=9), MOVED),
        (lambda img: T.adjust_brightness(img, 2), np.minimum(PIXELS * 2.0, 255)),
        (T.RandomErasing(1, (1, 1)), PIXELS),
        (T.ColorJitter(), PIXELS),
        (T.Grayscale(3), (PIXELS @ [0.299, 0.587, 0.114])[..., None].repeat(3, 2)),
    ],
)
def test_warps_and_colours(kind, function, expected):
    out = pixels_of(function(KINDS[kind](PIXELS)))
    assert out.dtype == np.uint8
    np.testing.assert_allclose(out, expected, atol=0.6)


@pytest.mark.parametrize("kind", ["pil", "tensor"])
def test_a_quarter_turn(kind):
    out = T.RandomRotation((90, 90), expand=True)(KINDS[kind](PIXELS))
    np.testing.assert_array_equal(pixels_of(out), np.rot90(PIXELS))


def test_a_third_of_the_colour_wheel_moves_each_channel_on():
    out = T.adjust_hue(KINDS["tensor"](PIXELS), 1 / 3)
    np.testing.assert_array_equal(pixels_of(out), np.roll(PIXELS, 1, 2))


@pytest.mark.parametrize("kind", KINDS)
def test_erasing_leaves_its_input(kind):
    np.random.seed(0)
    img = KINDS[kind](PIXELS)
    out = pixels_of(T.RandomErasing(1, (0.25, 0.25), (0.75, 0.75), (1, 2, 3))(img))
    assert (out == (1, 2, 3)).all(2).sum() == 12
    np.testing.assert_array_equal(pixels_of(img), PIXELS)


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
        (lambda: T.HueTransform(0.6), ValueError, "got 0.6"),
        (lambda: T.RandomAffine(10, translate=(2, 0)), ValueError, "two shares"),
        (lambda: T.adjust_hue(PIXELS[..., :2], 0.1), ValueError, "1 or 3 channels"),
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

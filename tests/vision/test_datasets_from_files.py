"""Data sets in archives and folders."""

import io
import pickle
import tarfile

import numpy as np
import pytest
from PIL import Image

from proa.vision import datasets

PIXELS = np.random.default_rng(0).integers(256, size=(2, 3, 32, 32), dtype=np.uint8)


def archive_of(path, **batches):
    with tarfile.open(path, "w:gz") as archive:
        for name, batch in batches.items():
            content, member = pickle.dumps(batch, 2), tarfile.TarInfo(f"cifar/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def test_cifar(tmp_path):
    data = {b"data": PIXELS.reshape(2, -1)}
    path = archive_of(
        tmp_path / "cifar.tar.gz",
        data_batch_2=data | {b"labels": [3, 4]},
        data_batch_1=data | {b"labels": [1, 2]},
        train=data | {b"fine_labels": [98, 99]},
    )
    assert [label.tolist() for _, label in datasets.Cifar10(path)] == [1, 2, 3, 4]
    image, label = datasets.Cifar100(path, backend="cv2")[1]
    assert (image.dtype, label) == (np.float32, 99)
    np.testing.assert_array_equal(image, PIXELS[1].transpose(1, 2, 0))
    with pytest.raises(ValueError, match="no file named test"):
        datasets.Cifar10(path, "test")
    with pytest.raises(ValueError, match="only plain data"):
        datasets.Cifar10(archive_of(path, test_batch=print), "test")


def test_folders(tmp_path):
    for name in "dog/deep/1.png", "cat/2.PNG", "cat/3.png":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[0, 0]).save(tmp_path / name)
    (tmp_path / "cat/notes.txt").touch()
    found = datasets.DatasetFolder(tmp_path, transform=np.shape)
    assert (found.classes, found.targets, found[2]) == (["cat", "dog"], [0, 0, 1], ((32, 32, 3), 1))
    notes = datasets.ImageFolder(tmp_path, str, is_valid_file=lambda path: path.endswith("txt"))
    assert list(notes) == [[str(tmp_path / "cat/notes.txt")]]
    with pytest.raises(RuntimeError, match="no valid file"):
        datasets.ImageFolder(tmp_path, extensions=[".gif"])

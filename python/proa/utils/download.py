"""Fetching a file that a program names by its URL, and unpacking it."""

from __future__ import annotations

import os
import shutil
import tarfile
import urllib.request
import zipfile
from collections.abc import Iterable
from pathlib import PurePosixPath

from proa.dataset.common import md5file
from proa.framework.atomic_file import replacing

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
_SECONDS_OF_SILENCE = 60


def is_url(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """`get_path_from_url`, into Paddle's folder of weights."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)


def get_path_from_url(
    url: str,
    root_dir: str,
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: str = "get",
) -> str:
    """The path of the file in `root_dir`, or of what it unpacks to if it is a tar or zip archive.

    With `check_exist`, a file that is already there and has the right MD5 is not fetched again.
    """
    if not is_url(url) or method != "get":
        raise AssertionError(
            f"get_path_from_url: needs an HTTP URL and the method 'get', got {url!r} and {method!r}"
        )
    path = os.path.join(root_dir, url.rpartition("/")[2])
    if not (check_exist and os.path.isfile(path) and (not md5sum or md5file(path) == md5sum)):
        try:
            _fetch(url, path, md5sum)
        except OSError as error:
            raise RuntimeError(f"cannot fetch {url} to {path}: {error}") from error
    is_archive = tarfile.is_tarfile(path) or zipfile.is_zipfile(path)
    return _decompress(path) if decompress and is_archive else path


def _fetch(url: str, path: str, md5sum: str | None) -> None:
    with urllib.request.urlopen(url, timeout=_SECONDS_OF_SILENCE) as reply, replacing(path) as file:
        shutil.copyfileobj(reply, file)
        file.flush()
        if reply.length:
            raise OSError(f"the last {reply.length} bytes did not come")
        if md5sum and (found := md5file(file.name)) != md5sum:
            raise OSError(f"its MD5 is {found}, not {md5sum}")


def _decompress(fname: str) -> str:
    """Unpacks beside the archive, into a folder of its name unless it has a single root."""
    is_tar = tarfile.is_tarfile(fname)
    if not is_tar and not zipfile.is_zipfile(fname):
        raise TypeError(f"{fname} is neither a tar nor a zip archive")
    with tarfile.open(fname) if is_tar else zipfile.ZipFile(fname) as archive:
        names = archive.getnames() if isinstance(archive, tarfile.TarFile) else archive.namelist()
        paths = [PurePosixPath(name) for name in names]
        for path in paths:
            if path.is_absolute() or ".." in path.parts:
                raise ValueError(f"{fname} holds {path}, which lies outside its folder")
        roots = {part for path in paths for part in path.parts[:1]}
        folder = os.path.dirname(fname) if len(roots) == 1 else os.path.splitext(fname)[0]
        if isinstance(archive, tarfile.TarFile):
            archive.extractall(folder, filter="data")
        else:
            archive.extractall(folder)
    return os.path.join(folder, *roots) if len(roots) == 1 else folder


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """The first "host:port" of each host."""
    return set({x.partition(":")[0]: x for x in sorted(trainer_endpoints, reverse=True)}.values())

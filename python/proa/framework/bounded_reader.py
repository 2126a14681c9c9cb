"""Reading a file whose own lengths cannot be trusted."""

import contextlib
import io
import pickle
from collections.abc import Iterator
from typing import BinaryIO


@contextlib.contextmanager
def reading(caller: str, name: object) -> Iterator[None]:
    """Gives the file's name to whatever its damage makes a parser raise, which may be anything."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, KeyError):
            cause = f"it lacks the entry {error}"
        elif type(error) in (ValueError, EOFError, pickle.UnpicklingError) and str(error):
            cause = str(error)
        else:
            cause = f"it is damaged ({type(error).__name__}: {error})"
        raise ValueError(f"{caller}: cannot read {name}: {cause}") from error


class BoundedReader:
    """Gives exactly the bytes asked for, and refuses a length before allocating for it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file if file.seekable() else io.BytesIO(file.read())
        start = self._file.tell()
        self.remaining = self._file.seek(0, io.SEEK_END) - start
        self._file.seek(start)

    def read(self, count: int) -> bytes:
        data = self._file.read(count) if 0 <= count <= self.remaining else b""
        if len(data) != count:
            raise EOFError(f"it is cut short: {count} bytes are due where {self.remaining} remain")
        self.remaining -= count
        return data

    def readline(self) -> bytes:
        line = self._file.readline()
        self.remaining -= len(line)
        return line

    def starts_with(self, prefix: bytes) -> bool:
        found = self._file.read(len(prefix))
        self._file.seek(-len(found), io.SEEK_CUR)
        return found == prefix

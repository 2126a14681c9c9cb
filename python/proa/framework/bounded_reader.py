"""Reading a file whose own lengths cannot be trusted."""

import io
from typing import BinaryIO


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

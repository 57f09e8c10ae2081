"""A file in an archive, as Python's `io` knows files."""

import errno
import io
import operator
from typing import TYPE_CHECKING

from hpf import _native

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class RawFile(io.RawIOBase):
    """One version of a file, whatever happens to the archive afterwards."""

    mode = "rb"

    def __init__(self, file: _native.File, name: str) -> None:
        self.name = name
        self._file: _native.File | None = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        starts = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._open().size}
        if whence not in starts:
            raise ValueError(f"whence must be 0, 1 or 2, not {whence}")
        position = starts[whence] + operator.index(offset)
        if position < 0:
            # As a real file does: `zipfile` and others seek back from the end and catch this.
            raise OSError(errno.EINVAL, "cannot seek before the start of a file", self.name)
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        with memoryview(buffer) as view, view.cast("B") as out:
            data = self._read(len(out))
            out[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._read(self._open().size)

    def close(self) -> None:
        self._file = None
        super().close()

    def _read(self, size: int) -> bytes:
        data = self._open().read_at(self._position, size)
        self._position += len(data)
        return data

    def _open(self) -> _native.File:
        if self._file is None:
            raise ValueError("the file is closed")
        return self._file


class File(io.BufferedReader):
    """A buffered file that knows its `size`, which fsspec and its users look for."""

    def __init__(self, file: _native.File, name: str) -> None:
        super().__init__(RawFile(file, name))
        self.size = file.size

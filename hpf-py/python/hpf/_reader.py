"""An archive as a read-only mapping."""

import builtins
import io
import os
from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeVar

from hpf import _native
from hpf._arguments import At, Path, StorageOptions, at_text, locate
from hpf._file import File

_Item = TypeVar("_Item")


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """What an archive knows about an entry besides its bytes."""

    kind: Literal["file", "link", "folder"]
    size: int
    """The length of a file's bytes, or of a link's target."""
    mode: int
    """The permission bits."""
    mtime_ns: int
    """The modification time, in nanoseconds since 1970."""
    target: str | None
    """Where a link points."""
    nlink: int = 1
    """How many names the file had when it was stored."""
    uid: int | None = None
    """The owner's number. Like the next three, it is `None` if it is not known."""
    gid: int | None = None
    user: str | None = None
    group: str | None = None
    xattrs: dict[str, bytes] = field(default_factory=dict, hash=False)
    """The extended attributes."""

    @property
    def mtime(self) -> float:
        """The modification time, in seconds since 1970."""
        return self.mtime_ns / 1e9


def _metadata(stat: "_native._Stat", target: str | None) -> Metadata:
    kind, size, mode, mtime_ns, nlink, owner, xattrs = stat
    uid, gid, user, group = owner or (None, None, None, None)
    return Metadata(
        kind=kind,
        size=size,
        mode=mode,
        mtime_ns=mtime_ns,
        target=target,
        nlink=nlink,
        uid=uid,
        gid=gid,
        user=user or None,
        group=group or None,
        xattrs=dict(xattrs),
    )


class Reader(_native.Reader, Mapping[str, bytes]):
    """A mapping from the names of files, and of links that lead to files, to their bytes.

    It reads one generation: the one that `at` numbers or tags, or else the newest. Without `at` it
    moves on to the newest if its own expires, but never during a loop over it. Threads can share
    it, and it survives `fork` and pickling.
    """

    def __init__(
        self, location: Path, at: At = None, *, storage_options: StorageOptions = None
    ) -> None:
        self._location = locate(location, storage_options)
        self._start(self._location, at_text(at))

    def open(self, name: Path) -> io.BufferedReader:
        """A seekable binary file, which holds a megabyte of it at a time."""
        return File(self._file(name), os.fsdecode(name))

    def metadata(self, name: Path) -> Metadata:
        """The metadata of an entry of any kind. Links are not followed."""
        return _metadata(*self._entry(name))

    def list(self, prefix: Path = "") -> builtins.list[str]:
        """The names at or below `prefix`, in byte order. It matches whole components."""
        while True:
            generation, names = self.generation, [*self._names_under(prefix)]
            if generation == self.generation:
                return names

    def items(self) -> ItemsView[str, bytes]:
        """The names with their bytes. A loop over these fetches them in batches."""
        return _Items(self)

    def values(self) -> ValuesView[bytes]:
        """The bytes of each file. A loop over these fetches them in batches."""
        return _Values(self)

    def __iter__(self) -> Iterator[str]:
        return self._loop(lambda start: self._names("", start), lambda name: name)

    def _loop(
        self, page_from: Callable[[str], builtins.list[_Item]], name_of: Callable[[_Item], str]
    ) -> Iterator[_Item]:
        page, generation = page_from(""), self.generation
        self._begin_loop()
        try:
            while page:
                for item in page:
                    if self.generation != generation:
                        raise RuntimeError("the reader was refreshed during a loop over it")
                    yield item
                page = page_from(name_of(page[-1]) + "\0")
        finally:
            self._end_loop()

    def __bool__(self) -> bool:
        return bool(self._names("", ""))

    def _names_under(self, prefix: Path) -> Iterator[str]:
        start = ""
        while page := self._names(prefix, start):
            yield from page
            start = page[-1] + "\0"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getnewargs__(self) -> tuple[()]:
        return ()

    def __getstate__(self) -> tuple[tuple[bytes, bool], dict[str, Any]]:
        return self._ticket(), vars(self)

    def __setstate__(self, state: tuple[tuple[bytes, bool], dict[str, Any]]) -> None:
        ticket, attributes = state
        vars(self).update(attributes)
        self._resume((self._location, *ticket))

    def __repr__(self) -> str:
        return f"<hpf.Reader of {self._location.url!r}>"


class _Items(ItemsView[str, bytes]):
    _mapping: Reader

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        return self._mapping._loop(self._mapping._items, lambda item: item[0])


class _Values(ValuesView[bytes]):
    _mapping: Reader

    def __iter__(self) -> Iterator[bytes]:
        return (content for _, content in self._mapping.items())

"""Changes to an archive, committed all at once."""

import re
from typing import TYPE_CHECKING, NoReturn, Self, Unpack

from hpf import _native
from hpf._arguments import Globs, Path, Settings, StorageOptions, absolute, locate
from hpf._jobs import warn

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Writer:
    """Adds, replaces and removes entries, and its first commit creates a missing archive.

    A `with` block commits when it ends, or discards if it raises. Any number of writers, in any
    processes, may work on one archive. The archive remembers any `Settings`, such as `level`.
    """

    _has_changes = False
    _is_discarded = False

    def __init__(
        self,
        location: Path,
        *,
        storage_options: StorageOptions = None,
        **settings: Unpack[Settings],
    ) -> None:
        self._location = locate(location, storage_options)
        self._writer = _native.Writer(self._location, settings)

    def put(self, name: Path, data: "ReadableBuffer") -> None:
        """Stores bytes, or anything else with a buffer, as a file."""
        self._writer.put(name, data if isinstance(data, bytes) else _copy(data))
        self._has_changes = True

    def put_file(self, name: Path, file: Path) -> None:
        """Stores the file at a path or URL, of any size, with its mode, time and owner."""
        self._writer.put_file(name, absolute(file))
        self._has_changes = True

    def put_dir(
        self,
        prefix: Path,
        folder: Path,
        *,
        exclude: Globs = None,
        follow_links: bool = False,
        keep_links: bool = False,
        xattrs: bool = False,
    ) -> list[str]:
        """Stores all in the folder at a path or URL under `prefix`, which is `""` for the root.

        A file that cannot be stored is left out, with a `RuntimeWarning`. Returns those messages.
        So is a link that leads out of the folder, unless `follow_links` stores what it leads to or
        `keep_links` the link itself. `xattrs` stores extended attributes too.
        """
        skipped = self._writer.put_dir(
            prefix, absolute(folder), follow_links, keep_links, xattrs, exclude
        )
        self._has_changes = True
        warn(skipped)
        return skipped

    def remove(self, name: Path) -> None:
        """Removes the entry with this name, if there is one, but nothing below it."""
        self._writer.remove(name)
        self._has_changes = True

    def commit(self) -> int:
        """Makes the changes so far visible and durable, and returns their generation."""
        self._has_changes = False
        generation, harmless_failures = self._writer.commit()
        warn(harmless_failures)
        return generation

    def discard(self) -> None:
        """Drops what is not committed, and closes the writer."""
        self._has_changes = False
        self._writer.close()
        self._is_discarded = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        try:
            if kind is None and not self._is_discarded:
                self.commit()
        finally:
            self.discard()

    def __del__(self) -> None:
        if self._has_changes and self._writer.close():
            warn([f"{self!r} was never committed, so its changes are lost; use `with`"])

    def __reduce__(self) -> NoReturn:
        raise TypeError("a writer cannot be pickled; open one in each process")

    def __repr__(self) -> str:
        return f"<hpf.Writer of {self._location.url!r}>"


def _copy(data: "ReadableBuffer") -> bytes:
    if isinstance(data, str):
        raise TypeError("a file holds bytes; encode the text first")
    with memoryview(data) as view:
        # The names of a record's fields stand between colons.
        if "O" in re.sub(":[^:]*:", "", view.format):
            raise TypeError("an array of objects holds only their addresses; serialize it first")
        return view.tobytes()

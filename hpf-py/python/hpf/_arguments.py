"""The kinds of argument that several classes take."""

import multiprocessing.reduction
import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, TypeAlias, TypedDict

from hpf import _native

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
"""An entry's name, a local path or a URL."""

At: TypeAlias = int | str | date | None
"""A generation's number, a tag, a date or time, or the newest generation."""

Globs: TypeAlias = str | Iterable[str] | None
"""One pattern, several, or none."""

Size: TypeAlias = int | str
"""A number of bytes, or text such as `"64MiB"`."""

StorageOptions: TypeAlias = Mapping[str, Any] | None
"""Keys and other settings for a server, which take the place of the environment's."""

_SECRET = re.compile("key|secret|token|password|credential", re.IGNORECASE)


class Settings(TypedDict, total=False):
    """How to write. The archive remembers all but `threads`."""

    level: int | None
    """zstd's level up to 22, or 0 to store files as they are."""
    part_size: Size | None
    shard_capacity: int | None
    keep: int | None
    """How many of the newest generations to keep."""
    keep_days: int | None
    """For how many days to keep the last generation of each."""
    threads: int | None


@dataclass(frozen=True)
class Location:
    """Where an archive is, and how to reach it.

    Keys go along to a process that `multiprocessing` starts, but into no other pickle, since that
    may end up in a checkpoint.
    """

    url: str
    options: list[tuple[str, str]] = field(repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        public = [(name, value) for name, value in self.options if not _SECRET.search(name)]
        return Location, (self.url, public)

    def __deepcopy__(self, memo: object) -> "Location":
        return self


multiprocessing.reduction.register(Location, lambda it: (Location, (it.url, it.options)))


def locate(location: Path, storage_options: StorageOptions) -> Location:
    return Location(absolute(location), [*_flatten(storage_options or {})])


def _flatten(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in options.items():
        if name == "client_kwargs":  # where s3fs has an endpoint and a region
            yield from _flatten(value or {})
        elif name in ("config_kwargs", "use_ssl") or (name, value) == ("verify", True):
            continue  # s3fs's, which tune its own client or repeat what the endpoint says
        elif value is not None:
            yield name, str(value).lower() if isinstance(value, bool) else str(value)


def absolute(location: Path) -> str:
    """The location as another process, in any working directory, can use it."""
    text = os.path.expanduser(os.fsdecode(location))
    if not text:
        raise ValueError("the location is empty; give a path or a URL")
    return _native.absolute(text)


def at_text(at: At) -> str | None:
    """The generation, tag or time as `--at` takes it. A naive `datetime` is local, as is usual."""
    if isinstance(at, datetime):
        return at.astimezone().isoformat(timespec="milliseconds")
    if isinstance(at, date):
        return f"{at.isoformat()}T23:59:59Z"
    return at if at is None or isinstance(at, str) else str(operator.index(at))

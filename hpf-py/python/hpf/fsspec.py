"""A read-only fsspec file system, for URLs such as `hpf://a/b.csv::data.hpf`."""

import errno
import io
import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn

from fsspec import AbstractFileSystem

from hpf import Reader, _native
from hpf._arguments import At, Path

__all__ = ["DfsUrl", "HpfFileSystem"]


class HpfFileSystem(AbstractFileSystem):
    """The files of the archive at the path or URL `fo`, in the generation or tag `at`.

    Other options, and those of a URL after `::`, are hpf's `storage_options`.
    A link shows as the file that it leads to, and not at all if it leads to none.
    """

    protocol = "hpf"
    # A cached instance would stay on an old generation.
    cachable = False

    def __init__(
        self,
        fo: Path | None = None,
        at: At = None,
        target_protocol: str | None = None,
        target_options: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if fo is None:
            raise ValueError("name the archive, as in `hpf://a/b.csv::data.hpf`, or pass `fo=`")
        super().__init__()
        options |= target_options or {}
        location = _location(fo, target_protocol, options)
        self._reader = Reader(location, at, storage_options=options)

    def __reduce__(self) -> tuple[Any, ...]:
        # Keeps the generation and the absolute path, which opening afresh would lose, but no keys.
        return object.__new__, (type(self),), vars(self) | {"storage_options": {}}

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        components = super()._strip_protocol(path).split("/")
        return "/".join(component for component in components if component not in ("", "."))

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        path = self._strip_protocol(path)
        stat = self._reader._stat(path)
        if stat is None:
            raise _error(errno.ENOENT, path)
        return _info(path, stat)

    def ls(self, path: str, detail: bool = True, **options: Any) -> list[Any]:
        found = [self.info(path)]
        if found[0]["type"] == "directory":
            found = [_info(*child) for child in self._reader._children(found[0]["name"])]
        return found if detail else [info["name"] for info in found]

    def modified(self, path: str) -> datetime:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=self.info(path)["mtime"])

    def _open(self, path: str, mode: str = "rb", *more: Any, **options: Any) -> io.BufferedReader:
        if mode != "rb":
            self._refuse_change(path)
        try:
            return self._reader.open(path)
        except KeyError:
            raise _error(errno.EISDIR if self.isdir(path) else errno.ENOENT, path) from None

    # The inherited forms of these four take any error, damage too, for a missing file.

    def exists(self, path: str, **options: Any) -> bool:
        return self._kind(path) is not None

    def isdir(self, path: str) -> bool:
        return self._kind(path) == "folder"

    def isfile(self, path: str) -> bool:
        return self._kind(path) == "file"

    def walk(
        self,
        path: str,
        maxdepth: int | None = None,
        topdown: bool = True,
        on_error: Any = None,
        **options: Any,
    ) -> Iterator[Any]:
        if on_error is None and not self.exists(path):
            return
        yield from super().walk(path, maxdepth, topdown, on_error or "raise", **options)

    def _kind(self, path: str) -> str | None:
        stat = self._reader._stat(self._strip_protocol(path))
        return stat[0] if stat else None

    def _refuse_change(self, *paths: Any, **options: Any) -> NoReturn:
        raise OSError(errno.EROFS, "an archive is read-only here; change it with `hpf.Writer`")

    mkdir = makedirs = rmdir = rm_file = cp_file = _refuse_change


class DfsUrl(AbstractFileSystem):
    """Lets fsspec take `hpf://NAME::dfs://...` apart. It reaches no files by itself."""

    protocol = "dfs"

    def __init__(self, **options: Any) -> None:
        raise ValueError("fsspec reads only archives on hpf's DFS, as `hpf://NAME::dfs://...`")


def _location(archive: Path, protocol: str | None, options: dict[str, Any]) -> Path:
    """Puts together again a URL that fsspec has taken apart."""
    if protocol in (None, "file", "local"):
        return archive
    host, port = options.pop("host", ""), options.pop("port", None)
    return f"{protocol}://{host}{f':{port}' if port else ''}{os.fsdecode(archive)}"


def _info(name: str, stat: "_native._Stat") -> dict[str, Any]:
    kind, size, mode, mtime_ns, nlink, owner, xattrs = stat
    uid, gid, user, group = owner or (None, None, None, None)
    kind_for_fsspec = "directory" if kind == "folder" else "file"
    return {
        "name": name,
        "type": kind_for_fsspec,
        "size": size,
        "mode": mode,
        "mtime": mtime_ns / 1e9,
        "nlink": nlink,
        "uid": uid,
        "gid": gid,
        "user": user or None,
        "group": group or None,
        "xattrs": dict(xattrs),
    }


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)

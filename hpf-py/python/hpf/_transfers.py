"""Whole folders and containers, in and out. The options are those of the commands."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Literal, Unpack

from hpf import _native
from hpf._arguments import At, Globs, Path, Settings, Size, StorageOptions, absolute, at_text
from hpf._jobs import Job, Progress


@dataclass(frozen=True, kw_only=True)
class Stored:
    """What `pack` or `import_` did, or would do."""

    generation: int
    is_new: bool
    """`False` if there was nothing to commit."""
    added: int
    replaced: int
    removed: int
    skipped: list[str]
    """A message for each file that was left out."""
    planned: list[tuple[str, str]]
    """For a dry run, each of `"add"`, `"replace"` or `"remove"` with its name."""


@dataclass(frozen=True, kw_only=True)
class Extracted:
    """What `extract`, `localize` or `export` wrote."""

    entries: int
    bytes: int
    skipped: list[str]
    """A message for each entry that was left out."""


def pack(
    location: Path,
    *sources: Path,
    prefix: Path = "",
    with_folder: bool = False,
    exclude: Globs = None,
    files: Iterable[Path] | None = None,
    follow_links: bool = False,
    keep_links: bool = False,
    xattrs: bool = False,
    delete: bool = False,
    force: bool = False,
    dry_run: bool = False,
    checkpoint: Size | None = None,
    progress: Progress = False,
    storage_options: StorageOptions = None,
    **settings: Unpack[Settings],
) -> Stored:
    """Creates or updates an archive from files and folders, reading only what has changed.

    A folder's contents go to the root. `files` takes only those names from the one folder. Each
    file that is left out gives a `RuntimeWarning`.
    """
    options = {
        "prefix": prefix,
        "with_folder": with_folder,
        "exclude": exclude,
        "files": files,
        "follow_links": follow_links,
        "keep_links": keep_links,
        "xattrs": xattrs,
        "delete": delete,
        "force": force,
        "dry_run": dry_run,
        "checkpoint": checkpoint,
        "settings": settings,
    }
    job = Job(location, storage_options, progress)
    return _stored(*job.run(_native.pack, _sources(sources), options))


def import_(
    location: Path,
    *files: Path,
    prefix: Path = "",
    with_folder: bool = False,
    exclude: Globs = None,
    encoding: str | None = None,
    on_conflict: Literal["error", "skip", "replace"] = "error",
    allow_unfinished: bool = False,
    xattrs: bool = False,
    progress: Progress = False,
    storage_options: StorageOptions = None,
    **settings: Unpack[Settings],
) -> Stored:
    """Stores the members of tars, zips and Hadoop containers, all in one commit or not at all."""
    options = {
        "prefix": prefix,
        "with_folder": with_folder,
        "exclude": exclude,
        "encoding": encoding,
        "on_conflict": on_conflict,
        "allow_unfinished": allow_unfinished,
        "xattrs": xattrs,
        "settings": settings,
    }
    job = Job(location, storage_options, progress)
    return _stored(*job.run(_native.import_, _sources(files), options))


def extract(
    location: Path,
    folder: Path,
    paths: Iterable[Path] | None = None,
    *,
    at: At = None,
    overwrite: bool = False,
    same_owner: bool = True,
    numeric_owner: bool = False,
    xattrs: bool = True,
    threads: int | None = None,
    progress: Progress = False,
    storage_options: StorageOptions = None,
) -> Extracted:
    """Restores everything into a local folder, or only `paths` and what is below them.

    Nothing is written outside the folder. Each entry that is left out gives a `RuntimeWarning`.
    """
    options = _extracting(at, overwrite, same_owner, numeric_owner, xattrs, threads)
    job = Job(location, storage_options, progress)
    return _extracted(*job.run(_native.extract, _local(folder), paths, options))


def localize(
    location: Path,
    folder: Path,
    *,
    os: str | None = None,
    at: At = None,
    overwrite: bool = False,
    same_owner: bool = True,
    numeric_owner: bool = False,
    xattrs: bool = True,
    threads: int | None = None,
    progress: Progress = False,
    storage_options: StorageOptions = None,
) -> Extracted:
    """Like `extract`, choosing among the builds of a file the one for `os`, or for this system."""
    options = _extracting(at, overwrite, same_owner, numeric_owner, xattrs, threads)
    job = Job(location, storage_options, progress)
    return _extracted(*job.run(_native.localize, _local(folder), os, options))


def export(
    location: Path,
    file: IO[bytes],
    paths: Iterable[Path] | None = None,
    *,
    at: At = None,
    xattrs: bool = True,
    progress: Progress = False,
    storage_options: StorageOptions = None,
) -> Extracted:
    """Writes everything, or only `paths` and what is below them, as a tar to an open `file`."""
    if not hasattr(file, "write"):
        raise TypeError('a tar goes to an open file, such as that of `open(path, "wb")`')

    def write(data: bytes) -> None:
        # An unbuffered file may take only some.
        while (written := file.write(data)) is not None and written < len(data):
            data = data[written:]

    job = Job(location, storage_options, progress)
    return _extracted(*job.run(_native.export, write, paths, at_text(at), xattrs))


def _sources(sources: tuple[Path, ...]) -> list[str]:
    if not sources:
        raise TypeError("there is nothing to store; name it after the archive")
    return [absolute(source) for source in sources]


def _local(folder: Path) -> str:
    path = absolute(folder)
    if not path.startswith("/"):
        raise ValueError("files can be extracted only into a folder on this machine")
    return path


def _extracting(
    at: At, overwrite: bool, same_owner: bool, numeric: bool, xattrs: bool, threads: int | None
) -> dict[str, object]:
    return {
        "at": at_text(at),
        "overwrite": overwrite,
        "same_owner": same_owner,
        "numeric_owner": numeric,
        "xattrs": xattrs,
        "threads": threads,
    }


def _stored(commit: "_native._Committed", report: "_native._Report") -> Stored:
    return Stored(**commit, skipped=report["skipped"], planned=report["planned"])


def _extracted(counts: tuple[int, int], report: "_native._Report") -> Extracted:
    return Extracted(entries=counts[0], bytes=counts[1], skipped=report["skipped"])

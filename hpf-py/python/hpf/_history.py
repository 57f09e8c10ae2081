"""Generations: their list, their sums, their differences, their tags, and going back to one."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from hpf import _native
from hpf._arguments import At, Globs, Path, StorageOptions, absolute, at_text
from hpf._errors import Error
from hpf._jobs import Job, Progress


@dataclass(frozen=True, kw_only=True)
class Generation:
    """A line of an archive's `log`."""

    generation: int
    time: datetime
    """When it was committed, by its writer's clock."""
    operation: str
    entries: int
    """The files and links in it. The next three say how they differ from those before."""
    added: int
    replaced: int
    removed: int
    tags: list[str]
    message: str
    includes_expired: bool
    """In the log of a name: earlier commits, which have expired, may have made these changes."""


@dataclass(frozen=True)
class Difference:
    """A file or link that was added, modified or deleted. Where it is missing, it has no size."""

    change: Literal["A", "M", "D"]
    name: str
    old_size: int | None
    new_size: int | None


@dataclass(frozen=True, kw_only=True)
class Info:
    """The counts, sizes and settings of one generation, named as by `hpf info --json`."""

    format_version: int
    generation: int
    entries: int
    files: int
    links: int
    folders: int
    content_bytes: int
    stored_bytes: int
    index_bytes: int
    dead_bytes: int
    layers: int
    shards: int
    parts: int
    level: int
    part_size: int
    shard_capacity: int
    keep: int
    keep_days: int


def log(
    location: Path, name: Path | None = None, *, storage_options: StorageOptions = None
) -> list[Generation]:
    """The generations that can be read and restored, newest first.

    With a `name`, only those that changed that file or folder, and only those changes are counted.
    """
    lines, _ = Job(location, storage_options).run(_native.log, name)
    return [Generation(**line) for line in lines]


def diff(
    location: Path,
    old: At = None,
    new: At = None,
    *,
    source: Path | None = None,
    prefix: Path = "",
    exclude: Globs = None,
    follow_links: bool = False,
    progress: Progress = False,
    storage_options: StorageOptions = None,
) -> list[Difference]:
    """What differs between the generations `old` and `new`, which is by default the newest.

    With a `source`, that folder takes the place of `new`, and only content counts. `prefix`,
    `exclude` and `follow_links` are as it was packed. What cannot be compared raises an `Error`.
    """
    job = Job(location, storage_options, progress)
    if source is None and old is not None and not (prefix or exclude or follow_links):
        found, report = job.run(_native.diff, at_text(old), at_text(new))
    elif source is not None and new is None:
        options = prefix, exclude, follow_links
        found, report = job.run(_native.diff_source, at_text(old), absolute(source), *options)
    else:
        raise TypeError("give one or two generations, or else a source with its options")
    if skipped := report["skipped"]:
        raise Error(f"{len(skipped)} of the files could not be compared, first: {skipped[0]}")
    return [Difference(*line) for line in found]


def info(location: Path, *, at: At = None, storage_options: StorageOptions = None) -> Info:
    """Sums up the generation or tag `at`, or else the newest generation."""
    counts, _ = Job(location, storage_options).run(_native.info, at_text(at))
    return Info(**dict(counts))


def tag(
    location: Path,
    name: str,
    *,
    at: At = None,
    message: str = "",
    storage_options: StorageOptions = None,
) -> None:
    """Keeps the generation or tag `at`, or else the newest generation, for good under `name`."""
    Job(location, storage_options, message=message).run(_native.tag, name, at_text(at))


def untag(
    location: Path, name: str, *, message: str = "", storage_options: StorageOptions = None
) -> None:
    """Removes a tag, after which its generation expires like any other."""
    Job(location, storage_options, message=message).run(_native.untag, name)


def restore(
    location: Path,
    at: int | str | date,
    *,
    message: str = "",
    storage_options: StorageOptions = None,
) -> int:
    """Makes a generation or tag current again, in a new generation, which it returns."""
    job = Job(location, storage_options, message=message)
    commit, _ = job.run(_native.restore, str(at_text(at)))
    return commit["generation"]

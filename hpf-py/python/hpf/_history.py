"""Generations: their list, their sums, their tags, and going back to one."""

from dataclasses import dataclass
from datetime import datetime

from hpf import _native
from hpf._arguments import At, Path, StorageOptions, at_text
from hpf._jobs import Job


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


def log(location: Path, *, storage_options: StorageOptions = None) -> list[Generation]:
    """The generations that can be read and restored, newest first."""
    lines, _ = Job(location, storage_options).run(_native.log)
    return [Generation(**line) for line in lines]


def info(location: Path, *, at: At = None, storage_options: StorageOptions = None) -> Info:
    """Sums up the generation or tag `at`, or else the newest generation."""
    counts, _ = Job(location, storage_options).run(_native.info, at_text(at))
    return Info(**dict(counts))


def tag(
    location: Path, name: str, *, at: At = None, storage_options: StorageOptions = None
) -> None:
    """Keeps the generation or tag `at`, or else the newest generation, for good under `name`."""
    Job(location, storage_options).run(_native.tag, name, at_text(at))


def untag(location: Path, name: str, *, storage_options: StorageOptions = None) -> None:
    """Removes a tag, after which its generation expires like any other."""
    Job(location, storage_options).run(_native.untag, name)


def restore(location: Path, at: int | str, *, storage_options: StorageOptions = None) -> int:
    """Makes a generation or tag current again, in a new generation, which it returns."""
    commit, _ = Job(location, storage_options).run(_native.restore, str(at_text(at)))
    return commit["generation"]

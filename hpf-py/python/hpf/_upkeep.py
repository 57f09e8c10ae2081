"""Checking, mending and compacting."""

from dataclasses import dataclass
from datetime import timedelta

from hpf import _native
from hpf._arguments import At, Path, StorageOptions, absolute, at_text
from hpf._errors import DamagedError
from hpf._jobs import Job, Progress


@dataclass(frozen=True, kw_only=True)
class Verified:
    """How much `verify` found sound."""

    generations: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Repaired:
    """What `repair` did."""

    generation: int
    is_new: bool
    """`False` if there was no damage."""
    notes: list[str]
    """What was rebuilt."""
    lost: list[str]
    """A message for all that is or may be lost."""


@dataclass(frozen=True, kw_only=True)
class Compacted:
    """What `compact` did."""

    generation: int
    is_new: bool
    """`False` if nothing was worth rewriting."""
    reclaimed_bytes: int
    """How much smaller the newest generation has become."""
    freed_bytes: int
    """How much smaller the archive is now. The rest follows as history expires."""
    current_bytes: int
    history_bytes: int
    uncommitted_bytes: int
    skipped: list[str]
    """A message for whatever a purge could not destroy."""


def verify(
    location: Path,
    *,
    at: At = None,
    threads: int | None = None,
    progress: Progress = False,
    storage_options: StorageOptions = None,
) -> Verified:
    """Checks every byte of every kept generation, or of the one `at`.

    Damage raises a `DamagedError`, whose `files` and `entries` list all of it.
    """
    job = Job(location, storage_options, progress)
    (generations, size), report = job.run(_native.verify, at_text(at), threads)
    files, entries = report["damaged_files"], report["damaged_entries"]
    if not files:
        return Verified(generations=generations, bytes=size)
    error = DamagedError(
        f"{absolute(location)!r}: found damage to {len(files)} of its files and {len(entries)} of "
        f"its entries, first: {files[0]} (put those back from a copy, or else call `hpf.repair`)"
    )
    error.files, error.entries = files, entries
    raise error


def repair(
    location: Path,
    *,
    threads: int | None = None,
    progress: Progress = False,
    storage_options: StorageOptions = None,
) -> Repaired:
    """Rebuilds what is damaged, and deletes nothing. Each loss gives a `RuntimeWarning`."""
    commit, report = Job(location, storage_options, progress).run(_native.repair, threads)
    return Repaired(
        generation=commit["generation"],
        is_new=commit["is_new"],
        notes=report["notes"],
        lost=report["skipped"],
    )


def compact(
    location: Path,
    *,
    full: bool = False,
    purge: bool = False,
    grace: timedelta | None = None,
    threads: int | None = None,
    progress: Progress = False,
    storage_options: StorageOptions = None,
) -> Compacted:
    """Reclaims the space of replaced and removed entries: where that pays, or with `full` all.

    `purge` also drops all history. The files of unfinished writes go after `grace`, or a week.
    """
    job = Job(location, storage_options, progress)
    done, report = job.run(_native.compact, full, purge, grace, threads)
    return Compacted(**done, skipped=report["skipped"])

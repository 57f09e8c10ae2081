"""Copies of an archive, and bundles."""

from dataclasses import dataclass

from hpf import _native
from hpf._arguments import At, Path, StorageOptions, absolute, at_text, locate
from hpf._jobs import Job, Progress


@dataclass(frozen=True, kw_only=True)
class Synced:
    """What `sync` did."""

    generation: int
    is_new: bool
    """`False` if the copy had that generation already."""
    files: int
    """The data files that were sent."""
    bytes: int
    skipped: list[str]
    """A message for whatever was erased in the source, and the copy's store would not destroy."""


def sync(
    location: Path,
    copy: Path,
    *,
    accept_loss: bool = False,
    progress: Progress = False,
    storage_options: StorageOptions = None,
    copy_storage_options: StorageOptions = None,
) -> Synced:
    """Makes `copy` a copy of the archive, with its history and tags, by sending what it lacks.

    It is safe beside writers, and carries on where it was cut short. `storage_options` hold for
    both, unless the copy has its own.
    """
    options = storage_options if copy_storage_options is None else copy_storage_options
    job = Job(location, storage_options, progress)
    done, report = job.run(_native.sync, locate(copy, options), accept_loss)
    return Synced(**done, skipped=report["skipped"])


def bundle(
    location: Path,
    file: Path,
    *,
    at: At = None,
    threads: int | None = None,
    progress: Progress = False,
    storage_options: StorageOptions = None,
) -> int:
    """Writes one generation to the path or URL `file`, and returns its size.

    All that only reads takes that file as a location, also from an `https://` URL.
    """
    job = Job(location, storage_options, progress)
    return job.run(_native.bundle, absolute(file), at_text(at), threads)[0]

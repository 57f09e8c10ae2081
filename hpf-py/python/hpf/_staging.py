"""Many writers, one commit."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Unpack

from hpf import _native
from hpf._arguments import Path, Settings, StorageOptions
from hpf._jobs import Job


@dataclass(frozen=True)
class Staged:
    """Changes that `Writer.stage` has uploaded. It is small, and can be pickled."""

    _ticket: bytes = field(repr=False)


def commit(
    location: Path,
    staged: Iterable[Staged],
    *,
    message: str = "",
    overwrite: Path | None = None,
    unique_names: bool = False,
    storage_options: StorageOptions = None,
    **settings: Unpack[Settings],
) -> int:
    """Commits all the `staged` changes as one generation, and returns that.

    Where several have one name the last wins, unless `unique_names` makes that an error. All else
    in the folder `overwrite`, which is `""` for the root, is removed. After an error they can be
    committed again, but never twice.
    """
    job = Job(location, storage_options, message=message)
    done, _ = job.run(_native.commit, _tickets(staged), overwrite, unique_names, settings)
    return done["generation"]


def discard(
    location: Path, staged: Iterable[Staged], *, storage_options: StorageOptions = None
) -> None:
    """Deletes the files of changes that are not to be committed, as `compact` does after a week.

    Do not call it while they are being committed, or after an `OutcomeUnknownError`.
    """
    Job(location, storage_options).run(_native.discard, _tickets(staged))


def _tickets(staged: Iterable[Staged]) -> list[bytes]:
    changes = [*staged]
    if not all(isinstance(it, Staged) for it in changes):
        raise TypeError("expected only what `Writer.stage` has returned")
    return [it._ticket for it in changes]

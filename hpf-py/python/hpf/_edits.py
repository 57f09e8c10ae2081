"""Changes that need no writer. Each is a commit of its own."""

from collections.abc import Iterable
from dataclasses import dataclass

from hpf import _native
from hpf._arguments import At, Globs, Path, StorageOptions, at_text
from hpf._jobs import Job, Progress


@dataclass(frozen=True, kw_only=True)
class Erased:
    """What `erase` did, or would do."""

    generation: int
    names: list[str]
    """The files and links that are gone from every generation."""
    shared: list[str]
    """Files that stay, and so keep the content that they have in common with an erased one."""
    skipped: list[str]
    """A message for each name that matched nothing, and for what the store would not destroy."""
    rewritten_bytes: int
    """The size of the parts that have to be written again."""


def move(
    location: Path, source: Path, target: Path, *, storage_options: StorageOptions = None
) -> int:
    """Renames a file, link or folder without copying its content, and returns the generation.

    A file called `target` is replaced. If `target` ends in a slash, or is a folder while `source`
    is not, `source` goes inside it. Two folders are merged only if `source` ends in `/.`.
    """
    commit, _ = Job(location, storage_options).run(_native.rename, source, target)
    return commit["generation"]


def copy(
    location: Path,
    source: Path,
    target: Path,
    *,
    at: At = None,
    storage_options: StorageOptions = None,
) -> int:
    """Like `move`, but `source` stays, and may be taken from the generation or tag `at`."""
    commit, _ = Job(location, storage_options).run(_native.copy, source, target, at_text(at))
    return commit["generation"]


def erase(
    location: Path,
    names: Iterable[Path] = (),
    *,
    recursive: bool = False,
    glob: Globs = None,
    dry_run: bool = False,
    progress: Progress = False,
    storage_options: StorageOptions = None,
) -> Erased:
    """Removes `names`, and what matches `glob`, from every generation and tag, for good.

    A folder needs `recursive`. Whatever is skipped gives a `RuntimeWarning`, and if nothing matches
    it is a `KeyError`. Backups, snapshots and other copies of the archive are out of its reach.
    """
    job = Job(location, storage_options, progress)
    (commit, rewritten_bytes), report = job.run(_native.erase, names, recursive, glob, dry_run)
    return Erased(
        generation=commit["generation"],
        names=[name for _, name in report["planned"]],
        shared=report["shared"],
        skipped=report["skipped"],
        rewritten_bytes=rewritten_bytes,
    )

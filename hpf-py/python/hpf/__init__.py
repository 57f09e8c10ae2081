"""Reads and writes hpf archives, which keep millions of small files in a few large ones.

    with hpf.Writer("notes.hpf") as writer:
        writer.put("today.txt", b"hello")
    assert hpf.Reader("notes.hpf")["today.txt"] == b"hello"

A location is a path, or an `s3://`, `gs://`, `az://`, `hdfs://` or `dfs://` URL. A bundle can also
be at an `https://` one.
"""

import importlib as _importlib
import os as _os
from types import ModuleType as _ModuleType

from hpf import _native
from hpf._arguments import Settings
from hpf._copies import Synced, bundle, sync
from hpf._dataset import Dataset
from hpf._edits import Erased, copy, erase, move
from hpf._errors import DamagedError, Error, ExpiredError, OutcomeUnknownError
from hpf._history import Difference, Generation, Info, diff, info, log, restore, tag, untag
from hpf._native import __version__
from hpf._reader import Metadata, Reader
from hpf._staging import Staged, commit, discard
from hpf._stream import Stream
from hpf._transfers import Extracted, Stored, export, extract, import_, localize, pack
from hpf._upkeep import Compacted, Repaired, Verified, compact, repair, verify
from hpf._writer import Writer

__all__ = [
    "Compacted",
    "DamagedError",
    "Dataset",
    "Difference",
    "Erased",
    "Error",
    "ExpiredError",
    "Extracted",
    "Generation",
    "Info",
    "Metadata",
    "OutcomeUnknownError",
    "Reader",
    "Repaired",
    "Settings",
    "Staged",
    "Stored",
    "Stream",
    "Synced",
    "Verified",
    "Writer",
    "__version__",
    "bundle",
    "commit",
    "compact",
    "copy",
    "diff",
    "discard",
    "erase",
    "export",
    "extract",
    "import_",
    "info",
    "localize",
    "log",
    "move",
    "pack",
    "repair",
    "restore",
    "sync",
    "tag",
    "untag",
    "verify",
]

_os.register_at_fork(after_in_child=_native.after_fork)

# So that tracebacks show the names to catch them by.
for _error in (Error, DamagedError, ExpiredError, OutcomeUnknownError):
    _error.__module__ = __name__


def __getattr__(name: str) -> _ModuleType:
    """Imports a framework only when its module here is used."""
    if name in ("fsspec", "spark", "torch"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

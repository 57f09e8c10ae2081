"""The failures that Python has no exception for."""

from collections.abc import Sequence


class Error(OSError):
    """The archive cannot be used as asked, as when it needs a newer hpf."""


class DamagedError(Error):
    """A file of the archive is missing, cut short or fails its checksum."""

    files: Sequence[str] = ()
    """From `verify`, what is wrong with each damaged file of the archive."""
    entries: Sequence[str] = ()
    """From `verify`, the names of the entries, old versions too, that cannot be read."""


class ExpiredError(Error):
    """The generation being read has left the history. A tag would have kept it."""


class OutcomeUnknownError(Error):
    """The store was lost while committing, so the commit may or may not have happened."""

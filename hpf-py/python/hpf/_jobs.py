"""Runs a whole job on an archive: its progress bar, and its warnings."""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeAlias, TypeVar

from hpf import _native
from hpf._arguments import Location, Path, StorageOptions, locate

Progress: TypeAlias = bool | Callable[[int, int], object]
"""Whether to show a bar, or a function to call with the bytes done and the bytes in all."""

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class NativeJob:
    location: Location
    progress: Callable[[int, int], object] | None


@dataclass(frozen=True)
class Job:
    location: Path
    storage_options: StorageOptions
    progress: Progress = False

    def run(
        self,
        call: Callable[Concatenate[NativeJob, _Arguments], tuple[_Result, "_native._Report"]],
        *arguments: _Arguments.args,
        **keywords: _Arguments.kwargs,
    ) -> tuple[_Result, "_native._Report"]:
        with self._showing(call.__name__.rstrip("_")) as show:
            job = NativeJob(locate(self.location, self.storage_options), show)
            result, report = call(job, *arguments, **keywords)
        warn(report["skipped"] + report["warnings"])
        return result, report

    @contextlib.contextmanager
    def _showing(self, activity: str) -> Iterator[Callable[[int, int], object] | None]:
        if callable(self.progress) or not self.progress:
            yield self.progress or None
            return
        from tqdm.auto import tqdm  # which takes longer to import than all of hpf

        with tqdm(desc=activity, unit="B", unit_scale=True, unit_divisor=1024) as bar:

            def show(done: int, total: int) -> None:
                bar.total = total or None
                bar.update(done - bar.n)

            yield show


def warn(messages: list[str]) -> None:
    """Gives each as a `RuntimeWarning` from the first caller outside hpf."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=level)

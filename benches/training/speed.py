"""Samples a second in one epoch, from opening the data set to its last batch."""

import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import data, peers
from .server import server_seconds

ROUNDS = 5


def cpu_seconds() -> float:
    usages = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def epoch(
    loader: peers.Loader, location: str, workers: int, expected: tuple[int, int, int]
) -> tuple[float, float]:
    """Samples a second, and the server's share of the CPU time of server and loader."""
    with tempfile.TemporaryDirectory() as cache:
        server, own, began = server_seconds(), cpu_seconds(), time.perf_counter()
        count = size = labels = 0
        for contents, classes in loader.read(location, workers, Path(cache)):
            count, size = count + len(contents), size + sum(map(len, contents))
            labels += int(classes.sum())
            ended = time.perf_counter()
        server, own = server_seconds() - server, cpu_seconds() - own
    if (count, size, labels) != expected:
        raise AssertionError(f"{loader.title} gave {count, size, labels}, not {expected}")
    return count / (ended - began), server / (server + own)


def cells(folder: Path, is_remote: bool, scratch: Path) -> Iterator[str]:
    """One column: each loader with its better number of workers, and then the ratio."""
    files = [*folder.glob("*/*")]
    sizes, labels = (file.stat().st_size for file in files), (int(it.parent.name) for it in files)
    expected, chosen = (len(files), sum(sizes), sum(labels)), []
    for loader in peers.loaders():
        stored = data.made(scratch / f"{folder.name}-{loader.format}", loader.store, folder)
        location = data.uploaded(stored) if is_remote else str(stored)
        # This also brings the files into the page cache, as the first try would not find them.
        for file in filter(Path.is_file, stored.rglob("*")):
            file.read_bytes()
        tries = [(data.in_child(epoch, loader, location, n, expected), n) for n in loader.workers]
        print(loader.title, location, tries, file=sys.stderr, flush=True)
        chosen.append((loader, location, max(tries)[1]))
    rounds = [[data.in_child(epoch, *it, expected) for it in chosen] for _ in range(ROUNDS)]
    for (_, _, workers), runs in zip(chosen, zip(*rounds, strict=True), strict=True):
        speed, share = map(statistics.median, zip(*runs, strict=True))
        yield f"{speed:,.0f} ({workers}{f', {share:.0%}' if is_remote else ''})"
    yield f"{statistics.median(ours[0] / max(others)[0] for ours, *others in rounds):.2f}"


def table(scratch: Path) -> Iterator[str]:
    columns = {
        f"{title}, {'S3' if is_remote else 'disk'}": [*cells(folder, is_remote, scratch)]
        for is_remote in [True, False]
        for title, folder in data.folders(scratch).items()
    }
    yield f"| samples a second | {' | '.join(columns)} |"
    yield "| --- |" + " ---: |" * len(columns)
    titles = [*(loader.title for loader in peers.loaders()), "hpf / the fastest other"]
    for line in zip(titles, *columns.values(), strict=True):
        yield f"| {' | '.join(line)} |"

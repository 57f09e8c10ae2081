"""Samples a second in one epoch, from opening the data set to its last batch."""

import itertools
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from . import data, peers, server

ROUNDS = 5


def cpu_seconds() -> float:
    usages = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def epoch(
    loader: peers.Loader, location: str, workers: int, expected: tuple[int, int, int]
) -> tuple[float, float]:
    """Samples a second, and the server's share of the CPU time of server and loader."""
    with tempfile.TemporaryDirectory() as cache:
        theirs, own, began = server.cpu_seconds(), cpu_seconds(), time.perf_counter()
        count = size = labels = 0
        for contents, classes in loader.read(location, workers, Path(cache)):
            count, size = count + len(contents), size + sum(map(len, contents))
            labels += int(classes.sum())
            ended = time.perf_counter()
        theirs, own = server.cpu_seconds() - theirs, cpu_seconds() - own
    if (count, size, labels) != expected:
        raise AssertionError(f"{loader.title} gave {count, size, labels}, not {expected}")
    return count / (ended - began), theirs / (theirs + own)


def cells(folder: Path, is_remote: bool, scratch: Path) -> Iterator[str]:
    """One column: each loader with its better number of workers, and then the ratios."""
    files = [*folder.glob("*/*")]
    sizes, labels = (file.stat().st_size for file in files), (int(it.parent.name) for it in files)
    expected = (len(files), sum(sizes), sum(labels))

    def run(loader: peers.Loader, workers: int) -> tuple[float, float]:
        stored = data.made(scratch / f"{folder.name}-{loader.format}", loader.store, folder)
        location = data.uploaded(stored) if is_remote else str(stored)
        warm(server.folder_of(location) if is_remote else stored)
        return data.in_child(epoch, loader, location, workers, expected)

    first = {it: max((run(it, n), n) for n in it.workers) for it in peers.loaders()}
    print(folder.name, [(it.title, tried) for it, tried in first.items()], file=sys.stderr)
    ours, *others = first
    best = max(first[loader][0][0] for loader in others if loader.mixes)
    # Those far behind would take most of the time, and change no ratio.
    runs = {it: [first[it][0]] for it in first if first[it][0][0] < best / 2 and it is not ours}
    contenders = [loader for loader in first if loader not in runs]
    for _, loader in itertools.product(range(ROUNDS), contenders):
        runs.setdefault(loader, []).append(run(loader, first[loader][1]))
    for loader, (_, workers) in first.items():
        speed, share = map(statistics.median, zip(*runs[loader], strict=True))
        yield f"{speed:,.0f} ({workers}{f', {share:.0%}' if is_remote else ''})"
    for rivals in [[it for it in contenders[1:] if it.mixes], contenders[1:]]:
        rounds = zip(runs[ours], *(runs[rival] for rival in rivals), strict=True)
        yield f"{statistics.median(own[0] / max(rest)[0] for own, *rest in rounds):.2f}"


def warm(folder: Path) -> None:
    """Brings its files into the page cache."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def table(scratch: Path) -> Iterator[str]:
    columns = {
        f"{title}, {'S3' if is_remote else 'disk'}": [*cells(folder, is_remote, scratch)]
        for is_remote in [True, False]
        for title, folder in data.folders(scratch).items()
    }
    yield f"| samples a second | {' | '.join(columns)} |"
    yield "| --- |" + " ---: |" * len(columns)
    titles = [loader.title for loader in peers.loaders()]
    titles += ["hpf / the fastest that makes new batches", "hpf / the fastest of all"]
    for line in zip(titles, *columns.values(), strict=True):
        yield f"| {' | '.join(line)} |"

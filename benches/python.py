"""Measures the Python package beside py-lmdb, and writes its tables into the performance page.

Needs `hpf` and `lmdb`, and for `workers` also `torch`. Scratch files go to $TMPDIR, which has to
be on a disk for `cold` and `capped`.
"""

import argparse
import functools
import pickle
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import lmdb

import batches
import hpf
from page import publish

ROUNDS = 21
GETS = 100_000
BATCH = 256

Reading = Callable[[list[Any]], list[Any]]


def entries(count: int) -> Iterator[tuple[str, bytes]]:
    """Path-like names of 40 bytes in no order, with 100 random bytes each."""
    rng = random.Random(1)
    for _ in range(count):
        folders = f"n{rng.randrange(1000):04}/{rng.randrange(100):03}"
        yield f"train/{folders}/img_{rng.getrandbits(64):016x}.jpg", rng.randbytes(100)


def build(path: Path, count: int) -> Path:
    with hpf.Writer(path) as writer:
        for name, data in entries(count):
            writer.put(name, data)
    return path


def singly(get: Callable[[Any], Any]) -> Reading:
    return lambda keys: [get(key) for key in keys]


def nanoseconds_a_get(read: Reading, keys: list[Any], expected: list[bytes]) -> float:
    """Only one batch of answers is alive at a time, as in a data loader."""
    elapsed = 0
    for start in range(0, len(keys), BATCH):
        batch = keys[start : start + BATCH]
        began = time.perf_counter_ns()
        found = read(batch)
        elapsed += time.perf_counter_ns() - began
        contents = [each[1] if isinstance(each, tuple) else each for each in found]
        if contents != expected[start : start + BATCH]:
            raise AssertionError("a get gave the wrong bytes")
    return elapsed / len(keys)


def gets(scratch: Path) -> Iterator[str]:
    items = sorted(entries(1_000_000))
    archive = build(scratch / "gets.hpf", len(items))
    reader, dataset = hpf.Reader(archive), hpf.Dataset(archive)
    environment = lmdb.open(str(scratch / "lmdb"), map_size=1 << 32, lock=False)
    with environment.begin(write=True) as writing:
        writing.cursor().putmulti(((name.encode(), data) for name, data in items), append=True)
    transaction = environment.begin()

    def as_bytes(position: int) -> bytes:
        return items[position][0].encode()

    def as_text(position: int) -> str:
        return as_bytes(position).decode()

    peer = "py-lmdb `get`"
    contestants: dict[str, tuple[Reading, Callable[[int], Any]]] = {
        "`reader[name]`": (lambda names: [reader[name] for name in names], as_text),
        "`reader.get_many`": (reader.get_many, as_text),
        "`dataset[position]`": (lambda positions: [dataset[at] for at in positions], int),
        "`dataset.__getitems__`": (dataset.__getitems__, int),
        peer: (singly(transaction.get), as_bytes),
        "py-lmdb `getmulti`": (transaction.cursor().getmulti, as_bytes),
    }
    rng, times = random.Random(2), {label: list[float]() for label in contestants}
    for _ in range(1 + ROUNDS):
        for label in rng.sample(list(contestants), len(contestants)):
            read, key = contestants[label]
            positions = rng.choices(range(len(items)), k=GETS)
            keys, expected = [key(at) for at in positions], [items[at][1] for at in positions]
            times[label].append(nanoseconds_a_get(read, keys, expected))

    yield "| call | ns a file | speed / py-lmdb's `get` |\n| --- | ---: | ---: |"
    for label, (_warm_up, *rounds) in times.items():
        ratios = [theirs / ours for theirs, ours in zip(times[peer][1:], rounds, strict=True)]
        yield f"| {label} | {statistics.median(rounds):.0f} | {statistics.median(ratios):.2f}x |"


def private_megabytes() -> float:
    """What this process has written to. Mapped pages of files belong to the page cache."""
    with open("/proc/self/smaps") as smaps:
        mappings = re.findall(r"Private_Dirty: +(\d+).*?Anonymous: +(\d+)", smaps.read(), re.DOTALL)
    return sum(min(int(dirty), int(anonymous)) for dirty, anonymous in mappings) * 1024 / 1e6


@functools.cache
def memory_at_start() -> float:
    return private_megabytes()


def start_worker(_number: int) -> None:
    memory_at_start()


def worker_memory(_batch: object) -> tuple[float, float]:
    return private_megabytes(), memory_at_start()


def workers(scratch: Path) -> Iterator[str]:
    from torch.utils.data import DataLoader, RandomSampler

    archive = build(scratch / "workers.hpf", 10_000_000)
    began = time.perf_counter()
    dataset = hpf.Dataset(archive)
    seconds, pickled = time.perf_counter() - began, len(pickle.dumps(dataset)) / 1e6
    yield f"| 10M entries |  |\n| --- | ---: |\n| making the `Dataset` | {seconds:.2f} s |"
    yield f"| its pickle | {pickled:.2f} MB |"
    for method in ["fork", "spawn"]:
        loader = DataLoader(
            dataset,
            batch_size=4096,
            sampler=RandomSampler(dataset, replacement=True, num_samples=1_000_000),
            num_workers=4,
            collate_fn=worker_memory,
            worker_init_fn=start_worker,
            multiprocessing_context=method,
        )
        most, at_start = max(loader)
        label = f"a worker's private memory under `{method}`: after reading, and before"
        yield f"| {label} | {most:.0f} MB, {at_start:.0f} MB |"


def main() -> None:
    suites: dict[str, Callable[[Path], Iterable[str]]] = {
        "warm": lambda scratch: batches.warm(scratch, options.corpus, options.megabytes),
        "cold": lambda scratch: batches.cold(scratch, options.megabytes),
        "capped": lambda scratch: batches.capped(scratch, options.megabytes),
        "gets": gets,
        "workers": workers,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(suites)}; by default all")
    parser.add_argument(
        "--corpus", type=Path, action="append", default=[], help="a real folder for `warm`"
    )
    parser.add_argument("--megabytes", type=int, default=1000, help="of each set of made-up files")
    parser.add_argument("--page", type=Path, help="without it, the tables are only printed")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"no such suite: {', '.join(unknown)}")
    for suite in options.suites or suites:
        with tempfile.TemporaryDirectory() as folder:
            publish(options.page, f"python-{suite}", suites[suite](Path(folder)))


if __name__ == "__main__":
    main()

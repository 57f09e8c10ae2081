"""The wait for the first batch, and the memory of a worker, on ten million entries."""

import random
import re
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hpf.torch

from . import data, peers

ENTRIES = 10_000_000


def build(path: Path) -> None:
    rng = random.Random(1)
    with hpf.Writer(path) as writer:
        for number in range(ENTRIES):
            writer.put(f"train/n{number // 10_000:04}/{number:08}.jpg", rng.randbytes(100))


def state_near_the_end(location: str) -> dict[str, Any]:
    stream = hpf.Stream[Any](location, peers.BATCH)
    for _ in zip(range(len(stream) * 9 // 10), stream, strict=False):
        pass
    return stream.state_dict()


def first_batch(location: str, state: dict[str, Any] | None, workers: int) -> float:
    began = time.perf_counter()
    loader = hpf.torch.DataLoader(hpf.Stream(location, peers.BATCH), num_workers=workers)
    if state:
        loader.load_state_dict(state)
    batches = iter(loader)
    next(batches)
    return time.perf_counter() - began


def memory(field: str) -> float:
    """In MB. Mapped files do not count, being the kernel's to drop."""
    lines = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", lines)[0]) * 1024 / 1e6


def growth(location: str) -> float:
    """The most that a process has grown in an epoch, in which it also reads the catalog."""
    before = most = memory("RssAnon")
    for number, _ in enumerate(hpf.Stream[Any](location, peers.BATCH)):
        most = max(most, memory("RssAnon")) if number % 50 == 0 else most
    return most - before


def column(location: str) -> Iterator[str]:
    state = data.in_child(state_near_the_end, location)
    for arguments in [(None, 0), (state, 0), (state, 2)]:
        times = [data.in_child(first_batch, location, *arguments) for _ in range(3)]
        yield f"{statistics.median(times):.2f} s"
    yield f"{data.in_child(growth, location):.0f} MB"


def table(scratch: Path) -> Iterator[str]:
    archive = data.made(scratch / "ten-million", build)
    titles = [
        "from opening to the first batch",
        "the same, resuming at 90%",
        "the same, resuming with two workers in place of one",
        "a worker's memory at its peak, with a buffer of 268 MB",
    ]
    yield "| 10M entries of 100 bytes | disk | S3 |"
    yield "| --- | ---: | ---: |"
    for line in zip(titles, column(str(archive)), column(data.uploaded(archive)), strict=True):
        yield f"| {' | '.join(line)} |"

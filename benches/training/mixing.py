"""How near a stream's order comes to a true shuffle, with a buffer of a tenth of the data."""

import itertools
import random
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

import hpf

from . import data, peers

# `data` has put the examples on the path.
import train_fashion  # isort: skip

SEEDS = range(5)


def streamed(archive: Path, seed: int) -> Iterator[list[str]]:
    """The names in each batch, epoch after epoch."""
    tenth = hpf.info(archive).content_bytes // 10
    stream: Any = hpf.Stream(archive, peers.BATCH, seed=seed, buffer_size=tenth)
    return ([name for name, _ in batch] for _ in itertools.count() for batch in stream)


def truly_shuffled(archive: Path, seed: int) -> Iterator[list[str]]:
    names, rng = hpf.Dataset(archive).names(), random.Random(seed)
    while True:
        rng.shuffle(names)
        yield from (names[at : at + peers.BATCH] for at in range(0, len(names), peers.BATCH))


def classes(batches: Iterable[Sequence[str]]) -> float:
    return statistics.mean(len({name.partition("/")[0] for name in batch}) for batch in batches)


def decoded(files: Iterable[tuple[str, bytes]]) -> tuple[Any, ...]:
    items = [train_fashion.decode(f"split/{name}", content) for name, content in files]
    return tuple(torch.utils.data.default_collate(items))


def accuracies(archive: Path, test_folder: Path) -> list[float]:
    """Of the tutorial's model, in each order. The pictures are decoded once, beforehand."""
    torch.set_num_threads(1)
    dataset, means = hpf.Dataset(archive), []
    positions = {name: position for position, name in enumerate(dataset.names())}
    pictures, labels = decoded(dataset)
    test = decoded((f"{it.parent.name}/", it.read_bytes()) for it in test_folder.glob("*/*"))
    steps = train_fashion.EPOCHS * len(hpf.Stream(archive, peers.BATCH))
    for order in (streamed, truly_shuffled):
        right = 0
        for seed in SEEDS:
            torch.manual_seed(seed)
            trainer = train_fashion.Trainer(steps)
            for names in itertools.islice(order(archive, seed), steps):
                batch = torch.tensor([positions[name] for name in names])
                trainer.learn(pictures[batch], labels[batch])
            right += trainer.count_right(*test)
        means.append(100 * right / len(SEEDS) / len(test[1]))
    return means


def table(scratch: Path) -> Iterator[str]:
    yield "| | stream | true shuffle |"
    yield "| --- | ---: | ---: |"
    archives = []
    for title, folder in data.folders(scratch).items():
        archives.append(data.made(scratch / f"{folder.name}-hpf", peers.store_hpf, folder))
        count = 3 * len(hpf.Stream(archives[-1], peers.BATCH))
        orders = (order(archives[-1], 0) for order in (streamed, truly_shuffled))
        ours, best = (classes(itertools.islice(order, count)) for order in orders)
        yield f"| classes in a batch, {title} | {ours:.1f} | {best:.1f} |"
    ours, best = data.in_child(accuracies, archives[0], data.fashion(scratch) / "test")
    yield f"| accuracy of the tutorial's model, mean of {len(SEEDS)} | {ours:.2f}% | {best:.2f}% |"

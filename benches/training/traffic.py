"""What the ranks of one job ask of the server."""

import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch.distributed

import hpf.torch

from . import data, peers
from .server import Proxy

RANKS, WORKERS = 8, 2


def one_rank(location: str, rank: int, epoch: int, meeting: str | None, cache: str) -> int:
    os.environ.update(HPF_CACHE=cache, GLOO_SOCKET_IFNAME="lo")
    if meeting:
        torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=RANKS)
    stream = hpf.Stream[None](location, peers.BATCH, rank=rank, world_size=RANKS)
    stream.set_epoch(epoch)
    count = sum(hpf.torch.DataLoader(stream, num_workers=WORKERS, collate_fn=len))
    if meeting:
        torch.distributed.barrier()
    return int(count)


def job(proxy: Proxy, location: str, epoch: int, meets: bool, cache: str) -> tuple[int, int]:
    """The bytes of all replies in one epoch, with their headers, and the requests for data."""
    entries = hpf.info(location).entries
    proxy.bytes.value = proxy.data_requests.value = 0
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(RANKS, context) as pool:
        meeting = f"file://{folder}/meeting" if meets else None
        ranks = [pool.submit(one_rank, location, n, epoch, meeting, cache) for n in range(RANKS)]
        if sum(rank.result() for rank in ranks) != entries:
            raise AssertionError("the ranks did not get each sample once")
    return proxy.bytes.value, proxy.data_requests.value


def column(proxy: Proxy, archive: Path) -> Iterator[str]:
    location, stored = data.uploaded(archive), hpf.info(archive).stored_bytes
    for meets in [True, False]:
        yield f"{job(proxy, location, 0, meets, '')[0] / stored:.3f}"
    for size in [2 * stored, stored // 2]:
        os.environ["HPF_CACHE_SIZE"] = str(size)
        with tempfile.TemporaryDirectory() as cache:
            first, second = (job(proxy, location, epoch, True, cache) for epoch in range(2))
        if size > stored:
            yield from [f"{first[0] / stored:.3f}", str(second[1])]
        else:
            yield f"{second[0] / stored:.3f}"


def table(scratch: Path, proxy: Proxy) -> Iterator[str]:
    columns = {
        title: [*column(proxy, data.made(scratch / f"{folder.name}-hpf", peers.store_hpf, folder))]
        for title, folder in data.folders(scratch).items()
    }
    titles = [
        "bytes read / stored, under `torch.distributed`",
        "without `torch.distributed`, so each rank reads the catalog",
        "with `torch.distributed` and an empty disk cache",
        "requests for data in the second epoch, with that cache",
        "bytes read / stored in the second epoch, with a cache of half the size",
    ]
    yield f"| {RANKS} ranks with {WORKERS} workers each | {' | '.join(columns)} |"
    yield "| --- |" + " ---: |" * len(columns)
    for line in zip(titles, *columns.values(), strict=True):
        yield f"| {' | '.join(line)} |"

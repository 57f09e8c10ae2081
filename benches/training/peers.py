"""Each loader: how it stores a folder of labelled files, and how it reads them back shuffled.

A batch is the files' bytes and their labels. No loader decodes a picture.
"""

import os
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import lance
import lance.sampler
import lance.torch.data
import litdata
import pyarrow
import streaming
import torch
import webdataset

import hpf.torch

from .server import BUCKET

BATCH = 256

# WebDataset shuffles by shards, and shares those among its workers, so it needs several.
MIN_SHARDS = 16

Batches = Iterable[tuple[Any, Any]]


def shuffled(folder: Path) -> list[Path]:
    files = sorted(folder.glob("*/*"))
    random.Random(1).shuffle(files)
    return files


def row(file: Path) -> dict[str, Any]:
    return {"data": file.read_bytes(), "label": int(file.parent.name)}


def pairs(batches: Iterable[Any]) -> Batches:
    return ((batch["data"], batch["label"]) for batch in batches)


def store_hpf(folder: Path, out: Path) -> None:
    hpf.pack(out, folder)


def labelled(name: str, data: bytes) -> tuple[bytes, int]:
    return data, int(name.partition("/")[0])


def read_hpf(location: str, workers: int, cache: Path) -> Batches:
    stream = hpf.Stream(location, BATCH, transform=labelled)
    return hpf.torch.DataLoader(stream, num_workers=workers)


def store_litdata(folder: Path, out: Path) -> None:
    litdata.optimize(
        row, shuffled(folder), output_dir=str(out), chunk_bytes="64MB", num_workers=1,
        start_method="fork", reorder_files=False,
    )  # fmt: skip


def read_litdata(location: str, workers: int, cache: Path) -> Batches:
    remote: dict[str, Any] = {}
    if location.startswith("s3:"):
        names = ["aws_access_key_id", "aws_secret_access_key"]
        options = {name: os.environ[name.upper()] for name in names}
        options["endpoint_url"] = os.environ["AWS_ENDPOINT_URL"]
        # Its fastest downloader has no setting for a server without TLS.
        litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
        remote = {"storage_options": options, "cache_dir": str(cache)}
    dataset = litdata.StreamingDataset(location, shuffle=True, **remote)
    return pairs(litdata.StreamingDataLoader(dataset, batch_size=BATCH, num_workers=workers))


def store_webdataset(folder: Path, out: Path) -> None:
    out.mkdir()
    files = shuffled(folder)
    count = -(-len(files) // MIN_SHARDS)
    with webdataset.ShardWriter(f"{out}/%04d.tar", maxcount=count, verbose=0) as shards:
        for file in files:
            shards.write(
                {"__key__": file.stem, "bin": file.read_bytes(), "cls": row(file)["label"]}
            )


def read_webdataset(location: str, workers: int, cache: Path) -> Batches:
    shards = [f"{location}/{number:04}.tar" for number in range(MIN_SHARDS)]
    if location.startswith("s3:"):
        # It fetches these with curl, which starts far sooner than the `aws` command.
        client, root = boto3.client("s3"), f"s3://{BUCKET}/"
        keys = [{"Bucket": BUCKET, "Key": shard.removeprefix(root)} for shard in shards]
        shards = [client.generate_presigned_url("get_object", key) for key in keys]
    dataset = webdataset.WebDataset(shards, shardshuffle=100).shuffle(1000).to_tuple("bin", "cls")
    dataset = dataset.map_tuple(None, int).batched(BATCH)
    batches: Batches = webdataset.WebLoader(dataset, batch_size=None, num_workers=workers)
    return batches


def store_mosaic(folder: Path, out: Path) -> None:
    with streaming.MDSWriter(out=str(out), columns={"data": "bytes", "label": "int"}) as writer:
        for file in shuffled(folder):
            writer.write(row(file))


def read_mosaic(location: str, workers: int, cache: Path) -> Batches:
    streaming.base.util.clean_stale_shared_memory()
    is_remote = location.startswith("s3:")
    places = {"remote": location, "local": str(cache)} if is_remote else {"local": location}
    dataset = streaming.StreamingDataset(**places, shuffle=True, batch_size=BATCH)
    return pairs(torch.utils.data.DataLoader(dataset, batch_size=BATCH, num_workers=workers))


def store_lance(folder: Path, out: Path) -> None:
    lance.write_dataset(pyarrow.Table.from_pylist([*map(row, shuffled(folder))]), out)


def from_arrow(batch: Any, **options: Any) -> tuple[list[bytes], Any]:
    return batch["data"].to_pylist(), torch.tensor(batch["label"].to_numpy())


def read_lance_batches(location: str, workers: int, cache: Path) -> Batches:
    """Its fastest way, which reorders the batches but keeps the same samples together."""
    sampler = lance.sampler.ShardedBatchSampler(rank=0, world_size=1, randomize=True)
    batches: Batches = lance.torch.data.LanceDataset(
        location, BATCH, sampler=sampler, to_tensor_fn=from_arrow
    )
    return batches


def read_lance_rows(location: str, workers: int, cache: Path) -> Batches:
    dataset = lance.torch.data.SafeLanceDataset(location)
    return pairs(lance.torch.data.get_safe_loader(dataset, BATCH, workers, shuffle=True))


@dataclass(frozen=True)
class Loader:
    title: str
    store: Callable[[Path, Path], None]
    read: Callable[[str, int, Path], Batches]
    workers: tuple[int, ...] = (0, 2)
    mixes: bool = True
    """Whether each epoch has other samples together in a batch."""

    @property
    def format(self) -> str:
        return self.store.__name__.removeprefix("store_")


def loaders() -> Iterator[Loader]:
    yield Loader("hpf", store_hpf, read_hpf)
    yield Loader("LitData", store_litdata, read_litdata)
    yield Loader("WebDataset", store_webdataset, read_webdataset)
    yield Loader("MosaicML Streaming", store_mosaic, read_mosaic)
    # This one has threads of its own, and does not share its batches among workers.
    yield Loader("Lance, by batches", store_lance, read_lance_batches, workers=(0,), mixes=False)
    yield Loader("Lance, by rows", store_lance, read_lance_rows)

"""The data sets, sorted by class, and their copies on the server. All are made only once."""

import functools
import multiprocessing
import random
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import boto3

from .server import BUCKET, PORT

sys.path.append(str(Path(__file__).parents[2] / "hpf-py/examples"))

import fashion_pngs

FASHION = Path("/usr/share/datasets/fashion-mnist")
LARGE_FILES, LARGE_CLASSES = 12_800, 100

_Result = TypeVar("_Result")


def in_child(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Runs it in a new process, which has all imported and nothing cached."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def made(path: Path, make: Callable[..., object], *arguments: Any) -> Path:
    if not path.exists():
        draft = path.with_name(f"{path.name}-draft")
        shutil.rmtree(draft, ignore_errors=True)
        in_child(make, *arguments, draft)
        draft.rename(path)
    return path


def fashion(scratch: Path) -> Path:
    return made(scratch / "fashion", fashion_pngs.unpack, FASHION)


def write_large(folder: Path) -> None:
    """Random bytes, which compress as little as photographs do."""
    rng = random.Random(1)
    for number in range(LARGE_FILES):
        path = folder / f"{number * LARGE_CLASSES // LARGE_FILES:03}/{number:05}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(rng.randbytes(rng.randrange(60_000, 160_000)))


def folders(scratch: Path) -> dict[str, Path]:
    large = made(scratch / "large", write_large)
    return {"Fashion-MNIST": fashion(scratch) / "train", "110 KB files": large}


@functools.cache
def uploaded(folder: Path) -> str:
    in_child(_upload, folder)
    return f"s3://{BUCKET}/training/{folder.name}"


def _upload(folder: Path) -> None:
    client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{PORT}")
    listing = client.list_objects_v2(Bucket=BUCKET, Prefix=f"training/{folder.name}/")
    there = {each["Key"] for each in listing.get("Contents", [])}
    for file in folder.rglob("*"):
        key = f"training/{folder.name}/{file.relative_to(folder)}"
        if file.is_file() and key not in there:
            client.upload_file(str(file), BUCKET, key)

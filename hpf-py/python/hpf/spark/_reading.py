"""Reads ranges of names as Arrow batches.

Spark tells a data source in Python nothing of the columns that a query needs. It can tell it of
filters, but then keeps that plan for later queries on the DataFrame, which would silently lose
rows. So `Scan` takes no filters, and `read` leaves both matters to the optimizer.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pyarrow
from pyspark.sql import DataFrame, SparkSession, types
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.pandas.functions import arrow_udf

from hpf import _native
from hpf._arguments import At, Path, Size, StorageOptions, absolute, at_text, locate
from hpf._reader import Reader

SCHEMA = types.StructType(
    [
        types.StructField("path", types.StringType()),
        types.StructField("modificationTime", types.TimestampType()),
        types.StructField("length", types.LongType()),
        types.StructField("content", types.BinaryType()),
    ]
)

_PARTITION_SIZE = "64MiB"
_BATCH_BYTES = 16 << 20
_BATCH_ROWS = 1 << 17
_MAX_FILE_BYTES = 2**31 - 2**20


@dataclass
class _Range(InputPartition):
    start: bytes
    end: bytes | None


class Scan(DataSourceReader):
    """Some columns of the files of one generation. Every task reads that very generation."""

    def __init__(
        self,
        location: Path,
        schema: types.StructType,
        storage_options: StorageOptions,
        prefix: Path = "",
        glob: str | None = None,
        at: At = None,
        partition_size: Size = _PARTITION_SIZE,
    ) -> None:
        known = {(field.name, field.dataType) for field in SCHEMA}
        if not all((field.name, field.dataType) in known for field in schema):
            raise ValueError(f"a schema can have only columns of {SCHEMA.simpleString()}")
        self._columns = schema.names
        # A pickled `Reader` would come without the keys.
        self._location, self._options = absolute(location), dict(storage_options or {})
        self._selection, self._partition_size = (prefix, glob, False), partition_size
        self._ticket, _ = Reader(location, at_text(at), storage_options=storage_options)._ticket()

    def open(self) -> _native.Reader:
        reader = _native.Reader()
        reader._resume((locate(self._location, self._options), self._ticket, False))
        return reader

    def partitions(self) -> list[_Range]:
        starts = _native.split(self.open(), self._selection, self._partition_size)
        prefix, glob, _ = self._selection
        if not starts and (prefix or glob):
            raise ValueError(f"no file in {self._location!r} matches {prefix=} and {glob=}")
        return [_Range(start, end) for start, end in zip_longest(starts or [b""], starts[1:])]

    def read(self, partition: InputPartition) -> Iterator[Any]:
        assert isinstance(partition, _Range)
        reader = self.open()
        for names, times, sizes in _joined(self._pages(reader, partition)):
            columns = {
                # Without a check, so that a name which is not UTF-8 keeps its bytes.
                "path": pyarrow.array(names, pyarrow.binary()).view(pyarrow.string()),
                "modificationTime": pyarrow.array(times, pyarrow.timestamp("us", "UTC")),
                "length": pyarrow.array(sizes, pyarrow.int64()),
            }
            batch, done = pyarrow.record_batch(columns), 0
            if "content" not in self._columns:
                yield batch.select(self._columns)
                continue
            for contents in _contents(reader, names, sizes):
                rows = batch.slice(done, len(contents))
                yield rows.append_column("content", contents).select(self._columns)
                done += len(contents)

    def _pages(self, reader: _native.Reader, partition: _Range) -> Iterator[Sequence[list[Any]]]:
        start = partition.start
        while (page := _native.list_range(reader, self._selection, start, partition.end))[0]:
            start = page[0][-1] + b"\0"
            yield page


def _joined(pages: Iterable[Sequence[list[Any]]]) -> Iterator[Sequence[list[Any]]]:
    """Joins pages of columns, since files that are fetched together share requests."""
    pending: Sequence[list[Any]] = []
    for page in pages:
        pending = pending or [[] for _ in page]
        for column, more in zip(pending, page, strict=True):
            column.extend(more)
        if len(pending[0]) >= _BATCH_ROWS:
            yield pending
            pending = []
    if pending:
        yield pending


def _contents(reader: _native.Reader, names: list[bytes], sizes: Sequence[int]) -> Iterator[Any]:
    """The bytes of the files in turn, as arrays of bounded size."""
    run: list[bytes] = []
    total = 0
    for name, size in zip(names, sizes, strict=True):
        if size > _MAX_FILE_BYTES:
            raise ValueError(f"{name!r} has {size} bytes, too many for Spark; filter it out")
        if run and total + size > _BATCH_BYTES:
            yield pyarrow.array(_native.contents_of(reader, run), pyarrow.binary())
            run, total = [], 0
        run.append(name)
        total += size
    yield pyarrow.array(_native.contents_of(reader, run), pyarrow.binary())


def read(
    spark: SparkSession,
    location: Path,
    *,
    prefix: Path = "",
    glob: str | None = None,
    at: At = None,
    partition_size: Size = _PARTITION_SIZE,
    storage_options: StorageOptions = None,
) -> DataFrame:
    """The files under `prefix` that match `glob`, with content that is read only where needed.

    A query that leaves `content` out reads none, and one that filters by the other columns reads
    only that of the rows which pass.
    """
    listed = types.StructType(SCHEMA.fields[:-1])
    scan = Scan(location, listed, storage_options, prefix, glob, at, partition_size)
    ranges = scan.partitions()

    def list_files(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield from scan.read(ranges[number])

    def content(
        batches: Iterator[tuple[pyarrow.Array, pyarrow.Array]],
    ) -> Iterator[pyarrow.Array]:
        reader = scan.open()
        pages = (
            (paths.cast(pyarrow.binary()).to_pylist(), sizes.to_pylist())
            for paths, sizes in batches
        )
        for names, sizes in _joined(pages):
            yield from _contents(reader, names, sizes)

    files = spark.range(len(ranges), numPartitions=len(ranges)).mapInArrow(list_files, listed)
    fetch = arrow_udf(content, types.BinaryType())  # type: ignore[call-overload]
    return files.withColumn("content", fetch("path", "length"))

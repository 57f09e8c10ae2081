"""Each task stages its rows, and the driver commits those of the tasks that Spark accepts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow
from pyspark.sql import types
from pyspark.sql.datasource import DataSourceArrowWriter, WriterCommitMessage

from hpf._errors import OutcomeUnknownError
from hpf._staging import Staged, commit, discard
from hpf._writer import Writer

_COLUMNS: dict[str, tuple[type[types.DataType], ...]] = {
    "path": (types.StringType,),
    "content": (types.BinaryType, types.StringType),
    "modificationTime": (types.TimestampType,),
    "length": (types.IntegralType,),
}


@dataclass
class _Message(WriterCommitMessage):
    staged: Staged


class Save(DataSourceArrowWriter):
    def __init__(
        self,
        location: str,
        schema: types.StructType,
        storage_options: dict[str, str],
        prefix: str,
        overwrite: bool,
        message: str,
        settings: dict[str, Any],
    ) -> None:
        fits = all(isinstance(it.dataType, _COLUMNS.get(it.name, ())) for it in schema)
        if not fits or not {"path", "content"} <= {*schema.names}:
            raise ValueError(
                f"cannot store {schema.simpleString()}: select `path` (string) and `content` "
                "(binary or string), and at most `modificationTime` and `length` beside them"
            )
        self._location, self._prefix, self._overwrite = location, prefix, overwrite
        self._storage_options, self._message, self._settings = storage_options, message, settings
        # So that a bad location or option fails before any task has run.
        self._open().discard()

    def _open(self) -> Writer:
        options, settings = self._storage_options, self._settings
        return Writer(self._location, message=self._message, storage_options=options, **settings)

    def write(self, iterator: Iterator[Any]) -> _Message:
        folder = f"{self._prefix}/".encode() if self._prefix else b""
        with self._open() as writer:
            for batch in iterator:
                if batch["path"].null_count or batch["content"].null_count:
                    raise ValueError("a row's `path` or `content` is null; filter or fill those")
                names, contents = (
                    batch[column].cast(pyarrow.large_binary()).to_pylist()
                    for column in ("path", "content")
                )
                if folder and not all(name.strip(b"/.") for name in names):
                    raise ValueError("a row's `path` is empty")
                times = [None] * len(names)
                if "modificationTime" in batch.schema.names:
                    times = batch["modificationTime"].cast(pyarrow.int64()).to_pylist()
                names = [folder + name for name in names]
                writer._writer.put_many([*zip(names, contents, times, strict=True)])
            return _Message(writer.stage())

    def commit(self, messages: list[WriterCommitMessage | None]) -> None:
        try:
            commit(
                self._location,
                _staged(messages),
                message=self._message,
                overwrite=self._prefix if self._overwrite else None,
                unique_names=True,
                storage_options=self._storage_options,
                **self._settings,
            )
        except OutcomeUnknownError:
            raise
        except (OSError, ValueError):
            self._discard(messages)
            raise

    def abort(self, messages: list[WriterCommitMessage | None]) -> None:
        # With every task done, it was the commit that failed, and that may yet take effect.
        if None in messages:
            self._discard(messages)

    def _discard(self, messages: list[WriterCommitMessage | None]) -> None:
        discard(self._location, _staged(messages), storage_options=self._storage_options)


def _staged(messages: list[WriterCommitMessage | None]) -> list[Staged]:
    return [message.staged for message in messages if isinstance(message, _Message)]

"""Gives a `Stream` to PyTorch: in worker processes, collated into tensors."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch.utils.data

from hpf import Stream, _native
from hpf._stream import Loop

__all__ = ["DataLoader"]

# The stream decides these.
_TAKEN = {"batch_size", "shuffle", "drop_last", "sampler", "batch_sampler", "in_order"}

_passes = itertools.count()


class DataLoader:
    """Loops over `stream`, running its `transform` and `collate_fn` in `num_workers` processes.

    It takes the other options of PyTorch's loader, such as `pin_memory` and `persistent_workers`.
    It is no subclass of that, so that no framework shares the samples among the ranks once more.
    """

    def __init__(
        self,
        stream: Stream[Any],
        *,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(stream, Stream):
            raise TypeError("this loader takes an hpf.Stream; a Dataset goes to PyTorch's own")
        if taken := _TAKEN & options.keys():
            raise TypeError(f"the stream makes the batches, so its loader takes no {min(taken)}")
        self.dataset, self.num_workers = stream, num_workers
        self._tasks, self._worker = _Tasks(), _Worker(stream, collate_fn)
        self._options = options | {"num_workers": num_workers}
        self._make_loader()

    @property
    def epoch(self) -> int:
        """See `Stream.epoch`."""
        return self.dataset.epoch

    def set_epoch(self, epoch: int) -> None:
        """See `Stream.set_epoch`."""
        self.dataset.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """See `Stream.state_dict`. Batches that workers have made ahead do not count."""
        return self.dataset.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """See `Stream.load_state_dict`."""
        self.dataset.load_state_dict(state)

    def __len__(self) -> int:
        return len(self.dataset)

    def __iter__(self) -> Iterator[Any]:
        current = self.dataset._begin(max(self.num_workers, 1))
        # This also reads the catalog, once for all workers.
        left = self.dataset._native.batches_left(current.start, current.ranks)
        if self._native is not self.dataset._native:
            self._make_loader()  # Persistent workers would stay on another generation.
        self._tasks.start(_Task(next(_passes), current.start, current.ranks, 0), left)
        if self._options == {"num_workers": 0}:
            # PyTorch would add nothing but its time, which for small files is a good part of all.
            collate = self._worker.collate
            batches = self._native.batches(current.start, current.ranks, self.dataset._transform)
            return Loop(current, (collate(batch) for batch in batches))
        return Loop(current, self._guard(iter(self._loader), self._tasks.first))

    def _make_loader(self) -> None:
        self._native = self.dataset._native
        self._loader = torch.utils.data.DataLoader(
            self._worker, batch_size=None, sampler=self._tasks, collate_fn=_same, **self._options
        )

    def _guard(self, batches: Iterator[Any], first: "_Task") -> Iterator[Any]:
        for batch in batches:
            yield batch
            # Persistent workers have one iterator, which the later loop has reset.
            if self._tasks.first is not first and self._options.get("persistent_workers"):
                raise RuntimeError("another loop over this loader has begun")


class _Task(NamedTuple):
    """Asks for one batch. PyTorch hands these to its workers in turn, as the stream expects."""

    pass_id: int
    start: str
    ranks: tuple[int, int, int]
    batch: int


class _Tasks:
    def start(self, first: _Task, count: int) -> None:
        self.first, self._count = first, count

    def __iter__(self) -> Iterator[_Task]:
        first = self.first
        return (first._replace(batch=batch) for batch in range(self._count))


class _Worker:
    """Makes the batches that it is asked for. While they come in turn, it reads on."""

    def __init__(self, stream: Stream[Any], collate: Callable[[list[Any]], Any] | None) -> None:
        self._stream, self._collate = stream, collate
        self._expected: _Task | None = None
        self._batches: _native.Batches | None = None

    def __getitem__(self, task: _Task) -> Any:
        native, transform = self._stream._native, self._stream._transform
        if self._batches is None or task != self._expected:
            self._batches = None  # which frees its buffer
            state = native.advance(task.start, task.ranks, task.batch)
            self._batches = native.batches(state, task.ranks, transform)
        self._expected = None
        batch = next(self._batches)
        self._expected = task._replace(batch=task.batch + task.ranks[2])
        return self.collate(batch)

    def collate(self, batch: list[Any]) -> Any:
        if batch or self._collate:
            return (self._collate or torch.utils.data.default_collate)(batch)
        return _empty_batch(self._stream._native.example(self._stream._transform)[0])


def _same(batch: Any) -> Any:
    return batch


def _empty_batch(item: Any) -> Any:
    """What collating no items like this one would give, for a rank that has none left."""
    if isinstance(item, Mapping):
        return {key: _empty_batch(value) for key, value in item.items()}
    if isinstance(item, tuple | list):
        return getattr(item, "_make", list)(map(_empty_batch, item))
    return torch.utils.data.default_collate([item])[:0]

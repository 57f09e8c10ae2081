"""Shuffled batches for a training job."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar

from hpf import _native, _ranks
from hpf._arguments import At, Path, Size, StorageOptions, at_text, locate
from hpf._history import log
from hpf._jobs import warn

Item = TypeVar("Item")
_Batch = TypeVar("_Batch")

# Other loaders count their buffers in samples, of which few would take this many.
_LIKE_A_COUNT = 100_000

_USE_OUR_LOADER = "use hpf.torch.DataLoader(stream, num_workers=...), which shares out each epoch"


@dataclass
class Pass:
    """One loop over a stream."""

    start: str
    ranks: tuple[int, int, int]
    """The rank, the world size and the workers."""
    meeting: _ranks.Meeting
    number: int
    consumed: int = 0
    is_over: bool = False

    @property
    def name(self) -> str:
        return f"{self.number}-{json.loads(self.start)['epoch']}"

    def check_in_step(self) -> None:
        if self.ranks[1] > 1:
            self.meeting.check_in_step(self.name, self.consumed)


class Loop(Iterator[_Batch]):
    """Counts the batches of a pass. Unlike a generator, it never passes an error off as the end."""

    def __init__(self, current: Pass, batches: Iterator[_Batch]) -> None:
        self._pass, self._batches, self._has_failed = current, batches, False

    def __next__(self) -> _Batch:
        if self._has_failed:
            raise RuntimeError("this loop has ended at an error; resume from `state_dict()`")
        self._has_failed = True
        try:
            batch = next(self._batches)
        except StopIteration:
            self._pass.check_in_step()
            self._pass.is_over, self._has_failed = True, False
            raise
        self._pass.consumed += 1
        # At the powers of two, which is soon enough and costs next to nothing.
        if self._pass.consumed > 1 and self._pass.consumed.bit_count() == 1:
            self._pass.check_in_step()
        self._has_failed = False
        return batch


class Stream(Generic[Item]):
    """Lists of `batch_size` items, each as a `Dataset` gives it, in a new order for each loop.

    An epoch gives each item once over all ranks, and each rank as many batches. `rank` and
    `world_size` default to those of `torch.distributed`. Each worker reads ahead and shuffles
    within `buffer_size`. All ranks need the same arguments, `seed` too.
    """

    def __init__(
        self,
        location: Path,
        batch_size: int = 1,
        *,
        prefix: Path = "",
        glob: str | None = None,
        at: At = None,
        samples: bool = False,
        transform: Callable[[str, Any], Item] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        buffer_size: Size = "256MiB",
        rank: int | None = None,
        world_size: int | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        self._location, self._at = locate(location, storage_options), at_text(at)
        self._transform, self._given_ranks = transform, (rank, world_size)
        self._options = (batch_size, seed, shuffle, drop_last, buffer_size)
        selection = (prefix, glob, samples)
        self._native = _native.Stream(self._location, self._at, selection, *self._options)
        if rank is not None and world_size is not None:
            _ranks.find(rank, world_size)
        if shuffle and isinstance(buffer_size, int) and buffer_size <= _LIKE_A_COUNT:
            warn([f"buffer_size is in bytes, not samples, so {buffer_size} will hardly shuffle"])
        # Each machine may have its own copy, in another folder.
        name = os.path.basename(self._location.url.rstrip("/"))
        self._meeting = _ranks.Meeting(
            (name, self._at, selection, world_size), (shuffle, buffer_size)
        )
        self._passes = 0
        self._has_met = self._is_restored = False
        self._next = self._native.start(0, None)
        self._pass: Pass | None = None

    @property
    def batch_size(self) -> int:
        """The items in a batch. Only the last two of an epoch can have fewer."""
        return self._options[0]

    @property
    def generation(self) -> int:
        """The number of the generation being read."""
        self._meet()
        return self._native.generation()

    @property
    def epoch(self) -> int:
        """The number of the epoch that is unfinished, or else of the next. The first is 0."""
        return int(json.loads(self._state())["epoch"])

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next loop. A state that was just loaded keeps its place."""
        if self._pass is not None or epoch != self.epoch:
            self._next, self._pass = self._native.start(epoch, self._state()), None

    def state_dict(self) -> dict[str, Any]:
        """The epoch and the batches that the loop has had: a little JSON, equal on all ranks."""
        self._meet()
        return dict(json.loads(self._state()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next loop go on from `state`, on its generation, with any ranks and workers."""
        text = json.dumps(dict(state))
        restored = self._native.restore(text)
        if self._at is not None and restored.generation() != self._native.generation():
            raise ValueError(f"this state is for generation {state['generation']}, not for `at`")
        self._native, self._next, self._pass, self._is_restored = restored, text, None, True

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        ranks = self._meet()
        return self._native.batch_count((*ranks, 1))

    def __iter__(self) -> Iterator[list[Item]]:
        data = sys.modules.get("torch.utils.data")
        if data and data.get_worker_info():
            raise RuntimeError(f"each worker would repeat the whole stream; {_USE_OUR_LOADER}")
        current = self._begin(workers=1)
        return Loop(current, self._native.batches(current.start, current.ranks, self._transform))

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(f"a stream has no positions; loop over it, or {_USE_OUR_LOADER}")

    def _state(self) -> str:
        if self._pass is None:
            return self._next
        if self._pass.is_over:
            return self._after(self._pass)
        return self._native.advance(self._pass.start, self._pass.ranks, self._pass.consumed)

    def _after(self, done: Pass) -> str:
        return self._native.start(json.loads(done.start)["epoch"] + 1, done.start)

    def _begin(self, workers: int) -> Pass:
        rank, world_size = self._meet()
        start = self._next if self._pass is None else self._after(self._pass)
        ranks = (rank, world_size, workers)
        if world_size > 1:
            # The state after a first batch has all that the order depends on.
            self._meeting.check_equal(self._native.advance(start, ranks, 1))
            if self._pass is not None and not self._pass.is_over:
                self._meeting.leave(self._pass.name, self._pass.consumed)
        self._passes += 1
        self._pass = Pass(start, ranks, self._meeting, self._passes)
        return self._pass

    def _meet(self) -> tuple[int, int]:
        """The rank and the world size, once this is on the same generation as the other ranks."""
        rank, world_size = _ranks.find(*self._given_ranks)
        if world_size > 1 and not self._has_met:
            if ticket := self._meeting.share(self._planned):
                self._adopt(ticket)
            elif self._at is None and not self._is_restored:
                lines = log(self._location.url, storage_options=dict(self._location.options))
                self._meeting.check_settled(lines, self._native.generation())
            self._has_met = True
        return rank, world_size

    def _planned(self) -> bytes:
        self._native.sample_count()
        return self._native.ticket()

    def _adopt(self, ticket: bytes) -> None:
        epoch, state = self.epoch, self._state()
        self._native = self._native.adopt(ticket)
        if self._is_restored:
            self._native = self._native.restore(state)
        else:
            self._next, self._pass = self._native.start(epoch, None), None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": self._native.ticket()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = _native.Stream.resume(self._location, state["_native"])

    def __repr__(self) -> str:
        return f"<hpf.Stream of {self._location.url!r}>"

"""Finds a process's place in a distributed job, and has the ranks agree on what they read."""

import collections
import hashlib
import os
import sys
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from hpf._errors import Error
from hpf._history import Generation

# The ranks of a job start within this of each other, or else PyTorch gives up on them.
_START_UP = timedelta(minutes=10)

# PyTorch's store takes at most 8 MiB at once.
_PIECE = 4 << 20

_made: collections.Counter[str] = collections.Counter()


def find(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Fills in what is not given from `torch.distributed`, or else from its variables."""
    if world_size == 1 and rank is None:
        return 0, 1
    if group := _distributed():
        rank = group.get_rank() if rank is None else rank
        world_size = group.get_world_size() if world_size is None else world_size
    rank = _variable("RANK") if rank is None else rank
    world_size = _variable("WORLD_SIZE") if world_size is None else world_size
    if not rank and world_size in (None, 1):
        return 0, 1
    if rank is None or world_size is None:
        raise ValueError("give both rank and world_size, or set both RANK and WORLD_SIZE")
    if not 0 <= rank < world_size:
        raise ValueError(f"there is no rank {rank} in a world of {world_size}")
    return rank, world_size


def _distributed() -> Any:
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"{name} must be a number, not {text!r}")
    return int(text) if text else None


class Meeting:
    """One stream's corner of the job's key-value store. Unlike a collective, it waits for no rank.

    Each rank's first stream of a description meets the others' first, and so on.
    """

    def __init__(self, description: object) -> None:
        text = f"{description!r} {os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
        _made[text] += 1
        self._key = f"hpf/{hashlib.sha256(text.encode()).hexdigest()}/{_made[text]}"
        self.opened = datetime.now(UTC)

    def share(self, make: Callable[[], bytes]) -> bytes | None:
        """What `make` gave on the first rank to come; `None` if the job has no store."""
        if (store := _store()) is None:
            return None
        own = uuid.uuid4().hex.encode()
        if store.compare_set(f"{self._key}/first", b"", own) != own:
            if count := int(store.get(f"{self._key}/pieces")):
                return b"".join(store.get(f"{self._key}/{piece}") for piece in range(count))
            raise Error("another rank could not open this stream; its error says why")
        count = 0
        try:
            value = make()
            starts = range(0, len(value), _PIECE)
            for piece, start in enumerate(starts):
                store.set(f"{self._key}/{piece}", value[start : start + _PIECE])
            count = len(starts)
        finally:
            store.set(f"{self._key}/pieces", str(count))
        return value

    def check_equal(self, settings: str) -> None:
        """Raises unless any rank that came earlier had the same `settings`."""
        if (store := _store()) is None:
            return
        first = store.compare_set(f"{self._key}/settings", "", settings).decode()
        if first != settings:
            raise ValueError(
                "the ranks would repeat some samples and miss others: all need the same seed, "
                f"epoch, state, batch size, buffer and workers, but one has {first} and this one "
                f"has {settings}"
            )

    def check_settled(self, log: list[Generation], generation: int) -> None:
        """Without a store: raises if another rank may have opened an earlier generation."""
        for line in log:
            is_change = line.operation != "tag" and line.entries > line.added or line.removed
            if is_change and line.generation <= generation and self.opened - line.time < _START_UP:
                raise Error(
                    "the archive changed in the last ten minutes, so other ranks may have opened "
                    f"an earlier generation; pass the same `at` on all, such as at={generation}, "
                    "or initialize torch.distributed, through which they agree"
                )


def _store() -> Any:
    # That of `torchrun` is there before any process group is.
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        from torch.distributed import TCPStore

        address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        return TCPStore(address, port, is_master=False, timeout=_START_UP)
    group = _distributed()
    return group and group.distributed_c10d._get_default_store()

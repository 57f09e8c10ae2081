"""Finds a process's place in a distributed job, and has the ranks agree on what they read."""

import collections
import hashlib
import json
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

_OUT_OF_STEP = "the ranks would repeat some samples and miss others"

# PyTorch's store takes at most 8 MiB at once.
_PIECE = 4 << 20

# How many streams of each description this process has begun, and how many it has really read.
_begun: collections.Counter[str] = collections.Counter()
_read: collections.Counter[str] = collections.Counter()


def find(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Fills in what is not given from `torch.distributed`, or else from its variables."""
    if world_size is not None and world_size < 1:
        raise ValueError(f"world_size must be 1 or more, not {world_size}")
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

    Each rank's first stream of a description meets the others' first, and so on. One that a rank
    only looks into does not count.
    """

    def __init__(self, description: object, cut: object) -> None:
        """Streams can share a plan if they also agree on `cut`."""
        self._name, self._plan_name = _digest(description), _digest((description, cut))
        self._key = ""
        self._is_read = False
        self._opened = datetime.now(UTC)

    def share(self, make: Callable[[], bytes]) -> bytes | None:
        """What `make` gave on the first rank to come; `None` if the job has no store."""
        if (store := _store()) is None:
            return None
        key, own = f"{self._plan_name}/{_read[self._plan_name]}", uuid.uuid4().hex.encode()
        if store.compare_set(f"{key}/first", b"", own) != own:
            if count := int(store.get(f"{key}/pieces")):
                return b"".join(store.get(f"{key}/{piece}") for piece in range(count))
            raise Error("another rank could not open this stream; its error says why")
        count = 0
        try:
            value = make()
            starts = range(0, len(value), _PIECE)
            for piece, start in enumerate(starts):
                store.set(f"{key}/{piece}", value[start : start + _PIECE])
            count = len(starts)
        finally:
            store.set(f"{key}/pieces", str(count))
        return value

    def check_equal(self, state: str) -> None:
        """Before the first loop: raises unless the ranks that came earlier had the same state."""
        if self._key or (store := _store()) is None:
            return
        key = f"{self._name}/{_begun[self._name]}"
        _begun[self._name] += 1
        first, own = _fields(store.compare_set(f"{key}/state", "", state)), _fields(state)
        if differences := [
            f"{it}: {first[it]} and {own[it]}" for it in own if first[it] != own[it]
        ]:
            raise ValueError(f"{_OUT_OF_STEP}, since they differ in {'; '.join(differences)}")
        self._key = key

    def leave(self, loop: str, consumed: int) -> None:
        """Says that this rank has left a loop early, and so moves on to the next epoch."""
        if self._key and (store := _store()):
            store.set(f"{self._key}/left/{loop}", str(consumed))

    def check_in_step(self, loop: str, consumed: int) -> None:
        """Raises if another rank has left this loop sooner."""
        if not self._is_read:
            self._is_read = True
            _read[self._plan_name] += 1
        key = f"{self._key}/left/{loop}"
        if (
            self._key
            and (store := _store())
            and store.check([key])
            and int(store.get(key)) < consumed
        ):
            raise RuntimeError(
                f"{_OUT_OF_STEP}, since one has left this epoch early and begun the next; call "
                "`set_epoch` on all of them before each loop"
            )

    def check_settled(self, log: list[Generation], generation: int) -> None:
        """Without a store: raises if another rank may have opened an earlier generation."""
        for line in log:
            is_change = line.operation != "tag" and line.entries > line.added or line.removed
            if is_change and line.generation <= generation and self._opened - line.time < _START_UP:
                raise Error(
                    "the archive changed in the last ten minutes, so other ranks may have opened "
                    f"an earlier generation; pass the same `at` on all, such as at={generation}, "
                    "or initialize torch.distributed, through which they agree"
                )


def _digest(description: object) -> str:
    text = f"{description!r} {os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
    return f"hpf/{hashlib.sha256(text.encode()).hexdigest()}"


def _fields(text: str | bytes) -> dict[str, Any]:
    """Those of a state, with its last leg's among them."""
    state: dict[str, Any] = json.loads(text)
    last: dict[str, Any] = state["legs"].pop()
    return state | last


def _store() -> Any:
    # That of `torchrun` is there before any process group is.
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        from torch.distributed import TCPStore

        address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        return TCPStore(address, port, is_master=False, timeout=_START_UP)
    group = _distributed()
    return group and group.distributed_c10d._get_default_store()

"""An archive's files by position, for data loaders and for splitting work into ranges."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, SupportsIndex, TypeVar, overload

from hpf import _native
from hpf._arguments import At, Path, StorageOptions, at_text, locate

Item = TypeVar("Item")

_ITERATION_BATCH = 64


class Dataset(Sequence[Item]):
    """The name and bytes of each file under `prefix` that matches `glob`, in name order.

    With `samples`, the files that share a key make one item: that key, and a `dict` of their bytes
    by extension. With a `transform`, an item is what that returns for the two. Links count if they
    lead to files. It stays on one generation, so positions never shift, also after `fork` or
    pickling. For jobs of over a day beside writers, tag a generation and pass it as `at`.
    """

    @overload
    def __init__(
        self: "Dataset[tuple[str, bytes]]",
        location: Path,
        prefix: Path = "",
        glob: str | None = None,
        at: At = None,
        *,
        samples: Literal[False] = False,
        transform: None = None,
        storage_options: StorageOptions = None,
    ) -> None: ...
    @overload
    def __init__(
        self: "Dataset[tuple[str, dict[str, bytes]]]",
        location: Path,
        prefix: Path = "",
        glob: str | None = None,
        at: At = None,
        *,
        samples: Literal[True],
        transform: None = None,
        storage_options: StorageOptions = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        location: Path,
        prefix: Path = "",
        glob: str | None = None,
        at: At = None,
        *,
        samples: bool = False,
        transform: Callable[[str, Any], Item],
        storage_options: StorageOptions = None,
    ) -> None: ...
    def __init__(
        self,
        location: Path,
        prefix: Path = "",
        glob: str | None = None,
        at: At = None,
        *,
        samples: bool = False,
        transform: Callable[[str, Any], Any] | None = None,
        storage_options: StorageOptions = None,
    ) -> None:
        self._location = locate(location, storage_options)
        self._samples, self._transform = samples, transform
        self._files = _native.Dataset(self._location, at_text(at), (prefix, glob, samples))
        self._generation, self._len = self._files.describe()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A data loader prefers `__getitems__`, and would pass over a subclass's `__getitem__`.
        getters = {"__getitem__", "__getitems__"}
        nearest = next(base for base in cls.__mro__ if getters & vars(base).keys())
        if "__getitems__" not in vars(nearest):
            cls.__getitems__ = _one_by_one  # type: ignore[method-assign]

    @property
    def generation(self) -> int:
        """The number of the generation being read."""
        return self._generation

    def names(self) -> list[str]:
        """The name, or the sample's key, at each position. This reads no content."""
        return self._files.names()

    def __len__(self) -> int:
        return self._len

    @overload
    def __getitem__(self, index: SupportsIndex) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Item | list[Item]:
        if isinstance(index, slice):
            return self._items(range(self._len)[index])
        return self._items([self._position(index)])[0]

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Item]:
        """The items at all these positions, with their requests in flight together."""
        return self._items([self._position(index) for index in indices])

    def __iter__(self) -> Iterator[Item]:
        positions = range(len(self))
        for start in positions[::_ITERATION_BATCH]:
            yield from self.__getitems__(positions[start : start + _ITERATION_BATCH])

    def _position(self, index: SupportsIndex) -> int:
        position = operator.index(index)
        if not -self._len <= position < self._len:
            raise IndexError(f"there is no position {position} among {self._len} items")
        return position % self._len

    def _items(self, positions: Sequence[int]) -> list[Item]:
        files: list[Any] = (self._files.samples if self._samples else self._files.files)(positions)
        return files if self._transform is None else [self._transform(*file) for file in files]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_files": self._files.ticket()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._files = _native.Dataset.resume(self._location, state["_files"])

    def __repr__(self) -> str:
        return f"<hpf.Dataset of {self._len} items in {self._location.url!r}>"


def _one_by_one(self: Dataset[Item], indices: Iterable[SupportsIndex]) -> list[Item]:
    return [self[index] for index in indices]

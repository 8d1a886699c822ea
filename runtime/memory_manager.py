"""The naive and the pooled allocator, over the memory of the simulator or of any device.

The naive one asks the device for each block and frees it at once. The pooled one rounds sizes up
to pages, and keeps freed blocks for later requests that they fit without much waste.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

from ..dialects.spaces import GLOBAL

Allocator = Literal["pooled", "naive"]
Handle = Any
"""A backend's own object for a buffer, an image or a compiled kernel."""

PAGE_BYTES = 4096
MOST_WASTE = 4
"""A reused block is larger than the rounded request by at most one part in this many."""


class OutOfMemory(Exception):
    """The device has no room for a request."""


class MemorySource(ABC):
    alignment = 1 << 62
    """What every address is a multiple of. Memory without addresses has any alignment."""

    @abstractmethod
    def allocate(self, size: int, kind: Hashable = None) -> Handle:
        """Raises `OutOfMemory`. `kind` is None for bytes, or describes an object of the backend."""

    @abstractmethod
    def free(self, buffer: Handle) -> None: ...

    def aligned(self, buffer: Handle, alignment: int) -> Handle:
        """The first address in `buffer` that is a multiple of `alignment`."""
        return buffer


@dataclass
class PoolFigures:
    """Bytes are the device's, with what is added for pages and alignment."""

    device_allocations: int = 0
    reuses: int = 0
    bytes_in_use: int = 0
    bytes_cached: int = 0
    peak_device_bytes: int = 0
    """In use and cached together."""


@dataclass(frozen=True, eq=False)
class Block:
    handle: Handle
    size: int
    """From `handle` on."""
    alignment: int
    kind: Hashable
    space: str
    is_pooled: bool
    whole: Handle
    """What the device gave, in which `handle` is aligned."""
    whole_size: int


class _Shelf:
    """Cached blocks of one kind and alignment."""

    def __init__(self) -> None:
        self._sizes: list[int] = []
        self.blocks: dict[int, list[Block]] = {}

    def least(self, size: int) -> Block | None:
        at = bisect_left(self._sizes, size)
        return self.blocks[self._sizes[at]][-1] if at < len(self._sizes) else None

    def put(self, block: Block) -> None:
        if block.size not in self.blocks:
            insort(self._sizes, block.size)
        self.blocks.setdefault(block.size, []).append(block)

    def take(self, size: int) -> Block:
        block = self.blocks[size].pop()
        if not self.blocks[size]:
            del self.blocks[size], self._sizes[bisect_left(self._sizes, size)]
        return block


class MemoryManager:
    def __init__(self, source: MemorySource, allocator: Allocator | None = None) -> None:
        """`allocator` overrides the one that each request names."""
        self._source, self._allocator = source, allocator
        self.figures = PoolFigures()
        self._in_use: dict[Block, None] = {}
        self._cache: dict[Hashable, dict[int, _Shelf]] = {}

    def allocate(
        self,
        size: int,
        alignment: int = 1,
        allocator: str = "pooled",
        kind: Hashable = None,
        space: str = GLOBAL,
    ) -> Block:
        """Only a block of the same `kind` and memory `space` is reused. Raises `OutOfMemory`."""
        is_pooled, size = (self._allocator or allocator) == "pooled", max(size, 1)
        alignment = max(alignment, self._source.alignment)
        block = None
        if is_pooled:
            size += -size % PAGE_BYTES if kind is None else 0
            block = self._reused(size, alignment, kind, space)
        block = block or self._new(size, alignment, kind, space, is_pooled)
        self._in_use[block] = None
        figures = self.figures
        figures.bytes_in_use += block.whole_size
        held = figures.bytes_in_use + figures.bytes_cached
        figures.peak_device_bytes = max(figures.peak_device_bytes, held)
        return block

    def free(self, block: Block) -> None:
        if block not in self._in_use:
            raise ValueError("this block is not in use")
        del self._in_use[block]
        self.figures.bytes_in_use -= block.whole_size
        if block.is_pooled:
            shelves = self._cache.setdefault((block.kind, block.space), {})
            shelves.setdefault(block.alignment, _Shelf()).put(block)
            self.figures.bytes_cached += block.whole_size
        else:
            self._source.free(block.whole)

    def release_cache(self) -> None:
        for shelf in (each for shelves in self._cache.values() for each in shelves.values()):
            # Downwards, so that each size leaves from the end of the list.
            for size in sorted(shelf.blocks, reverse=True):
                while size in shelf.blocks:
                    block = shelf.take(size)
                    self.figures.bytes_cached -= block.whole_size
                    self._source.free(block.whole)
        self._cache.clear()

    def close(self) -> None:
        """Gives everything back to the device, also what is in use."""
        for block in list(self._in_use):
            self.free(block)
        self.release_cache()

    def _reused(self, size: int, alignment: int, kind: Hashable, space: str) -> Block | None:
        shelves = self._cache.get((kind, space), {})
        found = (shelf.least(size) for own, shelf in shelves.items() if own >= alignment)
        best = min(filter(None, found), key=lambda b: (b.size, b.alignment), default=None)
        if best is None or best.size > size + size // MOST_WASTE:
            return None
        self.figures.bytes_cached -= best.whole_size
        self.figures.reuses += 1
        return shelves[best.alignment].take(best.size)

    def _new(self, size: int, alignment: int, kind: Hashable, space: str, is_pooled: bool) -> Block:
        source = self._source
        whole_size = size + alignment - source.alignment
        try:
            whole = source.allocate(whole_size, kind)
        except OutOfMemory:
            if not self.figures.bytes_cached:
                raise
            self.release_cache()
            whole = source.allocate(whole_size, kind)
        self.figures.device_allocations += 1
        handle = source.aligned(whole, alignment)
        return Block(handle, size, alignment, kind, space, is_pooled, whole, whole_size)


class CountedMemory(MemorySource):
    """The simulator's device. It only counts, since each allocation gets fresh, undefined bytes."""

    alignment = 256

    def __init__(self, capacity: int) -> None:
        self._capacity, self._held = capacity, 0

    def allocate(self, size: int, kind: Hashable = None) -> Handle:
        if self._held + size > self._capacity:
            raise OutOfMemory(
                f"a block of {size:,} bytes would take the pool past its limit of "
                f"{self._capacity:,}",
                "raise the limit with --max-memory",
            )
        self._held += size
        return size

    def free(self, buffer: Handle) -> None:
        self._held -= buffer

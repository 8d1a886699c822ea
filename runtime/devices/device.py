"""What a backend has to provide."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ..memory_manager import Handle, MemoryManager, MemorySource, PoolFigures

if TYPE_CHECKING:
    from ...dialects.target import Target
    from ...dialects.textures import Image
    from ...targets import Language
    from ..simulator.lanes import Grid, Triple
    from ..simulator.values import Array

_CACHED_KERNELS = 256


class DeviceError(Exception):
    """A device is missing, or has refused a request. Further arguments are notes."""


@dataclass
class DeviceFigures:
    """What can be counted of a run on a device. The first three are the host's."""

    peak_bytes: dict[str, int]
    allocations: int = 0
    bytes_copied: int = 0
    launches: int = 0
    bytes_to_device: int = 0
    bytes_from_device: int = 0
    pool: PoolFigures = field(default_factory=PoolFigures)


class Pointer(NamedTuple):
    buffer: Handle
    start: int = 0
    """In bytes."""
    reach: range = range(0)
    """The bytes of the buffer from the first to the last that the kernel may touch through it."""
    is_written: bool = True


class Texture(NamedTuple):
    """The argument for an image, whose rows lie in a buffer."""

    pointer: Pointer
    image: Image
    dtype: str


class DynamicShared:
    """The argument that stands for the launch's dynamic shared memory."""


class Compiled(NamedTuple):
    handle: Handle
    max_threads: int
    """Of a block. Registers may make this lower than the device's limit."""


class Limits(NamedTuple):
    block: Triple
    blocks: Triple | None
    shared_bytes: int


class Device(MemorySource):
    """Every method has finished its work when it returns, or raises `DeviceError`."""

    def __init__(self, name: str, language: Language, limits: Limits, target: Target) -> None:
        self.name, self.limits, self.target = name, limits, target
        self.language: Language = language
        self.compiled = lru_cache(_CACHED_KERNELS)(self.compile)
        self.lock = threading.RLock()
        """Held for a whole run: a compiled kernel keeps its arguments, and runs share kernels."""

    @abstractmethod
    def compile(self, source: str, name: str) -> Compiled: ...

    @abstractmethod
    def upload(self, buffer: Handle, data: Array) -> None: ...

    @abstractmethod
    def download(self, buffer: Handle, data: Array) -> None: ...

    @abstractmethod
    def resident_blocks(self, kernel: Handle, grid: Grid) -> int:
        """How many blocks are sure to run at once."""

    @abstractmethod
    def launch(
        self,
        kernel: Handle,
        grid: Grid,
        arguments: Sequence[Any],
        resident: bool,
        pool: MemoryManager,
    ) -> None:
        """An argument is a NumPy scalar, a `Pointer`, a `Texture` or a `DynamicShared`.

        `pool` is for memory that only this launch needs.
        """

"""Ops by which the threads of a kernel work together."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from enum import IntEnum

from xdsl.ir import Operation

from .base import OpInterface

UNIFORM_ATTRIBUTE = "bufferkit.uniform"
"""On an op: all threads of a block get the same results, and take the same way through it."""

RESIDENT_ATTRIBUTE = "bufferkit.resident_grid"
"""On a kernel and its launches: its blocks wait for each other, so all must run at once."""

MAX_RESIDENT_BLOCKS = 1024
"""How many blocks a device is taken to run at once, unless the user says."""

MAX_BLOCK_THREADS = 1 << 16
"""No device has larger blocks, and the runtime launches none."""

SYNCHRONISED_ATTRIBUTE = "bufferkit.synchronised"
"""On an access that needs no more barriers, and on each barrier that it relies on."""


class ThreadScope(IntEnum):
    WARP = 1
    BLOCK = 2
    GRID = 3


class BarrierOpInterface(OpInterface):
    """An op that all threads of a scope must reach, and that orders their memory accesses.

    As it stands, this model suits a block's barrier that has no operands or attributes.
    """

    def scope(self, op: Operation) -> ThreadScope:
        return ThreadScope.BLOCK

    def build(self, op_class: type[Operation], scope: ThreadScope) -> Sequence[Operation]:
        """The ops that `thread-sync` inserts when it is told to use this barrier."""
        return [op_class.create()]


class CollectiveOpInterface(OpInterface, ABC):
    """An op that combines the values of threads, without ordering their memory accesses."""

    @abstractmethod
    def agreeing(self, op: Operation, block: Sequence[int | None]) -> ThreadScope | None:
        """The widest scope whose threads all get the same results, given a block's known sizes."""


class QueuedOpInterface(OpInterface, ABC):
    """An op whose memory accesses may go on until a wait on its queue, or such a wait."""

    @abstractmethod
    def queue(self, op: Operation) -> Hashable: ...

    @abstractmethod
    def is_wait(self, op: Operation) -> bool: ...

    def drains(self, op: Operation) -> bool:
        """Whether a wait is sure to leave nothing that was committed to its queue in flight."""
        return True

"""Ops that touch memory."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from .base import OpInterface


class Effect(Enum):
    READ = auto()
    WRITE = auto()
    ATOMIC = auto()
    """A read and a write that other atomics cannot come between."""
    FREE = auto()


class Access(NamedTuple):
    buffer: SSAValue
    """A memref, or whatever else the op reaches memory through, such as a pointer."""
    effect: Effect
    indices: Sequence[SSAValue] | None = None
    """Of the first element touched. None stands for the whole buffer."""
    index_map: AffineMap | None = None
    """Applied to `indices`, its dimensions and then its symbols."""
    extent: Sequence[int] | None = None
    """How many elements are touched along each dimension. None stands for one."""
    value: SSAValue | None = None
    """What is stored or loaded."""
    combiner: str | None = None
    """Of an atomic access: its kind as `memref.atomic_rmw` spells it, such as "addi"."""


class MemoryAccessOpInterface(OpInterface, ABC):
    """An op that lists all that it does to memory, apart from the ops in its regions.

    An op without this interface may read and write every buffer among its operands.
    """

    @abstractmethod
    def accesses(self, op: Operation) -> Sequence[Access]: ...

    def alignment(self, op: Operation) -> int:
        """What it assumes of its addresses, beyond its elements and an `alignment` attribute."""
        return 1

    def registered(self, op: Operation) -> Sequence[SSAValue]:
        """The buffers whose addresses the op registers with a driver, beyond its own end.

        No pass moves such a buffer, or lets another have its bytes.
        """
        return ()

    def build_unregister(self, op: Operation) -> Sequence[Operation]:
        """Ops that end those registrations, which must happen before a buffer is freed."""
        return ()


def registered_by(op: Operation) -> Sequence[SSAValue]:
    model = MemoryAccessOpInterface.of(op)
    return model.registered(op) if model else ()

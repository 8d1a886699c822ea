"""Ops whose results refer to the memory of their operands."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, SSAValue

from .base import OpInterface


class Likeness(IntEnum):
    """How far a value is from the buffer that it refers to. A chain is as far as its furthest."""

    SAME = 0
    CAST = 1
    """The same elements at the same indices, under another type."""
    VIEW = 2
    """A memref with the same base pointer."""
    REFERENCE = 3
    """Anything else that is valid only while the buffer is, such as a tensor."""


class View(NamedTuple):
    result: SSAValue
    source: SSAValue
    likeness: Likeness = Likeness.VIEW


Size = int | SSAValue


class Permutation(NamedTuple):
    """The same elements. Dimension `i` of the view is dimension `order[i]` of the source."""

    order: Sequence[int]


class Reshape(NamedTuple):
    """The same elements in the same row-major order, in another shape."""


class Subset(NamedTuple):
    """A box of the source's indices, with an entry for each of the source's dimensions."""

    offsets: Sequence[Size]
    sizes: Sequence[Size]
    steps: Sequence[Size]
    kept: Sequence[int]
    """The dimensions that the view has. The others have size 1."""


class Reinterpretation(NamedTuple):
    """Counted in elements from the aligned pointer, so it may reach outside the source."""

    offset: Size
    sizes: Sequence[Size]
    strides: Sequence[Size]


class ByteShift(NamedTuple):
    """A row-major buffer whose aligned pointer is that of the source plus some bytes."""

    bytes: Size


Geometry = Permutation | Reshape | Subset | Reinterpretation | ByteShift


class ViewLikeOpInterface(OpInterface):
    """An op that gives another way to reach a buffer. A result that is no memref is an address.

    As it stands, this model says that the first result views the first operand. An op that also
    has `AllocationOpInterface` makes a handle, which is freed before the buffer that it views.
    """

    def views(self, op: Operation) -> Sequence[View]:
        return [View(op.results[0], op.operands[0])]

    def geometry(self, op: Operation) -> Geometry | None:
        """Where the first view lies in its source. None if it may lie anywhere in the buffer."""
        return None

    def source_alignment(self, op: Operation) -> int:
        """The bytes to which a viewed buffer must stay aligned when it moves into an arena."""
        return 1


class GetGlobalOpInterface(OpInterface):
    """An op that gives the same buffer each time, which no pass allocates or frees."""

    def symbol(self, op: Operation) -> SymbolRefAttr | None:
        """Of the op that defines the buffer. None if all ops of this kind give one buffer."""
        return None

    def is_constant(self, definition: Operation) -> bool:
        return False


class Selection(NamedTuple):
    condition: SSAValue
    if_true: SSAValue
    if_false: SSAValue


class SelectLikeOpInterface(OpInterface, ABC):
    """An op whose only result is one of two operands."""

    @abstractmethod
    def selection(self, op: Operation) -> Selection: ...

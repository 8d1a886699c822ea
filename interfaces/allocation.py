"""Ops that allocate."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    UnrankedMemRefType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException
from xdsl.utils.hints import isa

from .base import OpInterface, op_name

ALLOCATOR_ATTRIBUTE = "bufferkit.allocator"
"""On a function result: the op that allocated it."""

MANUAL_ATTRIBUTE = "bufferization.manual_deallocation"
"""On an allocating op: no pass frees its buffer."""
OWN_MANUAL_ATTRIBUTE = "bufferkit.manual_deallocation"
"""The same. MLIR rejects its own attribute on a call, and on an op that it does not know."""


def is_manually_freed(op: Operation) -> bool:
    return MANUAL_ATTRIBUTE in op.attributes or OWN_MANUAL_ATTRIBUTE in op.attributes


def is_buffer(type_: Attribute) -> bool:
    # The classes are final, and `isinstance` of an abstract base is many times slower.
    return type(type_) in (MemRefType, UnrankedMemRefType)


class ArenaNeeds(NamedTuple):
    """What a buffer needs of an arena, where its type does not tell."""

    bytes: int | None = None
    alignment: int = 1
    memory_space: Attribute | None = None
    """Of the arena."""


class AllocationOpInterface(OpInterface, ABC):
    """An op whose result is a new buffer.

    The `build_` hooks return new ops that are in no block. They may use any value that `op` can
    see, such as its operands; the passes carry those values to wherever the ops end up.
    """

    frees_through_views: ClassVar[bool] = False
    """Whether the free accepts any type of memref that has the allocation's base pointer.

    If not, it always gets the allocated value itself, which may have to travel beside its views.
    """

    def buffers(self, op: Operation) -> Sequence[SSAValue]:
        """The results that `op` allocates."""
        return [result for result in op.results if is_buffer(result.type)]

    def allocator(self, op: Operation) -> str:
        """The op that a function result names when it is a buffer of `op`."""
        return op_name(op)

    @abstractmethod
    def build_dealloc(self, op: Operation, buffer: SSAValue) -> Sequence[Operation]:
        """Ops that free `buffer`, which `op` allocated; no ops for memory that frees itself.

        For the result of an external function, `op` is a stand-in without operands or attributes.
        """

    def build_clone(self, op: Operation, source: SSAValue) -> Sequence[Operation] | None:
        """Ops that copy `source` into a new buffer that is freed like one of `op`.

        The copy has the type of `source` and is the last buffer that the ops define.
        """
        return None

    def build_copy(self, source: SSAValue, target: SSAValue) -> Sequence[Operation] | None:
        """Ops that copy to or from this allocator's memory, if `memref.copy` cannot."""
        return None

    def build_promoted_alloc(self, op: Operation, buffer: SSAValue) -> Operation | None:
        """An op whose result can replace `buffer` and lives on the stack."""
        return None

    def dynamic_sizes(self, op: Operation) -> Sequence[SSAValue] | None:
        """The values of the `?` sizes of its one buffer: by default its last `index` operands."""
        type_ = op.results[0].type
        count = type_.get_shape().count(DYNAMIC_INDEX) if isa(type_, MemRefType) else 0
        indices = [operand for operand in op.operands if isinstance(operand.type, IndexType)]
        return indices[len(indices) - count :] if count <= len(indices) else None

    def arena_needs(self, op: Operation) -> ArenaNeeds | None:
        """None for a buffer that cannot lie in an arena."""
        return ArenaNeeds()

    def build_view(
        self, op: Operation, arena: SSAValue, offset: SSAValue
    ) -> Sequence[Operation] | None:
        """Ops whose last result is its buffer at a byte offset, if `memref.view` cannot be that."""
        return None

    def build_resized(
        self, op: Operation, type_: Attribute, sizes: Sequence[SSAValue], alignment: int
    ) -> Operation | None:
        """An op like `op` whose buffer has another type, such as an arena of bytes.

        By default it is a copy of `op`, unless that has a number in it that might be the old size.
        """
        old = self.dynamic_sizes(op)
        if old is None or any(
            op.operands[len(op.operands) - len(old) + at] is not size for at, size in enumerate(old)
        ):
            return None
        others = op.operands[: len(op.operands) - len(old)]
        settings = op.attributes | op.properties
        numbers = [each for name, each in settings.items() if name != "alignment"]
        if any(isinstance(each, IntegerAttr | DenseArrayBase) for each in numbers) or any(
            each.type in (IndexType(), i32, i64) for each in others
        ):
            return None
        resized = type(op).create(
            operands=[*others, *sizes],
            result_types=[type_],
            properties=dict(op.properties),
            attributes=dict(op.attributes),
        )
        for owner in resized.properties, resized.attributes:
            if "alignment" in owner:
                owner["alignment"] = IntegerAttr(alignment, i64)
        try:
            resized.verify()
        except DiagnosticException:
            resized.drop_all_references()
            return None
        return resized

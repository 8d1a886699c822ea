"""Models for memref."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, MemRefType, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from ...interfaces import (
    Access,
    AllocationOpInterface,
    Effect,
    Likeness,
    TaggedTransferOpInterface,
    View,
    ViewLikeOpInterface,
    is_buffer,
    op_name,
)
from ...interfaces.branching import operand_segment
from ..builders import build
from ..common import element_type, number
from ..copies import heap_alloc
from ..sizes import element_bytes
from ..textures import is_texture
from .common import accesses_of, attach_no_accesses, attach_views

_MALLOC_ALIGNMENT = 16


class HeapAllocation(AllocationOpInterface):
    """Any op whose buffer `memref.dealloc` frees."""

    frees_through_views = True

    def allocator(self, op: Operation) -> str:
        return "memref.alloc"

    def build_dealloc(self, op: Operation, buffer: SSAValue) -> Sequence[Operation]:
        return [build("memref.dealloc", [buffer])]

    def build_clone(self, op: Operation, source: SSAValue) -> Sequence[Operation]:
        clone = build("bufferization.clone", [source], [source.type])
        if (alignment := op.get_attr_or_prop("alignment")) is not None:
            clone.attributes["alignment"] = alignment
        return [clone]


class Alloc(HeapAllocation):
    def build_promoted_alloc(self, op: Operation, buffer: SSAValue) -> Operation | None:
        if is_texture(buffer.type):
            return None
        return build("memref.alloca", op.operands, [buffer.type], **op.properties)

    def dynamic_sizes(self, op: Operation) -> Sequence[SSAValue]:
        return operand_segment(op, 0)

    def build_resized(
        self, op: Operation, type_: Attribute, sizes: Sequence[SSAValue], alignment: int
    ) -> Operation:
        resized = heap_alloc(type_, sizes)
        resized.attributes.update(op.attributes)
        if alignment > _MALLOC_ALIGNMENT or "alignment" in op.properties:
            resized.properties["alignment"] = IntegerAttr(alignment, i64)
        return resized


class Alloca(AllocationOpInterface):
    def build_dealloc(self, op: Operation, buffer: SSAValue) -> Sequence[Operation]:
        return ()


@accesses_of("memref.load")
def load(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[0], Effect.READ, op.operands[1:], value=op.results[0])]


@accesses_of("memref.store")
def store(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[1], Effect.WRITE, op.operands[2:], value=op.operands[0])]


@accesses_of("memref.atomic_rmw")
def atomic(op: Operation) -> Sequence[Access]:
    from ..arith import ATOMIC_KINDS  # Importing arith is slow, and most runs have no atomic.

    value, buffer, *indices = op.operands
    kind = ATOMIC_KINDS[number(op, "kind")]
    return [Access(buffer, Effect.ATOMIC, indices, value=value, combiner=kind)]


@accesses_of("memref.generic_atomic_rmw")
def generic_atomic(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[0], Effect.ATOMIC, op.operands[1:])]


@accesses_of("memref.copy")
def copy(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[0], Effect.READ), Access(op.operands[1], Effect.WRITE)]


@accesses_of("memref.dealloc")
def dealloc(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[0], Effect.FREE)]


@accesses_of("memref.realloc")
def realloc(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[0], Effect.READ), Access(op.operands[0], Effect.FREE)]


class DistinctObjects(ViewLikeOpInterface):
    def views(self, op: Operation) -> Sequence[View]:
        pairs = zip(op.results, op.operands, strict=True)
        return [View(result, source, Likeness.CAST) for result, source in pairs]


class Retyped(ViewLikeOpInterface):
    def source_alignment(self, op: Operation) -> int:
        size = element_bytes(element_type(op.results[0].type)) or 1
        return size & -size


class Dma(TaggedTransferOpInterface):
    def tag(self, op: Operation) -> Sequence[SSAValue]:
        at, tag = [(at, v) for at, v in enumerate(op.operands) if is_buffer(v.type)][-1]
        rank = tag.type.get_num_dims() if isa(tag.type, MemRefType) else 0
        return op.operands[at : at + 1 + rank]

    def is_wait(self, op: Operation) -> bool:
        return op_name(op).endswith("_wait")


AllocationOpInterface.attach("memref.alloc", Alloc())
AllocationOpInterface.attach("memref.realloc", HeapAllocation())
AllocationOpInterface.attach("memref.alloca", Alloca())
ViewLikeOpInterface.attach("memref.view", Retyped())
attach_no_accesses("memref.view")
ViewLikeOpInterface.attach("memref.distinct_objects", DistinctObjects())
for _name in "memref.dma_start", "memref.dma_wait", "affine.dma_start", "affine.dma_wait":
    TaggedTransferOpInterface.attach(_name, Dma())
attach_views(Likeness.CAST, "memref.cast", "memref.assume_alignment")
attach_views(
    Likeness.VIEW,
    "memref.subview",
    "memref.reinterpret_cast",
    "memref.expand_shape",
    "memref.collapse_shape",
    "memref.transpose",
    "memref.reshape",
    "memref.extract_strided_metadata",
)
attach_views(
    Likeness.REFERENCE, "memref.memory_space_cast", "memref.extract_aligned_pointer_as_index"
)
attach_no_accesses(
    "memref.dim", "memref.rank", "memref.prefetch", "memref.get_global", "memref.distinct_objects"
)


# This view alone reads something, so its model replaces the one from `attach_views`.
@accesses_of("memref.reshape")
def reshape(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[1], Effect.READ)]

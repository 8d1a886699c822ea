"""Models for bufferization."""

from collections.abc import Sequence

from xdsl.ir import Operation

from ...interfaces import Access, AllocationOpInterface, Effect, Likeness, is_buffer
from .common import accesses_of, attach_views
from .memref import HeapAllocation


@accesses_of("bufferization.clone")
def clone(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[0], Effect.READ), Access(op.results[0], Effect.WRITE)]


@accesses_of("bufferization.materialize_in_destination")
def materialize(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[1], Effect.WRITE)] if is_buffer(op.operands[1].type) else ()


AllocationOpInterface.attach("bufferization.clone", HeapAllocation())
attach_views(Likeness.REFERENCE, "bufferization.to_tensor")


# This view takes the contents as they are, so its model replaces the one from `attach_views`.
@accesses_of("bufferization.to_tensor")
def to_tensor(op: Operation) -> Sequence[Access]:
    # Bufferization may let later ops overwrite a writable one in place.
    effects = [Effect.READ, Effect.WRITE] if "writable" in op.properties else [Effect.READ]
    return [Access(op.operands[0], effect) for effect in effects]

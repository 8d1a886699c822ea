"""Ops of other dialects by which an address or a token is kept in memory of their own."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ...interfaces import Access, AllocationOpInterface, Effect, Likeness
from .common import accesses_of, attach_views


class SelfFreeingHandle(AllocationOpInterface):
    """Memory that is no memref, and that nobody has to free."""

    def buffers(self, op: Operation) -> Sequence[SSAValue]:
        return op.results

    def build_dealloc(self, op: Operation, buffer: SSAValue) -> Sequence[Operation]:
        return ()


@accesses_of("llvm.store", "async.add_to_group")
def first_operand_into_second(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[1], Effect.WRITE, value=op.operands[0])]


@accesses_of("llvm.load")
def load(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[0], Effect.READ, value=op.results[0])]


AllocationOpInterface.attach("llvm.alloca", SelfFreeingHandle())
AllocationOpInterface.attach("async.create_group", SelfFreeingHandle())
attach_views(Likeness.REFERENCE, "llvm.getelementptr")

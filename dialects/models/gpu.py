"""Models for gpu's memory and tokens."""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType, NoneAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from ...interfaces import (
    Access,
    AllocationOpInterface,
    AsyncOpInterface,
    Effect,
    MemoryAccessOpInterface,
    OpError,
    TokenKind,
    is_buffer,
)
from ...interfaces.branching import operand_segment
from ...interfaces.views import GetGlobalOpInterface
from ..builders import build, segments
from ..copies import build_clone
from .common import accesses_of


class Alloc(AllocationOpInterface):
    frees_through_views = True

    def build_dealloc(self, op: Operation, buffer: SSAValue) -> Sequence[Operation]:
        return [build("gpu.dealloc", [buffer])]

    def build_clone(self, op: Operation, source: SSAValue) -> Sequence[Operation] | None:
        def allocate(type_: Attribute, sizes: Sequence[SSAValue]) -> Operation:
            return self.build_resized(op, type_, sizes, 1)

        return build_clone(source, source.type, allocate, self.build_copy)

    def dynamic_sizes(self, op: Operation) -> Sequence[SSAValue]:
        return operand_segment(op, 1)

    def build_resized(
        self, op: Operation, type_: Attribute, sizes: Sequence[SSAValue], alignment: int
    ) -> Operation:
        return build("gpu.alloc", sizes, [type_], **op.properties | segments(0, len(sizes), 0))

    def build_copy(self, source: SSAValue, target: SSAValue) -> Sequence[Operation]:
        for buffer in source, target:
            if not isa(buffer.type, MemRefType) or buffer.type.layout != NoneAttr():
                op = (
                    source.owner
                    if isinstance(source.owner, Operation)
                    else source.owner.parent_op()
                )
                assert op is not None
                raise OpError(
                    op,
                    f"this buffer needs a gpu.memcpy, which cannot take {buffer.type}",
                    "cast it to a ranked memref with the default layout",
                )
        return [build("gpu.memcpy", [target, source])]


class HostRegister(MemoryAccessOpInterface):
    def accesses(self, op: Operation) -> Sequence[Access]:
        # From now on the device may read and write it.
        return [Access(op.operands[0], Effect.READ), Access(op.operands[0], Effect.WRITE)]

    def registered(self, op: Operation) -> Sequence[SSAValue]:
        return op.operands

    def build_unregister(self, op: Operation) -> Sequence[Operation]:
        return [build("gpu.host_unregister", op.operands)]


class AsyncToken(TokenKind):
    def build_wait(self, token: SSAValue) -> Sequence[Operation]:
        # A blocking wait destroys its token's stream, which later ops may use. So it gets its own.
        fork = build("gpu.wait", [token], [token.type])
        return [fork, build("gpu.wait", fork.results)]


@accesses_of("gpu.dealloc")
def dealloc(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[-1], Effect.FREE)]


@accesses_of("gpu.memcpy")
def memcpy(op: Operation) -> Sequence[Access]:
    return [Access(op.operands[-1], Effect.READ), Access(op.operands[-2], Effect.WRITE)]


@accesses_of("gpu.memset")
def memset(op: Operation) -> Sequence[Access]:
    return [Access(operand, Effect.WRITE) for operand in op.operands if is_buffer(operand.type)]


AllocationOpInterface.attach("gpu.alloc", Alloc())
MemoryAccessOpInterface.attach("gpu.host_register", HostRegister())
GetGlobalOpInterface.attach("gpu.dynamic_shared_memory", GetGlobalOpInterface())
TokenKind.attach("gpu.async.token", AsyncToken())
for _name in "alloc", "dealloc", "memcpy", "memset", "wait", "launch", "launch_func":
    AsyncOpInterface.attach(f"gpu.{_name}", AsyncOpInterface())

"""Models for gpu's kernels, launches and collective ops."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr, SymbolRefAttr
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.utils.hints import isa

from ...interfaces import (
    Attributions,
    CallOpInterface,
    FunctionOpInterface,
    LaunchOpInterface,
    ReturnOpInterface,
)
from ...interfaces.branching import SEGMENT_SIZES, extend_operands, int_array, operand_segment
from ...interfaces.threads import BarrierOpInterface, CollectiveOpInterface, ThreadScope
from .common import attach_no_accesses

# The groups of operands of gpu.launch and gpu.launch_func.
_GRID, _BLOCK, _CLUSTER = (1, 2, 3), (4, 5, 6), (7, 8, 9)
_DYNAMIC_SHARED_BYTES, _KERNEL_OPERANDS, _STREAM = 10, 11, 12
_ID_ARGUMENTS = "block_id", "thread_id", "grid_dim", "block_dim"
_CLUSTER_ARGUMENTS = "cluster_id", "cluster_dim_blocks"

WORKGROUP_COUNT = "workgroup_attributions"


def is_marked_kernel(function: Operation) -> bool:
    """MLIR writes the mark as an attribute, and xDSL as a property."""
    return "gpu.kernel" in function.attributes or "kernel" in function.properties


def declared_buffers(kernel: Operation, first: int) -> Attributions:
    """Of a function or a launch whose body has `first` other arguments."""
    stated = kernel.attributes.get(WORKGROUP_COUNT)
    count = stated.value.data if isa(stated, IntegerAttr) else 0
    buffers = kernel.regions[0].blocks[0].args[first:]
    return Attributions(buffers[:count], buffers[count:])


def add_kernel_argument(launch: Operation, value: SSAValue) -> None:
    extend_operands(launch, [value], _KERNEL_OPERANDS)


def _operands(op: Operation, *segments: int) -> list[SSAValue]:
    return [operand for segment in segments for operand in operand_segment(op, segment)]


class Launch(LaunchOpInterface):
    def grid(self, op: Operation) -> Sequence[SSAValue]:
        return _operands(op, *_GRID)

    def block(self, op: Operation) -> Sequence[SSAValue]:
        return _operands(op, *_BLOCK)

    def cluster(self, op: Operation) -> Sequence[SSAValue]:
        return _operands(op, *_CLUSTER)

    def dynamic_shared_bytes(self, op: Operation) -> SSAValue | None:
        return next(iter(_operands(op, _DYNAMIC_SHARED_BYTES)), None)

    def set_dynamic_shared_bytes(self, op: Operation, size: SSAValue) -> None:
        if self.dynamic_shared_bytes(op) is None:
            extend_operands(op, [size], _DYNAMIC_SHARED_BYTES)
        else:
            op.operands[sum(int_array(op, SEGMENT_SIZES)[:_DYNAMIC_SHARED_BYTES])] = size


class InlineLaunch(Launch):
    def id_arguments(self, op: Operation) -> Mapping[str, Sequence[BlockArgument]]:
        names = _ID_ARGUMENTS + (_CLUSTER_ARGUMENTS if self.cluster(op) else ())
        arguments = op.regions[0].blocks[0].args
        return {name: arguments[3 * at : 3 * at + 3] for at, name in enumerate(names)}

    def attributions(self, op: Operation) -> Attributions:
        return declared_buffers(op, 3 * len(self.id_arguments(op)))


class LaunchByName(Launch):
    def stream(self, op: Operation) -> SSAValue | None:
        return next(iter(_operands(op, _STREAM)), None)


class LaunchFunc(CallOpInterface):
    def callee(self, op: Operation) -> SymbolRefAttr | None:
        kernel = op.properties["kernel"]
        assert isinstance(kernel, SymbolRefAttr)
        return kernel

    def arguments(self, op: Operation) -> Sequence[SSAValue]:
        return operand_segment(op, _KERNEL_OPERANDS)


@dataclass(frozen=True)
class Collective(CollectiveOpInterface):
    scope: ThreadScope | None

    def agreeing(self, op: Operation, block: Sequence[int | None]) -> ThreadScope | None:
        return None if "cluster_size" in op.properties else self.scope


FunctionOpInterface.attach("gpu.func", FunctionOpInterface())
ReturnOpInterface.attach("gpu.return", ReturnOpInterface())
LaunchOpInterface.attach("gpu.launch", InlineLaunch())
LaunchOpInterface.attach("gpu.launch_func", LaunchByName())
CallOpInterface.attach("gpu.launch_func", LaunchFunc())
attach_no_accesses("gpu.dynamic_shared_memory")
BarrierOpInterface.attach("gpu.barrier", BarrierOpInterface())
CollectiveOpInterface.attach("gpu.all_reduce", Collective(ThreadScope.BLOCK))
for _name in "subgroup_reduce", "subgroup_broadcast":
    CollectiveOpInterface.attach(f"gpu.{_name}", Collective(ThreadScope.WARP))
for _name in "shuffle", "rotate":
    CollectiveOpInterface.attach(f"gpu.{_name}", Collective(None))

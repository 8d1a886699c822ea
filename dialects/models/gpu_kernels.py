"""Models for gpu's kernels, launches and collective ops."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, SSAValue

from ...interfaces import (
    CallOpInterface,
    FunctionOpInterface,
    ReturnOpInterface,
)
from ...interfaces.branching import operand_segment
from ...interfaces.threads import BarrierOpInterface, CollectiveOpInterface, ThreadScope
from .common import attach_no_accesses

_KERNEL_OPERANDS_SEGMENT = 11


class LaunchFunc(CallOpInterface):
    def callee(self, op: Operation) -> SymbolRefAttr | None:
        kernel = op.properties["kernel"]
        assert isinstance(kernel, SymbolRefAttr)
        return kernel

    def arguments(self, op: Operation) -> Sequence[SSAValue]:
        return operand_segment(op, _KERNEL_OPERANDS_SEGMENT)


@dataclass(frozen=True)
class Collective(CollectiveOpInterface):
    scope: ThreadScope | None

    def agreeing(self, op: Operation, block: Sequence[int | None]) -> ThreadScope | None:
        return None if "cluster_size" in op.properties else self.scope


FunctionOpInterface.attach("gpu.func", FunctionOpInterface())
ReturnOpInterface.attach("gpu.return", ReturnOpInterface())
CallOpInterface.attach("gpu.launch_func", LaunchFunc())
attach_no_accesses("gpu.dynamic_shared_memory")
BarrierOpInterface.attach("gpu.barrier", BarrierOpInterface())
CollectiveOpInterface.attach("gpu.all_reduce", Collective(ThreadScope.BLOCK))
for _name in "subgroup_reduce", "subgroup_broadcast":
    CollectiveOpInterface.attach(f"gpu.{_name}", Collective(ThreadScope.WARP))
for _name in "shuffle", "rotate":
    CollectiveOpInterface.attach(f"gpu.{_name}", Collective(None))

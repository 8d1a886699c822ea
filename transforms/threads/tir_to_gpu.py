"""Lower the tir dialect to upstream ones.

The portable target needs nothing of the device but block barriers, atomics and fences. The nvvm
target uses the warp barrier and, from sm_80 on, the asynchronous copies of NVIDIA's devices.
"""

from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...analysis.alias_analysis import AliasAnalysis
from ...analysis.call_graph import CallGraph
from ...analysis.kernels import Kernel, find_kernels
from ...analysis.uniformity import Uniformity
from ...dialects import tir
from ...dialects.builders import Ops
from ...interfaces.threads import MAX_RESIDENT_BLOCKS
from ..rewriting import apply_pattern, ops_named, replace
from .grid_barriers import lower_grid_barriers
from .outside_ops import outside_op
from .queued_copies import LowerQueuedOp


@dataclass
class LowerWarpBarrier(RewritePattern):
    context: Context
    widened: set[Operation]
    """Those that become a block's barrier."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        ops = Ops()
        if op in self.widened:
            ops.add("gpu.barrier")
        else:
            ops.append(outside_op(self.context, "nvvm.bar.warp.sync", [ops.constant(-1, i32)]))
        replace(rewriter, op, ops, ())


def reached_by_whole_blocks(
    barriers: set[Operation], kernels: list[Kernel], aliases: AliasAnalysis
) -> set[Operation]:
    verdicts: dict[Operation, bool] = {}
    for kernel in kernels:
        if own := [op for op in kernel.walk() if op in barriers]:
            uniformity = Uniformity(kernel, aliases)
            verdicts |= {op: verdicts.get(op, True) and uniformity.is_convergent(op) for op in own}
    return {op for op, is_reached in verdicts.items() if is_reached}


@dataclass(frozen=True)
class ConvertTirToGpu(ModulePass):
    """Lower the tir dialect to upstream ones."""

    name = "convert-tir-to-gpu"

    target: Literal["portable", "nvvm"] = "portable"
    """Whether NVIDIA's asynchronous copies and warp barriers are used."""
    max_resident_blocks: int = MAX_RESIDENT_BLOCKS
    """The most blocks that a launch with a grid barrier may have."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = ops_named(op, *(each.name for each in tir.TIR.operations))
        barriers = [each for each in ops if isinstance(each, tir.StorageSyncOp)]
        if barriers:
            calls = CallGraph(op)
            kernels = find_kernels(calls)
            of_warps = [each for each in barriers if each.scope.data == "warp"]
            of_grids = [each for each in barriers if each.scope.data == "grid"]
            widenable = set[Operation](of_warps if self.target == "portable" else ())
            widened = reached_by_whole_blocks(widenable, kernels, AliasAnalysis(calls))
            lower_grid_barriers(ctx, of_grids, kernels, calls, self.max_resident_blocks)
            apply_pattern(LowerWarpBarrier(ctx, widened), of_warps)
        queued = [each for each in ops if isinstance(each, tir.QueuedOp)]
        apply_pattern(LowerQueuedOp(ctx, is_asynchronous=self.target == "nvvm"), queued)

"""Ops in which one thread may read what another writes.

In lockstep all threads read before any writes. A copy keeps that meaning if it goes through memory
of the thread's own, since a barrier can then stand between its halves.
"""

from collections.abc import Iterator

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from ...analysis.threads.conflicts import SAME_ITERATION, Solver
from ...analysis.threads.footprints import KernelAccesses
from ...analysis.threads.tree import Touch, walk
from ...dialects.builders import Ops, segments
from ...interfaces import FunctionOpInterface, OpError, op_name
from ...interfaces.launch import is_inline_launch
from ..rewriting import insert, replace


def racing_copies(accesses: KernelAccesses, solver: Solver) -> Iterator[Operation]:
    """Refuses any other op that races with itself."""
    for node in walk(accesses.nodes):
        pairs = node.overlaps if isinstance(node, Touch) else ()
        if any(solver.conflict(read, write, SAME_ITERATION) for read, write in pairs):
            if node.op.name != "memref.copy" or not isa(node.op.operands[0].type, MemRefType):
                raise OpError(
                    node.op,
                    f"within this '{op_name(node.op)}', a thread may read what another writes",
                    "read into a buffer of the thread's own first, so that a barrier can follow",
                )
            yield node.op


class StageCopy(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        source, target = op.operands
        assert isa(source.type, MemRefType)
        ops, own = Ops(), MemRefType(source.type.element_type, source.type.shape)
        sizes = [each for each in ops.sizes(source, own.get_shape()) if isinstance(each, SSAValue)]
        if sizes:
            stage = ops.value("memref.alloc", sizes, own, **segments(len(sizes), 0))
        else:
            # At the start of the stack frame, so that the stack does not grow in a loop.
            first, frame = Ops(), op
            stage = first.value("memref.alloca", (), own, **segments(0, 0))
            while not (FunctionOpInterface.of(frame) or is_inline_launch(frame)):
                frame = frame.parent_op() or frame
            insert(rewriter, first, InsertPoint.at_start(frame.regions[0].blocks[0]), op.location)
        ops.add("memref.copy", [source, stage])
        ops.add("memref.copy", [stage, target])
        if sizes:
            ops.add("memref.dealloc", [stage])
        replace(rewriter, op, ops, ())

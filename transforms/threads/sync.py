"""Insert the barriers that make a kernel compute what it would in lockstep."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from ...analysis.alias_analysis import AliasAnalysis
from ...analysis.call_graph import CallGraph
from ...analysis.kernels import Kernel, find_kernels, warp_size_of
from ...analysis.threads.conflicts import Collision, Solver
from ...analysis.threads.footprints import KernelAccesses
from ...analysis.threads.tree import Barrier, Touch, walk
from ...analysis.threads.unordered import Hazard
from ...dialects.registry import lookup
from ...dialects.spaces import SHARED, WARP
from ...interfaces import BarrierOpInterface, OpError, ThreadScope
from ...interfaces.threads import SYNCHRONISED_ATTRIBUTE
from ..remarks import remark
from ..rewriting import apply_pattern, insert
from .convergence import converge
from .placement import place_barriers
from .preparation import prepared, record_launch_sizes, record_warp_size
from .redundancy import needless_barriers
from .staged_copies import StageCopy, racing_copies

_Covers = Callable[[str], bool]

_STAGES: dict[str, list[tuple[ThreadScope, _Covers]]] = {
    "block": [(ThreadScope.BLOCK, lambda space: True)],
    "shared": [(ThreadScope.BLOCK, lambda space: space == SHARED)],
    "warp": [(ThreadScope.WARP, lambda space: space == WARP)],
    "grid": [
        (ThreadScope.GRID, lambda space: space not in (SHARED, WARP)),
        (ThreadScope.BLOCK, lambda space: True),
    ],
}


@dataclass(frozen=True)
class ThreadSync(ModulePass):
    """Insert as few barriers as make each kernel compute what it would in lockstep."""

    name = "thread-sync"

    scope: Literal["block", "shared", "warp", "grid"] = "block"
    """What to order: all that a block does, only shared or warp memory, or the whole grid."""
    remove_redundant: bool = False
    """Also delete the barriers that are proved needless."""
    explain: bool = False
    """Name the two accesses behind each barrier, and the stores that are trusted."""
    barrier: str | None = None
    """The op to insert, if not gpu.barrier or tir.storage_sync."""
    warp_size: int | None = None
    """What gpu.lane_id and gpu.subgroup_id count in, if not the target's warps."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.warp_size is not None and self.warp_size < 1:
            raise OpError(op, f"warp-size must be positive, not {self.warp_size}")
        for scope, covers in _STAGES[self.scope]:
            with prepared(op) as changed:
                self._synchronise(ctx, op, scope, covers, changed)

    def _synchronise(
        self,
        ctx: Context,
        module: ModuleOp,
        scope: ThreadScope,
        covers: _Covers,
        changed: set[Operation],
    ) -> None:
        def needs_all(op: Operation) -> bool:
            model = BarrierOpInterface.of(op)
            return model is not None and model.scope(op) == scope

        op_class = self._barrier_class(ctx, module, scope)
        planned: dict[Operation, Hazard] = {}
        analyses = list(self._analyses(module, scope, covers))
        if copies := {
            op: kernel.op
            for kernel, accesses, solver in analyses
            for op in racing_copies(accesses, solver)
        }:
            apply_pattern(StageCopy(), copies)
            changed.update(copies.values())
            analyses = list(self._analyses(module, scope, covers))
        for kernel, accesses, solver in analyses:
            record_launch_sizes(kernel, accesses.geometry.relies_on_grid)
            if accesses.geometry.relies_on_warps:
                record_warp_size(kernel, self.warp_size)
            if scope is not ThreadScope.GRID:
                self._check_stores(accesses, solver)
            if sites := place_barriers(accesses.nodes, solver):
                planned |= {site.before: site.hazard for site in sites}
                changed.add(kernel.op)
        apply_pattern(InsertBarrier(op_class, scope), planned)
        for before, hazard in planned.items() if self.explain else ():
            when = "in a later trip of the loop, " * hazard.is_carried
            first = hazard.earlier, "a thread accesses memory here"
            second = hazard.later, f"and {when}another may access the same bytes here"
            remark(before, "a barrier goes before this op", first, second)
        if self.remove_redundant:
            changed |= self._remove_needless(module, scope)
        waiting = [
            kernel.op
            for kernel, accesses, _ in analyses
            if not all(map(accesses.uniformity.is_convergent, filter(needs_all, kernel.walk())))
        ]
        restructured = converge(module, waiting, needs_all, scope, self.warp_size)
        changed.update(restructured)
        if self.remove_redundant and restructured:
            self._remove_needless(module, scope)

    def _analyses(
        self, module: ModuleOp, scope: ThreadScope, covers: _Covers
    ) -> Iterator[tuple[Kernel, KernelAccesses, Solver]]:
        calls = CallGraph(module)
        if kernels := find_kernels(calls):
            aliases = AliasAnalysis(calls)
            for kernel in kernels:
                size = warp_size_of(kernel.op, self.warp_size)
                accesses = KernelAccesses(kernel, aliases, scope, size, covers)
                yield kernel, accesses, Solver(accesses.geometry)

    def _barrier_class(self, ctx: Context, module: ModuleOp, scope: ThreadScope) -> type[Operation]:
        is_chosen = self.barrier is not None and scope is _STAGES[self.scope][0][0]
        if self.barrier is None or not is_chosen:
            return lookup("gpu.barrier" if scope is ThreadScope.BLOCK else "tir.storage_sync")
        op_class = ctx.get_optional_op(self.barrier)
        if op_class is None or BarrierOpInterface.of(op_class.create()) is None:
            mend = "name an op that has a BarrierOpInterface; see docs/extending.md"
            raise OpError(module, f"'{self.barrier}' is not known to be a barrier", mend)
        return op_class

    def _check_stores(self, accesses: KernelAccesses, solver: Solver) -> None:
        for node in walk(accesses.nodes):
            if not isinstance(node, Touch) or node.stored is None:
                continue
            found = {solver.collision(store, node.stored) for store in node.starts}
            if Collision.CERTAIN in found:
                raise OpError(
                    node.op,
                    "two threads store different values to one address, which no barrier can mend",
                    "give each thread its own element, let only one store, or use an atomic",
                )
            if Collision.UNDECIDED in found and self.explain:
                remark(
                    node.op,
                    "trusting that threads do not store different values to one address here",
                )

    def _remove_needless(self, module: ModuleOp, scope: ThreadScope) -> set[Operation]:
        """Gives the kernels that lose some. All memory counts, whatever the scope covers."""
        changed: set[Operation] = set()
        kept: set[Operation] = set()
        needless: dict[Operation, Operation] = {}
        analyses = list(self._analyses(module, scope, lambda space: True))
        barriers = [
            n.op for _, each, _ in analyses for n in walk(each.nodes) if isinstance(n, Barrier)
        ]
        seen: set[Operation] = set()
        for op in barriers:
            model = BarrierOpInterface.of(op)
            # One that is run from two places, or that orders more than this scope, is not judged.
            is_judged = model is not None and model.scope(op) == scope != ThreadScope.GRID
            if op in seen or not is_judged or SYNCHRONISED_ATTRIBUTE in op.attributes:
                kept.add(op)
            seen.add(op)
        for kernel, accesses, solver in analyses:
            if not accesses.has_hidden_effects:
                needless |= dict.fromkeys(
                    needless_barriers(accesses.nodes, solver, kept), kernel.op
                )
        changed.update(needless.values())
        apply_pattern(EraseBarrier(), needless)
        return changed


@dataclass
class InsertBarrier(RewritePattern):
    op_class: type[Operation]
    scope: ThreadScope

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        model = BarrierOpInterface.required(self.op_class.create())
        insert(
            rewriter, model.build(self.op_class, self.scope), InsertPoint.before(op), op.location
        )


class EraseBarrier(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        rewriter.erase(op)

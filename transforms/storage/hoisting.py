"""Allocate a buffer where all that may refer to it can see it, or on the stack."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.passes import ModulePass

from ...analysis.allocators import discard
from ...analysis.bounds import Bounds
from ...analysis.control_flow import Node, Point
from ...analysis.graphs import components
from ...analysis.integer_expressions import Comparison, Expression, definition
from ...analysis.roots import Join, Root, sources
from ...dialects.builders import constant_int
from ...dialects.spaces import SHARED, WARP, space_of
from ...interfaces import FunctionOpInterface, OpError, is_buffer
from .ceilings import Home
from .crowding import most_bytes
from .lifetimes import Buffer, UnitLifetimes
from .lifting import Lifter, dominators_of, stack_frame
from .moves import Move, apply_moves, dynamic_sizes, is_movable
from .refreeing import analyse

_MAX_INPUTS = 64


@dataclass(frozen=True)
class BufferHoisting(ModulePass):
    """Move allocations above the branches and conditionals that their buffers are passed out of."""

    name = "buffer-hoisting"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        units = analyse(ctx, op).units.values()
        apply_moves(ctx, op, [move for unit in units for move in _hoists(unit)])


@dataclass(frozen=True)
class PromoteBuffersToStack(ModulePass):
    """Put small buffers that do not outlive their function on the stack."""

    name = "promote-buffers-to-stack"

    max_alloc_size_in_bytes: int = 1024
    """Of a buffer that is promoted."""
    max_rank_of_allocated_memref: int = 1
    """Of a buffer whose dynamic sizes are the ranks of others."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if min(self.max_alloc_size_in_bytes, self.max_rank_of_allocated_memref) < 0:
            raise OpError(op, f"the limits of {self.name} must be 0 or more")
        units = analyse(ctx, op).units.values()
        apply_moves(ctx, op, [move for unit in units for move in self._promotions(unit)])

    def _promotions(self, unit: UnitLifetimes) -> Iterator[Move]:
        bounds, reach = Bounds(), _reach(unit)
        lifter = Lifter(unit, bounds)
        for buffer in unit.buffers:
            if buffer.is_fixed or not buffer.is_on_heap or not self._is_small(buffer, bounds):
                continue
            trial = buffer.model.build_promoted_alloc(buffer.op, buffer.value)
            discard([trial] if trial else [])
            if trial is None or space_of(buffer.type) in (SHARED, WARP):
                continue
            here = Home(unit.graph.points[buffer.op], bounds)
            move = lifter.lift(buffer, True) or Move(buffer, here, dynamic_sizes(buffer))
            if _can_be_on_stack(unit, move.home.point, reach[buffer.root]):
                move.is_promoted = True
                yield move

    def _is_small(self, buffer: Buffer, bounds: Bounds) -> bool:
        sizes: Sequence[Expression] = dynamic_sizes(buffer)
        ranks = [s for s in sizes if isinstance(s, OpResult) and s.op.name == "memref.rank"]
        if ranks and buffer.type.get_num_dims() <= self.max_rank_of_allocated_memref:
            sizes = [1 if size in ranks else size for size in sizes]
        return most_bytes(buffer.type, sizes, bounds) <= self.max_alloc_size_in_bytes


def _can_be_on_stack(unit: UnitLifetimes, point: Point, reach: Node) -> bool:
    """Whether it runs at most once in its frame, and nothing refers to it after that."""
    frame, loop = stack_frame(unit, point), next(unit.loops.around(point.node), None)
    if frame in unit.graph.after:
        is_within = reach.region.parent is not None and frame.is_ancestor(reach.region.parent)
        return is_within and (loop is None or unit.position(frame) in loop)
    return loop is None and (frame.name == "gpu.launch" or bool(FunctionOpInterface.of(frame)))


def _reach(unit: UnitLifetimes) -> dict[Root, Node]:
    """For each root, the last node that is in sight of it and of all the joins that may be it."""
    followers: dict[Root, list[Root]] = {}
    for root in unit.aliasing.roots:
        for source in sources(root) if root.point.node.index >= 0 else ():
            followers.setdefault(source, []).append(root)
    reach: dict[Root, Node] = {}
    starts: list[Root] = [buffer.root for buffer in unit.buffers]
    for group in components(starts, lambda root: followers.get(root, ())):
        later = (reach[f] for root in group for f in followers.get(root, ()) if f in reach)
        common = group[-1].point.node
        for node in (*(root.point.node for root in group if isinstance(root, Join)), *later):
            # The earlier of the two is nearer to the answer.
            is_nearer = node.scope is common.scope and 0 <= node.index < common.index
            for candidate in dominators_of(node if is_nearer else common):
                if _sees(common, candidate) and _sees(node, candidate):
                    common = candidate
                    break
        reach |= dict.fromkeys(group, common)
    return reach


def _sees(user: Node, definition: Node) -> bool:
    return user.graph.sees(Point(user, 0), Point(definition, 0))


def _hoists(unit: UnitLifetimes) -> Iterator[Move]:
    bounds, reach = Bounds(), _reach(unit)
    for buffer in unit.buffers:
        node, goal = buffer.root.point.node, reach[buffer.root]
        if node is goal or not buffer.is_on_heap or not is_movable(buffer):
            continue
        loop, sizes = next(unit.loops.around(node), None), dynamic_sizes(buffer)
        inputs, home = _inputs(sizes), None
        for above in islice(dominators_of(node), 1, None):
            # Each trip must still get a buffer of its own.
            if loop and not unit.graph.dominators.dominates(loop.head, above):
                break
            if sizes and len(above.outgoing) > 1 and not inputs.isdisjoint(_limited(above.ops[-1])):
                break
            if above.ops and next(unit.loops.around(above), None) is loop and _sees(node, above):
                candidate = Home(Point(above, len(above.ops) - 1), bounds)
                if not all(map(candidate.can_compute, buffer.op.operands)):
                    break
                home, node = candidate, above
            if above is goal:
                break
        if home:
            yield Move(buffer, home, sizes)


def _inputs(values: Sequence[SSAValue]) -> set[SSAValue]:
    """The values, and the nearest of those that they are computed from."""
    found = list(values)
    for value in islice(found, _MAX_INPUTS):
        if isinstance(value, OpResult) and not is_buffer(value.type):
            found += value.op.operands
    return {value for value in found if constant_int(value) is None}


def _limited(branch: Operation) -> set[SSAValue]:
    """The values that a branch may be there to keep small."""

    def sets_a_limit(value: SSAValue) -> bool:
        test = definition(value)
        if not isinstance(test, Comparison) or test.predicate not in ("eq", "ne"):
            return True
        return any(isinstance(side, SSAValue) and constant_int(side) is not None for side in test)

    return _inputs(list(filter(sets_a_limit, branch.operands)))

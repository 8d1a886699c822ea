"""Allocate once before a serial loop what each of its trips would allocate anew."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, NoneAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ...analysis.bounds import Bounds, comparison
from ...analysis.control_flow import Edge, Node, Point
from ...analysis.integer_expressions import Apply, Expression
from ...analysis.loops import Loop
from ...analysis.uniformity import is_calculation
from ...interfaces import is_buffer
from .ceilings import Ceiling, Home
from .crowding import LARGE, Crowding, most_bytes
from .lifetimes import Buffer, UnitLifetimes
from .moves import Move, apply_moves, dynamic_sizes, is_movable, other_operands
from .refreeing import analyse
from .unused import remove_unread

_MAX_BOUND = 1 << 26
"""The most bytes that are set aside for a buffer that may never be that large."""
_MAX_GUARDS = 32


@dataclass(frozen=True)
class LiftStorage(ModulePass):
    """Move allocations out of serial loops, and remove those that nothing reads."""

    name = "lift-storage"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lifetimes, bounds = analyse(ctx, op), Bounds()
        if remove_unread(lifetimes):
            lifetimes = analyse(ctx, op)
        crowding = Crowding(lifetimes, bounds)
        lifters = (Lifter(unit, bounds, crowding) for unit in lifetimes.units.values())
        apply_moves(ctx, op, [move for lifter in lifters for move in lifter.moves()])


@dataclass(frozen=True)
class BufferLoopHoisting(ModulePass):
    """Move allocations out of the serial loops that their sizes do not depend on."""

    name = "buffer-loop-hoisting"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lifters = (Lifter(unit, Bounds()) for unit in analyse(ctx, op).units.values())
        apply_moves(ctx, op, [move for lifter in lifters for move in lifter.moves()])


@dataclass
class _Ways:
    """Into a loop, round it and out of it."""

    home: Home | None
    is_direct: bool
    """Whether the home leads straight into the loop."""
    latches: list[Node]


def dominators_of(node: Node) -> Iterator[Node]:
    """Itself first, as far as its scope."""
    current: Node | None = node
    while current is not None:
        yield current
        current = node.graph.dominators.immediate_dominator(current)


def stack_frame(unit: UnitLifetimes, point: Point) -> Operation:
    """The nearest op around `point` that is known to give back its stack, or may."""
    region = point.node.region
    while True:
        op = region.parent
        assert op is not None
        if region is point.node.scope.region or op.name == "memref.alloca_scope":
            return op
        region = unit.graph.points[op].node.region


class Lifter:
    """Without `crowding`, sizes stay as they are and large buffers move like any others."""

    def __init__(
        self, unit: UnitLifetimes, bounds: Bounds, crowding: Crowding | None = None
    ) -> None:
        self._unit, self._bounds, self._crowding = unit, bounds, crowding
        self._ways: dict[Loop, _Ways] = {}
        self._exits: dict[Loop, int] = {}
        self._outcomes: dict[Hashable, dict[Hashable, tuple[Home, Sequence[Expression]]]] = {}
        self._resets: dict[SSAValue, list[int]] = {}

    def moves(self) -> Iterator[Move]:
        return filter(None, (self.lift(each, not each.is_on_heap) for each in self._unit.buffers))

    def lift(self, buffer: Buffer, is_on_stack: bool) -> Move | None:
        """To the place before the outermost loop that it can leave."""
        unit, node = self._unit, buffer.root.point.node
        if not any(unit.loops.around(node)) or buffer.is_carried or not is_movable(buffer):
            return None
        others, sizes = other_operands(buffer), dynamic_sizes(buffer)
        frame = stack_frame(unit, buffer.root.point) if is_on_stack else None
        opens = unit.position(frame) if frame and frame in unit.graph.after else -1
        limits = self._limits(node) if sizes and self._crowding else {}
        crowded = None
        if self._crowding and most_bytes(buffer.type, sizes, self._bounds) > LARGE:
            crowded = self._crowding.first_crowded(unit, buffer)
        # Like buffers in a deep nest share the rest of their way out.
        kind = buffer.type, tuple(others), tuple(sizes), tuple(limits.items()), opens, crowded
        outcomes = self._outcomes.setdefault(kind, {})
        steps: list[tuple[Loop, Node, bool]] = []
        outcome, is_conditional = None, False
        for loop in unit.loops.around(node):
            if (step := (loop, node, is_conditional)) in outcomes:
                outcome = outcomes[step]
                break
            ways = self._ways_of(loop)
            home = ways.home
            if (
                home is None
                or unit.loops.position(home.point) <= opens
                or not unit.graph.sees(Point(node, 0), home.point)
                or not all(home.can_compute(v) and self._is_steady(v, loop) for v in others)
            ):
                break
            on_every_trip = all(unit.graph.dominators.dominates(node, n) for n in ways.latches)
            is_conditional |= not (ways.is_direct and on_every_trip)
            if (
                found := self._sizes(buffer, home, limits, is_conditional) if sizes else ()
            ) is None:
                break
            if loop is crowded and most_bytes(buffer.type, found, self._bounds) > LARGE:
                break
            steps.append(step)
            outcome, node = (home, found), home.point.node
        if outcome is None:
            return None
        outcomes |= dict.fromkeys(steps, outcome)
        return Move(buffer, *outcome)

    def _sizes(
        self,
        buffer: Buffer,
        home: Home,
        limits: Mapping[SSAValue, Expression],
        is_conditional: bool,
    ) -> Sequence[Expression] | None:
        sizes = dynamic_sizes(buffer)

        def fits(candidate: Sequence[Expression], room: int) -> bool:
            return most_bytes(buffer.type, candidate, self._bounds) <= room

        # A condition may be all that keeps a size within reason.
        if all(map(home.can_compute, sizes)) and (not is_conditional or fits(sizes, _MAX_BOUND)):
            return sizes
        is_only_a_size = set(sizes).isdisjoint(other_operands(buffer))
        if not self._crowding or buffer.type.layout != NoneAttr() or not is_only_a_size:
            return None
        ceilings: list[Expression] = []
        numbers: list[Expression] = []
        is_known = True
        for size in sizes:
            ceiling, greatest = Ceiling(home, limits).of(size), self._bounds.range(size).high
            for each in ceiling, limits.get(size):
                greatest = min(
                    greatest, greatest if each is None else self._bounds.range(each).high
                )
            is_known &= ceiling is not None or greatest <= LARGE
            numbers.append(max(greatest, 0))
            ceilings.append(numbers[-1] if isinstance(ceiling, int | None) else ceiling)
        is_symbolic = not all(isinstance(each, int) for each in ceilings)
        if is_known and is_symbolic and not is_conditional and not fits(numbers, LARGE):
            return ceilings
        return numbers if fits(numbers, _MAX_BOUND) else None

    def _limits(self, node: Node) -> dict[SSAValue, Expression]:
        """What the tests on the way to `node` say that values do not exceed."""
        limits: dict[SSAValue, Expression] = {}
        for each in islice(dominators_of(node), _MAX_GUARDS):
            edge = each.incoming[0] if len(each.incoming) == 1 else None
            order = comparison(*edge.guard) if edge and edge.guard else None
            if edge is None or order is None:
                continue
            lesser, greater, is_strict = order
            limit = Apply("addi", greater, -1) if is_strict else greater
            low, high = self._bounds.range(greater)
            if low == high or self._is_only_exit(edge):
                passed = zip(each.values, edge.values, strict=True)
                for value in (lesser, *(new for new, old in passed if old is lesser)):
                    limits.setdefault(value, limit)
        return limits

    def _is_only_exit(self, stay: Edge) -> bool:
        """A loop that can end in another way may stay far below its limit."""
        loops = self._unit.loops
        loop = next(loops.around(stay.source), None)
        if loop is None:
            return False

        def exits(node: Node) -> int:
            targets = (edge.target for edge in node.outgoing)
            return sum(t.index < 0 or loops.position(Point(t, 0)) not in loop for t in targets)

        if loop not in self._exits:
            self._exits[loop], position = 0, loop.start
            while position in loop:
                node = loops.point_at(position).node
                self._exits[loop] += exits(node)
                position += len(node.ops) + 1
        return exits(stay.source) == self._exits[loop] == 1

    def _ways_of(self, loop: Loop) -> _Ways:
        if loop not in self._ways:
            graph, loops = self._unit.graph, self._unit.loops
            sources = [edge.source for edge in loop.head.live_incoming()]
            latches = [node for node in sources if loops.position(Point(node, 0)) in loop]
            above, home = graph.dominators.immediate_dominator(loop.head), None
            if above and above.ops and loops.position(Point(above, 0)) not in loop:
                home = Home(Point(above, len(above.ops) - 1), self._bounds)
            self._ways[loop] = _Ways(home, above in sources, latches)
        return self._ways[loop]

    def _is_steady(self, pool: SSAValue, loop: Loop) -> bool:
        """Whether the loop does nothing with an allocator's operand that might reset a pool."""
        if pool not in self._resets:
            points = self._unit.graph.points
            self._resets[pool] = sorted(
                self._unit.position(op)
                for op in (use.operation for use in pool.uses)
                if op in points and points[op].node.index >= 0
                if not (is_calculation(op) or op.regions or op.successors)
                if not any(map(is_buffer, (*op.operand_types, *op.result_types)))
            )
        at = bisect_left(self._resets[pool], loop.start)
        return not any(position in loop for position in self._resets[pool][at : at + 1])

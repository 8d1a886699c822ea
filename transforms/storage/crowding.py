"""Whether keeping a buffer for the whole of a loop would raise the peak of memory.

It would not if its lifetime already meets that of every large allocation in the loop: spans of time
that meet in pairs have a moment in common, at which all were live anyway.
"""

from collections.abc import Iterable, Iterator
from math import inf, prod

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from ...analysis.bounds import Bounds
from ...analysis.integer_expressions import Expression
from ...analysis.loops import Loop
from ...analysis.roots import Allocation
from ...dialects.sizes import element_bytes
from ...interfaces import is_buffer
from .lifetimes import Buffer, Lifetimes, UnitLifetimes
from .moves import dynamic_sizes

LARGE = 1 << 16
"""In bytes. A buffer of unknown size is larger."""


def most_bytes(type_: Attribute, sizes: Iterable[Expression], bounds: Bounds) -> float:
    if not isa(type_, MemRefType):
        return inf
    given = (max(bounds.range(size).high, 0) for size in sizes)
    shape = [next(given, None) if size == DYNAMIC_INDEX else size for size in type_.get_shape()]
    element = element_bytes(type_.element_type)
    return inf if element is None or None in shape else element * prod(n or 0 for n in shape)


class Crowding:
    def __init__(self, lifetimes: Lifetimes, bounds: Bounds) -> None:
        self._calls, self._bounds = lifetimes.calls, bounds
        self._earliest_end: dict[Loop, int] = {}
        self._latest_start: dict[Loop, int] = {}
        self._allocating: set[Operation] = set()
        for group, is_recursive in self._calls.bottom_up:
            self._allocating.update(group if is_recursive else ())
            for function in group:
                unit = lifetimes.units[function]
                for op, last in self._demands(unit):
                    self._allocating.add(function)
                    self._note(unit, op, last)

    def first_crowded(self, unit: UnitLifetimes, buffer: Buffer) -> Loop | None:
        """The innermost loop that a large buffer must stay in."""
        start = unit.position(buffer.op)
        for loop in unit.loops.around(buffer.root.point.node):
            is_late = start > self._earliest_end.get(loop, start)
            if is_late or buffer.last < self._latest_start.get(loop, 0):
                return loop
        return None

    def _demands(self, unit: UnitLifetimes) -> Iterator[tuple[Operation, int | None]]:
        """The ops that may take much memory, and until when if that is known."""
        buffers = {buffer.op: buffer for buffer in unit.buffers}
        for root in unit.aliasing.roots:
            if isinstance(root, Allocation) and root.recipe and root.value:
                buffer = buffers.get(root.op)
                sizes = dynamic_sizes(buffer) if buffer else ()
                if most_bytes(root.value.type, sizes, self._bounds) > LARGE:
                    yield root.op, buffer.last if buffer and not buffer.is_carried else None
        for call in self._calls.calls[unit.graph.unit]:
            results = (type_ for type_ in call.result_types if is_buffer(type_))
            if not self._allocating.isdisjoint(self._calls.targets(call)) or any(
                most_bytes(type_, (), self._bounds) > LARGE for type_ in results
            ):
                yield call, None

    def _note(self, unit: UnitLifetimes, op: Operation, last: int | None) -> None:
        point = unit.graph.points.get(op)
        while point is not None and point.node.index >= 0:
            start = unit.loops.position(point)
            end = start if last is None else last
            for loop in unit.loops.around(point.node):
                self._earliest_end[loop] = min(end, self._earliest_end.get(loop, end))
                self._latest_start[loop] = max(start, self._latest_start.get(loop, start))
            point, last = point.node.scope.owner, None

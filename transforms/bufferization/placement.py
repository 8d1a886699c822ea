"""Which writes of a function go to a copy, decided in one pass from its start to its end.

Each tensor gets a place when it is defined. A write stays in place unless a tensor that overlaps
it is still to be read. A loop's argument that the loop writes must have its buffer to itself on
every way in, so the body can be settled without knowing what it will yield.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.control_flow import Node, Point
from ...analysis.loops import Loop
from ...dialects.common import made_by
from ...dialects.layouts import always_casts, common_type, dense_like, memory_space
from ...dialects.spaces import space_of
from ...interfaces import MemorySpace, OpError, is_tensor
from ..tensors.dataflow import tensor_bytes
from .conflicts import Conflict, Conflicts, Write
from .places import Base, Place, Pool, Window
from .use_analysis import Operand, UseAnalysis

_MAX_READERS = 16


class Copy(NamedTuple):
    type: Attribute
    keeps_contents: bool
    conflict: Conflict


@dataclass
class Plan:
    places: dict[SSAValue, Place] = field(default_factory=dict[SSAValue, Place])
    copies: dict[Operand, Copy] = field(default_factory=dict[Operand, Copy])
    """The operands that an op gets a new buffer for."""
    casts: dict[Operand, Attribute] = field(default_factory=dict[Operand, Attribute])
    settled: dict[Operation, list[int]] = field(default_factory=dict[Operation, list[int]])
    """The ops that would copy something to where it already is, with their results as operands."""
    returned_as_given: dict[SSAValue, int] = field(default_factory=dict[SSAValue, int])
    """The results of calls that are one of the operands."""
    written: set[int] = field(default_factory=set[int])
    """The function's arguments that it writes."""
    escaped: set[int] = field(default_factory=set[int])
    """Those that a memref may go on referring to."""
    widened: dict[SSAValue, Attribute] = field(default_factory=dict[SSAValue, Attribute])
    """Arguments that need a wider type than was assumed. If there are any, the plan is void."""
    early_copies: dict[Operand, Conflict] = field(default_factory=dict[Operand, Conflict])
    """Uses that need a copy of their own from the tensor's start on. These make it void too."""
    snapshots: dict[SSAValue, Conflict] = field(default_factory=dict[SSAValue, Conflict])
    """Tensors that need one such copy for all their uses. These also make the plan void."""
    freed: set[Operation] = field(default_factory=set[Operation])
    """The ops that give up a tensor when no other tensor needs its buffer any more."""


class Placement:
    """The steps of the pass that concern control flow. `Analysis` adds those for ops."""

    def __init__(
        self, usage: UseAnalysis, assumed: dict[SSAValue, Attribute], always_copies: bool
    ) -> None:
        self.usage, self.graph, self.plan = usage, usage.graph, Plan()
        self.conflicts = Conflicts(usage, self.plan.places, self.plan.copies)
        self._assumed, self.always_copies = assumed, always_copies
        self._of_copies: dict[Operand, Place] = {}
        self._exclusive: set[SSAValue] = set()

    def fresh(self, point: Point, type_: Attribute) -> Place:
        return Place(
            Pool(point.node.scope, self.usage.loops.position(point)), Window(Base()), type_
        )

    def define(self, value: SSAValue, place: Place) -> None:
        self.plan.places[value] = place
        place.pool.members[value] = None

    def place(self, operand: Operand) -> Place:
        op, at = operand
        return self._of_copies.get(operand) or self.plan.places[op.operands[at]]

    def copy(self, operand: Operand, conflict: Conflict, type_: Attribute | None = None) -> None:
        if operand in self._of_copies and type_ is None:
            return
        op, at = operand
        own = self.plan.casts.get(operand)
        if own is not None and not always_casts(dense_like(own, memory_space(own)), own):
            type_ = own
        type_ = type_ or new_buffer_type(
            op.operands[at], memory_space(self.place(operand).type), op
        )
        self.plan.copies[operand] = Copy(type_, self.usage.observes(operand), conflict)
        self._of_copies[operand] = self.fresh(self.graph.points[op], type_)

    def claim(self, write: Write, rivals: list[Write]) -> None:
        """Let the write happen in place if it can, and else in a copy."""
        if write.operand in self._of_copies:
            return
        is_repeated = any(self.usage.loops.around(write.point.node))
        found = list(islice(self.conflicts.of(write, rivals), _MAX_READERS if is_repeated else 1))
        if found and not (is_repeated and self._are_cheaper_to_copy(found, write)):
            return self.copy(write.operand, found[0])
        self.plan.early_copies |= {each.reader: each for each in found if each.reader}
        rivals.append(write)
        self.plan.written |= write.pool.parameters

    def _are_cheaper_to_copy(self, conflicts: Sequence[Conflict], write: Write) -> bool:
        """Whether all that is in the way of a write is a few small parts, such as rows."""
        readers = [each.reader for each in conflicts if each.reader]
        parts, (op, at) = {op.operands[at] for op, at in readers}, write.operand
        whole = self.place(write.operand).window
        return (
            len(conflicts) == len(readers) < _MAX_READERS
            and not any(made_by(part, "bufferization.alloc_tensor") for part in parts)
            and all(self.plan.places[part].window != whole for part in parts)
            and sum(tensor_bytes(part.type) for part in parts) < tensor_bytes(op.operands[at].type)
        )

    def join(
        self, values: Sequence[SSAValue], ways: Sequence[Sequence[Operand]], point: Point
    ) -> None:
        """Each way has an operand for each of the values."""
        types = [self._common_type(v, [way[at] for way in ways]) for at, v in enumerate(values)]
        pools = [[self.place(operand).pool for operand in way] for way in ways]
        # What a way hands over whole, keeping no other name for it, ties the value to nothing else.
        tied = [
            {
                pool
                for pool, count in Counter(way).items()
                if count > 1 or not self.is_given_up(pool, point)
            }
            for way in pools
        ]
        for at, (value, type_) in enumerate(zip(values, types, strict=True)):
            places = [self.place(way[at]) for way in ways]
            if all(place.window == places[0].window for place in places):
                self.define(value, replace(places[0], type=type_))
                continue
            result = self.fresh(point, type_)
            result.pool.parameters = frozenset[int]().union(
                *(place.pool.parameters for place in places)
            )
            result.pool.born = min(place.pool.born for place in (result, *places))
            for way, kept in zip(pools, tied, strict=True):
                if way[at] in kept:
                    result.pool.merge(way[at])
            self.define(value, result)

    def is_given_up(self, pool: Pool, point: Point) -> bool:
        """Whether nothing needs the storage from `point` on."""
        position = self.usage.loops.position(point)
        is_ours = (
            pool.protector is None and pool.scope is point.node.scope and pool.lent_until < position
        )
        return is_ours and not self.conflicts.in_use(pool, point)

    def enter(self, node: Node) -> None:
        """The values that a node receives, other than a scope's own arguments."""
        positions = [at for at, value in enumerate(node.values) if is_tensor(value.type)]
        if not positions:
            return
        values = [node.values[at] for at in positions]
        loop = self.usage.loops.headed_by(node)
        if loop is None:
            self.join(values, self._ways(node, None, False), Point(node, 0))
        else:
            self._enter_loop(loop, values)

    def leave(self, loop: Loop) -> None:
        """Once the whole loop is settled, say what its arguments may have been."""
        values = [value for value in loop.head.values if is_tensor(value.type)]
        if not values:
            return
        entries, returns = (self._ways(loop.head, loop, is_back) for is_back in (False, True))
        places = self.plan.places
        moving: list[int] = []
        for at, value in enumerate(values):
            own, starts = places[value], [self.place(way[at]) for way in entries]
            stays = all(self.place(way[at]).window == own.window for way in returns)
            if stays and all(start.window == starts[0].window for start in starts):
                own.window.base.same_as = starts[0].window
                own.pool.merge(starts[0].pool)
            elif value in self._exclusive:
                moving.append(at)
            else:
                for way in returns:
                    own.pool.merge(self.place(way[at]).pool)
        # Buffers that change places stay apart, unless one is a part of something that lives on.
        pools = [self.place(way[at]).pool for way in entries for at in moving]
        shared = [pool for pool in pools if self.conflicts.in_use(pool, Point(loop.head, 0))]
        for at in moving:
            own = places[values[at]].pool
            own.parameters = own.parameters.union(*(pool.parameters for pool in pools))
            own.born = min(own.born, *(pool.born for pool in pools))
            for pool in shared:
                own.merge(pool)

    def branch(self, node: Node) -> None:
        """Settle the edges from `node` to the heads of loops."""
        usage = self.usage
        for edge in node.outgoing:
            loop = usage.loops.headed_by(edge.target)
            pairs = zip(usage.passed.get(edge, ()), edge.target.values, strict=False)
            passed = {operand: value for operand, value in pairs if operand is not None}
            if loop is None or not passed:
                continue
            point, rivals = Point(node, len(node.ops) - 1), list[Write]()
            is_back = usage.loops.position(point) in loop
            # Only one edge is taken, so what the others pass is no obstacle.
            others = (each for other in node.outgoing for each in usage.passed.get(other, ()))
            elsewhere = [each[1] for each in others if each and each not in passed]
            for operand, value in passed.items():
                if self.always_copies or not usage.is_written_by(value, loop.end):
                    continue
                self._exclusive.add(value)
                place = self.place(operand)
                if is_back and place.pool.born < loop.start:
                    reason = "the next iteration would overwrite a buffer from before the loop"
                    self.copy(operand, Conflict(reason, operand[0]))
                else:
                    self.claim(Write(operand, point, place.pool, place.window, elsewhere), rivals)
            for operand, value in passed.items() if is_back else ():
                self._require_type(operand, value, self.plan.places[value].type)

    def _ways(self, node: Node, loop: Loop | None, is_back: bool) -> list[list[Operand]]:
        def comes_back(source: Node) -> bool:
            return loop is not None and self.usage.loops.position(Point(source, 0)) in loop

        edges = [edge for edge in node.live_incoming() if comes_back(edge.source) == is_back]
        return [list(filter(None, self.usage.passed[edge])) for edge in edges]

    def _enter_loop(self, loop: Loop, values: Sequence[SSAValue]) -> None:
        start = Point(loop.head, 0)
        ways = self._ways(loop.head, loop, False)
        for at, value in enumerate(values):
            operands = [way[at] for way in ways]
            result = self.fresh(start, self._common_type(value, operands))
            for pool in (self.place(operand).pool for operand in operands):
                if value in self._exclusive:
                    pool.lent_until = max(pool.lent_until, loop.end)
                    result.pool.parameters |= pool.parameters
                else:
                    result.pool.merge(pool)
            self.define(value, result)

    def _common_type(self, value: SSAValue, operands: Sequence[Operand]) -> Attribute:
        # An operand that goes to several values gives them all one type.
        fixed = next((self.plan.casts[each] for each in operands if each in self.plan.casts), None)
        types = [self.place(operand).type for operand in operands]
        types.append(self._assumed.get(value, types[0]))
        type_ = fixed or joined_type(operands[0][0], types)
        for operand in operands:
            self._require_type(operand, value, type_)
        return type_

    def _require_type(self, operand: Operand, value: SSAValue, type_: Attribute) -> None:
        if _has_space(self.place(operand).type) and not _has_space(type_):
            conflict = Conflict("this op joins buffers of different memory spaces", operand[0])
            self.copy(operand, conflict, dense_like(type_))
        own = self.place(operand).type
        if not always_casts(own, type_) or self.plan.casts.setdefault(operand, type_) != type_:
            wider = joined_type(operand[0], [type_, own, self.plan.casts.get(operand, own)])
            self.plan.widened |= dict.fromkeys(
                [value, *self.usage.receivers.get(operand, ())], wider
            )


def new_buffer_type(tensor: SSAValue, space: Attribute, at: Operation) -> Attribute:
    """Row-major, in `space` if that can hold it and else in the default one."""
    type_ = dense_like(tensor.type, space)
    model = MemorySpace.of(space_of(type_))
    return type_ if model is None or model.can_allocate(type_, at) else dense_like(type_)


def _has_space(type_: Attribute) -> bool:
    return not isinstance(memory_space(type_), NoneAttr)


def joined_type(op: Operation, types: Sequence[Attribute]) -> Attribute:
    """A buffer that meets one in the default space is to be copied there."""
    if not all(map(_has_space, types)):
        types = [dense_like(each) if _has_space(each) else each for each in types]
    if (type_ := common_type(types)) is None:
        names = " and ".join(dict.fromkeys(map(str, types)))
        raise OpError(
            op,
            f"buffers of types {names} meet here, and no one type has room for both",
            "copy one with bufferization.alloc_tensor",
        )
    return type_

"""Whether a write may go to the buffer that its operand is in."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ...analysis.control_flow import Point
from .places import Place, Pool, Window, overlap
from .subsets import Subset
from .use_analysis import MAX_CHECKS, Occurrence, Operand, UseAnalysis


class Conflict(NamedTuple):
    reason: str
    """What is so at `culprit`."""
    culprit: Operation
    reader: Operand | None = None
    """The use that needs the old contents, if that is the reason."""


class Write(NamedTuple):
    operand: Operand
    point: Point
    pool: Pool
    window: Window
    alongside: Collection[int] = ()


class Conflicts:
    def __init__(
        self, usage: UseAnalysis, places: dict[SSAValue, Place], copied: Collection[Operand]
    ) -> None:
        self._usage, self._places, self._copied = usage, places, copied

    def find(
        self, write: Write, rivals: Sequence[Write], spared: Operand | None = None
    ) -> Conflict | None:
        return next(self.of(write, rivals, spared), None)

    def of(
        self, write: Write, rivals: Sequence[Write], spared: Operand | None = None
    ) -> Iterator[Conflict]:
        """`rivals` are the same op's writes that are in place. `spared` is as good as copied."""
        usage, pool, (op, _) = self._usage, write.pool, write.operand
        position = usage.loops.position(write.point)
        if pool.protector is not None:
            yield Conflict("the buffer is read-only because of this op", pool.protector)
        elif pool.scope is not write.point.node.scope:
            owner = write.point.node.scope.region.parent
            assert owner is not None
            yield Conflict(
                "the buffer is from outside this op, whose region may run many times at once", owner
            )
        elif position <= pool.lent_until:
            yield Conflict("a loop around this op is working in the buffer", op)
        elif any(
            r.pool.find() is pool and overlap(r.window, write.window) is not False for r in rivals
        ):
            yield Conflict("this op writes the buffer through another operand too", op)
        else:
            yield from self._readers(write, spared)
            if usage.repeating(write.point, pool.born) and usage.is_carried(
                write.operand, position
            ):
                yield Conflict("the next iteration would overwrite what this op gives", op)

    def in_use(self, pool: Pool, point: Point) -> list[tuple[SSAValue, Sequence[Occurrence]]]:
        """The first of a pool's tensors that still have uses, with those. Points must rise."""
        found: list[tuple[SSAValue, Sequence[Occurrence]]] = []
        dead: list[SSAValue] = []
        for member in pool.members:
            definition = self._usage.graph.definition(member)
            is_here = definition is not None and definition.node.scope is point.node.scope
            if is_here and (remaining := self._usage.remaining(member, point)):
                found.append((member, remaining))
            else:
                dead.append(member)
            if len(found) > MAX_CHECKS:
                break
        for member in dead:
            del pool.members[member]
        return found

    def _readers(self, write: Write, spared: Operand | None) -> Iterator[Conflict]:
        usage, (op, _) = self._usage, write.operand
        position, checks = usage.loops.position(write.point), 0
        for member, remaining in self.in_use(write.pool, write.point):
            window = self._places[member].window
            part = overlap(window, write.window)
            loop = usage.repeating(write.point, usage.defined_at(member))
            if loop and isinstance(part, Subset):
                # In another iteration, the values that the loop computes are others.
                part = usage.subsets.forget(
                    part, lambda value, start=loop.start: usage.defined_at(value) >= start
                )
            for at, point, operand in remaining if part is not False else remaining[:1]:
                checks += 1
                if checks > MAX_CHECKS:
                    yield Conflict(
                        "the buffer has too many other uses to tell apart, such as this",
                        operand[0],
                        operand,
                    )
                if part is False:
                    continue
                is_same_run = loop is None and at == position and operand[0] is op
                if is_same_run and (operand == spared or self._goes_with(write, operand, window)):
                    continue
                if not usage.observes(operand, part if isinstance(part, Subset) else None):
                    continue
                if loop or usage.can_reach(write.point.node, point):
                    yield Conflict("this op still needs the old contents", operand[0], operand)

    def _goes_with(self, write: Write, operand: Operand, window: Window) -> bool:
        """Whether another operand of the writing op is safe from the write."""
        is_alongside = operand[1] in write.alongside and window == write.window
        return is_alongside or operand == write.operand or operand in self._copied

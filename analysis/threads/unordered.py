"""The accesses that no barrier has ordered yet, filed so that a new one meets few of them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from math import inf
from typing import NamedTuple

from xdsl.ir import Operation

from ...interfaces import Effect
from .conflicts import Solver, Timing, is_comparable
from .memories import ANYWHERE
from .places import Base
from .tree import Domain, Footprint, Footprints

_FEW = 4
_MAX_QUESTIONS = 48
"""An access that may overlap more forms of index than this, or of guard, is taken to conflict."""


def _commute(left: Footprint, right: Footprint) -> bool:
    return left.commutes_with is not None and left.commutes_with == right.commutes_with


_NO_GUARDS = Domain()


def thinned(footprints: Footprints) -> Footprints:
    """Where one access has more forms of guard than are told apart, one without guards for all."""
    if len(footprints) <= _MAX_QUESTIONS:
        return footprints
    anywhen, kept = Domain(is_exact=False), Footprints()
    counts = Counter(bare := [each._replace(domain=anywhen) for each in footprints])
    for plain, (each, op) in zip(bare, footprints.items(), strict=True):
        kept.setdefault(plain if counts[plain] > _MAX_QUESTIONS else each, op)
    return kept


def _shape(footprint: Footprint) -> Footprint:
    """What footprints share that differ only in their guards and by a number of elements."""
    *indices, byte = footprint.position
    return footprint._replace(
        position=(*indices, byte.minus(_offset(footprint))), domain=_NO_GUARDS
    )


def _offset(footprint: Footprint) -> int:
    return footprint.position[-1].constant // footprint.width * footprint.width


_ByOffset = dict[int, Footprints]


class _Shapes:
    """Accesses of one kind to one base, by shape, and the shapes by the bytes that they reach."""

    def __init__(self) -> None:
        self.by_offset: dict[Footprint, _ByOffset] = {}
        self._unbounded: dict[Footprint, None] = {}
        self._cells: dict[int, dict[int, dict[Footprint, None]]] = {}
        """By the logarithm of a length: cells of that length, with the shorter reaches in each."""

    def add(self, footprint: Footprint, op: Operation) -> None:
        shape = _shape(footprint)
        self.by_offset.setdefault(shape, {}).setdefault(_offset(footprint), {})[footprint] = op
        if (reach := _reach(footprint)) is None:
            self._unbounded[shape] = None
            return
        level = (reach[1] - reach[0]).bit_length()
        for byte in reach:
            self._cells.setdefault(level, {}).setdefault(byte >> level, {})[shape] = None

    def near(self, other: Footprint) -> Iterable[Footprint]:
        """At least the shapes that overlap an access to the same base."""
        if len(self.by_offset) <= _FEW or (reach := _reach(other)) is None:
            return self.by_offset
        found = dict(self._unbounded)
        for level, cells in self._cells.items():
            span = range(reach[0] >> level, (reach[1] >> level) + 1)
            for cell in [at for at in cells if at in span] if span[len(cells) :] else span:
                found |= cells.get(cell, {})
        return found


def _reach(footprint: Footprint) -> tuple[int, int] | None:
    byte = footprint.position[-1]
    low, high = byte.low, byte.high + footprint.width - 1
    return None if high - low == inf else (int(low), int(high))


class Hazard(NamedTuple):
    earlier: Operation
    later: Operation
    is_carried: bool
    """From one trip of a loop to a later one."""


class Unordered:
    def __init__(self, solver: Solver, footprints: Footprints | None = None) -> None:
        self._solver = solver
        self._filed: dict[Base, dict[Effect, _Shapes]] = {}
        self._bases: dict[Hashable, dict[Base, None]] = {}
        self.add(footprints or {})

    def add(self, footprints: Footprints) -> None:
        for footprint, op in footprints.items():
            base = footprint.base
            if base not in self._filed:
                self._filed[base] = {}
                for name in base.memory.names:
                    self._bases.setdefault(name, {})[base] = None
            if footprint.effect not in self._filed[base]:
                self._filed[base][footprint.effect] = _Shapes()
            self._filed[base][footprint.effect].add(footprint, op)

    def hazard(
        self, others: Footprints, timing: Timing, are_earlier: bool = False
    ) -> Hazard | None:
        """The first between one of these and one of `others`, which as a rule come later."""
        for other, other_op in others.items() if self._filed else ():
            for mine, my_op, is_checked in self._candidates(other, timing, are_earlier):
                pair = (other, mine) if are_earlier else (mine, other)
                if not is_checked or self._solver.conflict(*pair, timing):
                    ops = (other_op, my_op) if are_earlier else (my_op, other_op)
                    return Hazard(*ops, timing.loop is not None)
        return None

    def _sharing(self, base: Base) -> Iterable[Base]:
        """In the order in which they were filed."""
        names, near = base.memory.names, self._filed
        if ANYWHERE not in names:
            found = {each for name in (*names, ANYWHERE) for each in self._bases.get(name, ())}
            near = found if len(found) < 2 else filter(found.__contains__, self._filed)
        return [each for each in near if each.memory.may_overlap(base.memory)]

    def _candidates(
        self, other: Footprint, timing: Timing, is_earlier: bool
    ) -> Iterator[tuple[Footprint, Operation, bool]]:
        for base in self._sharing(other.base):
            for effect, shapes in self._filed[base].items():
                if effect is other.effect is Effect.READ:
                    continue
                is_measured = is_comparable(base, other.base, timing)
                near = list(shapes.near(other) if is_measured else shapes.by_offset)
                for shape in (each for each in near if not _commute(each, other)):
                    by_offset = shapes.by_offset[shape]
                    for offset in self._offsets(shape, by_offset, other, timing, is_earlier):
                        is_checked = max(len(near), len(by_offset[offset])) <= _MAX_QUESTIONS
                        yield from (
                            (each, op, is_checked) for each, op in by_offset[offset].items()
                        )

    def _offsets(
        self,
        shape: Footprint,
        by_offset: _ByOffset,
        other: Footprint,
        timing: Timing,
        is_earlier: bool,
    ) -> Iterable[int]:
        """Those at which the shape may meet `other`."""
        if not is_comparable(shape.base, other.base, timing):
            return by_offset
        near: Iterable[int] = by_offset
        pair = (_shape(other), shape) if is_earlier else (shape, _shape(other))
        if len(by_offset) > _FEW and (gaps := self._solver.gaps(*pair, timing)) is not None:
            own, sign = _offset(other), -1 if is_earlier else 1
            reach = range(own + sign * gaps.start, own + sign * gaps.stop, sign * gaps.step)
            if reach[len(by_offset) :]:
                near = [offset for offset in by_offset if offset in reach]
            else:
                near = sorted(by_offset.keys() & reach)

        def meets_unguarded(offset: int) -> bool:
            pair = [
                each._replace(domain=_NO_GUARDS) for each in (next(iter(by_offset[offset])), other)
            ]
            earlier, later = pair[::-1] if is_earlier else pair
            return self._solver.conflict(earlier, later, timing)

        return (at for at in near if len(by_offset[at]) == 1 or meets_unguarded(at))

"""Finding iterations of a parallel loop that depend on each other. They run one after another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from xdsl.ir import Operation

from ...interfaces import Effect
from .buffers import Allocation, Storage
from .faults import Fault, FaultKind, Hazards
from .lanes import Cursor
from .values import Array

T = TypeVar("T")


@dataclass
class _Loop:
    op: Operation
    last_outer: int
    """The number of the last allocation before the loop. Later ones belong to an iteration."""
    iteration: int = 0
    first: dict[Storage, dict[Effect, Array]] = field(
        default_factory=dict[Storage, dict[Effect, Array]]
    )
    """For each granule, the first iteration with that effect on it, counted from 1."""

    def shares(self, allocation: Allocation) -> bool:
        return allocation.number <= self.last_outer or allocation.is_global


class ParallelLoops:
    def __init__(self, cursor: Cursor, hazards: Hazards) -> None:
        self._cursor, self._hazards = cursor, hazards
        self._loops: list[_Loop] = []

    def run(self, points: Iterable[T], last_outer: int) -> Iterator[T]:
        """The iterations of the current op, each watched until the next is asked for."""
        self._loops.append(loop := _Loop(self._cursor.op, last_outer))
        for point in points:
            loop.iteration += 1
            yield point
        self._loops.pop()

    def watches(self, allocation: Allocation) -> bool:
        return bool(self._loops) and self._loops[-1].shares(allocation)

    def refine(self, storage: Storage, pieces: int) -> None:
        for first in (loop.first.get(storage, {}) for loop in self._loops):
            first |= {effect: np.repeat(each, pieces) for effect, each in first.items()}

    def access(self, allocation: Allocation, effect: Effect, granules: Array) -> None:
        for loop in (each for each in self._loops if each.shares(allocation)):
            first = loop.first.setdefault(allocation.storage, {})
            for other, iterations in first.items():
                is_conflict = effect is not other or effect is Effect.WRITE
                if is_conflict and (iterations[granules] < loop.iteration).any():
                    self._report(loop, allocation)
            if effect not in first:
                first[effect] = np.full(allocation.storage.granules, np.iinfo(np.int32).max, "i4")
            first[effect][granules] = np.minimum(first[effect][granules], loop.iteration)

    def free(self, allocation: Allocation) -> None:
        if self.watches(allocation):
            self.access(allocation, Effect.WRITE, np.arange(allocation.storage.granules))

    def _report(self, loop: _Loop, allocation: Allocation) -> None:
        message = "this races with another iteration that uses the same bytes"
        notes = (loop.op, "this loop is parallel"), (allocation.op, "the buffer is defined here")
        self._hazards.add(Fault(FaultKind.RACE, self._cursor.op, message, *notes))

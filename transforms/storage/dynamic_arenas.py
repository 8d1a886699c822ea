"""Keep arenas of unrelated run-time sizes from adding up to more than their buffers did.

An arena holds its bytes from its first buffer to its last, and another cannot use those that lie
idle meanwhile. So its buffers are cut into runs, each as long as its idle bytes fit under the peak.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...analysis.packing import Item

_Floats = NDArray[np.float64]

_TRIAL_VALUES = np.array([[4.0], [64.0], [1024.0]])
"""What a run-time factor may be. The peak is checked with all factors at each of these."""
_SLACK = 1.03
_MAX_FACTORS = 16
"""More would overflow a float, and no memory holds such a buffer."""


class DynamicArena(NamedTuple):
    items: Sequence[Item]
    factors: int
    """How many run-time values multiply each size."""


def split(arenas: Sequence[DynamicArena]) -> list[list[list[int]]]:
    """For each arena, the indices of its items in groups that may each be an arena."""
    timeline = _Timeline(arenas)
    # Those that can save the most allocations get the room first.
    order = sorted(range(len(arenas)), key=lambda at: -len(arenas[at].items))
    groups = {at: list(timeline.hold(arenas[at])) for at in order}
    return [groups[at] for at in range(len(arenas))]


class _Timeline:
    """The bytes that are held at each birth or death of a buffer, a row for each trial value."""

    def __init__(self, arenas: Sequence[DynamicArena]) -> None:
        times = sorted({time for arena in arenas for item in arena.items for time in item[:2]})
        self._column = {time: at for at, time in enumerate(times)}
        changes = np.zeros((len(_TRIAL_VALUES), len(times)))
        for arena in arenas:
            scale = _scale(arena)[:, 0]
            for item in arena.items:
                size = item.size * scale
                changes[:, self._column[item.lower]] += size
                changes[:, self._column[item.upper]] -= size
        self._held = changes.cumsum(axis=1)
        self._limit = _SLACK * self._held.max(axis=1, keepdims=True)

    def hold(self, arena: DynamicArena) -> Iterator[list[int]]:
        order = sorted(range(len(arena.items)), key=arena.items.__getitem__)
        items, scale, first = [arena.items[at] for at in order], _scale(arena), 0
        while first < len(items):
            # All are tried first. The step doubles while the run fits, and halves when it does not.
            end, step = first + 1, len(items) - 1 if first == 0 else 1
            while step:
                if end < len(items) and self._fits(items[first : end + step], scale):
                    end, step = min(end + step, len(items)), 2 * step
                else:
                    step //= 2
            columns, held = self._with_idle(items[first:end], scale)
            self._held[:, columns] = held
            yield order[first:end]
            first = end

    def _fits(self, items: Sequence[Item], scale: _Floats) -> bool:
        return bool((self._with_idle(items, scale)[1] <= self._limit).all())

    def _with_idle(self, items: Sequence[Item], scale: _Floats) -> tuple[slice, _Floats]:
        """When an arena of these would be held, and all the bytes that would be held then."""
        start, end = self._column[items[0].lower], max(self._column[item.upper] for item in items)
        changes = np.zeros(end - start + 1)
        for item in items:
            changes[self._column[item.lower] - start] += item.size
            changes[self._column[item.upper] - start] -= item.size
        live = changes[:-1].cumsum()
        return slice(start, end), self._held[:, start:end] + scale * (live.max() - live)


def _scale(arena: DynamicArena) -> _Floats:
    return _TRIAL_VALUES ** min(arena.factors, _MAX_FACTORS)

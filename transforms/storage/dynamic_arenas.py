"""Keep arenas of unrelated run-time sizes from adding up to more than their buffers did.

An arena holds its bytes from its first buffer to its last, and another cannot use those that lie
idle meanwhile. So its buffers are cut into runs, each as long as its idle bytes fit under the peak.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...analysis.packing import Item, lower_bound
from ...analysis.peak_profile import LiveInterval, PeakProfile

_TRIAL_VALUES = 4.0, 64.0, 1024.0
"""What a run-time factor may be. The peak is checked with all factors at each of these."""
_SLACK = 1.03
_MAX_FACTORS = 16
"""More would overflow a float, and no memory holds such a buffer."""


class DynamicArena(NamedTuple):
    items: Sequence[Item]
    factors: int
    """How many run-time values multiply each size."""

    def scale(self, value: float) -> float:
        return value ** min(self.factors, _MAX_FACTORS)


def split(arenas: Sequence[DynamicArena]) -> list[list[list[int]]]:
    """For each arena, the indices of its items in groups that may each be an arena."""
    held = _HeldBytes(arenas)
    # Those that can save the most allocations get the room first.
    order = sorted(range(len(arenas)), key=lambda at: -len(arenas[at].items))
    groups = {at: list(held.hold(arenas[at])) for at in order}
    return [groups[at] for at in range(len(arenas))]


class _HeldBytes:
    """At each birth or death of a buffer, for each trial value."""

    def __init__(self, arenas: Sequence[DynamicArena]) -> None:
        times = sorted({time for arena in arenas for item in arena.items for time in item[:2]})
        self._column = {time: at for at, time in enumerate(times)}
        self._profiles = {
            value: PeakProfile(
                (each for arena in arenas for each in self._live(arena.items, arena.scale(value))),
                len(times),
            )
            for value in _TRIAL_VALUES
        }
        self._limits = {value: _SLACK * each.peak() for value, each in self._profiles.items()}

    def hold(self, arena: DynamicArena) -> Iterator[list[int]]:
        order = sorted(range(len(arena.items)), key=arena.items.__getitem__)
        items, first = [arena.items[at] for at in order], 0
        while first < len(items):
            # All are tried first. The step doubles while the run fits, and halves when it does not.
            end, step = first + 1, len(items) - 1 if first == 0 else 1
            while step:
                if end < len(items) and self._fits(arena, items[first : end + step]):
                    end, step = min(end + step, len(items)), 2 * step
                else:
                    step //= 2
            for value, profile in self._profiles.items():
                profile.apply(*self._idle(items[first:end], arena.scale(value)))
            yield order[first:end]
            first = end

    def _fits(self, arena: DynamicArena, items: Sequence[Item]) -> bool:
        return all(
            profile.peak_with(*self._idle(items, arena.scale(value))) <= self._limits[value]
            for value, profile in self._profiles.items()
        )

    def _live(self, items: Sequence[Item], scale: float) -> list[LiveInterval]:
        column = self._column
        return [LiveInterval(column[i.lower], column[i.upper], i.size * scale) for i in items]

    def _idle(self, items: Sequence[Item], scale: float) -> tuple[list[LiveInterval], int, int]:
        """What an arena of these holds beyond the buffers themselves, and from when to when."""
        buffers = self._live(items, -scale)
        start, end = buffers[0].start, max(each.end for each in buffers)
        return [LiveInterval(start, end, scale * lower_bound(items)), *buffers], start, end

"""The least and the greatest that an integer can be, read as signed."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.ir import SSAValue

from .integer_expressions import (
    INDEX_BITS,
    UNSIGNED,
    WRAP,
    Apply,
    Comparison,
    Dimension,
    Expression,
    GpuIndex,
    Interval,
    IsNatural,
    Select,
    allocated_size,
    converted,
    definition,
    integer_width,
    is_natural_constant,
    values_in,
)
from .kernels import launch_size

EITHER = "either"
"""An operator that gives one of its two operands."""


class Range(NamedTuple):
    low: int
    high: int

    @staticmethod
    def signed(bits: int | None) -> "Range":
        half = 1 << (bits or INDEX_BITS) - 1
        return Range(-half, half - 1)

    def covers(self, other: "Range") -> bool:
        return self.low <= other.low and other.high <= self.high


_INDEX = Range.signed(INDEX_BITS)


def comparison(condition: SSAValue, holds: bool) -> tuple[SSAValue, SSAValue, bool] | None:
    """The lesser, the greater, and whether they must differ, given a signed test's result."""
    match definition(condition):
        case Comparison("lt" | "le" as predicate, SSAValue() as left, SSAValue() as right):
            is_strict = predicate == "lt"
            return (left, right, is_strict) if holds else (right, left, not is_strict)
        case _:
            return None


def _possible_values(value: SSAValue, is_natural: IsNatural) -> Expression | Interval | None:
    match found := definition(value, is_natural):
        case Select(_, if_true, if_false):
            return Apply(EITHER, if_true, if_false)
        case Dimension():
            size = allocated_size(found)
            return Interval(0, _INDEX.high) if size is None else size
        case GpuIndex(name, axis, upper_bound):
            size, is_id = launch_size(value, name, axis), name.endswith("_id")
            if size is not None:
                return Interval(0, size) if is_id else size
            limit = upper_bound or _INDEX.high - 1
            return Interval(0, limit) if is_id else Interval(1, limit + 1)
        case Comparison():
            return None
        case _:
            return found


class Bounds:
    def __init__(self) -> None:
        self._ranges: dict[SSAValue, Range] = {}

    def greatest(self, value: SSAValue) -> int | None:
        """None if nothing better is known than what a loop of any length would give."""
        high = self.range(value).high
        return high if high < 1 << 32 else None

    def is_natural(self, value: SSAValue) -> bool:
        return self.range(value).low >= 0

    def definition(self, value: SSAValue) -> Expression | Interval | None:
        """What `value` can be, with `EITHER` for a select, and no conversion that does nothing."""
        found = _possible_values(value, self.is_natural)
        if unwrapped := converted(found, WRAP):
            self.range(value)
            exact = self._evaluate(unwrapped)
            if exact and Range.signed(integer_width(value.type)).covers(exact):
                return unwrapped
        return found

    def range(self, expression: Expression) -> Range:
        """All that its type can hold, if it may not fit. That of an `Apply` is `index`."""
        work = values_in(expression)
        waiting: dict[SSAValue, Expression | Interval | None] = {}
        while work:
            value = work.pop()
            if value in self._ranges:
                continue
            if value in waiting:
                self._ranges[value] = self._within(waiting[value], integer_width(value.type))
                continue
            found = waiting[value] = _possible_values(value, is_natural_constant)
            parts = found if isinstance(found, Interval) else () if found is None else [found]
            work += [value, *(each for part in parts for each in values_in(part))]
        if isinstance(expression, SSAValue):
            return self._ranges[expression]
        return self._within(expression, INDEX_BITS)

    def _within(self, expression: Expression | Interval | None, bits: int | None) -> Range:
        found, whole = self._evaluate(expression), Range.signed(bits)
        return found if found and whole.covers(found) else whole

    def _evaluate(self, expression: Expression | Interval | None) -> Range | None:
        match expression:
            case int():
                return Range(expression, expression)
            case Interval(start, end):
                first, last = self._evaluate(start), self._evaluate(end)
                return first and last and Range(first.low, max(first.low, last.high - 1))
            case Apply(name, left, right):
                one, other = self._evaluate(left), self._evaluate(right)
                return one and other and _binary(name, one, other)
            case None:
                return None
            case _:
                return self._ranges.get(expression) or Range.signed(integer_width(expression.type))


_MONOTONE: dict[str, Callable[[int, int], int]] = {
    "addi": int.__add__,
    "subi": int.__sub__,
    "muli": int.__mul__,
    "minsi": min,
    "maxsi": max,
}
DIVISIONS: dict[str, Callable[[int, int], int]] = {
    "floordivsi": int.__floordiv__,
    "ceildivsi": lambda left, right: -(-left // right),
    "divsi": lambda left, right: left // right if left >= 0 else -(-left // right),
}
"""By a positive number."""
SHIFTS: dict[str, Callable[[int, int], int]] = {"shli": int.__lshift__, "shrsi": int.__rshift__}


def _binary(name: str, left: Range, right: Range) -> Range | None:
    if name == EITHER:
        return Range(min(left.low, right.low), max(left.high, right.high))
    if name == WRAP:
        whole = Range.signed(right.low)
        return left if whole.covers(left) else whole
    if name == UNSIGNED:
        return left if left.low >= 0 else Range(0, (1 << right.low) - 1)
    if name == "andi":
        natural = [side.high for side in (left, right) if side.low >= 0]
        return Range(0, min(natural)) if natural else None
    if name in ("mod", "remsi") and right.low >= 0:
        high = max(right.high - 1, 0)
        if left.low >= 0:
            return Range(0, min(left.high, high))
        return Range(-high if name == "remsi" else 0, high)
    function = _MONOTONE.get(name)
    if name in DIVISIONS and right.low > 0:
        function = DIVISIONS[name]
    elif name in SHIFTS and right.low >= 0 and right.high < INDEX_BITS:
        function = SHIFTS[name]
    if function is None:
        return None
    corners = [function(one, other) for one in left for other in right]
    return Range(min(corners), max(corners))

"""How far the busiest thread goes in a loop, where all threads can tell without asking."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import inf

from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Operation, SSAValue

from ...analysis.bounds import Bounds
from ...analysis.graphs import reachable
from ...analysis.integer_expressions import (
    UNSIGNED,
    WRAP,
    Apply,
    Comparison,
    Definition,
    Select,
    constant_of,
    converted,
    definition,
    loop_range,
)
from ...analysis.recurrences import as_while_loop
from ...analysis.threads.integers import Integers
from ...dialects.builders import INDEX, Ops, constant_int
from ...interfaces import LoopLikeOpInterface

_MAX_DEPTH = 5
_MAX_GUESS = 1 << 20
"""A greater bound is likely to be that of a type, and far from what any thread needs."""

Sum = Sequence[tuple[SSAValue, int]]


def widened(ops: Ops, value: SSAValue, type_: IntegerType | IndexType, is_signed: bool) -> SSAValue:
    if value.type == type_:
        return value
    if is_signed and (number := constant_int(value)) is not None:
        return ops.constant(number, type_)
    return ops.value("arith.index_cast" if is_signed else "arith.index_castui", [value], type_)


def may_underflow(op: Operation) -> bool:
    """Whether a loop's bounds read as unsigned a difference that may be negative, such as `n - 1`.

    Often the guard around the loop is what rules that out, so idle threads cannot go by them.
    """
    is_natural = Bounds().is_natural

    def inputs(found: Definition | None) -> Sequence[Definition | None]:
        if isinstance(found, SSAValue):
            return [definition(found, is_natural)]
        return found[1:] if isinstance(found, Apply | Comparison | Select) else ()

    def subtracts(found: Definition | None) -> bool:
        match found:
            case Apply("addi", left, right):
                added = (
                    n if isinstance(n, int) else constant_of(n)
                    for n in (left, right)
                    if not isinstance(n, Apply)
                )
                return any(n is not None and n < 0 for n in added)
            case _:
                return isinstance(found, Apply) and found.name == "subi"

    bounds: list[Definition | None] = []
    if loop := as_while_loop(op):
        bounds = [loop.condition, *loop.initial]
    elif model := LoopLikeOpInterface.of(op):
        bounds = [b for each in model.inductions(op) for b in loop_range(each, is_natural)]
    unsigned = [converted(each, UNSIGNED) for each in reachable(bounds, inputs)]
    return any(map(subtracts, reachable(list[Definition | None](unsigned), inputs)))


class Spans:
    """Upper bounds on `end - start`, for one scf.for."""

    def __init__(
        self,
        runs: Sequence[Integers],
        is_common: Callable[[SSAValue], bool],
        originals: dict[SSAValue, SSAValue],
        counters: dict[SSAValue, Sum],
    ) -> None:
        self._runs, self._is_common = runs, is_common
        self._originals, self._counters = originals, counters

    def greatest(self, parts: Sum) -> float:
        """Of a sum of multiples of values."""
        found: list[float] = []
        for run in self._runs:
            terms = [run.term(self._originals.get(v, v)).times(factor) for v, factor in parts]
            found.append(reduce(lambda left, right: left.plus(right), terms).high)
        return max(found, default=inf)

    def build(
        self, ops: Ops, start: SSAValue, end: SSAValue, type_: IntegerType | IndexType = INDEX
    ) -> SSAValue | None:
        """A value of `type_` that all threads share."""
        fixed, bounds = self.greatest([(end, 1), (start, -1)]), list[SSAValue]()
        for last in self._choices(end, "minsi"):
            for first in self._choices(start, "maxsi"):
                factors = Counter[SSAValue]()
                self._expand(last, 1, factors, _MAX_DEPTH)
                self._expand(first, -1, factors, _MAX_DEPTH)
                parts = [(value, factor) for value, factor in factors.items() if factor]
                common = [p for p in parts if self._is_common(p[0]) and constant_int(p[0]) is None]
                others = [part for part in parts if part not in common]
                rest = self.greatest(others) if others else 0
                if not common:
                    fixed = min(fixed, rest)
                elif rest <= _MAX_GUESS:
                    bounds.append(self._sum(ops, common, int(rest), type_))
        if fixed <= _MAX_GUESS:
            bounds.append(ops.constant(int(fixed), type_))
        return reduce(partial(ops.binary, "minsi"), bounds) if bounds else None

    def _choices(self, value: SSAValue, name: str) -> list[SSAValue]:
        match self._operation(value):
            case Apply(found, SSAValue() as left, SSAValue() as right) if found == name:
                return [value, left, right]
            case _:
                return [value]

    def _operation(self, value: SSAValue) -> Apply | None:
        """What a value that differs between threads is made of, unless that may wrap."""
        found = None if self._is_common(value) or value in self._originals else definition(value)
        if self._runs and not any(value in run.wrapping for run in self._runs):
            found = converted(found, WRAP) or found
        return found if isinstance(found, Apply) else None

    def _expand(self, value: SSAValue, factor: int, factors: Counter[SSAValue], depth: int) -> None:
        parts = self._parts(value) if depth else ()
        for part, times in parts:
            self._expand(part, factor * times, factors, depth - 1)
        if not parts:
            factors[value] += factor

    def _parts(self, value: SSAValue) -> Sum:
        if value in self._counters and not self._is_common(value):
            return self._counters[value]
        match self._operation(value):
            case Apply("addi" | "subi" as name, SSAValue() as left, SSAValue() as right):
                return [(left, 1), (right, 1 if name == "addi" else -1)]
            case Apply("muli", SSAValue() as left, SSAValue() as right):
                pairs = (left, constant_int(right)), (right, constant_int(left))
                return [(one, factor) for one, factor in pairs if factor is not None][:1]
            case _:
                return ()

    def _sum(self, ops: Ops, parts: Sum, constant: int, type_: IntegerType | IndexType) -> SSAValue:
        addends = [ops.constant(constant, type_)] if constant else []
        for value, factor in parts:
            wide = widened(ops, value, type_, True)
            scaled = wide if factor == 1 else ops.binary("muli", wide, ops.constant(factor, type_))
            addends.append(scaled)
        return reduce(partial(ops.binary, "addi"), addends)

"""How far the busiest thread goes in a loop, where all threads can tell without asking."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from math import inf

from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import SSAValue

from ...analysis.integer_expressions import (
    WRAP,
    Apply,
    converted,
    definition,
)
from ...analysis.threads.integers import Integers
from ...dialects.builders import INDEX, Ops, constant_int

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
        self.is_loose = False
        """Whether what `build` gave may be far more than any thread needs."""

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
        lasts, firsts = self._choices(end, "minsi"), self._choices(start, "maxsi")
        close: set[tuple[SSAValue, SSAValue]] = set()
        for last in lasts:
            for first in firsts:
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
                    if not others or self.greatest([(v, -n) for v, n in others]) <= _MAX_GUESS:
                        close.add((last, first))
        self.is_loose = fixed > _MAX_GUESS and not close.issuperset(
            product(lasts[-2:], firsts[-2:])
        )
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

"""Integers as linear terms over atoms, and conditions on them.

An atom is an unknown with bounds. One that stands for a quotient or a choice carries the condition
that defines it, which keeps every term linear and every question one for isl.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

_MAX_CASES = 32
_MAX_BITS = 10
_MAX_RUNS = 5
"""Of ones, in a mask. Each takes three atoms."""


@dataclass(eq=False, slots=True, repr=False)
class Atom:
    number: int
    is_uniform: bool
    depth: int
    """How many loops lie around the place where it gets its value."""
    low: float
    high: float
    is_exact: bool = True
    """False if it stands for something that differs between threads in a way that is not known."""
    is_given: bool = False
    """Whether the caller or the data decide it, rather than the kernel."""
    definition: Formula | None = None
    weight: int = 1
    """Roughly how many atoms it takes to define it."""
    choices: Sequence[int] = ()
    """All its values, if they are few."""


class Term(NamedTuple):
    parts: tuple[tuple[Atom, int], ...] = ()
    constant: int = 0

    def plus(self, other: Term | int, factor: int = 1) -> Term:
        if isinstance(other, int):
            return Term(self.parts, self.constant + other * factor)
        parts = self.parts
        if other.parts:
            sums = dict(parts)
            for atom, coefficient in other.parts:
                sums[atom] = sums.get(atom, 0) + coefficient * factor
            parts = tuple(sorted(((a, c) for a, c in sums.items() if c), key=lambda p: p[0].number))
        return Term(parts, self.constant + other.constant * factor)

    def minus(self, other: Term | int) -> Term:
        return self.plus(other, -1)

    def times(self, factor: int) -> Term:
        return ZERO.plus(self, factor)

    @property
    def low(self) -> float:
        return self.constant + sum(c * (atom.low if c > 0 else atom.high) for atom, c in self.parts)

    @property
    def high(self) -> float:
        return self.constant + sum(c * (atom.high if c > 0 else atom.low) for atom, c in self.parts)

    @property
    def is_uniform(self) -> bool:
        return all(atom.is_uniform for atom, _ in self.parts)

    @property
    def is_exact(self) -> bool:
        return all(atom.is_exact for atom, _ in self.parts)

    @property
    def weight(self) -> int:
        return sum(atom.weight for atom, _ in self.parts)


ZERO = Term()


def number(value: int) -> Term:
    return Term((), value)


def term_of(atom: Atom) -> Term:
    return Term(((atom, 1),))


class Formula(NamedTuple):
    """`term >= 0`, `term = 0`, or all or any of `operands`."""

    kind: str
    term: Term = ZERO
    operands: tuple[Formula, ...] = ()

    def atoms(self) -> Iterator[Atom]:
        yield from (atom for atom, _ in self.term.parts)
        for operand in self.operands:
            yield from operand.atoms()


ALWAYS, NEVER = Formula("and"), Formula("or")


def at_least(left: Term, right: Term | int) -> Formula:
    gap = left.minus(right)
    return ALWAYS if gap.low >= 0 else NEVER if gap.high < 0 else Formula(">=", gap)


def below(left: Term, right: Term | int) -> Formula:
    return negated(at_least(left, right))


def equal(left: Term, right: Term | int) -> Formula:
    gap = left.minus(right)
    return NEVER if gap.low > 0 or gap.high < 0 else Formula("=", gap) if gap.parts else ALWAYS


def all_of(*formulas: Formula) -> Formula:
    return _joined("and", formulas, NEVER)


def any_of(*formulas: Formula) -> Formula:
    return _joined("or", formulas, ALWAYS)


def _joined(kind: str, formulas: Iterable[Formula], decisive: Formula) -> Formula:
    flat = dict.fromkeys(
        f for each in formulas for f in (each.operands if each.kind == kind else [each])
    )
    if decisive in flat:
        return decisive
    return next(iter(flat)) if len(flat) == 1 else Formula(kind, ZERO, tuple(flat))


def negated(formula: Formula) -> Formula:
    match formula.kind:
        case ">=":
            return Formula(">=", formula.term.times(-1).minus(1))
        case "=":
            return any_of(at_least(formula.term, 1), below(formula.term, 0))
        case kind:
            return (any_of if kind == "and" else all_of)(*map(negated, formula.operands))


class Algebra:
    """Makes atoms, the same one for the same thing. A result of None is beyond it."""

    def __init__(self) -> None:
        self._atoms: dict[Hashable, Term] = {}
        self._congruent: dict[tuple[Atom, int], Term] = {}
        """For an atom and a number of bits, a term that equals it in those bits."""

    def unknown(
        self,
        key: Hashable,
        is_uniform: bool,
        depth: int = 0,
        low: float = -inf,
        high: float = inf,
        is_known: bool = False,
    ) -> Term:
        """`is_known` is for what takes every value within its bounds, such as a thread's id."""
        if low == high:
            return number(int(low))
        if key not in self._atoms:
            atom = Atom(len(self._atoms), is_uniform, depth, low, high)
            atom.is_exact, atom.is_given = is_uniform or is_known, is_uniform and not is_known
            self._atoms[key] = term_of(atom)
        return self._atoms[key]

    def defined(
        self, key: Hashable, low: float, high: float, define: Callable[[Term], Formula]
    ) -> Term:
        if low == high:
            return number(int(low))
        if key not in self._atoms:
            # Its own bounds must not simplify the formula that they follow from.
            atom = Atom(len(self._atoms), True, 0, -inf, inf)
            self._atoms[key] = term_of(atom)
            atom.definition = define(term_of(atom))
            inputs = {each for each in atom.definition.atoms() if each is not atom}
            atom.is_uniform = all(each.is_uniform for each in inputs)
            atom.is_exact = all(each.is_exact for each in inputs)
            atom.depth = max((each.depth for each in inputs), default=0)
            atom.weight = 1 + len(inputs) + max((each.weight for each in inputs), default=0)
            atom.low, atom.high = low, high
        return self._atoms[key]

    def from_any_trip(self, term: Term) -> Term:
        """The term with atoms of its own for all that changes between the trips of a loop."""
        result = number(term.constant)
        for atom, factor in term.parts:
            result = result.plus(self._untied(atom), factor)
        return result

    def formula_from_any_trip(self, formula: Formula) -> Formula:
        operands = tuple(map(self.formula_from_any_trip, formula.operands))
        return Formula(formula.kind, self.from_any_trip(formula.term), operands)

    def _untied(self, atom: Atom) -> Term:
        if not atom.depth:
            return term_of(atom)
        if atom not in self._atoms:
            twin = replace(atom, number=len(self._atoms), is_uniform=False, depth=0)
            self._atoms[atom] = term_of(twin)
            twin.definition = atom.definition and self.formula_from_any_trip(atom.definition)
        return self._atoms[atom]

    def bounded(self, term: Term, low: float, high: float) -> Term:
        """The same number, with bounds that its parts do not show."""
        if term.low >= low and term.high <= high:
            return term
        low, high = max(low, term.low), min(high, term.high)
        return self.defined(("=", term), low, high, lambda result: equal(result, term))

    def quotient(self, term: Term, divisor: int) -> Term:
        """Rounded down, by a positive number."""
        whole = Term(tuple((a, c // divisor) for a, c in term.parts if c % divisor == 0))
        rest = Term(tuple((a, c) for a, c in term.parts if c % divisor), term.constant % divisor)
        low, high = (end if abs(end) == inf else end // divisor for end in (rest.low, rest.high))

        def define(result: Term) -> Formula:
            left = rest.plus(result, -divisor)
            return all_of(at_least(left, 0), below(left, divisor))

        whole = whole.plus(term.constant // divisor)
        return whole.plus(self.defined(("/", rest, divisor), low, high, define))

    def remainder(self, term: Term, divisor: int) -> Term:
        return self.bounded(term.plus(self.quotient(term, divisor), -divisor), 0, divisor - 1)

    def wrapped(self, term: Term, bits: int) -> Term:
        """In the signed range of a width. A chain of wrapping ops wraps only once, at its end."""
        half = 1 << bits - 1
        if -half <= term.low and term.high < half:
            return term
        shifted = number(term.constant + half)
        for atom, factor in term.parts:
            shifted = shifted.plus(self._congruent.get((atom, bits), term_of(atom)), factor)
        rest = self.remainder(shifted, 2 * half)
        if len(rest.parts) == 1 and rest == term_of(atom := rest.parts[0][0]) and rest != shifted:
            self._congruent.setdefault((atom, bits), shifted)
        return rest.minus(half)

    def unsigned(self, term: Term, bits: int) -> Term:
        size = 1 << bits
        if (term.low == -inf and bits >= 64) or -size <= term.low <= term.high < size:
            return self.bounded(self.select(at_least(term, 0), term, term.plus(size)), 0, size - 1)
        return self.remainder(term, size)

    def choice(self, cases: Iterable[tuple[Formula, Term]]) -> Term:
        """Of cases of which exactly one holds."""
        cases = tuple(case for case in cases if case[0] != NEVER)
        if len({term for _, term in cases}) <= 1:
            return cases[0][1] if cases else ZERO
        result = self.defined(
            cases,
            min(term.low for _, term in cases),
            max(term.high for _, term in cases),
            lambda result: any_of(*(all_of(when, equal(result, term)) for when, term in cases)),
        )
        if result.parts and not any(term.parts for _, term in cases):
            result.parts[0][0].choices = sorted({term.constant for _, term in cases})
        return result

    def select(self, condition: Formula, if_true: Term, if_false: Term) -> Term:
        return self.choice([(condition, if_true), (negated(condition), if_false)])

    def extreme(self, left: Term, right: Term, is_maximum: bool) -> Term:
        pick = max if is_maximum else min
        condition = at_least(left, right) if is_maximum else at_least(right, left)
        result = self.select(condition, left, right)
        return self.bounded(result, pick(left.low, right.low), pick(left.high, right.high))

    def by_cases(self, term: Term, function: Callable[[int], Term | None]) -> Term | None:
        """A function of a term that has few values."""
        if not term.parts:
            return function(term.constant)
        (atom, factor), *others = term.parts
        if not others and (atom.choices or atom.high - atom.low < _MAX_CASES):
            values = atom.choices or range(int(atom.low), int(atom.high) + 1)
            options = [(equal(term_of(atom), v), v * factor + term.constant) for v in values]
        elif term.high - term.low < _MAX_CASES:
            options = [(equal(term, v), v) for v in range(int(term.low), int(term.high) + 1)]
        else:
            return None
        cases = [(when, found) for when, v in options if (found := function(v)) is not None]
        return self.choice(cases) if len(cases) == len(options) else None

    def either_way(
        self, left: Term, right: Term, function: Callable[[Term, int], Term | None]
    ) -> Term | None:
        """A commutative function, by the cases of whichever operand suits best."""

        def fitness(term: Term) -> tuple[bool, bool, float]:
            return bool(term.parts), not term.is_uniform, term.high - term.low

        split, whole = sorted((left, right), key=fitness)
        found = self.by_cases(split, lambda value: function(whole, value))
        return (
            self.by_cases(whole, lambda value: function(split, value)) if found is None else found
        )

    def bitwise_and(self, left: Term, right: Term) -> Term | None:
        if (result := self.either_way(left, right, self._masked)) is not None:
            return result
        narrow = min(left, right, key=lambda term: term.high if term.low >= 0 else inf)
        if narrow.low < 0 or narrow.high >= 1 << _MAX_BITS:
            return None
        result = ZERO
        for position in range(int(narrow.high).bit_length()):
            x, y = (self.remainder(self.quotient(each, 1 << position), 2) for each in (left, right))
            result = result.plus(self.quotient(x.plus(y), 2), 1 << position)
        return result

    def _masked(self, term: Term, mask: int) -> Term | None:
        if mask < 0:
            cleared = self._masked(term, ~mask)
            return cleared and term.minus(cleared)
        if (mask & ~(mask << 1)).bit_count() > _MAX_RUNS:
            return None
        result = ZERO
        while mask:
            lowest = mask & -mask
            run = mask & ~(mask + lowest)
            field = self.remainder(self.quotient(term, lowest), run // lowest + 1)
            result, mask = result.plus(field, lowest), mask - run
        return result

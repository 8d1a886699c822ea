"""Whether two different threads can touch the same byte, decided by isl.

Each side of a question has its own copy of every atom, except of those that are uniform and get
their value outside the loops in which the two accesses may be in different trips. A question that
takes isl too many steps counts as a conflict.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum, auto
from functools import cache
from math import gcd, inf
from typing import Any, NamedTuple, TypeVar

import islpy

from ...dialects.spaces import WARP
from .integers import Geometry
from .places import Base
from .terms import Atom, Formula, Term
from .tree import Footprint, Loop

T = TypeVar("T")

_MAX_OPERATIONS = 300_000
_WIDE = 1 << 24
_MAX_WIDE_VARIABLES = 40
"""With coefficients that wide, as in a hash, a single step of isl can take long."""


class Timing(NamedTuple):
    """When the later access happens, relative to the earlier."""

    depth: int
    """They are in the same trip of this many loops."""
    loop: Loop | None = None
    """The next one in, if the later access is in a later trip of it."""
    is_next_trip: bool = False


SAME_ITERATION = Timing(1 << 30)
"""Of all loops."""


class Collision(Enum):
    """Of the threads of one store."""

    NONE = auto()
    UNDECIDED = auto()
    CERTAIN = auto()


class _Question:
    """Names go by order of appearance, so that questions of one form have one text."""

    def __init__(self, depth: float, is_loose: bool = False) -> None:
        """A loose one leaves out the guards, and all that is known of uniform values."""
        self._depth, self._is_loose = depth, is_loose
        self.names: dict[tuple[Atom, int], str] = {}
        self.constraints: list[str] = []
        self._is_wide = False

    @property
    def is_too_hard(self) -> bool:
        return self._is_wide and len(self.names) > _MAX_WIDE_VARIABLES

    def term(self, term: Term, side: int) -> str:
        self._is_wide |= any(abs(factor) > _WIDE for _, factor in term.parts)
        parts = [f"{factor} * {self.name(atom, side)}" for atom, factor in term.parts]
        return f"({' + '.join([*parts, str(term.constant)])})"

    def formula(self, formula: Formula, side: int) -> str:
        if formula.kind in ("and", "or"):
            parts = [self.formula(operand, side) for operand in formula.operands]
            return _joined(formula.kind, parts)
        return f"{self.term(formula.term, side)} {formula.kind} 0"

    def assume(self, formulas: Iterable[Formula], side: int) -> None:
        for formula in formulas:
            self.constraints.append(self.formula(formula, side))

    def differ(self, terms: Sequence[Term]) -> None:
        gaps = [f"{self.term(term, 0)} - {self.term(term, 1)}" for term in terms if term.parts]
        self.constraints.append(
            _joined("or", [f"{gap} {test}" for gap in gaps for test in ("< 0", "> 0")])
        )

    def text(self, kept: Sequence[str] = ()) -> str:
        """A set whose first dimensions are `kept`."""
        # Plain constraints first, so that each case of a choice meets them and may end there.
        return self._set_text(sorted(self.constraints, key=_is_choice), kept)

    def factors(self) -> tuple[str, ...]:
        """Sets whose intersection is the question: its plain constraints, and each choice."""
        plain = [each for each in self.constraints if not _is_choice(each)]
        choices = ([each] for each in dict.fromkeys(self.constraints) if _is_choice(each))
        return tuple(map(self._set_text, (plain, *choices)))

    def _set_text(self, constraints: Sequence[str], kept: Sequence[str] = ()) -> str:
        others = [name for name in self.names.values() if name not in kept]
        return f"{{ [{', '.join([*kept, *others])}] : {_joined('and', constraints)} }}"

    def name(self, atom: Atom, side: int) -> str:
        key = atom, 0 if atom.is_uniform and atom.depth <= self._depth else side
        if key not in self.names:
            name = self.names[key] = f"v{len(self.names)}"
            if self._is_loose and atom.is_uniform:
                return name
            if atom.low > -inf:
                self.constraints.append(f"{name} >= {int(atom.low)}")
            if atom.high < inf:
                self.constraints.append(f"{name} <= {int(atom.high)}")
            if atom.definition is not None:
                self.assume([atom.definition], side)
        return self.names[key]


def _is_choice(constraint: str) -> bool:
    return " or " in constraint


def _joined(kind: str, parts: Sequence[str]) -> str:
    return f"({f' {kind} '.join(parts)})" if parts else "0 = 0" if kind == "and" else "0 = 1"


class Solver:
    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._context: Any = islpy.Context()
        self._context.set_max_operations(_MAX_OPERATIONS)
        self._answers: dict[Hashable, Any] = {}

    def conflict(self, earlier: Footprint, later: Footprint, timing: Timing) -> bool:
        """Of two whose bases may share memory and whose effects do not commute."""
        key = "conflict", earlier, later, timing
        if key not in self._answers:
            # Few loose questions differ, and they settle most accesses to a thread's own part.
            forms = (self._question(earlier, later, timing, "0", loose) for loose in (True, False))
            self._answers[key] = all(map(self._is_possible, forms))
        return self._answers[key]

    def gaps(self, earlier: Footprint, later: Footprint, timing: Timing) -> range | None:
        """By how many bytes `earlier` might be moved to conflict, guards aside. None for any."""
        key = earlier, later, timing
        if key not in self._answers:
            question = self._question(earlier, later, timing, "gap")
            if question.is_too_hard:
                return None
            text = question.text(["gap"])
            self._answers[key] = self._ask(text, lambda: _first_dimension(self._set(text)), None)
        return self._answers[key]

    def collision(
        self, store: Footprint, deciding: Callable[[], Sequence[Term] | None]
    ) -> Collision:
        """Certain if, whatever the kernel is given, it stores two values to one place or none."""
        if not self.conflict(store, store, SAME_ITERATION):
            return Collision.NONE
        question = self._question(store, store, SAME_ITERATION, "0")
        if (terms := deciding()) is None:
            return Collision.UNDECIDED
        question.differ(terms)
        if not self._is_possible(question):
            return Collision.NONE
        atoms = [atom for atom, _ in question.names]
        is_exact = store.domain.is_exact and all(atom.is_exact for atom in atoms)
        if question.is_too_hard or not (is_exact and store.base.is_uniform):
            return Collision.UNDECIDED
        given = [atom for atom in atoms if atom.is_given]
        runs = _Question(inf)
        kept = [runs.name(atom, 0) for atom in given]
        runs.assume([self._geometry.limits, *store.domain.formulas], 0)
        texts = question.text([question.name(atom, 0) for atom in given]), runs.text(kept)

        def is_certain() -> bool:
            collides, happens = (_first(self._set(text), len(given)) for text in texts)
            return not collides.is_empty() and happens.is_subset(collides)

        is_race = self._ask(texts, is_certain, False)
        return Collision.CERTAIN if is_race else Collision.UNDECIDED

    def _question(
        self, earlier: Footprint, later: Footprint, timing: Timing, gap: str, is_loose: bool = False
    ) -> _Question:
        question, geometry = _Question(timing.depth, is_loose), self._geometry
        add, term = question.constraints.append, question.term
        if is_comparable(earlier.base, later.base, timing):
            for left, right in zip(earlier.position[:-1], later.position[:-1], strict=True):
                add(f"{term(left, 0)} = {term(right, 1)}")
            left, right = earlier.position[-1], later.position[-1]
            factors = [factor for _, factor in left.parts + right.parts]
            is_aligned = gcd(later.width, left.constant - right.constant, *factors) == earlier.width
            left, right = left.minus(right.constant), right.minus(right.constant)
            distance = f"{term(left, 0)} + {gap} - {term(right, 1)}"
            if is_aligned and earlier.width == later.width:
                add(f"{distance} = 0")
            else:
                add(f"{-earlier.width} < {distance} < {later.width}")
        if (
            earlier.base.memory.spaces | later.base.memory.spaces <= {WARP}
            and geometry.warp is not None
        ):
            add(f"{term(geometry.warp, 0)} = {term(geometry.warp, 1)}")
        if loop := timing.loop:
            test = "=" if timing.is_next_trip else ">="
            for value, following in loop.steps if timing.is_next_trip else loop.rising:
                add(f"{term(value, 1)} {test} {term(following, 0)}")
        for side, footprint in enumerate((earlier, later)):
            question.assume(() if is_loose else [geometry.limits, *footprint.domain.formulas], side)
        question.differ(geometry.distinct)
        return question

    def _set(self, text: str) -> Any:
        return islpy.Set(text, context=self._context)

    def _is_possible(self, question: _Question) -> bool:
        if question.is_too_hard:
            return True
        factors = question.factors()
        return self._ask(("possible", factors), lambda: self._have_a_point(factors), True)

    def _have_a_point(self, factors: Sequence[str]) -> bool:
        """Depth first, since one case is enough and isl would multiply out all of them."""

        @cache
        def cases(at: int) -> list[Any]:
            return self._set(factors[at]).get_basic_sets()

        work = [(case, case, 1) for case in cases(0)]
        while work:
            earlier, case, taken = work.pop()
            if not (points := earlier if earlier is case else earlier.intersect(case)).is_empty():
                if taken == len(factors):
                    return True
                work += [(points, case, taken + 1) for case in cases(taken)]
        return False

    def _ask(self, key: Hashable, answer: Callable[[], T], otherwise: T) -> T:
        if key not in self._answers:
            self._context.reset_operations()
            try:
                self._answers[key] = answer()
            except islpy.Error:
                self._answers[key] = otherwise
        return self._answers[key]


def _first(points: Any, count: int) -> Any:
    kind = islpy.dim_type.set
    return points.project_out(kind, count, points.dim(kind) - count)


def _first_dimension(points: Any) -> range | None:
    if points.is_empty():
        return range(0)
    low, high = points.dim_min_val(0), points.dim_max_val(0)
    if not (low.is_int() and high.is_int()):
        return None
    stride = _first(points, 1).get_stride(0).to_python()
    return range(low.to_python(), high.to_python() + 1, stride)


def is_comparable(earlier: Base, later: Base, timing: Timing) -> bool:
    return earlier is later and earlier.is_uniform and earlier.depth <= timing.depth

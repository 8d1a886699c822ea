"""Dynamic sizes as polynomials, so that two ways to compute one size compare equal.

The unknowns, or *atoms*, are integers and dimensions that nothing more is known of. Equal
polynomials are equal modulo 2^64, so 64-bit arithmetic may wrap on the way.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import SSAValue

from ..dialects.builders import Size
from ..dialects.common import shape_of
from . import integer_expressions as decoded
from .integer_expressions import INDEX_BITS, UNSIGNED, WRAP, Apply, Comparison, Expression, Select

MOST_STEPS = 48
MOST_TERMS = 8
MOST_FACTORS = 4
MOST_CONSTANT = 1 << 40

Dimension = tuple[SSAValue, int]
Term = tuple[tuple[int, ...], int]
"""The numbers of the atoms that are multiplied, and a coefficient."""


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[Term, ...]

    @staticmethod
    def of(terms: Iterable[Term]) -> "Polynomial":
        sums = Counter[tuple[int, ...]]()
        for atoms, coefficient in terms:
            sums[tuple(sorted(atoms))] += coefficient
        return Polynomial(tuple(sorted(term for term in sums.items() if term[1])))

    @staticmethod
    def constant(value: int) -> "Polynomial":
        return Polynomial.of([((), value)])

    @staticmethod
    def atom(number: int) -> "Polynomial":
        return Polynomial((((number,), 1),))

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial.of((*self.terms, *other.terms))

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial.of((a + b, m * n) for a, m in self.terms for b, n in other.terms)

    def over(self, divisor: "Polynomial") -> "Polynomial | None":
        """The quotient, if one term divides each of these without a remainder."""
        if len(divisor.terms) != 1:
            return None
        ((atoms, factor),) = divisor.terms
        quotient = Polynomial.of(
            (tuple((Counter(ours) - Counter(atoms)).elements()), n // factor)
            for ours, n in self.terms
        )
        return quotient if quotient * divisor == self else None

    @property
    def is_constant(self) -> bool:
        return not any(atoms for atoms, _ in self.terms)

    @property
    def is_small(self) -> bool:
        return len(self.terms) <= MOST_TERMS and all(
            len(atoms) <= MOST_FACTORS and abs(n) <= MOST_CONSTANT for atoms, n in self.terms
        )


ZERO, ONE = Polynomial.constant(0), Polynomial.constant(1)


class Polynomials(ABC):
    """A subclass says what the dimensions of its tensors or buffers are."""

    def __init__(self) -> None:
        self._known: dict[SSAValue | Dimension, Polynomial] = {}
        self._atoms: list[SSAValue | Dimension] = []
        self._steps = 0

    def of(self, size: Size | Dimension) -> Polynomial:
        if isinstance(size, int):
            return Polynomial.constant(size)
        if isinstance(size, tuple):
            stated = (shape_of(size[0].type) or ())[size[1]]
            if stated != DYNAMIC_INDEX:
                return Polynomial.constant(stated)
        if size not in self._known:
            found = None
            self._steps += 1
            if self._steps < MOST_STEPS:
                found = self._dimension(*size) if isinstance(size, tuple) else self._integer(size)
            self._steps -= 1
            if found is None or not found.is_small:
                found = Polynomial.atom(len(self._atoms))
                self._atoms.append(size)
            self._known[size] = found
        return self._known[size]

    @abstractmethod
    def _dimension(self, shaped: SSAValue, at: int, /) -> Polynomial | None: ...

    def _integer(self, value: SSAValue) -> Polynomial | None:
        match found := decoded.definition(value):
            case decoded.Dimension():
                return self.of(found)
            case Select(condition, _, if_false) if self._is_never(condition):
                return self.of(if_false)
            case int() | SSAValue() | Apply():
                return self._evaluate(found)
            case _:
                return None

    def _evaluate(self, expression: Expression) -> Polynomial | None:
        if not isinstance(expression, Apply):
            return self.of(expression)
        name, left, right = expression
        if name == WRAP:
            return self._evaluate(left) if right == INDEX_BITS else None
        if name in ("minsi", "maxsi"):
            # Of two equal values, it does not matter how they are read.
            left, right = (decoded.converted(side, UNSIGNED) or side for side in (left, right))
        if (one := self._evaluate(left)) is None or (other := self._evaluate(right)) is None:
            return None
        match name:
            case "addi":
                return one + other
            case "subi":
                return one + other * self.of(-1)
            case "muli":
                return one * other
            case "divsi" | "floordivsi" | "ceildivsi":
                return one.over(other) if self._is_exact(one) else None
            case "minsi" | "maxsi":
                return one if one == other else None
            case _:
                return None

    def _is_exact(self, size: Polynomial) -> bool:
        """Whether it is made of dimensions. Other integers may wrap around."""
        return all(isinstance(self._atoms[n], tuple) for atoms, _ in size.terms for n in atoms)

    def _is_never(self, condition: SSAValue) -> bool:
        """Whether it tests that a size is negative, as exporters do for a shape with a -1."""
        test = decoded.definition(condition)
        if not isinstance(test, Comparison) or test.predicate != "lt":
            return False
        size = self._evaluate(test.left)
        if size is None or self._evaluate(test.right) != ZERO:
            return False
        return self._is_exact(size) and all(n > 0 for _, n in size.terms)

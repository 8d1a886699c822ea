"""A kernel reduced to its accesses, its barriers and the control flow around them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from ...interfaces import Effect
from .places import Base
from .terms import ALWAYS, Formula, Term

_MAX_GUARDS = 24


@dataclass(frozen=True, eq=False, slots=True)
class Domain:
    """When an access happens. Equal ones are one object, so they hash quickly."""

    formulas: tuple[Formula, ...] = ()
    is_exact: bool = True
    """False if the access may not happen even so."""
    _narrower: dict[Formula | None, Domain] = field(
        default_factory=dict["Formula | None", "Domain"]
    )

    def given(self, formula: Formula | None) -> Domain:
        """None for a condition that cannot be stated. Of too many, the innermost are kept."""
        if formula == ALWAYS:
            return self
        if formula not in self._narrower:
            formulas = self.formulas if formula is None else (*self.formulas, formula)
            is_exact = self.is_exact and formula is not None and len(formulas) <= _MAX_GUARDS
            self._narrower[formula] = Domain(formulas[-_MAX_GUARDS:], is_exact)
        return self._narrower[formula]


class Footprint(NamedTuple):
    """The bytes that a thread touches: `width` of them at a position in `base`."""

    base: Base
    effect: Effect
    position: tuple[Term, ...]
    width: int
    domain: Domain
    commutes_with: Hashable = None
    """For an atomic, shared by those whose order cannot show. None if it can."""


Footprints = dict[Footprint, Operation]
"""With an op that makes each."""


@dataclass(eq=False)
class Node:
    op: Operation


@dataclass(eq=False)
class Barrier(Node):
    pass


@dataclass(eq=False)
class Touch(Node):
    starts: Footprints
    """What must come after earlier accesses."""
    ends: Footprints
    """What later ones must come after. The same, unless the op is queued or is a wait."""
    stored: Callable[[], Sequence[Term] | None] | None = None
    """For a store of one value: the terms that decide the value, if those are known."""
    overlaps: Sequence[tuple[Footprint, Footprint]] = ()
    """Reads and writes of this one op that must not meet in different threads."""


@dataclass(eq=False)
class Group(Node):
    """Alternatives of which a block takes one. The arms of a divergent branch make one together."""

    arms: list[list[Node]]


@dataclass(eq=False)
class Loop(Node):
    body: list[Node]
    end: Operation
    """The terminator of a trip."""
    depth: int
    """Counting itself."""
    steps: list[tuple[Term, Term]]
    """Each first term has, one trip later, the value that the second has now."""
    rising: list[tuple[Term, Term]]
    """And these have at least that value in every later trip."""
    first: Formula = ALWAYS
    last: Formula = ALWAYS
    always_runs: bool = False
    exit_after: int | None = None
    """How many nodes of the body come before its test, if that is in the middle."""
    is_rigid: bool = False
    """Whether no barrier can stand inside."""


def children(node: Node) -> list[Node]:
    if isinstance(node, Group):
        return [child for arm in node.arms for child in arm]
    return node.body if isinstance(node, Loop) else []


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    work = list(reversed(nodes))
    while work:
        yield (node := work.pop())
        work += reversed(children(node))

"""The terms in which aliasing is stated.

Each buffer value refers to a root: an allocation, a parameter, or a place where several roots
meet. Views share their source's root. Like an SSA value, a root has one definition, so whatever is
true of it there holds for as long as it is live.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from ..interfaces import Likeness
from .allocators import Recipe
from .control_flow import Edge, Point
from .graphs import reachable


@dataclass(eq=False, slots=True, repr=False)
class Root:
    point: Point
    """The first at which it exists."""
    value: SSAValue | None
    """The value that it is, unless it only travels with one."""
    slot: int = field(default=0, kw_only=True)
    """Its place in the reference of the value that it travels with."""
    number: int = field(default=-1, kw_only=True)
    """Its place in its function's list of roots."""

    @property
    def rank(self) -> tuple[int, ...]:
        """Above the rank of all that it is made from, back edges aside, and all that it needs."""
        return *self.point.order, isinstance(self, Choice), -self.slot, self.number

    @property
    def op(self) -> Operation:
        """The op that defines it, or whose block does."""
        node, offset = self.point
        op = node.ops[offset - 1] if offset else node.after or node.region.parent
        assert op is not None
        return op

    def links(self) -> Iterator[Link]:
        """The roots of the same function that it may be."""
        return iter(())


class Link(NamedTuple):
    root: Root
    likeness: Likeness


class Reference(NamedTuple):
    """What a value refers to."""

    roots: tuple[Root, ...]
    """The first is what a free of the value would free. The others must outlive its uses too."""
    likeness: Likeness = Likeness.SAME
    """Of the value to the first root."""

    def link(self, slot: int) -> Link | None:
        if slot >= len(self.roots):
            return None
        return Link(self.roots[slot], Likeness.REFERENCE if slot else self.likeness)


NOTHING = Reference(())


@dataclass(eq=False, slots=True, repr=False)
class Allocation(Root):
    recipe: Recipe | None
    """None if it frees itself."""


@dataclass(eq=False, slots=True, repr=False)
class Parameter(Root):
    index: int


@dataclass(eq=False, slots=True, repr=False)
class Foreign(Root):
    """Memory of unknown origin: a global, a buffer that was loaded, an unknown op's result."""

    may_be_others: bool = False
    """Whether it may be one of the roots that follow it in its reference."""


@dataclass(eq=False, slots=True, repr=False)
class Fresh(Root):
    """A result of a public or external function, which by contract is a new buffer."""

    position: int


@dataclass(eq=False, slots=True, repr=False)
class Returned(Root):
    """A result of an internal function, wherever it is not one of the arguments."""

    position: int
    is_candidate: bool = False
    """Whether the result is a `Choice` between this and some arguments."""


@dataclass(eq=False, slots=True, repr=False)
class Join(Root):
    """A block argument, a result of a region branch, or a result at its function's exit."""

    inputs: dict[Edge, Link] = field(default_factory=dict[Edge, Link])

    def links(self) -> Iterator[Link]:
        return iter(self.inputs.values())


class ReturnsArgument(NamedTuple):
    """The condition that a call's result is one of its arguments."""

    position: int
    argument: int


@dataclass(eq=False, slots=True, repr=False)
class Choice(Root):
    """A select, or the result of a call that may return an argument."""

    cases: list[tuple[SSAValue | ReturnsArgument, Link | None]] = field(default_factory=list)  # pyright: ignore
    otherwise: Link | None = None

    def links(self) -> Iterator[Link]:
        return filter(None, [*(link for _, link in self.cases), self.otherwise])


def sources(root: Root) -> list[Root]:
    return [link.root for link in root.links()]


def followers_among(roots: Iterable[Root]) -> dict[Root, list[Root]]:
    """The reverse of `sources`."""
    followers: dict[Root, list[Root]] = {}
    for root in roots:
        for source in sources(root):
            followers.setdefault(source, []).append(root)
    return followers


def descendants(roots: Iterable[Root], ancestors: Iterable[Root]) -> dict[Root, None]:
    """The `ancestors`, and those of `roots` that may be one of them."""
    followers = followers_among(roots)
    return reachable(ancestors, lambda root: followers.get(root, ()))


def owner_op(value: SSAValue) -> Operation:
    op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
    assert op is not None
    return op

"""Where a tensor's elements will lie.

A pool is storage that several tensors may share. Within a pool, two windows from one base can be
compared; windows from different bases may overlap anyhow.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.control_flow import Scope
from ...dialects.common import shape_of
from ...interfaces import FunctionOpInterface
from .subsets import Subset

_MAX_STEPS = 8


@dataclass(eq=False, slots=True)
class Pool:
    scope: Scope
    born: int
    """The position from which the oldest of its storage exists."""
    protector: Operation | None = None
    """The op because of which it may not be overwritten."""
    parameters: frozenset[int] = frozenset()
    """The function's arguments whose buffers it may hold."""
    lent_until: int = -1
    """The end of a loop that works in it under another name."""
    members: dict[SSAValue, None] = field(default_factory=dict[SSAValue, None])
    _merged_into: Pool | None = None

    def find(self) -> Pool:
        pool = self
        while pool._merged_into is not None:
            pool = pool._merged_into
        self._merged_into = None if pool is self else pool
        return pool

    def protect(self, protector: Operation | None) -> None:
        # That an argument is read-only says nothing to the caller, so any other reason comes first.
        if protector and (self.protector is None or FunctionOpInterface.of(self.protector)):
            self.protector = protector

    def merge(self, other: Pool) -> Pool:
        large, small = sorted((self.find(), other.find()), key=lambda pool: -len(pool.members))
        if large is not small:
            small._merged_into = large
            large.members |= small.members
            large.scope = min(large.scope, small.scope, key=lambda scope: scope.entry.index)
            large.born = min(large.born, small.born)
            large.protect(small.protector)
            large.parameters |= small.parameters
            large.lent_until = max(large.lent_until, small.lent_until)
        return large


@dataclass(eq=False, slots=True)
class Base:
    same_as: Window | None = None
    """For a loop's argument that has turned out to stay in one place: that place."""


class Step(NamedTuple):
    subset: Subset | None
    """None for a reshape."""
    shape: Hashable
    """Of the view."""
    was: Hashable = None
    """For a reshape, the shape before it."""


class Window(NamedTuple):
    base: Base
    path: tuple[Step, ...] = ()

    def resolved(self) -> Window:
        base, path = self
        while base.same_as is not None:
            base, path = base.same_as.base, base.same_as.path + path
        return Window(base, path)

    def sliced(self, subset: Subset, view: Attribute) -> Window:
        # Only the ones that were dropped tell two views of one subset apart.
        ones = tuple(size == 1 for size in shape_of(view) or ())
        step = Step(subset, None if len(ones) == len(subset.ranges) else ones)
        return (
            Window(self.base, (*self.path, step)) if len(self.path) < _MAX_STEPS else Window(Base())
        )

    def reshaped(self, source: SSAValue, view: SSAValue) -> Window:
        path, was, shape = self.path, _shape(source), _shape(view)
        if path and path[-1].subset is None:
            path, was = path[:-1], path[-1].was
        return Window(self.base, path if shape == was else (*path, Step(None, shape, was)))


def _shape(value: SSAValue) -> Hashable:
    shape = shape_of(value.type)
    return shape if shape is not None and min(shape, default=0) >= 0 else value


def overlap(seen: Window, written: Window) -> Subset | bool:
    """Whether a write can change what a window shows; better, a subset of that window around it."""
    if seen.base is not written.base:
        return True
    for ours, theirs in zip(seen.path, written.path, strict=False):
        if ours != theirs:
            return not (ours.subset and theirs.subset and ours.subset.is_disjoint(theirs.subset))
    deeper = written.path[len(seen.path) :]
    return (deeper[0].subset or True) if deeper else True


@dataclass(frozen=True, slots=True)
class Place:
    _pool: Pool
    _window: Window
    type: Attribute

    @property
    def pool(self) -> Pool:
        return self._pool.find()

    @property
    def window(self) -> Window:
        return self._window.resolved()

"""Where the program itself gives up a buffer: it frees it, or stores it where it stays reachable.

No pass frees a buffer after that, under whatever name.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum, auto
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.traits import MemoryAllocEffect

from ...analysis.aliasing import UnitAliasing
from ...analysis.call_graph import CallTarget
from ...analysis.control_flow import Point
from ...analysis.graphs import reachable
from ...analysis.roots import Foreign, Parameter, Root, descendants, sources
from ...analysis.stores import possible_stores
from ...interfaces import (
    AllocationOpInterface,
    CallOpInterface,
    OpError,
    is_buffer,
    op_name,
)
from ...interfaces.calls import arguments_of
from .origins import Origins


class How(IntEnum):
    FREED = auto()
    ESCAPED = auto()
    UNKNOWN = auto()
    """It may be freed or stored, and only the run decides."""


class Release(NamedTuple):
    point: Point
    """Before the op that releases."""
    root: Root
    how: How
    parameter: Parameter | None = None
    """If set, this is a call, and the release happens only if the callee releases that."""


IsLocal = Callable[[Release], bool]


class Releases:
    def __init__(self, origins: Origins, is_local: IsLocal = lambda release: False) -> None:
        """`is_local` may prove that a release in a scope is of none of the buffers from outside."""
        self._is_local = is_local
        self._origins, self._aliasing = origins, origins.aliasing
        self.of_unit: dict[Operation, list[Release]] = {}
        self.parameters: dict[Operation, dict[Parameter, How]] = {}
        """The parameters that each function may release."""
        self._of_target: dict[CallTarget, dict[int, How]] = {}
        self._aliasing.calls.solve(self._of_target, self._summarise, _join)

    def _summarise(self, function: Operation) -> dict[int, How]:
        unit = self._aliasing.units[function]
        points = sorted((unit.graph.points[op] for op in unit.flow.users), key=lambda at: at.order)
        direct = [each for point in points for each in self._released_at(unit, point)]
        self._require_known_buffers(unit, direct)
        releases = _lifted([release for _, release in direct], self._is_local)
        self.of_unit[unit.graph.unit] = releases
        self._require_known_allocators(unit)
        parameters: dict[Parameter, How] = {}
        for how in How:
            roots = reachable((each.root for each in releases if each.how is how), sources)
            parameters |= {root: how for root in roots if isinstance(root, Parameter)}
        self.parameters[function] = parameters
        return {parameter.index: how for parameter, how in parameters.items()}

    def _released_at(self, unit: UnitAliasing, point: Point) -> Iterator[tuple[SSAValue, Release]]:
        for value, how, parameter in self._effects(unit, point.node.ops[point.offset]):
            roots = unit.of(value).roots
            for root in roots[:1] if how is How.FREED else roots:
                yield value, Release(point, root, how, parameter)

    def _effects(
        self, unit: UnitAliasing, op: Operation
    ) -> Iterator[tuple[SSAValue, How, Parameter | None]]:
        for store in possible_stores(op, unit.flow, self._aliasing.calls):
            yield store.value, How.ESCAPED if store.is_certain else How.UNKNOWN, None
        yield from ((buffer, How.FREED, None) for buffer in self._origins.freed_by(op))
        if CallOpInterface.of(op):
            yield from self._call_effects(op)

    def _call_effects(self, call: Operation) -> Iterator[tuple[SSAValue, How, Parameter | None]]:
        calls, arguments = self._aliasing.calls, arguments_of(call)
        if call not in calls.callee:
            released = self._of_target.get(calls.target[call], ())
            yield from ((arguments[index], How.UNKNOWN, None) for index in released)
        for parameter, how in self.parameters.get(calls.callee.get(call, call), {}).items():
            yield arguments[parameter.index], how, None if how is How.UNKNOWN else parameter

    def _require_known_buffers(
        self, unit: UnitAliasing, releases: list[tuple[SSAValue, Release]]
    ) -> None:
        """A free of an unknown op's result may or may not be a free of that op's operand."""
        unknown = [root for root in unit.roots if isinstance(root, Foreign) and root.may_be_others]
        uncertain = descendants(unit.roots, unknown) if unknown else ()
        for value, (point, root, how, _) in releases:
            may_be_ours = any(each in self._origins.kinds for each in unit.of(value).roots[1:])
            if how is not How.FREED or root not in uncertain or not may_be_ours:
                continue
            culprit = next(each for each in reachable([root], sources) if each in unknown)
            interface = "RegionBranchOpInterface"
            if culprit.point.offset:
                interface = "ViewLikeOpInterface or an AllocationOpInterface"
            raise OpError(
                point.node.ops[point.offset],
                "cannot tell which buffer this frees",
                (
                    culprit.op,
                    f"'{op_name(culprit.op)}' may give a new buffer or one of its operands",
                ),
                f"give that op a {interface}; see docs/extending.md",
            )

    @staticmethod
    def _require_known_allocators(unit: UnitAliasing) -> None:
        for root in unit.roots:
            if not isinstance(root, Foreign) or not root.point.offset:
                continue
            op = root.op
            allocates = op.has_trait(MemoryAllocEffect, value_if_unregistered=False)
            is_new = allocates and root.value and is_buffer(root.value.type)
            if is_new and AllocationOpInterface.of(op) is None:
                raise OpError(
                    op,
                    f"cannot tell how to free the buffer that '{op_name(op)}' allocates",
                    "give the op an AllocationOpInterface; see docs/extending.md",
                )


def _join(one: dict[int, How], other: dict[int, How]) -> dict[int, How]:
    return one | {index: max(how, one.get(index, how)) for index, how in other.items()}


def _lifted(releases: list[Release], is_local: IsLocal) -> list[Release]:
    """Move each release into the scope of its root, as a release by the op around it.

    Nothing says how often a scope runs, or which way it takes, so such a release is unknown.
    """
    lifted: list[Release] = []
    seen: set[Root] = set()
    work = list(releases)
    for release in work:
        scope = release.root.point.node.scope
        if release.point.node.scope is not scope:
            if is_local(release):
                continue
            point = scope.graph.in_scope(release.point, scope)
            assert point is not None
            release = Release(point, release.root, How.UNKNOWN)
        lifted.append(release)
        inner = [release.root] if scope.owner and not is_local(release) else []
        while inner:
            if (root := inner.pop()) in seen:
                continue
            seen.add(root)
            for source in sources(root):
                if source.point.node.scope is scope:
                    inner.append(source)
                else:
                    work.append(Release(release.point, source, release.how))
    return lifted

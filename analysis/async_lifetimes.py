"""The uses of buffers that go on after the op that has them as operands.

These are asynchronous ops until their token is waited for, transfers until their wait, and ops
with unknown effects until the last such op of their block.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from xdsl.ir import Block, Operation

from ..interfaces.calls import arguments_of
from .aliasing import Aliasing, UnitAliasing
from .async_tokens import AsyncUses, roots_in_use
from .async_transfers import find_transfers
from .call_graph import CallTarget
from .control_flow import Point
from .graphs import reachable
from .roots import Parameter, Root, sources
from .unknown_ops import has_unknown_effects


class _Pending(NamedTuple):
    """The positions of the buffers that a call may leave in use, with no token to wait for."""

    arguments: frozenset[int] = frozenset()
    results: frozenset[int] = frozenset()

    def join(self, other: "_Pending") -> "_Pending":
        return _Pending(self.arguments | other.arguments, self.results | other.results)


class AsyncLifetimes:
    """Each field has an entry for each function."""

    def __init__(
        self, aliasing: Aliasing, is_free: Callable[[Operation], object] = lambda op: False
    ) -> None:
        """`is_free` tells the ops without interfaces that some allocator builds as its free."""
        self._aliasing = aliasing
        self.tokens = {op: AsyncUses(unit) for op, unit in aliasing.units.items()}
        self.transfers = find_transfers(aliasing)
        self.uses = {
            op: [
                *self.tokens[op].uses,
                *self.transfers[op].uses,
                *_uses_by_unknown_ops(unit, is_free),
            ]
            for op, unit in aliasing.units.items()
        }
        """The points until which roots are in use."""
        self.roots: dict[Operation, set[Root]] = {}
        """The roots that may still be in use on return, also by work that a callee has started."""
        self._pending: dict[CallTarget, _Pending] = {}
        aliasing.calls.solve(self._pending, self._summarise, _Pending.join)

    def _summarise(self, function: Operation) -> _Pending:
        unit, calls = self._aliasing.units[function], self._aliasing.calls
        hidden = set(self._left_by_callees(unit))
        tokens = self.tokens[function]
        unawaited = {root for roots in tokens.waits.values() for root in roots}
        for token, roots in tokens.waits.items() if calls.targets_with[function] else ():
            hidden.update(() if tokens.is_always_returned(token) else roots)
        self.roots[function] = hidden | unawaited | self.transfers[function].outliving
        found = reachable(hidden, sources)
        results = (
            position
            for position, result in unit.results.items()
            if found and any(root in found for root in reachable(result.roots, sources))
        )
        arguments = (root.index for root in found if isinstance(root, Parameter))
        return _Pending(frozenset(arguments), frozenset(results))

    def _left_by_callees(self, unit: UnitAliasing) -> Iterator[Root]:
        calls = self._aliasing.calls
        for call in calls.calls[unit.graph.unit]:
            arguments, results = self._pending.get(calls.target[call], _Pending())
            values = [arguments_of(call)[at] for at in arguments]
            values += [call.results[at] for at in results]
            yield from (root for value in values for root in unit.of(value).roots)


def _uses_by_unknown_ops(
    unit: UnitAliasing, is_free: Callable[[Operation], object]
) -> Iterator[tuple[Point, Root]]:
    def is_unknown(op: Operation) -> bool:
        return has_unknown_effects(op) and not is_free(op)

    @cache
    def last_unknown_op(block: Block) -> Operation:
        return next(filter(is_unknown, reversed(block.ops)))

    for op in filter(is_unknown, unit.flow.users):
        assert op.parent is not None
        end = unit.graph.points[last_unknown_op(op.parent)]
        if end != unit.graph.points[op] and end.node.index >= 0:
            yield from ((end, root) for root in roots_in_use(unit, op, with_results=False))

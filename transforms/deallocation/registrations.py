"""A buffer that is registered with a driver must be unregistered before a pass frees it."""

from collections.abc import Iterable, Iterator

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from ...analysis.aliasing import UnitAliasing
from ...analysis.allocators import discard
from ...analysis.async_lifetimes import AsyncLifetimes
from ...analysis.bitset import union
from ...analysis.control_flow import Node
from ...analysis.graphs import reachable
from ...analysis.roots import owner_op
from ...interfaces import MemoryAccessOpInterface, OpError, op_name
from ...interfaces.access import registered_by
from ..rewriting import insert
from .origins import Origins
from .use_ranges import UseRange, definitions_and_uses


def add_unregisters(origins: Origins) -> None:
    """After the last use of each buffer that lives and dies beside its registration."""
    aliasing, aliases = origins.aliasing, origins.aliasing.aliases
    pending, plan = AsyncLifetimes(aliasing), list[tuple[Operation, UseRange]]()
    for unit, op in _open_registrations(origins):
        function, names = unit.graph.unit, _unregister_names(op)
        buffers = union(map(aliases.origin_set, registered_by(op)))
        values = aliases.values_with(buffers)
        users = (use.operation for value in values for use in value.uses)
        is_managed = any(op_name(each) in names or origins.freed_by(each) for each in users)
        if is_managed or buffers & aliases.outside or aliases.crosses_boundary(function, buffers):
            continue
        local = [value for value in values if aliases.unit_of[value] is function]
        found = UseRange.around(unit.graph, [op, *definitions_and_uses(unit, local, pending)])
        if found.block is op.parent and any(map(origins.of, aliases.members(buffers))):
            plan.append((op, found))
    for op, found in plan:
        for end in found.ends:
            ops = MemoryAccessOpInterface.required(op).build_unregister(op)
            insert(PatternRewriter(end), ops, end, op.location)


def require_unregistered(origins: Origins, to_free: Iterable[SSAValue]) -> None:
    if not (registrations := list(_open_registrations(origins))):
        return
    aliases = origins.aliasing.aliases
    freed = union(map(aliases.origin_set, to_free))
    for _, op in registrations:
        for each in aliases.members(union(map(aliases.origin_set, registered_by(op))) & freed):
            raise OpError(
                op,
                "this registration may not have ended when its buffer is freed",
                *([(owner_op(each.value), "the buffer comes from here")] if each.value else []),
                "unregister the buffer on every path through this function, or free it yourself",
            )


def _open_registrations(origins: Origins) -> Iterator[tuple[UnitAliasing, Operation]]:
    for unit in origins.aliasing.units.values():
        for op in filter(registered_by, unit.flow.users):
            if not _is_always_ended(unit, op):
                yield unit, op


def _is_always_ended(unit: UnitAliasing, registration: Operation) -> bool:
    """Whether each path unregisters the very same buffers before it returns or comes round."""
    names, (start, offset) = _unregister_names(registration), unit.graph.points[registration]
    roots = [unit.of(each).roots[:1] for each in registered_by(registration)]

    def ends_it(op: Operation) -> bool:
        return op_name(op) in names and [unit.of(each).roots[:1] for each in op.operands] == roots

    def onward(node: Node) -> list[Node]:
        return [] if any(map(ends_it, node.ops)) else [edge.target for edge in node.outgoing]

    if any(map(ends_it, start.ops[offset:])):
        return True
    later = reachable((edge.target for edge in start.outgoing), onward)
    is_left = any(not node.outgoing and not any(map(ends_it, node.ops)) for node in later)
    return bool(later) and start not in later and not is_left


def _unregister_names(registration: Operation) -> set[str]:
    ops = MemoryAccessOpInterface.required(registration).build_unregister(registration)
    discard(ops)
    return {op_name(op) for op in ops}

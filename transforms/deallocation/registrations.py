"""End a buffer's registration with a driver after its last use, so that it may be freed."""

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from ...analysis.allocators import discard
from ...analysis.async_lifetimes import AsyncLifetimes
from ...analysis.bitset import union
from ...analysis.roots import owner_op
from ...interfaces import MemoryAccessOpInterface, OpError, op_name
from ...interfaces.access import registered_by
from ..rewriting import insert
from .origins import Origins
from .use_ranges import UseRange, definitions_and_uses


def add_unregisters(origins: Origins) -> None:
    """A buffer that the program itself unregisters, frees or hands out is left to it."""
    aliasing, aliases = origins.aliasing, origins.aliasing.aliases
    pending, plan = AsyncLifetimes(aliasing), list[tuple[Operation, UseRange]]()
    for function, flow in aliases.flows.items():
        for op in filter(registered_by, flow.users):
            buffers = aliases.resolve(union(map(aliases.object_set, registered_by(op))))
            values = aliases.values_with(buffers)
            ours = [each for each in aliases.members(buffers - aliases.outside) if origins.of(each)]
            if not ours or _is_ended_by_program(origins, op, values):
                continue
            unit = aliasing.units[function]
            local = [value for value in values if aliases.unit_of[value] is function]
            found = UseRange.around(unit.graph, [op, *definitions_and_uses(unit, local, pending)])
            if found.block is not op.parent or aliases.crosses_boundary(function, buffers):
                raise OpError(
                    op,
                    "cannot tell where this registration ends, and it must before the free",
                    *(
                        (owner_op(each.value), "the buffer comes from here")
                        for each in ours[:1]
                        if each.value
                    ),
                    "unregister the buffer, or register it in the block that allocates it",
                )
            plan.append((op, found))
    for op, found in plan:
        for end in found.ends:
            ops = MemoryAccessOpInterface.required(op).build_unregister(op)
            insert(PatternRewriter(end), ops, end, op.location)


def _is_ended_by_program(origins: Origins, registration: Operation, values: list[SSAValue]) -> bool:
    ops = MemoryAccessOpInterface.required(registration).build_unregister(registration)
    names = {op_name(op) for op in ops}
    discard(ops)
    users = (use.operation for value in values for use in value.uses)
    return any(op_name(op) in names or origins.freed_by(op) for op in users)

"""Refuse a program that hands a buffer to a global or a caller's table, and then overwrites it.

Such a buffer belongs to whoever holds the table, so nobody could free it. A program that frees
what it loads from that table is trusted to do so in time.
"""

from collections.abc import Container, Hashable

from xdsl.ir import Operation, SSAValue

from ...analysis.control_flow import FlowGraph
from ...analysis.function_summary import FunctionSummaries, ModRef
from ...analysis.integer_expressions import constant_of
from ...analysis.loops import LoopNest
from ...analysis.roots import owner_op
from ...analysis.stores import is_table
from ...interfaces import Access, Effect, MemoryAccessOpInterface, OpError
from ...interfaces.views import GetGlobalOpInterface
from .origins import Origins


def require_no_overwrites(origins: Origins, giving_up: Container[Operation]) -> None:
    """`giving_up` has the ops that store a buffer which their function owns."""
    aliases = origins.aliasing.aliases
    freed = FunctionSummaries(aliases).anywhere(ModRef.FREE)
    for flow in aliases.flows.values():
        graph, loops = flow.graph, LoopNest(flow.graph)
        pending: dict[Hashable, Operation] = {}
        for op in sorted(filter(entry_write, flow.users), key=lambda op: graph.points[op].order):
            write = entry_write(op)
            assert write is not None and write.value is not None
            entry = _name(write.buffer), *map(_name, write.indices or ())
            earlier = pending.pop(entry, None)
            if earlier and graph.dominates(graph.points[earlier], graph.points[op]):
                raise _overwritten(earlier, op)
            if op in giving_up and not aliases.origin_set(write.value) & freed:
                if _is_repeated(graph, loops, op, write):
                    raise _overwritten(op, op)
                pending[entry] = op


def entry_write(op: Operation) -> Access | None:
    """If `op` stores a buffer at given indices of a table."""
    model = MemoryAccessOpInterface.of(op)
    for access in model.accesses(op) if model else ():
        is_entry = access.value and access.indices is not None and access.index_map is None
        if access.effect is Effect.WRITE and is_entry and is_table(access.buffer):
            return access
    return None


def _name(value: SSAValue) -> Hashable:
    """Equal for two values that are sure to be the same."""
    model = GetGlobalOpInterface.of(op := owner_op(value))
    constant = constant_of(value)
    return model.symbol(op) if model else value if constant is None else constant


def _is_repeated(graph: FlowGraph, loops: LoopNest, op: Operation, write: Access) -> bool:
    """Whether each iteration of a loop stores a new buffer in the same entry."""
    node = graph.points[op].node
    if (loop := next(loops.around(node), None)) is None:
        return False

    def varies(value: SSAValue) -> bool:
        at = graph.definition(value)
        return _name(value) is value and at is not None and loop in loops.around(at.node)

    latches = [e.source for e in loop.head.live_incoming() if loop in loops.around(e.source)]
    is_certain = all(graph.dominators.dominates(node, latch) for latch in latches)
    assert write.value is not None
    return (
        is_certain
        and varies(write.value)
        and not any(map(varies, (write.buffer, *(write.indices or ()))))
    )


def _overwritten(store: Operation, overwrite: Operation) -> OpError:
    return OpError(
        store,
        "the buffer that is stored here would leak when its entry is overwritten",
        (overwrite, "this overwrites it" if overwrite is not store else "the next iteration does"),
        "load the entry and free it first, or keep the buffer in a local table",
    )

"""Moving allocations up, once a pass has decided where to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from ...analysis.integer_expressions import Apply, Expression
from ...dialects.builders import Ops, Size
from ...interfaces import MemoryAccessOpInterface, is_buffer
from ..rewriting import apply_pattern, erase_unused, insert, replace
from .ceilings import Home
from .lifetimes import Buffer
from .refreeing import Refreeing


@dataclass
class Move:
    buffer: Buffer
    home: Home
    sizes: Sequence[Expression]
    """The dynamic sizes that it gets there."""
    is_promoted: bool = False


def dynamic_sizes(buffer: Buffer) -> list[SSAValue]:
    return list(buffer.model.dynamic_sizes(buffer.op) or ())


def other_operands(buffer: Buffer) -> list[SSAValue]:
    operands = list(buffer.op.operands)
    for size in dynamic_sizes(buffer):
        if size in operands:
            operands.remove(size)
    return operands


def is_movable(buffer: Buffer) -> bool:
    op = buffer.op
    may_read = MemoryAccessOpInterface.of(op) is None and any(map(is_buffer, op.operand_types))
    is_stuck = buffer.is_fixed and not buffer.is_only_returned
    # Deallocation frees what a table holds only while the table is made beside those buffers.
    is_table = is_buffer(buffer.type.element_type)
    return not (is_stuck or may_read or is_table) and buffer.model.dynamic_sizes(op) is not None


def apply_moves(context: Context, module: ModuleOp, moves: Iterable[Move]) -> None:
    pattern = _ApplyMoves({move.buffer.op: move for move in moves})
    apply_pattern(pattern, pattern.plan)
    # Only now may anything that a move relies on disappear.
    refreeing = Refreeing()
    for move, allocation in zip(pattern.plan.values(), pattern.allocations, strict=True):
        is_freed = refreeing.strip([move.buffer]) or move.buffer.is_only_returned
        if is_freed and not move.is_promoted:
            refreeing.owe(allocation)
    if pattern.plan:
        erase_unused(PatternRewriter(InsertPoint.at_start(module.body.block)), pattern.left)
    refreeing.finish(context, module)


@dataclass
class _ApplyMoves(RewritePattern):
    plan: dict[Operation, Move]
    allocations: list[Operation] = field(default_factory=list[Operation])
    left: list[SSAValue] = field(default_factory=list[SSAValue])
    """The operands that the allocations had."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        move, ops = self.plan[op], Ops()
        buffer, home, old = move.buffer, move.home, dynamic_sizes(move.buffer)
        is_bounded = any(new is not size for new, size in zip(move.sizes, old, strict=True))
        self.left += op.operands
        others = {each: home.value(ops, each) for each in other_operands(buffer)}
        # Where the allocation would not have run, its size may be negative.
        sizes = [
            home.size(ops, size if home.bounds.range(size).low >= 0 else Apply("maxsi", size, 0))
            for size in move.sizes
        ]
        view = _view_sizes(buffer.type, old)
        op.operands = [others.get(each, each) for each in op.operands]
        allocation = _with_static_sizes(buffer, sizes) if is_bounded else None
        if allocation is None:
            given = dict(zip(old, map(ops.as_value, sizes), strict=True))
            allocation = op.clone(given)
        if move.is_promoted:
            promoted = buffer.model.build_promoted_alloc(allocation, allocation.results[0])
            assert promoted is not None
            allocation.drop_all_references()
            allocation = promoted
        result = allocation.results[0]
        result.name_hint = buffer.value.name_hint
        insert(rewriter, [*ops, allocation], InsertPoint.before(home.op), op.location)
        self.allocations.append(allocation)
        ops = Ops()
        if is_bounded:
            strides = list(accumulate(view[:0:-1], ops.times, initial=1))[::-1]
            result = ops.strided(
                "memref.reinterpret_cast", [result], buffer.type, [0], view, strides
            )
        replace(rewriter, op, ops, [result])


def _view_sizes(type_: MemRefType, dynamic: Sequence[Size]) -> list[Size]:
    given = iter(dynamic)
    return [next(given) if size == DYNAMIC_INDEX else size for size in type_.get_shape()]


def _with_static_sizes(buffer: Buffer, sizes: Sequence[Size]) -> Operation | None:
    shape = _view_sizes(buffer.type, sizes)
    numbers = [size for size in shape if isinstance(size, int)]
    if len(numbers) < len(shape):
        return None
    type_ = MemRefType(buffer.type.element_type, numbers, memory_space=buffer.type.memory_space)
    stated = buffer.op.get_attr_or_prop("alignment")
    alignment = stated.value.data if isa(stated, IntegerAttr) else 1
    return buffer.model.build_resized(buffer.op, type_, (), alignment)

"""Compute what is padded or concatenated in its place in the larger tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from ...analysis.peak_profile import LiveInterval, PeakProfile
from ...analysis.tensor_uses import tensor_uses, use_at, use_behind
from ...dialects.bufferizing.common import undo_views
from ...dialects.builders import Ops, Size
from ...dialects.common import integers, made_by, number, shape_of
from ...dialects.linalg import is_structured
from ...dialects.linalg.building import fill
from ...interfaces import BufferizableOpInterface, is_tensor
from ..rewriting import apply_pattern, insert, replace
from .dataflow import (
    GUESSED_EXTENT,
    BlockFlow,
    erase_if_unused_init,
    is_empty,
    rewrite_blocks,
    sizes_of,
    tensor_bytes,
)

REACH = 2000
"""How many ops before or after a join are weighed. A part that lives longer is copied."""
MOST_TRIES = 8
MOST_NESTED = 32


@dataclass(frozen=True)
class ComputeIntoJoins(ModulePass):
    """Compute what is padded or concatenated in its place in the larger tensor."""

    name = "compute-into-joins"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_blocks(op, compute_into_joins)


def compute_into_joins(block: Block) -> None:
    if joins := [op for op in block.ops if op.name in ("tensor.pad", "tensor.concat")]:
        apply_pattern(pattern := PlaceParts(BlockFlow(block)), joins)
        # Away from the peak that is left, a few more bytes are a fair price for a copy less.
        pattern.allowed = pattern.profile.peak()
        apply_pattern(pattern, [op for op in joins if op.parent and not _has_guessed_margins(op)])


@dataclass(eq=False)
class Buffer:
    size: int
    start: int
    end: int
    depth: int = 0
    """How many joins within joins it holds. Each adds a slice of a slice."""


class Part(NamedTuple):
    operand: int
    head: Operation
    """The first of the ops that compute the part in one buffer."""
    destination: int
    """The operand of `head` that becomes the slice."""
    start: int
    buffer: Buffer
    collapses: tuple[Operation, ...]
    """The reshapes between the head and the join, last first."""


class PlaceParts(RewritePattern):
    def __init__(self, flow: BlockFlow) -> None:
        self.flow = flow
        self.allowed = 0.0
        """The bytes in use that are good enough, even if there were fewer before."""
        self.buffers: dict[SSAValue, Buffer] = {}
        for at, op in enumerate(flow.ops):
            within = {use.result: op.operands[use.operand] for use in tensor_uses(op)}
            for result in (each for each in op.results if is_tensor(each.type)):
                if flow.is_temporary(flow.origin(result)):
                    shared = self.buffers.get(within.get(result.index, result))
                    buffer = shared or Buffer(_bytes(result), at, at)
                    buffer.end = max([buffer.end, *flow.users(result)])
                    self.buffers[result] = buffer
        lives = (LiveInterval(b.start, b.end + 1, b.size) for b in set(self.buffers.values()))
        self.profile = PeakProfile(lives, len(flow.ops) + 1)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (offsets := _offsets(op)) is None:
            return
        found = (self._part(op, at) for at in range(len(offsets)))
        # One part for each buffer, and one for each start, so that there is a first.
        by_start = {p.start: p for p in {p.buffer: p for p in found if p}.values()}
        parts = [by_start[start] for start in sorted(by_start)]
        if parts := self._worthwhile(op, [p for p in parts if self._has_padding_by(op, p.start)]):
            self._place(op, parts, offsets, rewriter)

    def _has_padding_by(self, join: Operation, start: int) -> bool:
        if not join.regions:
            return True
        owner = _padding(join).owner
        if isinstance(owner, Block):
            return owner is not join.regions[0].block
        if owner.name == "arith.constant":
            return True
        return owner.parent_op() is not join and self.flow.position.get(owner, -1) < start

    def _part(self, join: Operation, operand: int) -> Part | None:
        """The longest chain of writes in place that can move to a slice."""
        value, follower, part = join.operands[operand], join, None
        now, buffer = self.flow.position[join], self.buffers.get(value)
        if buffer is None or buffer.end > now + REACH or buffer.depth == MOST_NESTED:
            return None
        if self._is_read_too_late(join, buffer):
            return None
        collapses: tuple[Operation, ...] = ()
        while (behind := use_behind(value)) and behind[0] in self.flow:
            op, use = behind
            if self.flow.position[op] < now - REACH or not _suits_a_slice(value, follower):
                break
            value, follower = op.operands[use.operand], op
            if _can_be_undone(op):
                collapses += (op,)
            elif not use.writes:
                break
            elif is_structured(op) and not use.reads:
                part = Part(operand, op, use.operand, self.flow.position[op], buffer, collapses)
            elif (empty := self._empty_behind(value)) and _suits_a_slice(value, op):
                part = Part(operand, op, use.operand, self.flow.position[empty], buffer, collapses)
        return part

    def _empty_behind(self, value: SSAValue) -> Operation | None:
        return made_by(value, "tensor.empty") if value.owner in self.flow else None

    def _is_read_too_late(self, join: Operation, buffer: Buffer) -> bool:
        """Whether the joined tensor may be overwritten while the part is still needed."""
        uses = (use_at(each.operation, each.index) for each in join.results[0].uses)
        may_change = any(use is None or use.result is not None for use in uses)
        return may_change and buffer.end > self.flow.position[join]

    def _worthwhile(self, join: Operation, parts: list[Part]) -> list[Part]:
        """An early part makes the whole tensor live early, which may cost more than its copy."""
        if not parts:
            return []
        whole = self.buffers[join.results[0]]
        low = parts[0].start
        high = max(whole.start, *(part.buffer.end for part in parts)) + 1
        best, best_changes, lowest = (
            list[Part](),
            list[LiveInterval](),
            self.profile.peak(low, high),
        )
        for first in reversed(range(min(len(parts), MOST_TRIES))):
            moved = parts[first:]
            end = max(part.buffer.end for part in moved)
            changes = [
                LiveInterval(moved[0].start, whole.start, whole.size),
                LiveInterval(whole.end + 1, end + 1, whole.size),
                *(
                    LiveInterval(p.start + _is_cut(p), p.buffer.end + 1, -p.buffer.size)
                    for p in moved
                ),
            ]
            if (peak := self.profile.peak_with(changes, low, high)) <= max(self.allowed, lowest):
                best, best_changes, lowest = moved, changes, peak
        self.profile.apply(best_changes, low, high)
        for part in best:
            whole.start, whole.end = min(whole.start, part.start), max(whole.end, part.buffer.end)
        return best

    def _place(
        self,
        join: Operation,
        parts: list[Part],
        offsets: list[list[int]],
        rewriter: PatternRewriter,
    ) -> None:
        first, ops = parts[0], Ops()
        now, buffer = self.flow.position[join], self.buffers[join.results[0]]
        model = first.head.operands[first.destination]
        sizes = sizes_of(ops, join.operands[first.operand] if first.collapses else model)
        whole = _allocate(ops, join, sizes)
        before = first.head if first.start == self.flow.position[first.head] else model.owner
        assert isinstance(before, Operation)
        self._insert(ops, before, join, rewriter)

        def box(operand: int) -> tuple[Sequence[Size], Sequence[Size], Sequence[Size]]:
            stated = zip(shape_of(join.operands[operand].type) or (), sizes, strict=True)
            extents = [size if n == DYNAMIC_INDEX else n for n, size in stated]
            return offsets[operand], extents, [1] * len(sizes)

        for part in parts:
            old, ops = part.head.operands[part.destination], Ops()
            type_ = join.operands[part.operand].type
            view = ops.strided("tensor.extract_slice", [whole], type_, *box(part.operand))
            view = undo_views(ops, view, part.collapses[::-1])
            if (empty := self._empty_behind(old)) and part.start < self.flow.position[part.head]:
                self._insert(ops, empty, join, rewriter)
                old.replace_all_uses_with(view)
            else:
                self._insert(ops, part.head, join, rewriter)
                part.head.operands[part.destination] = view
            erase_if_unused_init(old, rewriter)
        ops = Ops()
        for at, value in enumerate(join.operands):
            whole = ops.strided("tensor.insert_slice", [value, whole], whole.type, *box(at))
        self.buffers[whole] = buffer
        buffer.depth = 1 + max(part.buffer.depth for part in parts)
        for part in parts:
            # No other join may move it again.
            del self.buffers[join.operands[part.operand]]
        self.flow.position.update(dict.fromkeys(ops, now))
        replace(rewriter, join, ops, [whole])

    def _insert(
        self, ops: Ops, before: Operation, join: Operation, rewriter: PatternRewriter
    ) -> None:
        self.flow.position.update(dict.fromkeys(ops, self.flow.position[before]))
        insert(rewriter, ops, InsertPoint.before(before), join.location)


def _margins(pad: Operation) -> list[int]:
    pairs = zip(integers(pad, "static_low"), integers(pad, "static_high"), strict=True)
    return [max(low, 0) + max(high, 0) for low, high in pairs]


def _has_guessed_margins(op: Operation) -> bool:
    """Whether it pads a dynamic size. How much that adds in proportion is anybody's guess."""
    if op.name != "tensor.pad":
        return False
    pairs = zip(shape_of(op.results[0].type) or (), _margins(op), strict=True)
    return any(size == DYNAMIC_INDEX and margin for size, margin in pairs)


def _bytes(result: OpResult) -> int:
    size = tensor_bytes(result.type)
    if result.op.name == "tensor.pad":
        for stated, margin in zip(shape_of(result.type) or (), _margins(result.op), strict=True):
            size += size * margin // GUESSED_EXTENT * (stated == DYNAMIC_INDEX)
    return size


def _can_be_undone(op: Operation) -> bool:
    """Any slice can be expanded, while only some can be collapsed."""
    if op.name != "tensor.collapse_shape":
        return False
    return DYNAMIC_INDEX not in (shape_of(op.operands[0].type) or ())


def _is_cut(part: Part) -> bool:
    """Whether the head still reads the buffer that it used to overwrite."""
    return not is_empty(part.head.operands[part.destination])


def _padding(pad: Operation) -> SSAValue:
    end = pad.regions[0].block.last_op
    assert end is not None
    return end.operands[0]


def _offsets(join: Operation) -> list[list[int]] | None:
    """Where each part goes. None unless the parts' places are constants, and none is empty."""
    shapes = [shape_of(each.type) or () for each in join.operands]
    whole = shape_of(join.results[0].type) or ()
    if any(0 in shape for shape in shapes):
        return None
    if join.regions:
        low, high = integers(join, "static_low"), integers(join, "static_high")
        padded = (at for at, pair in enumerate(zip(low, high, strict=True)) if any(pair))
        grown = [at for at in padded if whole[at] != DYNAMIC_INDEX]
        if len(shapes) > 1 or min((*low, *high), default=0) < 0:
            return None
        if not all(each.name in ("arith.constant", "tensor.yield") for each in join.regions[0].ops):
            return None
        offsets = [list(low)]
    else:
        grown = [axis := number(join, "dim")]
        starts = accumulate((shape[axis] for shape in shapes[:-1]), initial=0)
        offsets = [[start * (at == axis) for at in range(len(whole))] for start in starts]
    fits = all(
        DYNAMIC_INDEX not in (size, whole[at]) if at in grown else size == whole[at]
        for shape in shapes
        for at, size in enumerate(shape)
    )
    return offsets if fits else None


def _allocate(ops: Ops, join: Operation, sizes: Sequence[Size]) -> SSAValue:
    """`sizes` are those of a part."""
    if join.regions:
        sizes = list(map(ops.plus, sizes, _margins(join)))
    dynamic = [size for size in sizes if not isinstance(size, int)]
    whole = ops.value("tensor.empty", dynamic, join.results[0].type)
    if not join.regions:
        return whole
    padding = _padding(join)
    if constant := made_by(padding, "arith.constant"):
        ops.append(constant.clone())
        padding = ops[-1].results[0]
    ops.append(fill(padding, whole))
    return ops[-1].results[0]


def _suits_a_slice(value: SSAValue, follower: Operation) -> bool:
    """Whether its other users only read it, and can do so through strides."""
    for each in value.uses:
        if each.operation is not follower:
            use = use_at(each.operation, each.index)
            if BufferizableOpInterface.of(each.operation) is None:
                return False
            if use and (use.writes or use.rearranges):
                return False
    return True

"""Keeping a loop that all threads run from going on for long when no thread is at work in it.

A shared bound may be a sentinel, or an unsigned `0 - 1`, that only a guard or a thread's own bound
kept from counting. The threads find out how far they must go only if it is large, so ordinary runs
pay one comparison.
"""

from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import i1, i64
from xdsl.dialects.gpu import DimensionAttr, DimensionEnum
from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from ...analysis.bounds import Bounds
from ...analysis.integer_expressions import GpuIndex, definition, integer_width
from ...analysis.speculation import is_speculatable, may_be_poison
from ...dialects.builders import INDEX, constant_int
from ...interfaces import ThreadScope
from .building import LocatedOps
from .trips import widened

Vote = Callable[[LocatedOps, Operation, str, SSAValue], SSAValue]
"""For a loop, combines a number of each thread by the named reduction."""

_SHORT = 4096
"""A loop may go this far for nothing."""
_SHORT_BITS = 16
_MAX_DEPTH = 64


class IdleLoops:
    def __init__(
        self,
        scope: ThreadScope,
        vote: Vote,
        is_common: Callable[[SSAValue], bool],
        partial: set[SSAValue],
    ) -> None:
        self._scope, self._vote, self._is_common, self._partial = scope, vote, is_common, partial

    def limit(
        self, ops: LocatedOps, loop: Operation, guess: SSAValue, own: Callable[[], SSAValue]
    ) -> SSAValue:
        """`guess` if it is small, and else the greatest that any thread has for `own`."""
        if constant_int(guess) is not None or Bounds().range(guess).high <= _SHORT:
            return guess
        type_: Any = guess.type
        # Far below zero, it may be a sum that has wrapped round.
        shifted = ops.binary("addi", guess, ops.constant(_SHORT, type_))
        is_long = ops.compare("ugt", shifted, ops.constant(2 * _SHORT, type_))
        return self._greatest_if(ops, loop, is_long, own(), guess)

    def is_wanted(
        self, ops: LocatedOps, loop: Operation, active: SSAValue, span: list[Any], is_signed: bool
    ) -> SSAValue | None:
        """False if it is far from one end of `span` to the other and no thread is active.

        None if it is never far, or always as far.
        """
        first, last = map(Bounds().range, span)
        is_plain = is_signed or min(first.low, last.low) >= 0
        if (
            None not in map(constant_int, span)
            or (is_plain and last.high - first.low <= _SHORT)
            or (integer_width(span[0].type) or 0) <= _SHORT_BITS
        ):
            return None
        type_ = span[0].type
        # A constant may stand within the loop.
        start, end = (v if (n := constant_int(v)) is None else ops.constant(n, type_) for v in span)
        runs = ops.compare("slt" if is_signed else "ult", start, end)
        is_far = ops.compare("ugt", ops.binary("subi", end, start), ops.constant(_SHORT, type_))
        zero, one = ops.constant(0), ops.constant(1)
        is_long, own = ops.select(runs, is_far, ops.constant(0, i1)), ops.select(active, one, zero)
        return ops.compare("ne", self._greatest_if(ops, loop, is_long, own, one), zero)

    def _greatest_if(
        self, ops: LocatedOps, loop: Operation, when: SSAValue, own: SSAValue, otherwise: SSAValue
    ) -> SSAValue:
        inner, type_ = LocatedOps(loop.location), own.type
        found = None if self._scope is ThreadScope.WARP else self._replayed(inner, own)
        if found is None and self._scope is ThreadScope.GRID:
            return otherwise
        if found is None:
            inner.clear()
            voted = self._vote(inner, loop, "maxsi", widened(inner, own, i64, True))
            found = widened(inner, voted, INDEX if type_ == INDEX else i64, True)
        arms = (inner, found), (LocatedOps(loop.location), otherwise)
        regions = [Region(arm.close(Block(), "scf.yield", [value])) for arm, value in arms]
        return ops.add("scf.if", [when], [type_], regions).results[0]

    def _replayed(self, ops: LocatedOps, own: SSAValue) -> SSAValue | None:
        """Each thread computes `own` for all, which takes no barrier. None if it cannot."""
        type_: Any = own.type
        block, body = Block(arg_types=[INDEX, type_]), LocatedOps(ops.location)
        count, ids, copies = ops.constant(1), dict[Any, SSAValue](), dict[SSAValue, Any]()

        def query(name: str, axis: int) -> SSAValue:
            dimension = DimensionAttr(list(DimensionEnum)[axis])
            return ops.value(f"gpu.{name}", (), INDEX, dimension=dimension)

        def position(name: str, axis: int) -> SSAValue:
            nonlocal count
            if name == "global_id":
                first = body.binary("muli", position("block_id", axis), query("block_dim", axis))
                return body.binary("addi", first, position("thread_id", axis))
            if name == "block_id" and self._scope is not ThreadScope.GRID:
                return query(name, axis)
            if (name, axis) not in ids:
                size = query("block_dim" if name == "thread_id" else "grid_dim", axis)
                rest = body.binary("divui", block.args[0], count)
                ids[name, axis] = body.binary("remui", rest, size)
                count = ops.binary("muli", count, size)
            return ids[name, axis]

        def copy(value: SSAValue, depth: int) -> SSAValue | None:
            if value not in copies:
                copies[value] = None if value in self._partial or not depth else made(value, depth)
            return copies[value]

        def made(value: SSAValue, depth: int) -> SSAValue | None:
            match definition(value):
                case GpuIndex("thread_id" | "block_id" | "global_id" as name, axis):
                    return position(name, axis)
                case _:
                    op = value.op if isinstance(value, OpResult) and not value.op.regions else None
            if op and op.operands and is_speculatable(op) and not may_be_poison(op):
                given = {v: new for v in op.operands if (new := copy(v, depth - 1)) is not None}
                if len(given) < len(set(op.operands)):
                    return None
                body.extend([clone := op.clone(given)])
                return clone.results[op.results.index(value)]
            return value if self._is_common(value) else None

        if (found := copy(own, _MAX_DEPTH)) is None:
            for op in (*body, *ops):
                op.drop_all_references()
            return None
        region = Region(
            body.close(block, "scf.yield", [body.binary("maxsi", block.args[1], found)])
        )
        operands = [ops.constant(0), count, ops.constant(1), ops.constant(0, type_)]
        return ops.add("scf.for", operands, [type_], [region]).results[0]

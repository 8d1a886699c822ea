"""Make each empty or filled tensor anew for each use, right before it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from ...analysis.tensor_uses import use_at, use_behind
from ...dialects.builders import Ops, constant_int
from ...dialects.linalg import is_structured
from ...interfaces import LoopLikeOpInterface, RegionBranchOpInterface, is_tensor
from ..rewriting import apply_pattern, insert, replace
from .dataflow import RESHAPES, empty_like, is_empty, rewrite_blocks, sizes_of


@dataclass(frozen=True)
class UnshareInits(ModulePass):
    """Make each empty or filled tensor anew for each use, right before it."""

    name = "unshare-inits"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_blocks(op, unshare)


def unshare(block: Block) -> None:
    apply_pattern(DetachSharedFill(), [op for op in block.ops if op.name == "linalg.fill"])
    inits = inits_of(block)
    fixed = {op: at for at, op in enumerate(block.ops) if op not in inits}
    apply_pattern(RedoAtUses(fixed), reversed(inits))


def inits_of(block: Block) -> dict[Operation, None]:
    """The ops that give an empty or a filled tensor, in order."""
    found: dict[Operation, None] = {}
    for op in block.ops:
        if op.name in ("tensor.empty", "tensor.splat"):
            found[op] = None
        elif op.name in ("linalg.fill", *RESHAPES):
            tensors = [each for each in op.operands if is_tensor(each.type)]
            if op.results and all(each.owner in found for each in tensors):
                found[op] = None
    return found


class DetachSharedFill(RewritePattern):
    """A fill that several ops use needs nothing of the tensor that it overwrites."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not op.results or op.results[0].has_one_use() or is_empty(op.operands[1]):
            return
        if not ((behind := use_behind(op.operands[1])) and behind[1].part):
            op.operands[1] = empty_like(ops := Ops(), op.operands[1])
            insert(rewriter, ops, InsertPoint.before(op), op.location)


@dataclass
class RedoAtUses(RewritePattern):
    fixed: dict[Operation, int]
    """The positions of the block's ops that are no inits."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        value = op.results[0]
        if is_empty(value):
            _answer_sizes(value, rewriter)
        others = [
            use
            for use in value.uses
            if not is_structured(use.operation) and use.operation.name not in RESHAPES
        ]
        # A slice is likely to be put back, and must then be of the tensor that it goes into.
        kept = set(others) if any(map(_is_slicing, others)) else set[Use]()
        groups: dict[tuple[Operation, int], list[Use]] = {}
        for use in value.uses:
            if use in kept or (anchor := _anchor(use, op)) is None:
                kept.add(use)
            else:
                own = use.index if anchor is use.operation else -1
                groups.setdefault((anchor, own), []).append(use)
        for left, ((anchor, _), uses) in zip(
            range(len(groups), 0, -1), groups.items(), strict=True
        ):
            if left == 1 and not kept:
                op.detach()
                insert(rewriter, [op], InsertPoint.before(anchor), op.location)
                return
            insert(rewriter, [again := op.clone()], InsertPoint.before(anchor), op.location)
            for use in uses:
                use.operation.operands[use.index] = again.results[0]
        if not kept:
            rewriter.erase(op)
            return
        assert op.parent is not None
        users = [op.parent.find_ancestor_op_in_block(use.operation) for use in kept]
        if all(each in self.fixed for each in users):
            first = min((each for each in users if each), key=self.fixed.__getitem__)
            op.detach()
            insert(rewriter, [op], InsertPoint.before(first), op.location)


def _is_slicing(use: Use) -> bool:
    found = use_at(use.operation, use.index)
    return found is not None and found.part is not None and not found.writes


def _answer_sizes(empty: SSAValue, rewriter: PatternRewriter) -> None:
    for asking in [use.operation for use in empty.uses if use.operation.name == "tensor.dim"]:
        sizes, at = sizes_of(ops := Ops(), empty), constant_int(asking.operands[1])
        if at is not None and 0 <= at < len(sizes):
            size = ops.as_value(sizes[at])
            replace(rewriter, asking, ops, [size])


def _anchor(use: Use, init: Operation) -> Operation | None:
    """The op to go before, if any. Only what will be overwritten in a loop is made in the loop."""
    anchor = at = use.operation
    if at.parent is init.parent:
        return at
    found = use_at(at, use.index)
    enters = _is_control_flow(at) or bool(found and found.writes and not found.part)
    while at.parent_region() is not init.parent_region():
        parent = at.parent_op()
        assert parent is not None
        at = parent
        if not enters or not _is_control_flow(at):
            anchor = at
    # Another block may be part of a loop of branches.
    return anchor if enters or at.parent is init.parent else None


def _is_control_flow(op: Operation) -> bool:
    return bool(RegionBranchOpInterface.of(op) or LoopLikeOpInterface.of(op))

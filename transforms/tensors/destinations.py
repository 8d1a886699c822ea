"""Let an op that does not read its destination overwrite an input that dies there."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from ...analysis.tensor_uses import tensor_uses
from ...dialects.builders import Ops
from ...dialects.common import made_by
from ...dialects.linalg import ins, is_structured
from ...interfaces import BufferizableOpInterface, FunctionOpInterface, TensorUse
from ...interfaces.bufferization import is_marked_writable
from ...interfaces.calls import argument_attributes
from ..rewriting import apply_pattern, insert
from .dataflow import (
    BlockFlow,
    empty_like,
    erase_if_unused_init,
    is_constant,
    is_empty,
    rewrite_blocks,
)


@dataclass(frozen=True)
class ChooseDestinations(ModulePass):
    """Let an op that does not read its destination overwrite an input that dies there."""

    name = "choose-destinations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_blocks(op, choose_destinations)


def choose_destinations(block: Block) -> None:
    flow = BlockFlow(block)
    apply_pattern(Redirect(flow, writable_arguments(block)), flow.ops)


def overwritable(op: Operation, use: TensorUse) -> Iterator[SSAValue]:
    """The inputs of a structured op that could stand for a destination that it does not read."""
    inputs = ins(op)
    for at in use.alongside:
        if at < len(inputs) and inputs[at].type == op.operands[use.operand].type:
            places = (other for other, each in enumerate(inputs) if each is inputs[at])
            if all(other in use.alongside for other in places):
                yield inputs[at]


def _is_parameter(value: SSAValue) -> bool:
    if not isinstance(value, BlockArgument) or value.block.prev_block is not None:
        return False
    parent = value.block.parent_op()
    return parent is not None and FunctionOpInterface.of(parent) is not None


def writable_arguments(block: Block) -> set[SSAValue]:
    """The block's arguments, less the parameters that the caller has not given up."""
    function = block.parent_op()
    if function is None or not block.args or not _is_parameter(block.args[0]):
        return set(block.args)
    visibility = getattr(function.properties.get("sym_visibility"), "data", None)
    pairs = zip(block.args, argument_attributes(function, len(block.args)), strict=True)
    return {each for each, stated in pairs if is_marked_writable(stated, visibility == "private")}


def _is_writable(argument: BlockArgument) -> bool:
    return argument in writable_arguments(argument.block)


@dataclass
class Redirect(RewritePattern):
    flow: BlockFlow
    given: set[SSAValue]
    """The tensors in buffers that came from outside the block, where a write is meant to stay."""
    foreign: set[SSAValue] = field(default_factory=set[SSAValue])
    """The results in a slice or a parameter. What moved there would pin it, or be cloned."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        uses, taken = tensor_uses(op), set[SSAValue]()
        for use in uses:
            if not use.writes or use.result is None:
                continue
            if is_structured(op) and not use.reads and not self._stays(op, use):
                self._choose(op, use, taken, rewriter)
            destination, result = op.operands[use.operand], op.results[use.result]
            taken.add(origin := self.flow.origin(destination))
            if self._is_foreign(destination):
                self.foreign.add(result)
            if origin in self.given:
                self.given.add(result)
        # A loop, a call or a selection may hand its operand on.
        if BufferizableOpInterface.of(op) is None and any(map(self._is_foreign, op.operands)):
            self.foreign.update(op.results)

    def _is_foreign(self, value: SSAValue) -> bool:
        origin = self.flow.origin(value)
        is_given_up = origin in self.given and _is_parameter(origin)
        return value in self.flow.partial or origin in self.foreign or is_given_up

    def _dies_at(self, value: SSAValue, op: Operation) -> bool:
        return self.flow.last_use.get(self.flow.origin(value)) == self.flow.position[op]

    def _stays(self, op: Operation, use: TensorUse) -> bool:
        destination = op.operands[use.operand]
        if destination in self.flow.partial:
            return True
        if (origin := self.flow.origin(destination)).owner not in self.flow:
            # What happens to it outside is not known here, so a likely update is left as it is.
            around = self.flow.block.parent_op()
            is_carried = around is not None and origin in around.operands
            is_slice = isinstance(origin, OpResult) and any(u.part for u in tensor_uses(origin.op))
            return (
                is_carried
                or is_slice
                or (isinstance(origin, BlockArgument) and _is_writable(origin))
            )
        is_meant = self.flow.origin(destination) in self.given or self._is_foreign(destination)
        return is_meant and self._dies_at(destination, op)

    def _is_free(self, value: SSAValue, op: Operation) -> bool:
        origin = self.flow.origin(value)
        if self._is_foreign(value) or _is_parameter(origin) or is_constant(origin):
            return False
        views = (each for each in op.operands if each is not value)
        return self._dies_at(value, op) and all(self.flow.origin(v) is not origin for v in views)

    def _is_fresh(self, value: SSAValue, op: Operation) -> bool:
        """Whether overwriting it keeps nothing alive that a new tensor would not."""
        if is_empty(value):
            return True
        return (
            value.owner is op.prev_op
            and value not in self.flow.origins
            and self._is_free(value, op)
        )

    def _choose(
        self, op: Operation, use: TensorUse, taken: set[SSAValue], rewriter: PatternRewriter
    ) -> None:
        old = op.operands[use.operand]
        free = [
            each
            for each in overwritable(op, use)
            if self.flow.origin(each) not in taken and self._is_free(each, op)
        ]
        if free:
            # One that nothing else has read is the least likely to be wanted in a padded buffer.
            op.operands[use.operand] = next((v for v in free if v.has_one_use()), free[0])
        elif not (old.has_one_use() and self._is_fresh(old, op)):
            op.operands[use.operand] = empty_like(ops := Ops(), old)
            insert(rewriter, ops, InsertPoint.before(op), op.location)
        elif (empty := made_by(old, "tensor.empty")) and empty.parent is op.parent:
            # Its other users may have left it, and where it stands it would be allocated early.
            empty.detach()
            rewriter.insert(empty, InsertPoint.before(op))
        erase_if_unused_init(old, rewriter)

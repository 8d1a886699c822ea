"""Compute an elementwise op inside its only reader, so that its result needs no buffer."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...dialects.builders import Ops
from ...dialects.common import number
from ...dialects.linalg import body, indexing_maps, ins
from ...interfaces import CallOpInterface, is_tensor
from ..rewriting import apply_pattern, replace
from .dataflow import BlockFlow, erase_if_unused_init, only_computes, rewrite_blocks, tensor_bytes
from .duplicate_inits import inits_of
from .merging import (
    Input,
    bounds_all_loops,
    inputs_at,
    is_elementwise,
    may_become_generic,
    reads_each_once,
    with_inputs,
)

MOST_INPUTS = 12
SLACK = 1.125
"""What a fusion may keep alive, over what it saves. It leaves room for biases and row sums."""


@dataclass(frozen=True)
class FuseElementwise(ModulePass):
    """Compute an elementwise op inside its only reader, so that its result needs no buffer."""

    name = "fuse-elementwise"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_blocks(op, fuse)


def fuse(block: Block) -> None:
    flow = BlockFlow(block)
    readers = (op for op in reversed(flow.ops) if op.parent and may_become_generic(op))
    apply_pattern(AbsorbProducers(flow), readers)


class AbsorbProducers(RewritePattern):
    def __init__(self, flow: BlockFlow) -> None:
        self.flow = flow
        inits = inits_of(flow.block)
        lasting = (op not in inits and _needs_memory(op, flow) for op in flow.ops)
        self.allocations = list(accumulate(lasting, initial=0))
        """How many ops before each position make a tensor that fusion will not remove."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        maps, block = indexing_maps(op), body(op)
        inputs: list[Input] = list(zip(ins(op), maps, strict=False))
        written, absorbed = maps[len(inputs) :], dict[Operation, None]()
        while found := self._next(op, inputs, absorbed):
            producer, indexing = found
            read = inputs_at(producer, indexing.results, indexing.num_dims)
            value = producer.results[0]
            kept = [each for each in inputs if each[0] is not value]
            merged = list(dict.fromkeys([*read, *kept]))
            if len(merged) > MOST_INPUTS or not bounds_all_loops(
                [*(m for _, m in merged), *written]
            ):
                break
            for origin in map(self.flow.origin, _tensors_read(producer)):
                last = self.flow.last_use.get(origin, 0)
                self.flow.last_use[origin] = max(last, self.flow.position[op])
            _renumber_loops(producer, indexing, rewriter)
            _splice(producer, read, block, inputs)
            absorbed[producer] = None
        if absorbed:
            with_inputs(op, inputs, rewriter)
        destinations = [producer.operands[-1] for producer in absorbed]
        for producer in absorbed:
            rewriter.erase(producer)
        for destination in destinations:
            erase_if_unused_init(destination, rewriter)

    def _next(
        self, op: Operation, inputs: list[Input], absorbed: dict[Operation, None]
    ) -> tuple[Operation, AffineMap] | None:
        for value, indexing in inputs:
            if not isinstance(value, OpResult) or (producer := value.op) not in self.flow:
                continue
            if not all(
                use.operation in absorbed or (use.operation is op and use.index < len(ins(op)))
                for use in value.uses
            ):
                continue
            # Otherwise an element would be computed more than once.
            if any(v is value and m != indexing for v, m in inputs):
                continue
            if not reads_each_once(op, value, indexing):
                continue
            if self._may_move(producer, op) and self._pays(producer, op):
                return producer, indexing
        return None

    @cached_property
    def effects(self) -> list[int]:
        """How many ops before each position do more than compute values."""
        # The ops that fusion has taken apart by now did not.
        found = (op.parent is not None and not only_computes(op) for op in self.flow.ops)
        return list(accumulate(found, initial=0))

    def _may_move(self, producer: Operation, reader: Operation) -> bool:
        if not is_elementwise(producer) or not all(map(_is_scalar, body(producer).ops)):
            return False
        if all(each.name != "cf.assert" for each in body(producer).ops):
            return True
        start, end = self.flow.position[producer], self.flow.position[reader]
        return self.effects[start] == self.effects[end + 1]

    def _pays(self, producer: Operation, reader: Operation) -> bool:
        """The producer's inputs now have to live until the reader.

        That costs nothing if no other tensor is made in the meantime.
        """
        flow = self.flow
        made = self.allocations[flow.position[reader]]
        origins = set(map(flow.origin, _tensors_read(producer)))
        prolonged = sum(
            tensor_bytes(each.type)
            for each in origins
            if flow.is_temporary(each)
            and flow.last_use[each] < flow.position[reader]
            and self.allocations[flow.last_use[each] + 1] < made
        )
        return prolonged <= SLACK * tensor_bytes(producer.results[0].type)


def _needs_memory(op: Operation, flow: BlockFlow) -> bool:
    if not any(is_tensor(each.type) and each not in flow.origins for each in op.results):
        return bool(op.regions) or CallOpInterface.of(op) is not None
    readers = {use.operation for use in op.results[0].uses}
    return not (is_elementwise(op) and len(readers) == 1 and may_become_generic(*readers))


def _is_scalar(op: Operation) -> bool:
    """Whether it can stand in the body of any structured op."""
    if op.name in ("cf.assert", "tensor.extract", "linalg.yield"):
        return True
    types = (*op.operand_types, *op.result_types)
    return only_computes(op) and not op.regions and not any(map(is_tensor, types))


def _tensors_read(op: Operation) -> list[SSAValue]:
    gathered = (each.operands[0] for each in body(op).ops if each.name == "tensor.extract")
    return [each for each in (*ins(op), *gathered) if is_tensor(each.type)]


def _renumber_loops(producer: Operation, indexing: AffineMap, rewriter: PatternRewriter) -> None:
    """For a reader that reaches the producer's result through `indexing`."""
    theirs = dict(zip(indexing_maps(producer)[-1].results, indexing.results, strict=True))
    for op in [each for each in body(producer).ops if each.name == "linalg.index"]:
        loop = theirs[AffineDimExpr(number(op, "dim"))]
        if isinstance(loop, AffineDimExpr):
            op.properties["dim"] = IntegerAttr(loop.position, i64)
        else:
            zero = (ops := Ops()).constant(0)
            replace(rewriter, op, ops, [zero])


def _splice(producer: Operation, read: list[Input], block: Block, inputs: list[Input]) -> None:
    """Move the producer's body to the start of `block`. `inputs` follows the block's arguments."""
    for each, element in zip(read, body(producer).args, strict=False):
        if each not in inputs:
            block.insert_arg(element.type, len(inputs))
            inputs.append(each)
        element.replace_all_uses_with(block.args[inputs.index(each)])
    *steps, end = body(producer).ops
    result: SSAValue = end.operands[0]
    assert block.first_op is not None
    block.insert_ops_before([body(producer).detach_op(step) for step in steps], block.first_op)
    body(producer).erase_op(end)
    for at in reversed(range(len(inputs))):
        if inputs[at][0] is producer.results[0]:
            block.args[at].replace_all_uses_with(result)
            block.erase_arg(block.args[at])
            del inputs[at]

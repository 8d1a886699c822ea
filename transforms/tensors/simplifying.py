"""Remove the uses of tensors that hide how long their contents are needed, and where."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineExpr, AffineMap
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from ...analysis.integer_expressions import Comparison, Select, constant_of, definition
from ...analysis.speculation import has_no_effect
from ...dialects.builders import Ops
from ...dialects.common import made_by, number, shape_of
from ...dialects.linalg import body, indexing_maps, ins
from ...interfaces import is_tensor
from ..rewriting import apply_pattern, replace
from .dataflow import rewrite_blocks
from .merging import Input, may_become_generic, with_inputs
from .sizes import Sizes


@dataclass(frozen=True)
class SimplifyTensors(ModulePass):
    """Compute sizes without their tensors, make plain extracts inputs, and drop unused tensors."""

    name = "simplify-tensors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_blocks(op, simplify)


def simplify(block: Block) -> None:
    made = (each for op in block.ops for each in op.results if is_tensor(each.type))
    users = (use.operation for each in made for use in each.uses)
    apply_pattern(AnswerSize(Sizes()), [op for op in users if op.name == "tensor.dim"])
    apply_pattern(ExtractsToInputs(Sizes()), [op for op in block.ops if _extracts(op)])
    apply_pattern(DropUnused(), (op for op in list(reversed(block.ops)) if _is_unused(op)))


@dataclass
class AnswerSize(RewritePattern):
    sizes: Sizes

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if self.sizes.can_build(size := self.sizes.of(op.results[0])):
            ops = Ops()
            answer = ops.as_value(self.sizes.build(ops, size))
            replace(rewriter, op, ops, [answer])


def _extracts(op: Operation) -> list[Operation]:
    if op.name != "linalg.generic":
        return []
    return [each for each in body(op).ops if each.name == "tensor.extract"]


@dataclass
class ExtractsToInputs(RewritePattern):
    """Exporters write a broadcast of dynamic size as a body that extracts at its own indices."""

    sizes: Sizes

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not may_become_generic(op):
            return
        maps = indexing_maps(op)
        inputs: list[Input] = list(zip(ins(op), maps, strict=False))
        lengths = {
            index: (operand, at)
            for operand, each in zip(op.operands, maps, strict=True)
            for at, index in enumerate(each.results)
        }
        for extract in _extracts(op):
            tensor, *indices = extract.operands
            if op.is_ancestor(tensor.owner):
                continue
            found = [self._index(op, v, (tensor, at), lengths) for at, v in enumerate(indices)]
            if None not in found:
                element = body(op).insert_arg(extract.results[0].type, len(inputs))
                results = tuple(each for each in found if each is not None)
                inputs.append((tensor, AffineMap(maps[0].num_dims, 0, results)))
                replace(rewriter, extract, [], [element])
        if len(inputs) > len(ins(op)):
            for each in list(reversed(body(op).ops)):
                if _is_dead(each):
                    rewriter.erase(each)
            with_inputs(op, inputs, rewriter)

    def _index(
        self,
        op: Operation,
        value: SSAValue,
        dimension: tuple[SSAValue, int],
        lengths: dict[AffineExpr, tuple[SSAValue, int]],
    ) -> AffineExpr | None:
        """The loop of `op` that runs over the whole of that dimension, as `value` does."""
        size = self.sizes.of(dimension)
        if constant_of(value) == 0 and (shape_of(dimension[0].type) or ())[dimension[1]] == 1:
            return AffineConstantExpr(0)
        # Where the size is 1, the index is 0 either way.
        if isinstance(choice := definition(value), Select) and constant_of(choice.if_true) == 0:
            match definition(choice.condition):
                case Comparison("eq", SSAValue() as left, SSAValue() as right):
                    if (self.sizes.of(left), constant_of(right)) == (size, 1):
                        value = choice.if_false
                case _:
                    return None
        if (index := made_by(value, "linalg.index")) is None or index.parent is not body(op):
            return None
        loop = AffineDimExpr(number(index, "dim"))
        return loop if loop in lengths and self.sizes.of(lengths[loop]) == size else None


def _is_dead(op: Operation) -> bool:
    return not any(result.first_use for result in op.results) and has_no_effect(op)


def _is_unused(op: Operation) -> bool:
    return any(map(is_tensor, op.result_types)) and _is_dead(op)


class DropUnused(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        rewriter.erase(op)

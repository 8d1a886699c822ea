"""Models for affine."""

from collections.abc import Sequence
from itertools import islice

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from ...interfaces import (
    Access,
    AffineBound,
    Effect,
    Induction,
    LoopLikeOpInterface,
    RegionBranchOpInterface,
)
from ...interfaces.branching import operand_segment
from ..common import integers, number, property_data
from .common import accesses_of, attach_no_accesses
from .scf import For, OneOfItsRegions, ParallelLoop
from .vector import vector_extent


def _access(op: Operation, effect: Effect, value: SSAValue, operands: Sequence[SSAValue]) -> Access:
    buffer, *indices = operands
    index_map = op.properties.get("map")
    applied = index_map.data if isinstance(index_map, AffineMapAttr) else None
    return Access(buffer, effect, indices, applied, vector_extent(buffer, value), value)


@accesses_of("affine.load", "affine.vector_load")
def load(op: Operation) -> Sequence[Access]:
    return [_access(op, Effect.READ, op.results[0], op.operands)]


@accesses_of("affine.store", "affine.vector_store")
def store(op: Operation) -> Sequence[Access]:
    return [_access(op, Effect.WRITE, op.operands[0], op.operands[1:])]


class AffineFor(LoopLikeOpInterface):
    def inductions(self, op: Operation) -> Sequence[Induction]:
        lower = AffineBound(property_data(op, "lowerBoundMap"), operand_segment(op, 0))
        upper = AffineBound(property_data(op, "upperBoundMap"), operand_segment(op, 1))
        return [Induction(self.body(op).args[0], lower, upper, number(op, "step"))]


class AffineParallel(ParallelLoop):
    def inductions(self, op: Operation) -> Sequence[Induction]:
        operands = iter(op.operands)

        def bounds(side: str) -> list[AffineBound]:
            whole: AffineMap = property_data(op, f"{side}BoundsMap")
            dims, symbols, results = whole.num_dims, whole.num_symbols, iter(whole.results)
            inputs = list(islice(operands, dims + symbols))
            groups = (tuple(islice(results, size)) for size in integers(op, f"{side}BoundsGroups"))
            return [AffineBound(AffineMap(dims, symbols, group), inputs) for group in groups]

        steps = [step.value.data for step in property_data(op, "steps")]
        return list(map(Induction, self.body(op).args, bounds("lower"), bounds("upper"), steps))


LoopLikeOpInterface.attach("affine.for", AffineFor())
LoopLikeOpInterface.attach("affine.parallel", AffineParallel())
RegionBranchOpInterface.attach("affine.for", For())
RegionBranchOpInterface.attach("affine.if", OneOfItsRegions())
attach_no_accesses("affine.prefetch")

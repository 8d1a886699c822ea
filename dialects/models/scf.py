"""Models for scf, and for the ops of other dialects that run their regions in the same ways.

The parallel loops are no region branches, since their iterations do not follow each other.
"""

from collections.abc import Sequence

from xdsl.ir import Operation

from ...interfaces import Guard, Induction, LoopLikeOpInterface, RegionBranchOpInterface, Transfer
from ...interfaces.branching import operand_segment
from ..common import filled, integers


class OneOfItsRegions(RegionBranchOpInterface):
    is_decided_by_operands = True

    def entries(self, op: Operation) -> Sequence[Transfer]:
        return [Transfer(region) for region in op.regions]


class If(OneOfItsRegions):
    def entries(self, op: Operation) -> Sequence[Transfer]:
        return [
            Transfer(region, guard=Guard(op.operands[0], value))
            for region, value in zip(op.regions, (True, False), strict=True)
        ]


class For(RegionBranchOpInterface):
    def entries(self, op: Operation) -> Sequence[Transfer]:
        initial = op.operands[len(op.operands) - len(op.results) :]
        return [Transfer(op.regions[0], initial), Transfer(None, initial)]

    def exits(self, op: Operation, terminator: Operation) -> Sequence[Transfer]:
        return [Transfer(op.regions[0], terminator.operands), Transfer(None, terminator.operands)]


class While(RegionBranchOpInterface):
    is_decided_by_operands = True

    def entries(self, op: Operation) -> Sequence[Transfer]:
        return [Transfer(op.regions[0], op.operands)]

    def exits(self, op: Operation, terminator: Operation) -> Sequence[Transfer]:
        before, after = op.regions
        if terminator.parent_region() is after:
            return [Transfer(before, terminator.operands)]
        again, *values = terminator.operands
        return [
            Transfer(after, values, Guard(again, True)),
            Transfer(None, values, Guard(again, False)),
        ]


class ForLoop(LoopLikeOpInterface):
    def inductions(self, op: Operation) -> Sequence[Induction]:
        lower, upper, step = op.operands[:3]
        return [
            Induction(self.body(op).args[0], lower, upper, step, "unsignedCmp" in op.properties)
        ]


class ParallelLoop(LoopLikeOpInterface):
    def inductions(self, op: Operation) -> Sequence[Induction]:
        lowers, uppers, steps = (operand_segment(op, segment) for segment in range(3))
        return list(map(Induction, self.body(op).args, lowers, uppers, steps))

    def is_parallel(self, op: Operation) -> bool:
        return True


class ForallLoop(ParallelLoop):
    def inductions(self, op: Operation) -> Sequence[Induction]:
        dynamic, names = iter(op.operands), ("staticLowerBound", "staticUpperBound", "staticStep")
        lowers, uppers, steps = (filled(integers(op, name), dynamic) for name in names)
        return list(map(Induction, self.body(op).args, lowers, uppers, steps))


LoopLikeOpInterface.attach("scf.for", ForLoop())
LoopLikeOpInterface.attach("scf.parallel", ParallelLoop())
LoopLikeOpInterface.attach("scf.forall", ForallLoop())
RegionBranchOpInterface.attach("scf.if", If())
RegionBranchOpInterface.attach("scf.for", For())
RegionBranchOpInterface.attach("scf.while", While())
for _name in "scf.index_switch", "scf.execute_region", "memref.alloca_scope", "shape.assuming":
    RegionBranchOpInterface.attach(_name, OneOfItsRegions())

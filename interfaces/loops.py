"""Loops that count."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.ir.affine import AffineMap

from .base import OpInterface


class AffineBound(NamedTuple):
    """As a lower bound, the greatest of a map's results. As an upper bound, the least."""

    map: AffineMap
    operands: Sequence[SSAValue]


LoopBound = int | SSAValue | AffineBound


class Induction(NamedTuple):
    """A loop runs for `lower`, `lower + step` and so on, as long as that is below `upper`."""

    variable: BlockArgument | None
    """None if the body is not told the number."""
    lower: LoopBound
    upper: LoopBound
    step: int | SSAValue = 1
    """Positive."""
    is_unsigned: bool = False


class CarriedValue(NamedTuple):
    """A value that each iteration hands to the next."""

    initial: SSAValue
    argument: BlockArgument
    yielded: SSAValue
    result: OpResult


class LoopLikeOpInterface(OpInterface, ABC):
    """An op that runs one block for each point of a range that is fixed when the op starts."""

    @abstractmethod
    def inductions(self, op: Operation) -> Sequence[Induction]:
        """One for each dimension of the range, outermost first."""

    def is_parallel(self, op: Operation) -> bool:
        """Whether the iterations may run in any order, or at once."""
        return False

    def body(self, op: Operation) -> Block:
        return op.regions[0].block

    def carried(self, op: Operation) -> Sequence[CarriedValue]:
        """By default, each result has one of the last operands, arguments and yielded values."""
        body, count = self.body(op), len(op.results)
        if not count or self.is_parallel(op):
            return ()
        assert body.last_op is not None
        groups = op.operands[-count:], body.args[-count:], body.last_op.operands[-count:]
        return list(map(CarriedValue, *groups, op.results))


def is_counted_loop(op: Operation) -> bool:
    """Whether it runs its iterations in order along one dimension, as `scf.for` does."""
    model = LoopLikeOpInterface.of(op)
    return model is not None and not model.is_parallel(op) and len(model.inductions(op)) == 1


def induction_of(value: SSAValue) -> Induction | None:
    """If `value` is an induction variable."""
    loop = value.block.parent_op() if isinstance(value, BlockArgument) else None
    if loop is None or (model := LoopLikeOpInterface.of(loop)) is None:
        return None
    return next((each for each in model.inductions(loop) if each.variable is value), None)

"""The runs of ops that compute a tensor in one buffer."""

from typing import NamedTuple

from xdsl.ir import Operation, OpResult, SSAValue

from ...analysis.tensor_uses import tensor_uses
from ...interfaces import LoopLikeOpInterface, is_tensor
from .use_analysis import Operand

_VIEWS = ("tensor.cast", "tensor.expand_shape", "tensor.collapse_shape")
MAX_VIEWS = 8


class Chain(NamedTuple):
    """The updates, casts and reshapes that lead to a tensor, all in one buffer."""

    head: Operand | None
    """The first of them, with the operand that it starts from."""
    views: tuple[Operation, ...] = ()


class Chains:
    def __init__(self) -> None:
        self._known: dict[SSAValue, Chain] = {}

    def of(self, value: SSAValue) -> Chain:
        steps: list[tuple[SSAValue, Operand]] = []
        while value not in self._known and (step := self.step(value)):
            steps.append((value, step))
            value = step[0].operands[step[1]]
        chain = self._known.get(value, Chain(None))
        for value, (op, at) in reversed(steps):
            views = (*chain.views, op) if op.name in _VIEWS else chain.views
            chain = Chain(chain.head or (op, at), views[: MAX_VIEWS + 1])
            self._known[value] = chain
        return chain

    def step(self, value: SSAValue) -> Operand | None:
        """The operand whose whole buffer the value takes over."""
        if not isinstance(value, OpResult) or not is_tensor(value.type):
            return None
        op = value.op
        if (loop := LoopLikeOpInterface.of(op)) and (carried := loop.carried(op)):
            initial, argument, yielded, _ = carried[value.index]
            head = self.of(yielded).head
            start = head[0].operands[head[1]] if head else yielded
            at = len(op.operands) - len(carried) + value.index
            return (op, at) if start is argument and op.operands[at] is initial else None
        use = next((use for use in tensor_uses(op) if use.result == value.index), None)
        is_ours = use is not None and not use.is_binding and (use.writes or op.name in _VIEWS)
        return (op, use.operand) if use and is_ours else None

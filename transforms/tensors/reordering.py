"""Order independent ops so that fewer bytes are live at once.

Two orders are tried: the present one, and one that computes each value only when it is needed. In
both, an op runs as soon as it can if it frees as much as it takes, and in a second try also if it
only makes a summary of a far larger tensor. The lowest peak wins.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ...analysis.peak_profile import LiveInterval, PeakProfile
from ...analysis.tensor_uses import tensor_uses
from ...dialects.linalg import is_structured
from ...interfaces import is_tensor
from .dataflow import BlockFlow, only_computes, rewrite_blocks, tensor_bytes
from .destinations import overwritable, writable_arguments
from .duplicate_inits import inits_of, unshare

SUMMARY = 16
"""A result this many times smaller than an input is a summary, as a sum of rows is."""


@dataclass(frozen=True)
class ReorderForMemory(ModulePass):
    """Order independent ops so that fewer bytes are live at once."""

    name = "reorder-for-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_blocks(op, reorder)


@dataclass(eq=False)
class Step:
    op: Operation
    needs: dict["Step", None] = field(default_factory=dict["Step", None])
    enables: list["Step"] = field(default_factory=list["Step"])
    reads: list["Tensor"] = field(default_factory=list["Tensor"])
    overwrites: list["Tensor"] = field(default_factory=list["Tensor"])
    """Those whose buffer it takes over if they die here."""
    takes: int = 0
    keeps: int = 0
    """The bytes of the results that are used."""


@dataclass(eq=False)
class Tensor:
    size: int
    readers: dict[Step, None] = field(default_factory=dict[Step, None])


def reorder(block: Block) -> None:
    steps = _steps(BlockFlow(block))
    orders = steps, list(_on_demand(steps))
    eager = (Schedule(steps, each, summarises) for summarises in (False, True) for each in orders)
    best = min([steps, *(list(each.order) for each in eager)], key=_peak)
    if best is not steps:
        block.add_ops([block.detach_op(step.op) for step in best])
        unshare(block)


def _peak(order: list[Step]) -> float:
    """Less the block's arguments, which are live at first in every order."""
    last_reads = {tensor: at for at, step in enumerate(order) for tensor in step.reads}
    end = len(order)
    intervals = [LiveInterval(at + 1, end, -tensor.size) for tensor, at in last_reads.items()]
    for at, step in enumerate(order):
        if step.takes:
            reused = max((t.size for t in step.overwrites if last_reads[t] == at), default=0)
            intervals += (
                LiveInterval(at, at + 1, step.takes - reused),
                LiveInterval(at + 1, end, step.keeps),
            )
    return PeakProfile(intervals, end).peak()


def _steps(flow: BlockFlow) -> list[Step]:
    steps, inits = [Step(op) for op in flow.ops], inits_of(flow.block)
    tensors: dict[SSAValue, Tensor] = {}

    def note_readers(value: SSAValue) -> list[Step]:
        users = [steps[min(at, len(steps) - 1)] for at in sorted(flow.users(value))]
        tensor = tensors.get(flow.origin(value))
        for user in users:
            if tensor and user not in tensor.readers:
                tensor.readers[user] = None
                user.reads.append(tensor)
        return users

    # These count too, so that an update of one is not moved before a read of its old contents.
    given = writable_arguments(flow.block)
    for argument in (each for each in flow.block.args if each in given and is_tensor(each.type)):
        tensors[argument] = Tensor(tensor_bytes(argument.type))
        note_readers(argument)
    for step in steps:
        for result in step.op.results:
            # An init takes no memory until the op that it is made for.
            is_new = is_tensor(result.type) and result not in flow.origins and step.op not in inits
            if is_new and flow.is_temporary(result):
                tensors[result] = Tensor(size := tensor_bytes(result.type))
                step.takes += size
                step.keeps += size * (result.first_use is not None)
            for user in note_readers(result):
                if user is not step:
                    user.needs[step] = None
    for step in steps:
        reused = (flow.origin(v) for v in _reusable(step.op) if v not in flow.partial)
        step.overwrites = [tensors[each] for each in reused if each in tensors]
    _keep_effects_in_order(steps)
    for step in steps:
        for needed in step.needs:
            needed.enables.append(step)
    return steps


def _keep_effects_in_order(steps: list[Step]) -> None:
    since, barrier = list[Step](), None
    for step in steps:
        if barrier:
            step.needs[barrier] = None
        if step.op.name == "cf.assert" and step is not steps[-1]:
            # It guards what follows, but need not wait for what only computes values.
            barrier = step
        elif step is steps[-1] or not only_computes(step.op):
            step.needs.update(dict.fromkeys(since))
            since, barrier = [], step
        else:
            since.append(step)


def _reusable(op: Operation) -> Iterator[SSAValue]:
    for use in tensor_uses(op):
        if use.writes:
            yield op.operands[use.operand]
            if is_structured(op) and not use.reads:
                yield from overwritable(op, use)


def _on_demand(steps: list[Step]) -> Iterator[Step]:
    """Depth first from the end. The operand with the longest history comes first."""
    depth: dict[Step, int] = {}
    for step in steps:
        depth[step] = bool(step.takes) + max((depth[each] for each in step.needs), default=0)

    def needs(step: Step) -> Iterator[Step]:
        return iter(sorted(step.needs, key=lambda each: -depth[each]))

    seen, stack = {steps[-1]}, [(steps[-1], needs(steps[-1]))]
    while stack:
        step, rest = stack[-1]
        if needed := next((each for each in rest if each not in seen), None):
            seen.add(needed)
            stack.append((needed, needs(needed)))
        else:
            yield step
            stack.pop()


class Schedule:
    """The steps in the `wanted` order, except that each runs as soon as that is worthwhile."""

    def __init__(self, steps: list[Step], wanted: Iterable[Step], summarises: bool) -> None:
        self.summarises = summarises
        self.order: dict[Step, None] = {}
        self.waits = {step: len(step.needs) for step in steps}
        self.unread = {each: len(each.readers) for step in steps for each in step.reads}
        for step in [*filter(_is_free, steps), *wanted]:
            work = [] if step in self.order else self._run(step)
            while work:
                if self._is_worthwhile(candidate := work.pop()):
                    work += self._run(candidate)

    def _freed(self, step: Step) -> int:
        return sum(each.size for each in step.reads if self.unread[each] == 1)

    def _is_worthwhile(self, step: Step) -> bool:
        if step in self.order or self.waits[step]:
            return False
        largest = max((each.size for each in step.reads), default=0) if self.summarises else 0
        return step.keeps <= max(self._freed(step), largest // SUMMARY)

    def _run(self, step: Step) -> list[Step]:
        """Gives the steps that may have become worthwhile."""
        self.order[step] = None
        changed = step.enables[::-1]
        for each in step.enables:
            self.waits[each] -= 1
        for tensor in step.reads:
            self.unread[tensor] -= 1
            if self.unread[tensor] == 1:
                changed += (each for each in tensor.readers if each not in self.order)
        return changed


def _is_free(step: Step) -> bool:
    return not (step.needs or step.takes) and bool(step.enables)

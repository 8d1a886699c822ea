"""A plan for each function of a module, callees first."""

from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...analysis.call_graph import ops_within
from ...analysis.control_flow import FlowGraph, body_of, returns_of
from ...dialects.builders import build, segments
from ...dialects.layouts import any_layout_like, memory_space
from ...interfaces.bufferization import is_tensor
from ..rewriting import after_definition
from .analysis import Analysis
from .conflicts import Conflict
from .functions import Functions
from .placement import Plan
from .signatures import Result
from .use_analysis import Operand, UseAnalysis

_PRECISE_ROUNDS = 2


class FunctionPlan(NamedTuple):
    usage: UseAnalysis
    plan: Plan
    inserted: dict[Operation, Conflict]
    """The explicit copies that the function has gained."""


def plan_module(functions: Functions) -> dict[Operation, FunctionPlan]:
    plans: dict[Operation, FunctionPlan] = {}
    revisions = Counter[Operation]()

    def revise(unit: Operation) -> int:
        """Gives how often its signature has changed, so that a recursion sees each change."""
        if _has_tensors(unit):
            inserted = plans[unit].inserted if unit in plans else {}
            plans[unit], analysis = _plan_function(unit, functions, inserted)
            revisions[unit] += _summarise(unit, plans[unit], analysis, functions)
            # Returns that differ in their memory space need copies, now that the type is fixed.
            casts = plans[unit].plan.casts.items()
            if any(
                memory_space(analysis.place(each).type) != memory_space(to) for each, to in casts
            ):
                return revise(unit)
        return revisions[unit]

    functions.calls.solve({}, revise, max)
    return plans


def _has_tensors(unit: Operation) -> bool:
    entry = body_of(unit).first_block
    values = (value for op in ops_within(unit) for value in (*op.operands, *op.results))
    return any(is_tensor(v.type) for v in (entry.args if entry else ())) or any(
        is_tensor(v.type) for v in values
    )


def _plan_function(
    unit: Operation, functions: Functions, inserted: dict[Operation, Conflict]
) -> tuple[FunctionPlan, Analysis]:
    usage, rounds = UseAnalysis(FlowGraph(unit), functions.uses_of), 0
    assumed: dict[SSAValue, Attribute] = {}
    while True:
        analysis = Analysis(usage, functions, assumed)
        plan = analysis.run()
        snapshots = {
            value: why for value, why in plan.snapshots.items() if not _is_saved(value, inserted)
        }
        if plan.early_copies or snapshots:
            readers: dict[SSAValue, list[Operand]] = {}
            for op, at in plan.early_copies:
                readers.setdefault(op.operands[at], []).append((op, at))
            for value, users in readers.items():
                inserted[_copy_at_once(value, users)] = plan.early_copies[users[0]]
            for value, conflict in snapshots.items():
                users = [(use.operation, use.index) for use in value.uses]
                inserted[_copy_at_once(value, users)] = conflict
            usage = UseAnalysis(FlowGraph(unit), functions.uses_of)
        elif plan.widened:
            rounds += 1
            assumed |= plan.widened
            # One loop's type can widen the next one's, and so on: give up on them all at once.
            for value in _loop_arguments(usage) if rounds > _PRECISE_ROUNDS else ():
                space = memory_space(assumed.get(value, plan.places[value].type))
                assumed[value] = any_layout_like(value.type, space)
        else:
            return FunctionPlan(usage, plan, inserted), analysis


def _is_saved(value: SSAValue, inserted: dict[Operation, Conflict]) -> bool:
    return all(use.operation in inserted for use in value.uses)


def _loop_arguments(usage: UseAnalysis) -> Iterator[SSAValue]:
    for node in usage.graph.nodes:
        if usage.loops.headed_by(node):
            yield from (value for value in node.values if is_tensor(value.type))


def _copy_at_once(value: SSAValue, users: list[Operand]) -> Operation:
    copy = build("bufferization.alloc_tensor", [value], [value.type], **segments(0, 1, 0))
    copy.location = users[0][0].location
    Rewriter.insert_op(copy, after_definition(value))
    for op, at in users:
        op.operands[at] = copy.results[0]
    return copy


def _summarise(
    unit: Operation,
    planned: FunctionPlan,
    analysis: Analysis,
    functions: Functions,
) -> bool:
    """Add what the body does to the function's signature. Whether that is news."""
    signature, entry = functions.signatures.get(unit), planned.usage.graph.entry
    if signature is None:
        return False
    before = deepcopy((signature.reads, signature.writes, signature.escapes, signature.results))
    signature.reads |= {at for at, value in enumerate(entry.values) if planned.usage.is_read(value)}
    signature.writes |= planned.plan.written
    signature.escapes |= planned.plan.escaped
    for at, (result, type_) in analysis.results().items():
        if unit in functions.calls.recursive:
            old = signature.results.get(at, Result())
            is_read_only = old.is_read_only or result.is_read_only
            result = Result(
                None,
                old.may_be_in | result.may_be_in,
                old.shares_with | result.shares_with,
                is_read_only,
            )
        signature.results[at] = result
        if signature.outputs[at] is None:
            signature.outputs[at] = type_
            for end in returns_of(unit):
                planned.plan.casts[end, at] = type_
    return before != (signature.reads, signature.writes, signature.escapes, signature.results)

"""Ops that run one of their regions: when each runs, and what the results then are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation, SSAValue

from ...dialects.common import made_by
from ...interfaces import RegionBranchOpInterface, Transfer
from ..integer_expressions import affine_expression
from .integers import Integers
from .terms import ALWAYS, Formula, all_of, any_of, at_least, equal, negated
from .tree import Group, Node

if TYPE_CHECKING:
    from .footprints import Frame


def arms_of(op: Operation) -> Sequence[Transfer] | None:
    """The ways into an op that runs at most one of its regions, once. None for any other op."""
    if (model := RegionBranchOpInterface.of(op)) is None:
        return None
    for region in op.regions:
        if region.first_block is not region.last_block:
            return None
        end = region.first_block and region.first_block.last_op
        if end and [each.target for each in model.exits(op, end)] != [None]:
            return None
    return model.entries(op)


def branch(frame: Frame, op: Operation, transfers: Sequence[Transfer]) -> Iterator[Node]:
    model, conditions = (
        RegionBranchOpInterface.required(op),
        _conditions(frame.integers, op, transfers),
    )
    arms: list[list[Node]] = []
    outcomes: list[Sequence[SSAValue | None]] = []
    for (region, values, _), when in zip(transfers, conditions, strict=True):
        arms.append([])
        if region and (block := region.first_block) and block.last_op:
            frame.set_unknown(block.args)
            arms[-1] = frame.block(block, when)
            values = model.exits(op, block.last_op)[0].values
        outcomes.append([*[None] * (len(op.results) - len(values)), *values])
    for result in op.results:
        _merge(frame, result, [each[result.index] for each in outcomes], conditions)
    if frame.integers.uniformity.diverges(op):
        arms = [[node for arm in arms for node in arm]]
    if len(transfers) == 1:
        yield from arms[0]
    elif any(arms):
        yield Group(op, arms)


def _conditions(
    integers: Integers, op: Operation, arms: Sequence[Transfer]
) -> Sequence[Formula | None]:
    """When each arm is taken. None where that is not known."""
    if len(arms) == 1:
        return [ALWAYS]
    if op.name == "scf.index_switch":
        cases: Any = op.properties["cases"]
        taken = [equal(integers.term(op.operands[0]), case) for case in cases.get_values()]
        return [negated(any_of(*taken)), *taken]
    if op.name == "affine.if" and (holds := _affine_condition(integers, op)):
        return [holds, negated(holds)]
    conditions: list[Formula | None] = []
    for _, _, guard in arms:
        holds = guard and integers.formula(guard.condition)
        conditions.append(negated(holds) if holds and guard and not guard.value else holds)
    return conditions


def _affine_condition(integers: Integers, op: Operation) -> Formula | None:
    stated: Any = op.properties["condition"]
    formulas: list[Formula] = []
    for each in stated.data.constraints:
        difference = affine_expression(each.lhs - each.rhs, op.operands, stated.data.num_dims)
        if (gap := integers.evaluate(difference)) is None:
            return None
        test = equal if each.kind.name == "eq" else at_least
        formulas.append(test(gap.times(-1) if each.kind.name == "le" else gap, 0))
    return all_of(*formulas)


def _merge(
    frame: Frame,
    result: SSAValue,
    given: Sequence[SSAValue | None],
    conditions: Sequence[Formula | None],
) -> None:
    """A result has one of the values that the arms give."""
    values = [value for value in given if value is not None]
    defined = {value for value in values if not made_by(value, "ub.poison")}
    if len(values) < len(given):
        frame.set_unknown([result])
    elif len(defined) == 1:
        frame.copy(result, defined.pop())
    elif len(values) == 2 and (holds := conditions[0]) and conditions[1] == negated(holds):
        frame.integers.set_choice(result, holds, values)
        frame.places.set_choice(result, holds, values)
    else:
        frame.set_unknown([result])

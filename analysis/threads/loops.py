"""How the values of a loop follow from the number of its iteration.

Threads run a loop in lockstep, so they share that number even where their bounds differ.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from ...interfaces import Induction, LoopLikeOpInterface, is_buffer
from ..bounds import Range
from ..integer_expressions import (
    GpuIndex,
    constant_of,
    definition,
    integer_width,
    loop_range,
    values_in,
)
from ..recurrences import Recurrence, WhileLoop, exit_test, recurrence
from .integers import Integers, compared
from .terms import ALWAYS, NEVER, Formula, Term, all_of, at_least, below, equal, number
from .tree import Loop

if TYPE_CHECKING:
    from .footprints import Frame

_MAX_ROTATION = 8
_MAX_SERIES = 16


def counted_loop(frame: Frame, op: Operation) -> Loop:
    model = LoopLikeOpInterface.required(op)
    integers, block, (induction,) = frame.integers, model.body(op), model.inductions(op)
    bounds = loop_range(induction, integers.is_natural)
    start, end, step = map(integers.evaluate, bounds)
    assert step is not None
    most_trips = inf
    if start is not None and end is not None and (span := end.minus(start).high) < inf:
        most_trips = max(1, -(-span // max(step.low, 1)))
    loop, trip = _enter(integers, op, block, most_trips)
    if start is None or not step.is_uniform:
        is_uniform = not integers.uniformity.diverges(op)
        position = integers.algebra.unknown((integers, op), is_uniform, loop.depth)
    else:
        position = start.plus(_progress(integers, loop, trip, step))
    within = None
    if start is not None and end is not None:
        within = all_of(at_least(position, start), below(position, end))
        loop.last = at_least(position.plus(step), end)
        # Under a guard that no thread passes, only a loop with constant bounds is sure to run.
        is_constant = all(constant_of(v) is not None for each in bounds for v in values_in(each))
        is_reached = is_constant or integers.uniformity.is_convergent(op)
        loop.always_runs = is_reached and below(start, end) == ALWAYS

    carried = model.carried(op)
    frame.set_unknown([each for each in block.args if each is not induction.variable])
    _set_variable(integers, induction, position, end)
    arguments = [each.argument for each in carried]
    initial, yielded = [each.initial for each in carried], [each.yielded for each in carried]
    unknown = _carry(frame, loop, trip, arguments, initial, yielded, {})
    loop.body = frame.block(block, within)
    _leave(frame, loop, unknown, initial, yielded)
    return loop


def _set_variable(
    integers: Integers, induction: Induction, position: Term, end: Term | None
) -> None:
    """An unsigned loop may count on into the numbers that read as negative."""
    if (variable := induction.variable) is None:
        return
    bits = integer_width(variable.type) or 0
    if induction.is_unsigned and (end is None or Range.signed(bits).high < end.high < inf):
        position = integers.algebra.wrapped(position, bits)
    integers.terms[variable] = position.times(-1) if variable.type == i1 else position


def while_loop(frame: Frame, parts: WhileLoop) -> Loop:
    integers, initial, yielded = frame.integers, parts.initial, parts.yielded
    loop, trip = _enter(integers, parts.op, parts.after, _most_tests(integers, parts))
    frame.set_unknown(parts.before.args)
    unknown = _carry(frame, loop, trip, parts.before.args, initial, yielded, parts.forwarded)
    loop.body = frame.block(parts.before)
    loop.exit_after = len(loop.body)
    for argument, value in parts.forwarded.items():
        frame.copy(argument, value)
    # Earlier iterations have passed the test too, which the condition of this one does not say.
    outer, frame.domain = frame.domain, frame.domain.given(None)
    loop.body += frame.block(parts.after, integers.formula(parts.condition))
    frame.domain = outer
    _leave(frame, loop, unknown, initial, yielded)
    return loop


def _most_tests(integers: Integers, loop: WhileLoop) -> float:
    """Of a `while` that goes on until a doubling or halving value passes a bound."""
    test = exit_test(loop)
    if test is None or (limit := _invariant(integers, loop.op, test.limit)) is None:
        return inf
    if test.is_unsigned and limit.low < 0:
        return inf
    for count, value in enumerate(_series(integers, test.initial, test.change), 1):
        sides = (number(value), limit) if test.is_rising else (limit, number(value))
        if compared(test.predicate, *sides) == NEVER:
            return count
    return inf


def parallel_bounds(integers: Integers, op: Operation) -> Formula | None:
    """Gives the induction variables their ranges, in no order. None if it is no counted loop."""
    if (model := LoopLikeOpInterface.of(op)) is None:
        return None
    formulas: list[Formula] = []
    for at, induction in enumerate(model.inductions(op)):
        start, end, _ = map(integers.evaluate, loop_range(induction, integers.is_natural))
        if start is not None and end is not None:
            high = max(start.low, end.high - 1)
            position = integers.algebra.unknown((integers, op, at), False, 0, start.low, high)
            _set_variable(integers, induction, position, end)
            formulas += [at_least(position, start), below(position, end)]
    return all_of(*formulas)


def _enter(integers: Integers, op: Operation, last: Block, most_trips: float) -> tuple[Loop, Term]:
    integers.depth += 1
    # Loops beside each other share an atom, so that like accesses in them look alike.
    key = "trip", integers.depth, most_trips
    trip = integers.algebra.unknown(key, True, integers.depth, 0, most_trips - 1, is_known=True)
    assert last.last_op is not None
    step = trip, trip.plus(1)
    return Loop(op, [], last.last_op, integers.depth, [step], [step], equal(trip, 0)), trip


def _progress(integers: Integers, loop: Loop, trip: Term, step: Term) -> Term:
    """The trip times a step, which is uniform and not negative unless it is a constant."""
    if not step.parts:
        return trip.times(step.constant)
    progress = integers.algebra.unknown((integers, loop.op, step), True, loop.depth, 0)
    loop.steps.append((progress, progress.plus(step)))
    loop.rising.append((progress, progress.plus(step)))
    loop.first = all_of(loop.first, equal(progress, 0))
    return progress


def _carry(
    frame: Frame,
    loop: Loop,
    trip: Term,
    arguments: Sequence[BlockArgument],
    initial: Sequence[SSAValue],
    yielded: Sequence[SSAValue],
    forwarded: Mapping[SSAValue, SSAValue],
) -> dict[int, BlockArgument]:
    """Define the carried values that count or take turns. Gives the others, by position."""
    integers = frame.integers
    positions: dict[SSAValue, int] = {argument: at for at, argument in enumerate(arguments)}
    following = [forwarded.get(value, value) for value in yielded]
    unknown: dict[int, BlockArgument] = {}
    for at, argument in enumerate(arguments):
        turns = [at]
        while len(turns) <= _MAX_ROTATION and positions.get(following[turns[-1]], at) != at:
            turns.append(positions[following[turns[-1]]])
        if following[turns[-1]] is argument:
            phase = integers.algebra.remainder(trip, len(turns))
            cases = [(equal(phase, n), initial[turn]) for n, turn in enumerate(turns)]
            if is_buffer(argument.type):
                frame.places.set_cases(argument, [(w, frame.places.place(v)) for w, v in cases])
            elif integer_width(argument.type):
                terms = [(when, integers.term(value)) for when, value in cases]
                integers.terms[argument] = integers.algebra.choice(terms)
        else:
            change = recurrence(argument, yielded[at], forwarded)
            value = change and _closed_form(integers, loop, trip, initial[at], change)
            if value is not None:
                integers.terms[argument] = value
                continue
            if change and change.shrinks and integers.is_natural(initial[at]):
                integers.set_unknown(argument, (0, integers.term(initial[at]).high))
            unknown[at] = argument
    return unknown


def _closed_form(
    integers: Integers, loop: Loop, trip: Term, initial: SSAValue, change: Recurrence
) -> Term | None:
    if initial.type == i1:
        return None
    if change.name not in ("addi", "subi"):
        series = _series(integers, initial, change)
        if trip.high >= len(series):
            return None
        cases = enumerate(series[: int(trip.high) + 1])
        return integers.algebra.choice([(equal(trip, n), number(value)) for n, value in cases])
    amount = _invariant(integers, loop.op, change.operand)
    step = amount and amount.times(1 if change.name == "addi" else -1)
    if step is None or (step.parts and not (step.is_uniform and step.low >= 0)):
        return None
    value = integers.term(initial).plus(_progress(integers, loop, trip, step))
    bits = integer_width(initial.type) or 0
    return integers.algebra.wrapped(value, bits) if change.may_wrap else value


def _invariant(integers: Integers, loop: Operation, value: SSAValue) -> Term | None:
    """Of a value that is known before the loop's body is."""
    if isinstance(index := definition(value), GpuIndex):
        return integers.geometry.index(index.name, index.axis)
    is_known = constant_of(value) is not None or not loop.is_ancestor(value.owner)
    return integers.term(value) if is_known else None


def _series(integers: Integers, initial: SSAValue, change: Recurrence) -> list[int]:
    """The first values, short of overflow, of a constant that each iteration scales."""
    start, high = integers.term(initial), Range.signed(integer_width(initial.type)).high
    value, series = None if start.parts else start.constant, list[int]()
    while value is not None and len(series) < _MAX_SERIES and 0 <= value <= high:
        series.append(value)
        value = change.next(value)
    return series


def _leave(
    frame: Frame,
    loop: Loop,
    unknown: dict[int, BlockArgument],
    initial: Sequence[SSAValue],
    yielded: Sequence[SSAValue],
) -> None:
    integers = frame.integers
    for at, argument in unknown.items():
        if integer_width(argument.type):
            value = integers.term(argument)
            loop.first = all_of(loop.first, equal(value, integers.term(initial[at])))
            if value.is_uniform and (following := integers.term(yielded[at])).is_uniform:
                loop.steps.append((value, following))
    integers.depth -= 1
    frame.set_unknown(loop.op.results)

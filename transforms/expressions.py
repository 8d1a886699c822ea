"""Building the `index` ops that compute an integer expression."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from ..analysis.integer_expressions import UNSIGNED, WRAP, Apply, Expression
from ..dialects.builders import Ops, Size


def build_expression(
    ops: Ops, expression: Expression, value_of: Callable[[SSAValue], SSAValue] = lambda each: each
) -> Size:
    """`value_of` gives what stands for a value at the place of the new ops."""
    if isinstance(expression, int):
        return expression
    if not isinstance(expression, Apply):
        return ops.as_index(value_of(expression))
    name, left, right = expression
    assert name not in (WRAP, UNSIGNED), "these have no meaning for an index"
    one, other = (ops.as_value(build_expression(ops, side, value_of)) for side in (left, right))
    if name != "mod":
        return ops.binary(name, one, other)
    return ops.binary("subi", one, ops.binary("muli", ops.binary("floordivsi", one, other), other))


def can_build(expression: Expression) -> bool:
    if not isinstance(expression, Apply):
        return True
    name, left, right = expression
    return name not in (WRAP, UNSIGNED) and can_build(left) and can_build(right)

"""Sizes, or upper bounds of them, in terms of what is known before a loop starts."""

from collections.abc import Mapping

from xdsl.ir import Operation, OpResult, SSAValue

from ...analysis.bounds import DIVISIONS, Bounds
from ...analysis.control_flow import Point
from ...analysis.integer_expressions import Apply, Expression, Interval, definition
from ...analysis.uniformity import is_calculation
from ...dialects.builders import Ops, Size, constant_int

_MAX_DEPTH = 24
_MAX_STEPS = 200


class Home:
    """A place that allocations move to, and what can be computed there."""

    def __init__(self, point: Point, bounds: Bounds) -> None:
        self.point, self.bounds = point, bounds
        self.op = point.node.ops[point.offset]
        """They go before this."""
        self._seen: dict[SSAValue, bool] = {}
        self._computable: dict[SSAValue, bool] = {}
        self._built: dict[Expression, SSAValue] = {}

    def sees(self, value: SSAValue) -> bool:
        if value not in self._seen:
            graph = self.point.node.graph
            at = graph.definition(value)
            self._seen[value] = at is not None and graph.sees(self.point, at)
        return self._seen[value]

    def can_compute(self, value: SSAValue, depth: int = 0) -> bool:
        if value not in self._computable:
            self._computable[value] = self.sees(value) or (
                depth < _MAX_DEPTH
                and isinstance(value, OpResult)
                and self._cannot_fail(value)
                and all(self.can_compute(each, depth + 1) for each in value.op.operands)
            )
        return self._computable[value]

    def _cannot_fail(self, value: OpResult) -> bool:
        op = value.op
        if op.name == "memref.dim":
            return constant_int(op.operands[1]) is not None and "unranked" not in (
                op.operands[0].type.name
            )
        if op.name.startswith("affine."):
            found = definition(value)
            return isinstance(found, int | SSAValue | Apply) and _divides_by_constants(found)
        if not is_calculation(op) or not op.name.startswith(("arith.", "index.")):
            return op.name == "memref.rank"
        is_division = "div" in op.name or "rem" in op.name
        return not is_division or (constant_int(op.operands[1]) or 0) > 0

    def value(self, ops: Ops, value: SSAValue) -> SSAValue:
        """`value` itself, or a copy of how it is computed."""
        # One that the graph does not know stands for a buffer that has moved up.
        if self.sees(value) or self.point.node.graph.definition(value) is None:
            return value
        if value not in self._built:
            op = value.owner
            assert isinstance(op, Operation)
            copy = op.clone({each: self.value(ops, each) for each in op.operands})
            ops.append(copy)
            self._built |= zip(op.results, copy.results, strict=True)
        return self._built[value]

    def size(self, ops: Ops, expression: Expression) -> Size:
        if isinstance(expression, int):
            return expression
        if isinstance(expression, SSAValue):
            return ops.as_index(self.value(ops, expression))
        if expression not in self._built:
            left, right = (ops.as_value(self.size(ops, side)) for side in expression[1:])
            self._built[expression] = ops.binary(expression.name, left, right)
        return self._built[expression]


def _divides_by_constants(expression: Expression) -> bool:
    if not isinstance(expression, Apply):
        return True
    name, left, right = expression
    if (name == "mod" or name in DIVISIONS) and not (isinstance(right, int) and right > 0):
        return False
    return _divides_by_constants(left) and _divides_by_constants(right)


class Ceiling:
    """Of one size. `limits` has what some values are known not to exceed where it is used."""

    def __init__(self, home: Home, limits: Mapping[SSAValue, Expression]) -> None:
        self._home, self._limits, self._range = home, limits, home.bounds.range
        self._steps = _MAX_STEPS

    def of(self, expression: Expression, is_upper: bool = True) -> Expression | None:
        self._steps -= 1
        if self._steps < 0:
            return None
        if isinstance(expression, int):
            return expression
        if isinstance(expression, Apply):
            return self._of_operation(expression, is_upper)
        low, high = self._range(expression)
        if low == high:
            return low
        if self._home.can_compute(expression):
            return expression
        if is_upper and expression in self._limits:
            return self.of(self._limits[expression])
        found = self._home.bounds.definition(expression)
        if isinstance(found, Interval):
            if is_upper and isinstance(found.end, int) and found.end >> 32:
                return None
            last = Apply("addi", found.end, -1)
            return self.of(last if is_upper else found.start, is_upper)
        return None if found is None else self.of(found, is_upper)

    def _of_operation(self, operation: Apply, is_upper: bool) -> Expression | None:
        name, left, right = operation
        if name == "muli" and self._range(left).low == self._range(left).high:
            left, right = right, left
        low, high = self._range(right)
        is_natural = min(self._range(left).low, low) >= 0
        if low == high and (name == "muli" or (name in DIVISIONS and low > 0)):
            return _apply(name, self.of(left, is_upper == (low >= 0)), low)
        if name == "subi":
            return _apply(name, self.of(left, is_upper), self.of(right, not is_upper))
        if name == "either":
            name = "maxsi" if is_upper else "minsi"
        elif name in ("mod", "remsi") and is_upper and low == high > 0:
            return low - 1
        if name not in ("addi", "minsi", "maxsi") and not (name == "muli" and is_natural):
            return None
        one, other = self.of(left, is_upper), self.of(right, is_upper)
        if name == ("minsi" if is_upper else "maxsi") and (one is None or other is None):
            return other if one is None else one
        return _apply(name, one, other)


def _apply(name: str, left: Expression | None, right: Expression | None) -> Expression | None:
    if left is None or right is None:
        return None
    if isinstance(left, int) and isinstance(right, int):
        low, high = Bounds().range(Apply(name, left, right))
        return low if low == high else None
    if name == "subi" and isinstance(right, int):
        name, right = "addi", -right
    if name == "addi" and isinstance(left, int):
        left, right = right, left
    if name == "addi" and isinstance(right, int):
        if isinstance(left, Apply) and left.name == "addi" and isinstance(left.right, int):
            left, right = left.left, left.right + right
        if right == 0:
            return left
    return Apply(name, left, right)

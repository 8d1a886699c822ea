"""The integers and conditions of a kernel as terms and formulas."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import inf, prod

from xdsl.dialects.builtin import IndexType, i1
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from ...dialects.launch_bounds import max_threads
from ...interfaces.threads import MAX_BLOCK_THREADS, ThreadScope
from ..bounds import Range
from ..integer_expressions import (
    INDEX_BITS,
    UNSIGNED,
    WRAP,
    Apply,
    Comparison,
    Definition,
    Expression,
    GpuIndex,
    Select,
    constant_of,
    converted,
    definition,
    integer_width,
)
from ..kernels import Kernel
from ..speculation import is_known_pure
from ..uniformity import Uniformity
from .terms import (
    ZERO,
    Algebra,
    Formula,
    Term,
    all_of,
    any_of,
    at_least,
    below,
    equal,
    negated,
    number,
)

_MAX_WEIGHT = 200
_MAX_FORMULA = 64


class Geometry:
    """The ids and sizes of a launch."""

    def __init__(
        self, algebra: Algebra, kernel: Kernel, scope: ThreadScope, warp_size: int
    ) -> None:
        def sizes(name: str, known: Sequence[int | None], most: float) -> list[Term]:
            return [
                number(size) if size else algebra.unknown((name, axis), True, 0, 1, most)
                for axis, size in enumerate(known)
            ]

        self.block_dim = sizes(
            "block_dim", kernel.block, max_threads(kernel.op) or MAX_BLOCK_THREADS
        )
        self.grid_dim = sizes("grid_dim", kernel.grid, inf)
        self.thread_id = [
            algebra.unknown(("thread_id", axis), False, 0, 0, size.high - 1, is_known=True)
            for axis, size in enumerate(self.block_dim)
        ]
        in_grid = scope is ThreadScope.GRID
        self.block_id = [
            algebra.unknown(("block_id", axis), not in_grid, 0, 0, size.high - 1, is_known=in_grid)
            for axis, size in enumerate(self.grid_dim)
        ]
        ids, limits = self.thread_id + self.block_id, self.block_dim + self.grid_dim
        self.limits = all_of(*(below(each, limit) for each, limit in zip(ids, limits, strict=True)))
        self.thread: Term | None = None
        """Its number within the block."""
        if not any(size.parts for size in self.block_dim):
            steps = [prod(size.constant for size in self.block_dim[:axis]) for axis in range(3)]
            self.thread = reduce(Term.plus, map(Term.times, self.thread_id, steps))
        self.warp = self.thread and algebra.quotient(self.thread, warp_size)
        self.lane = self.thread and algebra.remainder(self.thread, warp_size)
        self.distinct = (
            self.block_id if in_grid else [self.thread] if self.thread else self.thread_id
        )
        """Two threads race only if they differ in one of these."""
        self.relies_on_grid = in_grid
        """Whether the grid's size has had a part in any term."""
        self.relies_on_warps = scope is ThreadScope.WARP
        """And likewise the size of a warp."""
        self._algebra = algebra

    def index(self, name: str, axis: int) -> Term | None:
        """The id or size that the gpu op of this name gives."""
        self.relies_on_grid |= name in ("block_id", "grid_dim", "global_id")
        self.relies_on_warps |= name in ("lane_id", "subgroup_id")
        match name:
            case "thread_id" | "block_id" | "block_dim" | "grid_dim":
                return getattr(self, name)[axis]
            case "lane_id" | "subgroup_id":
                return self.lane if name == "lane_id" else self.warp
            case "global_id":
                block, size = self.block_id[axis], self.block_dim[axis]
                first = self._algebra.either_way(block, size, Term.times)
                if first is None:
                    first = self._algebra.unknown(("first thread", axis), block.is_uniform, 0, 0)
                return first.plus(self.thread_id[axis])
            case _:
                return None


class Integers:
    """For one run of a function's body. Ops are defined in order, so nothing recurses."""

    def __init__(self, algebra: Algebra, geometry: Geometry, uniformity: Uniformity) -> None:
        self.algebra, self.geometry, self.uniformity = algebra, geometry, uniformity
        self.terms: dict[SSAValue, Term] = {}
        self.formulas: dict[SSAValue, Formula] = {}
        self.wrapping: set[SSAValue] = set()
        """The results whose arithmetic may wrap."""
        self.depth = 0
        """Of loops around the op at hand."""

    def term(self, value: SSAValue) -> Term:
        """An `i1` is 0 or 1."""
        if value not in self.terms:
            if value in self.formulas:
                self.terms[value] = self.algebra.select(self.formulas[value], number(1), ZERO)
            elif (constant := constant_of(value)) is not None:
                self.terms[value] = number(constant & 1 if value.type == i1 else constant)
            else:
                # Only what the host has computed is still missing.
                self.terms[value] = self.algebra.unknown(value, True, 0, *_bounds(value.type))
        return self.terms[value]

    def formula(self, value: SSAValue) -> Formula:
        return self.formulas.get(value) or at_least(self.term(value), 1)

    def set_unknown(self, value: SSAValue, bounds: tuple[float, float] | None = None) -> None:
        if integer_width(value.type):
            is_uniform = self.uniformity.is_uniform(value)
            self.terms[value] = self.algebra.unknown(
                (self, value, bounds), is_uniform, self.depth, *(bounds or _bounds(value.type))
            )

    def copy(self, target: SSAValue, source: SSAValue, origin: "Integers | None" = None) -> None:
        origin = origin or self
        if source in origin.formulas:
            self.formulas[target] = origin.formulas[source]
        elif integer_width(source.type):
            self.terms[target] = origin.term(source)

    def set_choice(self, result: SSAValue, condition: Formula, arms: Sequence[SSAValue]) -> None:
        if result.type == i1:
            if_true, if_false = map(self.formula, arms)
            either = all_of(condition, if_true), all_of(negated(condition), if_false)
            self._set(result, any_of(*either))
        elif integer_width(result.type):
            self._set(result, self.algebra.select(condition, *map(self.term, arms)))

    def is_natural(self, value: SSAValue) -> bool:
        return value.type != i1 and self.term(value).low >= 0

    def define(self, value: SSAValue) -> None:
        """A value that no region or caller passes on."""
        found = definition(value, self.is_natural)
        if isinstance(found, Select):
            return self.set_choice(value, self.formula(found.condition), found[1:])
        if unwrapped := converted(found, WRAP):
            exact = self.evaluate(unwrapped)
            result = exact and self.algebra.wrapped(exact, integer_width(value.type) or 0)
            self.wrapping.update([value] if result is None or result != exact else ())
        else:
            result = self._decoded(found, value.type == i1)
        if result is None and isinstance(value, OpResult) and _is_function(value.op):
            self._set_function(value, found)
        elif isinstance(result, Term) and value.type == i1:
            self._set(value, result.times(-1))
        else:
            self._set(value, result)

    def evaluate(self, expression: Expression) -> Term | None:
        """None if it is not linear."""
        if isinstance(expression, int):
            return number(expression)
        if isinstance(expression, SSAValue):
            return (
                self.term(expression).times(-1) if expression.type == i1 else self.term(expression)
            )
        name, left, right = expression
        if name == UNSIGNED and isinstance(left, SSAValue) and left.type == i1:
            return self.term(left)
        other = self.evaluate(right)
        is_mask = name == "mod" and other and not other.parts and other.constant.bit_count() == 1
        # The low bits are the same however the value is read.
        one = self.evaluate((converted(left, UNSIGNED) if is_mask else None) or left)
        return one and other and self._binary(name, one, other)

    def _decoded(self, found: Definition | None, is_condition: bool) -> Term | Formula | None:
        match found:
            case GpuIndex(name, axis):
                return self.geometry.index(name, axis)
            case Comparison(predicate, left, right) if any(
                converted(each, UNSIGNED) for each in (left, right)
            ):
                # As conditions on the signs, which isl decides faster than sums with 2^64.
                one, other = (self.evaluate(converted(s, UNSIGNED) or s) for s in (left, right))
                return one and other and _compared_unsigned(predicate, one, other)
            case Comparison(predicate, left, right):
                one, other = self.evaluate(left), self.evaluate(right)
                return one and other and compared(predicate, one, other)
            case Apply("andi" | "ori" | "xori" as name, SSAValue() as a, SSAValue() as b) if (
                is_condition
            ):
                one, other = self.formula(a), self.formula(b)
                if name == "xori":
                    return any_of(all_of(one, negated(other)), all_of(negated(one), other))
                return (all_of if name == "andi" else any_of)(one, other)
            case int() | SSAValue() | Apply():
                return self.evaluate(found)
            case _:
                return None

    def _set(self, result: SSAValue, value: Term | Formula | None) -> None:
        if isinstance(value, Formula) and sum(1 for _ in value.atoms()) <= _MAX_FORMULA:
            self.formulas[result] = value
        elif isinstance(value, Term) and value.weight <= _MAX_WEIGHT:
            # An index should not overflow, but where its bounds show that it can, it wraps.
            may_wrap = isinstance(result.type, IndexType) and value.high - value.low < inf
            self.terms[result] = self.algebra.wrapped(value, INDEX_BITS) if may_wrap else value
        else:
            self.set_unknown(result)

    def _set_function(self, result: OpResult, found: Definition | None) -> None:
        """Not linear, but the same for the same operands, in any iteration of a loop."""
        op, terms = result.op, tuple(map(self.term, result.op.operands))
        is_shared = all(term.is_uniform for term in terms)
        depths = (atom.depth for term in terms for atom, _ in term.parts)
        depth = max(depths, default=0) if is_shared else self.depth
        is_uniform = is_shared or self.uniformity.is_uniform(result)
        key = op.name, tuple(op.properties.items()), terms, result.index, tuple(op.operand_types)
        self.terms[result] = value = self.algebra.unknown(
            (key, result.type, is_uniform, depth), is_uniform, depth, *_bounds(result.type)
        )
        ((atom, _),) = value.parts
        exact = converted(found, WRAP) or found
        is_wrapped = exact is not found
        if not isinstance(exact, Apply):
            return
        left, right = self.evaluate(exact.left), self.evaluate(exact.right)
        largest = Range.signed(integer_width(result.type)).high
        if exact.name == "mod" and right and right.low >= 0:
            if right.high > 0 and (right.high <= largest or not is_wrapped):
                atom.low, atom.high = 0, right.high - 1
        elif (
            exact.name == "muli" and is_shared and left and right and min(left.low, right.low) >= 1
        ):
            high = left.high * right.high
            if (high <= largest or (high == inf and not is_wrapped)) and atom.definition is None:
                atom.definition = all_of(at_least(value, left), at_least(value, right))
                atom.low, atom.high = left.low * right.low, high

    def _binary(self, name: str, left: Term, right: Term) -> Term | None:
        algebra = self.algebra
        match name:
            case "wrap" | "unsigned":
                return (algebra.wrapped if name == WRAP else algebra.unsigned)(left, right.constant)
            case "addi" | "subi":
                return left.plus(right, 1 if name == "addi" else -1)
            case "muli":
                return algebra.either_way(left, right, Term.times)
            case "andi" | "ori" | "xori":
                both = algebra.bitwise_and(left, right)
                if both is None or name == "andi":
                    return both
                result = left.plus(right).plus(both, -1 if name == "ori" else -2)
                most = max(left.high, right.high, -left.low - 1, -right.low - 1)
                if most == inf:
                    return result
                limit, is_natural = 1 << int(most).bit_length(), min(left.low, right.low) >= 0
                return algebra.bounded(result, 0 if is_natural else -limit, limit - 1)
            case "maxsi" | "minsi":
                return algebra.extreme(left, right, name == "maxsi")
            case "shli" | "shrsi":
                shift = Term.times if name == "shli" else algebra.quotient
                return algebra.by_cases(
                    right, lambda n: shift(left, 1 << n) if 0 <= n < INDEX_BITS else None
                )
            case _:
                return algebra.by_cases(right, lambda n: self._divided(name, left, n))

    def _divided(self, name: str, term: Term, divisor: int) -> Term | None:
        quotient, remainder = self.algebra.quotient, self.algebra.remainder

        def towards_zero(function: Callable[[Term, int], Term]) -> Term:
            mirrored = function(term.times(-1), divisor).times(-1)
            return self.algebra.select(at_least(term, 0), function(term, divisor), mirrored)

        match name if divisor > 0 else None:
            case "floordivsi":
                return quotient(term, divisor)
            case "ceildivsi":
                return quotient(term.plus(divisor - 1), divisor)
            case "mod":
                return remainder(term, divisor)
            case "divsi" | "remsi":
                return towards_zero(quotient if name == "divsi" else remainder)
            case _:
                return None


def compared(predicate: str, left: Term, right: Term) -> Formula:
    if predicate in ("eq", "ne"):
        return equal(left, right) if predicate == "eq" else negated(equal(left, right))
    return below(left, right.plus(int(predicate == "le")))


def _compared_unsigned(predicate: str, left: Term, right: Term) -> Formula:
    is_small, is_large = at_least(left, 0), below(right, 0)
    same_sign = any_of(all_of(is_small, negated(is_large)), all_of(negated(is_small), is_large))
    return any_of(all_of(same_sign, compared(predicate, left, right)), all_of(is_small, is_large))


def _is_function(op: Operation) -> bool:
    """Whether its results follow from operands that are all integers."""
    values = *op.operands, *op.results
    return (
        bool(op.operands) and all(integer_width(each.type) for each in values) and is_known_pure(op)
    )


def _bounds(type_: Attribute) -> tuple[float, float]:
    """An index has none, so that sums of indices are not taken to overflow."""
    if isinstance(type_, IndexType):
        return -inf, inf
    return (0, 1) if type_ == i1 else Range.signed(integer_width(type_))

"""Indices and conditions. An index knows its range, so that it can be kept in bounds."""

import math

from .scope import DIVERGENT_COUNTER, UNIFORM_COUNTER, Feature, Index

PREDICATES = "eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"
WRAPPING_OPS = (
    *("addi", "subi", "muli", "shli") * 3,
    *("andi", "ori", "xori", "shrui", "shrsi", "minsi", "maxsi", "minui", "maxui"),
    *("divui", "divsi", "remui", "remsi", "ceildivui", "ceildivsi", "floordivsi"),
)


def number(scope, value):
    return Index(scope.constant(value), value, True)


def combine(scope, op, left, right, most):
    uniform = all(isinstance(each, int) or each.uniform for each in (left, right))
    return Index(scope.arith(op, left, right), most, uniform)


def add(scope, left, right):
    return combine(scope, "addi", left, right, left.most + right.most)


def scale(scope, index, factor):
    if scope.has(Feature.BITS) and factor in (2, 4) and scope.chance(0.5):
        return combine(scope, "shli", index, factor // 2, index.most * factor)
    return index if factor == 1 else combine(scope, "muli", index, factor, index.most * factor)


def wrap(scope, index, length):
    if index.most < length:
        return index
    return combine(scope, scope.rng.choice(["remui", "remsi"]), index, length, length - 1)


def xor(scope, left, right):
    return combine(scope, "xori", left, right, (1 << max(left.most, right.most).bit_length()) - 1)


def subscripts(scope, buffer, index):
    if not buffer.columns:
        return f"{buffer}[{index}]"
    row, column = (scope.arith(op, index, buffer.columns) for op in ("divui", "remui"))
    return f"{buffer}[{row}, {column}]"


def load(scope, buffer, index):
    """The element, as an i32."""
    value = scope.define(f"memref.load {subscripts(scope, buffer, index)} : {buffer.type}")
    op = {"i32": None, "i64": "trunci", "f32": "fptosi"}.get(buffer.element, "extui")
    return scope.cast(op, value, buffer.element, "i32") if op else value


def leaf(scope, uniform):
    if scope.has(Feature.DATA_DEPENDENT) and scope.chance(0.15):
        buffer = scope.rng.choice(scope.buffers)
        if buffer.uniform or not uniform:
            at = any_index(scope, buffer.length, uniform, 0)
            bits = scope.arith("andi", load(scope, buffer, at), 7, "i32")
            name = scope.cast("index_cast", bits, "i32", "index")
            return Index(name, 7, buffer.uniform and at.uniform)
    if scope.has(Feature.COUNTERS) and not scope.in_callee and scope.chance(0.2):
        slot = UNIFORM_COUNTER if uniform or scope.chance(0.3) else DIVERGENT_COUNTER
        name = scope.cast("index_cast", scope.load_private(slot), "i32", "index")
        return Index(name, 3, slot == UNIFORM_COUNTER)
    known = [index for index in scope.indices if index.uniform or not uniform]
    if scope.chance(0.2):
        return number(scope, scope.rng.randint(0, 5))
    if not uniform and scope.chance(0.4):
        return scope.thread
    return scope.rng.choice(known + known[-1:] * 2)


def expression(scope, uniform=False, depth=2):
    if depth == 0 or scope.chance(0.25):
        return leaf(scope, uniform)
    left = expression(scope, uniform, depth - 1)
    small = scope.rng.randint(2, 4)
    forms = ["add", "add", "scale", "mod", "div", "reverse", "min", "max", "select", "negative"]
    forms += ["xor", "and", "shift"] * scope.has(Feature.BITS)
    forms += ["narrow"] * 2 * scope.has(Feature.NARROW) + ["affine"] * scope.has(Feature.AFFINE)
    forms += ["scramble"] * 4 * scope.has(Feature.WRAPPING)
    forms += ["digit"] * scope.has(Feature.AFFINE) + ["index dialect"]
    match scope.rng.choice(forms):
        case "scramble":
            return scrambled(scope, left, scope.rng.choice([4, 7, 16, 64]))
        case "digit":
            name = scope.name()
            scope.emit(f"{name}:2 = affine.delinearize_index {left} into ({small}) : index, index")
            if scope.chance(0.5):
                return Index(f"{name}#1", small - 1, left.uniform)
            rows = left.most // small + 1
            swapped = f"affine.linearize_index [{name}#1, {name}#0] by ({small}, {rows}) : index"
            return Index(scope.define(swapped), small * rows - 1, left.uniform)
        case "index dialect":
            op = scope.rng.choice(["remu", "rems", "divu", "ceildivu", "minu", "shru", "and"])
            name = scope.define(f"index.{op} {left}, {scope.constant(small)}")
            return Index(name, left.most, left.uniform)
        case "add":
            return add(scope, left, leaf(scope, uniform))
        case "scale":
            return scale(scope, left, small)
        case "mod":
            return wrap(scope, left, small)
        case "div":
            op = scope.rng.choice(["divui", "divsi", "floordivsi", "ceildivsi"])
            return combine(scope, op, left, small, -(-left.most // small))
        case "reverse":
            return combine(scope, "subi", left.most, left, left.most)
        case "min":
            right = leaf(scope, uniform)
            return combine(scope, "minsi", left, right, min(left.most, right.most))
        case "max":
            return clamped(scope, left, small)
        case "select":
            test, right = condition(scope, uniform, 0), leaf(scope, uniform)
            name = scope.define(f"arith.select {test}, {left}, {right} : index")
            agree = all(each.uniform for each in (test, left, right))
            return Index(name, max(left.most, right.most), agree)
        case "negative":
            # Below zero is huge when unsigned, so the first few take the limit.
            name = scope.arith("minui", scope.arith("subi", left, small), left.most)
            return Index(name, left.most, left.uniform)
        case "xor":
            return xor(scope, left, leaf(scope, uniform))
        case "and":
            return combine(scope, "andi", left, small + 2, small + 2)
        case "shift":
            return combine(scope, "shrui", left, small - 1, left.most >> small - 1)
        case "narrow":
            return overflowed(scope, left, scope.rng.choice([3, 64, 100]))
        case _:
            formula = f"(d0 - {small}) mod 5 + d0 floordiv {small}"
            name = scope.define(f"affine.apply affine_map<(d0) -> ({formula})>({left})")
            return Index(name, 4 + left.most // small, left.uniform)


def clamped(scope, index, step):
    name = scope.arith("maxsi", scope.arith("subi", index, step), 0)
    return Index(name, index.most, index.uniform)


def overflowed(scope, index, factor):
    product = scope.arith("muli", scope.cast("index_cast", index, "index", "i8"), factor, "i8")
    return Index(scope.cast("index_castui", product, "i8", "index"), 255, index.uniform)


def edge_constant(scope, bits):
    """A signed number of that width, likely one at which arithmetic wraps."""
    half, rng = 1 << bits - 1, scope.rng
    edges = half - 1, half - rng.randint(1, 8), -half, -half + 3, -1, -3, half // 2, half // 4 + 1
    return rng.choice([*edges, rng.randrange(-half, half), rng.randrange(min(half, 9))])


def scrambled(scope, index, length):
    """A hash below `length`, by arithmetic that wraps in some width."""
    rng = scope.rng
    bits = rng.choice([4, 8, 16, 32, 32, 32, 64])
    kind, uniform = f"i{bits}", index.uniform
    value = scope.cast("index_cast", index, "index", kind)
    if scope.chance(0.5):
        # No analysis knows a bound of this, so none can tell from ranges that anything wraps.
        value = scope.arith("addi", value, scope.cast("index_cast", "%n", "index", kind), kind)
    for _ in range(rng.choice([1, 1, 2, 3])):
        op = rng.choice(WRAPPING_OPS) if scope.chance(0.7) else "muli"
        if op.startswith("sh"):
            other = rng.choice([1, bits - 1, bits - 2, bits // 2])
        elif "div" in op or "rem" in op:
            other = edge_constant(scope, bits) if op.endswith("ui") else 0
            other = other or rng.randint(2, 7)
        elif scope.chance(0.3):
            operand = leaf(scope, index.uniform)
            other = scope.cast("index_cast", operand, "index", kind)
        else:
            other = edge_constant(scope, bits)
        value = scope.arith(op, value, other, kind)
    if scope.chance(0.2):
        test = scope.arith(
            f"cmpi {rng.choice(PREDICATES)},", value, edge_constant(scope, bits), kind
        )
        value = scope.cast(rng.choice(["extsi", "extui"]), test, "i1", kind)
    if scope.chance(0.4) and (kept := length.bit_length() - 1) < bits:
        value = scope.arith("shrui", value, bits - kept, kind)
        return Index(scope.cast("index_cast", value, kind, "index"), (1 << kept) - 1, uniform)
    value = scope.cast(rng.choice(["index_cast", "index_castui"]), value, kind, "index")
    return Index(scope.arith("remui", value, length), length - 1, uniform)


def any_index(scope, length, uniform=False, depth=2):
    return wrap(scope, expression(scope, uniform, depth), length)


def permutation(scope):
    """A different number for each thread, and none much above their count."""
    thread, count = scope.thread, scope.threads
    forms = ["same"] * 5 + ["reverse", "rotate", "stride", "transpose"]
    match scope.rng.choice(forms + ["xor", "gray"] * scope.has(Feature.BITS)):
        case "same":
            return thread
        case "reverse":
            return combine(scope, "subi", count - 1, thread, count - 1)
        case "rotate":
            return wrap(scope, add(scope, thread, leaf(scope, True)), count)
        case "stride":
            factor = scope.rng.choice([k for k in (2, 3, 5, 7, 11) if math.gcd(k, count) == 1])
            return wrap(scope, scale(scope, thread, factor), count)
        case "transpose":
            _, height, depth = scope.kernel.block
            row = scope.arith("addi", scope.arith("muli", "%tx", height), "%ty")
            return Index(
                scope.arith("addi", scope.arith("muli", row, depth), "%tz"), count - 1, False
            )
        case "xor":
            return xor(scope, thread, any_index(scope, count, True, 0))
        case _:
            return xor(scope, thread, combine(scope, "shrui", thread, 1, count // 2))


def own_index(scope, length):
    """An index below `length` that no two threads share."""
    index = permutation(scope)
    if index.most >= length:
        index = scope.thread
    span = index.most + 1
    parts = length // span
    match scope.rng.choice(["plain", "plain", "part", "interleaved", "moved"]):
        case "part" if parts > 1:
            return add(scope, index, scale(scope, any_index(scope, parts, True, 0), span))
        case "interleaved" if parts > 1:
            return add(scope, scale(scope, index, parts), any_index(scope, parts, False, 0))
        case "moved":
            return wrap(scope, add(scope, index, leaf(scope, True)), length)
        case _:
            return index


def condition(scope, uniform, depth=1):
    left = expression(scope, uniform, depth)
    limit = scope.rng.randint(0, min(left.most, scope.threads))
    right = leaf(scope, uniform) if scope.chance(0.2) else number(scope, limit)
    predicate = scope.rng.choice(PREDICATES)
    moved = scope.arith("subi", left, 2) if scope.chance(0.2) else left
    test = Index(scope.arith(f"cmpi {predicate},", moved, right), 1, left.uniform and right.uniform)
    if depth and scope.chance(0.2):
        other = condition(scope, uniform, 0)
        name = scope.arith(scope.rng.choice(["andi", "ori", "xori"]), test, other, "i1")
        return Index(name, 1, test.uniform and other.uniform)
    return test

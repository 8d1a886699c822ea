"""Buffers whose sizes, layouts and alignments are hard to move or to pack."""

from ..writing import Value, typed
from .types import DYNAMIC, PLAIN, STRIDED

HUGE = 1 << 32
LAYOUTS = (
    "strided<[3], offset: 5>",
    "strided<[2], offset: 1>",
    "strided<[90000]>",
    "strided<[-1], offset: 3>",
)


def hard_size(scope):
    """From 4 to 19, though the ops and types that compute it allow far more."""
    index, arith = scope.index(), scope.arith
    match scope.rng.randrange(5):
        case 0:
            loaded = scope.cast(
                "index_cast",
                scope.define(f"memref.load %tape[{index}] : memref<64xi1>"),
                "i1",
                "index",
            )
            capped = arith(
                "minsi", arith("muli", loaded, loaded), scope.rng.choice([8_000_000, 1 << 27])
            )
            return arith("addi", arith("maxsi", capped, 0), 4)
        case 1:
            kind = scope.rng.choice(["i8", "i32"])
            narrow = scope.cast("index_cast", index, "index", kind)
            wrapped = arith("muli", narrow, 100 if kind == "i8" else 2_000_000_011, kind)
            few = arith("shrui", wrapped, int(kind[1:]) - 4, kind)
            return arith("addi", scope.cast("index_castui", few, kind, "index"), 4)
        case 2:
            return arith("subi", 7, index)
        case 3:
            return scope.define("affine.min affine_map<()[s0] -> (s0 * 5 + 4, 1000000)>()[%n]")
        case _:
            return arith("addi", arith("muli", index, scope.index()), 4)


def use_briefly(scope, kind, sizes="", op=None, at=None):
    """A new buffer, of which one element is written and read."""
    op = op or scope.rng.choice(["memref.alloc", "memref.alloc", "memref.alloca"])
    buffer = Value(scope.define(f"{op}({sizes}) : {kind}"), kind)
    place = f"{buffer.name}[{at or scope.constant(0)}] : {kind}"
    scope.emit(f"memref.store {scope.number()}, {place}")
    scope.observe(scope.define(f"memref.load {place}"))
    if op == "memref.alloc" and scope.chance(0.5):
        scope.emit_free("memref", buffer)


def size_under_guard(scope):
    """Without its guard the size would be poison, a division by zero, negative or huge."""
    index = scope.rng.choice(["%n", scope.index()])
    inner = scope.nested()
    scope.emit(f"scf.if {scope.define(f'arith.cmpi uge, {index}, {scope.constant(2)} : index')} {{")
    match scope.rng.randrange(4):
        case 0:
            size = inner.arith("divui", 12, inner.arith("shrui", index, 1))
        case 1:
            size = inner.arith("shli", 1, inner.arith("subi", index, 2))
        case 2:
            size = inner.arith("subi", inner.arith("muli", index, 4), 7)
        case _:
            size = inner.arith(
                "addi",
                inner.arith("muli", inner.arith("subi", 1, inner.arith("shrui", index, 1)), HUGE),
                1,
            )
    use_briefly(inner, DYNAMIC, size)
    scope.emit("}")


def huge_where_nothing_runs(scope, size):
    """In an arm that is not taken, or in a loop with no iteration."""
    none, one = scope.arith("shrui", "%n", 2), scope.constant(1)
    if scope.chance(0.5):
        scope.emit(f"scf.for {scope.name()} = {scope.constant(0)} to {none} step {one} {{")
    else:
        scope.emit(f"scf.if {scope.define(f'arith.cmpi eq, {none}, {one} : index')} {{")
    inner, count = scope.nested(in_loop=True), scope.rng.choice([200_000, 8_000_000, HUGE])
    if scope.chance(0.5):
        use_briefly(inner, f"memref<{count}xi32>")
    else:
        use_briefly(inner, DYNAMIC, inner.arith("muli", inner.arith("addi", "%n", 1), count))
    inner.finish(size // 2, [])
    scope.emit("}")


def large_temporary(scope):
    """Held any longer, as across a recursive call, it would show in the peak."""
    kind = f"memref<{scope.rng.choice([8192, 100_000])}xi32>"
    use_briefly(scope, kind, op="memref.alloc")


def odd_layout(scope):
    kind = f"memref<4xi32, {scope.rng.choice(LAYOUTS)}>"
    buffer = scope.fill(Value(scope.define(f"memref.alloc() : {kind}"), kind))
    scope.add(Value(scope.define(f"memref.cast {typed([buffer])} to {STRIDED}"), STRIDED))


def other_memory_space(scope):
    kind = f"memref<4xi32, {scope.rng.choice([1, 7])}>"
    buffer = scope.fill(Value(scope.define(f"memref.alloc() : {kind}"), kind))
    scope.add(Value(scope.define(f"memref.memory_space_cast {typed([buffer])} to {PLAIN}"), PLAIN))


def odd_elements(scope, size):
    """It lives across other statements, and so sits beside their buffers in an arena."""
    element, literal = scope.rng.choice(
        [
            ("i8", "7"),
            ("i1", "1"),
            ("i64", "7"),
            ("vector<4xi32>", "dense<7>"),
            ("vector<3xi16>", "dense<7>"),
            ("vector<16xi32>", "dense<7>"),
            ("vector<16xi1>", "dense<1>"),
        ]
    )
    count = scope.rng.choice([1, 3, 5])
    kind = f"memref<{count}x{element}>"
    place = f"{scope.define(f'memref.alloc() : {kind}')}[{scope.constant(count - 1)}] : {kind}"
    scope.emit(f"memref.store {scope.define(f'arith.constant {literal} : {element}')}, {place}")
    scope.write_statements(size // 2)
    value, scalar = scope.define(f"memref.load {place}"), element.rpartition("x")[2].rstrip(">")
    if scalar != element:
        value = scope.define(f"vector.extract {value}[2] : {scalar} from {element}")
    if scalar != "i32":
        value = scope.cast("trunci" if scalar == "i64" else "extui", value, scalar, "i32")
    scope.observe(value)


def maybe_empty(scope):
    kind, sizes = scope.rng.choice([("memref<0xi32>", ""), (DYNAMIC, scope.index())])
    source = scope.fill(Value(scope.define(f"memref.alloc({sizes}) : {kind}"), kind))
    copy = scope.define(f"bufferization.clone {typed([source])} to {kind}")
    length = scope.define(f"memref.dim {copy}, {scope.constant(0)} : {kind}")
    scope.observe(scope.cast("index_cast", length, "index", "i32"))

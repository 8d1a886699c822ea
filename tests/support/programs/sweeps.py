"""Loops over the elements of buffers, where an output might take the place of an input."""

from ..writing import Value, typed
from .extents import use_briefly
from .types import DYNAMIC, PLAIN, SQUARE

MAPS = {
    PLAIN: ["(i) -> (i)", "(i) -> (i)", "(i) -> (3 - i)", "(i) -> (0)"],
    SQUARE: ["(i, j) -> (i, j)", "(i, j) -> (i, j)", "(i, j) -> (j, i)"],
}


def operands(scope, kind):
    """An input, which often dies here, and an output that holds nothing yet."""
    source = scope.buffer(kind) if scope.chance(0.4) else scope.allocate(kind, "memref.alloc")
    if not scope.parallel:
        scope.store(source)
    return source, Value(scope.define(f"memref.alloc() : {kind}"), kind)


def finish(scope, target):
    scope.read(target)
    scope.read(scope.add(target))


def linalg_sweep(scope):
    kind = scope.rng.choice(list(MAPS))
    source, target = operands(scope, kind)
    inputs = [source, source if scope.chance(0.6) else scope.buffer(kind)]
    maps = [*scope.rng.choices(MAPS[kind], k=2), MAPS[kind][0]]
    kinds = ", ".join(['"parallel"'] * (1 + (kind == SQUARE)))
    maps = ", ".join(f"affine_map<{each}>" for each in maps)
    left, right, old = scope.name(), scope.name(), scope.name()
    scope.emit(
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
        f"    ins({typed(inputs)}) outs({typed([target])}) {{",
        f"{scope.name('^bb')}({left}: i32, {right}: i32, {old}: i32):",
    )
    body = scope.nested()
    body.emit(f"linalg.yield {body.arith('addi', left, right, 'i32')} : i32")
    scope.emit("}")
    finish(scope, target)


def loop_sweep(scope):
    """Each iteration reads before it writes, or after, or another element."""
    (source, target), at, body = operands(scope, PLAIN), scope.name(), scope.nested()
    zero, one, four = map(scope.constant, (0, 1, 4))
    headers = [
        f"scf.for {at} = {zero} to {four} step {one}",
        f"affine.for {at} = 0 to 4",
        f"scf.parallel ({at}) = ({zero}) to ({four}) step ({one})",
    ]
    repeats = scope.chance(0.2)
    scope.emit(*[f"affine.for {scope.name()} = 0 to 2 {{"] * repeats)
    scope.emit(f"{scope.rng.choice(headers)} {{")
    index = at if scope.chance(0.7) else body.arith("subi", 3, at)
    number = body.define(f"memref.load {source.name}[{index}] : {PLAIN}")
    body.emit(f"memref.store {body.arith('addi', number, 1, 'i32')}, {target.name}[{at}] : {PLAIN}")
    if scope.chance(0.2):
        body.observe(body.define(f"memref.load {source.name}[{at}] : {PLAIN}"))
    scope.emit(*["}"] * (1 + repeats))
    finish(scope, target)


def sizes_by_iteration(scope):
    """A buffer whose size follows the loop, and whose last element is used."""
    at, body, zero = scope.name(), scope.nested(in_loop=True), scope.constant(0)
    end, step = scope.arith("muli", scope.index(), 3), scope.rng.randint(1, 4)
    is_while = scope.chance(0.3)
    if is_while:
        first = scope.name()
        scope.emit(f"{scope.name()} = scf.while ({first} = {zero}) : (index) -> index {{")
        predicate = scope.rng.choice(["slt", "ult"])
        goes_on = body.define(f"arith.cmpi {predicate}, {first}, {end} : index")
        body.emit(f"scf.condition({goes_on}) {first} : index")
        scope.emit("} do {", f"{scope.name('^bb')}({at}: index):")
    else:
        scope.emit(f"scf.for {at} = {zero} to {end} step {scope.constant(step)} {{")
    match scope.rng.randrange(6):
        case 0:
            size = body.arith("addi", at, 1)
        case 1:
            size = body.arith("subi", end, at)
        case 2:
            size = body.arith("minsi", body.arith("subi", end, at), body.arith("addi", "%n", 1))
        case 3:
            size = body.define(f"affine.min affine_map<(i, n) -> (n - i, 4)>({at}, {end})")
        case 4:
            size = body.arith("ceildivsi", body.arith("muli", body.arith("addi", at, 1), end), 2)
        case _:
            size = body.arith("maxui", body.arith("remui", body.arith("subi", at, 2), 7), 1)
    use_briefly(body, DYNAMIC, size, at=body.arith("subi", size, 1))
    body.emit(*[f"scf.yield {body.arith('addi', at, step)} : index"] * is_while)
    scope.emit("}")

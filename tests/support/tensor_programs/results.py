"""Functions that return memrefs of every origin, and callers that count on more than contents."""

import random

from ..writing import Writer, constants_in, spelled_out

GLOBALS = """\
memref.global "private" @state : EIGHT = dense<5> {alignment = 128}
memref.global "private" constant @fixed : EIGHT = dense<6> {alignment = 128}
func.func private @drop(%m: EIGHT) {
  memref.dealloc %m : EIGHT
  return
}"""
FILL = "linalg.fill ins(%x : i32) outs(%m : EIGHT)"
ORIGINS = {
    "new": f"%m = memref.alloc() {{alignment = 128}} : EIGHT\n{FILL}",
    "manual": "%m = memref.alloc() {alignment = 128, bufferization.manual_deallocation} : EIGHT\n"
    + FILL,
    "grown": "%old = memref.alloc() : memref<2xi32>\n"
    f"%m = memref.realloc %old {{alignment = 128}} : memref<2xi32> to EIGHT\n{FILL}",
    "sized": "%n = memref.dim %given, %c0 : EIGHT\n%half = arith.divui %n, %c2 : index\n"
    "%size = arith.addi %half, %c4 : index\n%d = memref.alloc(%size) : memref<?xi32>\n"
    f"%m = memref.cast %d : memref<?xi32> to EIGHT\n{FILL}",
    "cloned": "%m = bufferization.clone %given : EIGHT to EIGHT",
    "constant": "%m = memref.get_global @fixed : EIGHT",
    "global": "%m = memref.get_global @state : EIGHT",
    "argument": "%m = memref.cast %given : EIGHT to EIGHT",
    "either": "%new = memref.alloc() : EIGHT\nmemref.copy %given, %new : EIGHT to EIGHT\n"
    "%m = arith.select %p, %new, %given : EIGHT",
}
ALIGNED = "new", "manual", "grown", "constant", "global"
OWNED = "new", "manual", "grown", "sized", "cloned"
STRIDED = "memref<4xi32, strided<[?], offset: ?>>"
VIEWS = {
    "EIGHT": "memref.cast %m : EIGHT to EIGHT",
    "memref<?xi32>": "memref.cast %m : EIGHT to memref<?xi32>",
    "memref<4xi32>": "memref.reinterpret_cast %m to offset: [0], sizes: [4], strides: [1] "
    ": EIGHT to memref<4xi32>",
    STRIDED: f"memref.subview %m[%c1] [4] [%c2] : EIGHT to {STRIDED}",
}
PARAMETERS, ARGUMENTS = "%p: i1, %x: i32, %given: EIGHT", "(%p, %x, %given) : (i1, i32, EIGHT)"


def _function(header, body):
    return f"func.func {header} {{\n{constants_in(body)}\n{body}\n}}"


def _use(main, result, type_, origin):
    """Gives a buffer that is as good as the result, with its type."""
    other_type = None
    match main.rng.randrange(4):
        case 0 if type_ == STRIDED:
            other_type, op = "memref<4xi32, strided<[2], offset: 1>>", f"memref.cast {result}"
        case 1:
            layout = "offset: [0], sizes: [8], strides: [1]"
            other_type, op = "EIGHT", f"memref.reinterpret_cast {result} to {layout}"
        case 2 if origin in ALIGNED and type_ != STRIDED:
            return main.define(f"memref.assume_alignment {result}, 128 : {type_}"), type_
    return (
        (main.define(f"{op} : {type_} to {other_type}"), other_type)
        if other_type
        else (result, type_)
    )


def generate(seed):
    """The program, and whether it frees all that it allocates."""
    rng = random.Random(seed)
    main, functions, loaded = Writer(rng), [GLOBALS], []
    frees = main.chance(0.4)
    for number in range(rng.randint(1, 2)):
        origin = rng.choice([each for each in ORIGINS if not (frees and each == "either")])
        type_, callee = rng.choice(["EIGHT", *VIEWS]), f"@make{number}"
        must_free = origin == "manual" or (frees and origin in OWNED)
        type_ = rng.choice(["EIGHT", "memref<?xi32>"]) if must_free else type_
        body = f"{ORIGINS[origin]}\n%r = {VIEWS[type_]}\nreturn %r : {type_}"
        for _ in range(rng.randint(1, 2)):
            visibility = "private " * (frees or must_free or main.chance(0.7))
            functions.append(_function(f"{visibility}{callee}({PARAMETERS}) -> {type_}", body))
            call = f"func.call {callee}{ARGUMENTS} -> {type_}"
            body, callee = f"%r = {call}\nreturn %r : {type_}", f"{callee}_"
        result = main.define(call)
        buffer, seen_as = _use(main, result, type_, origin)
        if origin != "constant":
            main.emit(f"memref.store %x, {result}[%c{rng.randrange(2)}] : {type_}")
        loaded.append(main.define(f"memref.load {buffer}[%c{rng.choice([0, 1, 3])}] : {seen_as}"))
        if must_free and type_ == "EIGHT" and main.chance(0.3):
            main.emit(f"func.call @drop({result}) : (EIGHT) -> ()")
        elif must_free:
            main.emit(f"memref.dealloc {result} : {type_}")
    state = main.define("memref.get_global @state : EIGHT")
    loaded.append(main.define(f"memref.load {state}[%c1] : EIGHT"))
    types = ", ".join(["i32"] * len(loaded))
    main.emit(f"return {', '.join(loaded)} : {types}")
    functions.append(_function(f"@main({PARAMETERS}) -> ({types})", "\n".join(main.lines)))
    return spelled_out("\n".join(functions), EIGHT="memref<8xi32>"), frees

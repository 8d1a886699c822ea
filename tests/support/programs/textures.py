"""Upstream ops on textures, which the mem passes must keep working under other types."""

from ..writing import Value, names, typed
from .types import PLAIN, STORE, TEXTURE

DENSE = "memref<2x2x1x4xi32>"
SCOPE = '"global.texture"'
PIXELS = [[[[n, n + 1, n + 2, n + 3]] for n in row] for row in ([0, 4], [8, 12])]
CONSTANT = f'memref.global "private" constant @frozen : {STORE} = dense<3> {{alignment = 16}}'
GLOBAL = f'memref.global "private" @image : {TEXTURE} = dense<{PIXELS}>'


def load_element(scope, buffer, sizes):
    at = ", ".join(scope.constant(scope.rng.randrange(size)) for size in sizes)
    scope.observe(scope.define(f"memref.load {buffer.name}[{at}] : {buffer.type}"))


def index_texture(scope):
    texture = scope.buffer(TEXTURE)
    match scope.rng.randrange(6):
        case 0:
            load_element(scope, texture, [2, 2, 1, 4])
        case 1:
            size = scope.define(f"memref.dim {texture.name}, {scope.index()} : {TEXTURE}")
            scope.observe(scope.cast("index_cast", size, "index", "i32"))
        case 2:
            kind = f"memref<2x4xi32, strided<[4, 1], offset: 8>, {SCOPE}>"
            box = "[1, 0, 0, 0] [1, 2, 1, 4] [1, 1, 1, 1]"
            view = scope.define(f"memref.subview {texture.name}{box} : {TEXTURE} to {kind}")
            load_element(scope, Value(view, kind), [2, 4])
        case 3:
            kind = f"memref<4x1x2x2xi32, strided<[1, 4, 4, 8]>, {SCOPE}>"
            order = "(a, b, c, d) -> (d, c, b, a)"
            view = scope.define(f"memref.transpose {texture.name} {order} : {TEXTURE} to {kind}")
            load_element(scope, Value(view, kind), [4, 1, 2, 2])
        case 4:
            kind = f"memref<4x4xi32, {SCOPE}>"
            op = f"memref.collapse_shape {texture.name} [[0, 1], [2, 3]] : {TEXTURE} into {kind}"
            load_element(scope, Value(scope.define(op), kind), [4, 4])
        case _:
            dense = Value(scope.define(f"memref.alloc() : {DENSE}"), DENSE)
            copies = [
                f"memref.copy {names([texture, dense])} : {TEXTURE} to {DENSE}",
                f"linalg.add ins({typed([texture] * 2)}) outs({typed([dense])})",
            ]
            scope.emit(scope.rng.choice(copies))
            load_element(scope, dense, [2, 2, 1, 4])


def global_texture(scope):
    scope.receive([Value(scope.define(f"memref.get_global @image : {TEXTURE}"), TEXTURE)])


def view_of_constant(scope):
    """It is written only on a path that never runs."""
    constant = scope.define(f"memref.get_global @frozen : {STORE}")
    view = Value(scope.define(f"mem.view {constant} : {STORE} to {TEXTURE}"), TEXTURE)
    never = scope.define(f"arith.cmpi ugt, %n, {scope.constant(3)} : index")
    scope.emit(f"affine.for {scope.name()} = 0 to 2 {{", f"scf.if {never} {{")
    scope.nested().store(view)
    scope.emit("}", "}")
    scope.read(view)


def copy_bytes(scope):
    texture, words = scope.buffer(TEXTURE), scope.allocate(PLAIN)
    at = f"{texture.name}[{scope.constant(32 * scope.rng.randrange(4))}]"
    if scope.parallel or scope.chance(0.5):
        scope.emit(f"mem.read_bytes {at}, {words.name} : {TEXTURE} to {PLAIN}")
        return scope.read(words)
    return scope.emit(f"mem.write_bytes {words.name}, {at} : {PLAIN} to {TEXTURE}")

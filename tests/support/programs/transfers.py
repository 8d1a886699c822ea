"""Statements whose buffers stay in use after them: asynchronous copies and registrations."""

from ..writing import Value, names, typed
from .types import PLAIN, UNRANKED

TOKEN = "!gpu.async.token"
START_COPY = f"""\
func.func private @start_copy(%to: {PLAIN}, %from: {PLAIN}, %after: {TOKEN}) -> {TOKEN} {{
  %token = gpu.memcpy async [%after] %to, %from : {PLAIN}, {PLAIN}
  return %token : {TOKEN}
}}"""


EXTERNAL = f"func.func private @external({PLAIN}) -> {PLAIN}"


def call_external(scope):
    """The simulator stands in for it, and returns a new buffer."""
    op = f"func.call @external({scope.buffer(PLAIN).name}) : ({PLAIN}) -> {PLAIN}"
    scope.receive([Value(scope.define(op), PLAIN)])


def start_copy(scope, target, token):
    """From a buffer that has no other use."""
    buffers = names([target, scope.allocate(PLAIN)])
    if scope.chance(0.25):
        kind = f"({PLAIN}, {PLAIN}, {TOKEN}) -> {TOKEN}"
        return scope.define(f"func.call @start_copy({buffers}, {token}) : {kind}")
    return scope.define(f"gpu.memcpy async [{token}] {buffers} : {PLAIN}, {PLAIN}")


def continued(scope, target, token):
    """A token that ends no sooner, after more copies in a loop or a branch."""
    result, carried, inner = scope.name(), scope.name(), scope.nested()
    match scope.rng.randrange(5):
        case 0:
            bounds = f"{scope.constant(0)} to {scope.index()} step {scope.constant(1)}"
            header = f"scf.for {scope.name()} = {bounds} iter_args({carried} = {token})"
            scope.emit(f"{result} = {header} -> ({TOKEN}) {{")
            inner.emit(f"scf.yield {start_copy(inner, target, carried)} : {TOKEN}")
            scope.emit("}")
        case 1:
            scope.emit(f"{result} = scf.if {scope.condition()} -> ({TOKEN}) {{")
            inner.emit(f"scf.yield {start_copy(inner, target, token)} : {TOKEN}")
            scope.emit("} else {", f"  scf.yield {token} : {TOKEN}", "}")
        case 2:
            return scope.define(f"gpu.wait async [{token}]")
        case _:
            return token
    return result


def copy_asynchronously(scope, size):
    target = scope.allocate(PLAIN)
    token = continued(scope, target, start_copy(scope, target, scope.define("gpu.wait async")))
    scope.write_statements(size // 2)
    token = continued(scope, target, token)
    if scope.chance(0.7):
        scope.emit(f"gpu.wait [{token}]")
        scope.read(scope.add(target))
    elif scope.chance(0.6):
        scope.emit(f"scf.if {scope.condition()} {{", f"  gpu.wait [{token}]")
        scope.nested().read(target)
        scope.emit("}")


def copy_by_dma(scope, size):
    source, target = scope.allocate(PLAIN), scope.allocate(PLAIN)
    zero, count = scope.constant(0), scope.constant(4)
    tag = f"{scope.define('memref.alloc() : memref<1xi32>')}[{zero}]"
    ends = f"{source.name}[{zero}], {target.name}[{zero}]"
    scope.emit(f"memref.dma_start {ends}, {count}, {tag} : {PLAIN}, {PLAIN}, memref<1xi32>")
    scope.write_statements(size // 2)
    scope.emit(f"memref.dma_wait {tag}, {count} : memref<1xi32>")
    scope.read(scope.add(target))


def register(scope, size):
    buffer = scope.allocate(PLAIN, "memref.alloc")
    unranked = typed(
        [Value(scope.define(f"memref.cast {typed([buffer])} to {UNRANKED}"), UNRANKED)]
    )
    scope.emit(f"gpu.host_register {unranked}")
    scope.read(buffer)
    scope.write_statements(size // 2)
    if scope.chance(0.6):
        scope.emit(f"gpu.host_unregister {unranked}")

"""Statements that make, use and free buffers."""

from itertools import pairwise

from ..writing import Value, assigned, names, typed, types
from .scope import Feature
from .types import ALLOCATABLE, DYNAMIC, MEM_VIEWS, PLAIN, TEXTURES, UNRANKED, WEIGHT, WIDE

GLOBALS = {"@plain": PLAIN, "@wide": WIDE}


def allocatable_type(scope):
    return scope.rng.choice([PLAIN, *(k for k in scope.program.palette if k in ALLOCATABLE)])


def allocate(scope):
    scope.add(scope.allocate(allocatable_type(scope)))


def allocate_on_stack(scope):
    # A stack buffer must not outlive its function, or the iteration of a loop.
    if scope.function.signature.results or scope.in_loop:
        return allocate(scope)
    scope.add(scope.allocate(allocatable_type(scope), "memref.alloca"))


def get_global(scope):
    name, kind = scope.rng.choice(list(GLOBALS.items()))
    scope.add(Value(scope.define(f"memref.get_global {name} : {kind}"), kind))


def read(scope):
    scope.read(scope.any_buffer())


def write(scope):
    scope.store(scope.any_buffer())
    scope.read_some(scope.buffers, 2 / (1 + len(scope.buffers)))


def copy(scope):
    source, target = scope.buffer(PLAIN), scope.allocate(PLAIN)
    scope.emit(f"memref.copy {names([source, target])} : {PLAIN} to {PLAIN}")
    scope.add(target)


def clone(scope):
    source = scope.buffer(allocatable_type(scope))
    op = f"bufferization.clone {typed([source])} to {source.type}"
    scope.add(Value(scope.define(op), source.type))


def view(scope):
    source = scope.any_buffer()
    views = [view for view in scope.views if view[0] == source.type]
    views = [view for view in views if view[1] != UNRANKED or scope.has(Feature.UNRANKED)]
    if views:
        scope.add(scope.view(source, scope.rng.choice(views)))


def make_handle(scope):
    view = scope.rng.choice(MEM_VIEWS)
    scope.add(scope.view(scope.buffer(view[0]), view))


def copy_texture(scope):
    """Into a new texture, by way of a dense buffer or not."""
    kind = scope.rng.choice(TEXTURES)
    chain = [scope.buffer(kind), scope.allocate(kind)]
    if kind == WEIGHT:
        chain.insert(1, Value(scope.define("mem.alloc() : memref<8xi16>"), "memref<8xi16>"))
    for source, target in pairwise(chain):
        scope.emit(f"mem.copy {names([source, target])} : {source.type} to {target.type}")
    scope.add(chain[-1])


def select(scope):
    [kind] = scope.rng.choices(scope.program.palette)
    choices = [scope.buffer(kind), scope.buffer(kind)]
    op = f"arith.select {scope.condition()}, {names(choices)} : {kind}"
    scope.receive([Value(scope.define(op), kind)])


def call(scope):
    """Call a later function, or any function while the tape lasts."""
    functions = scope.program.functions
    later = functions[functions.index(scope.function.signature) + 1 :]
    callees = functions[1:] if scope.has(Feature.RECURSION) else later
    if not callees:
        return
    callee = scope.rng.choice(callees)
    if callee in later:
        return scope.receive(call_of(scope, callee))
    results = scope.values(callee.results)
    scope.emit(f"{assigned(results)}scf.if {scope.flip()} -> ({types(results)}) {{")
    recursing, stopping = scope.nested(), scope.nested()
    recursing.emit(f"scf.yield {typed(call_of(recursing, callee))}")
    scope.emit("} else {")
    stopping.emit(f"scf.yield {typed(stopping.finish(0, callee.results))}")
    scope.emit("}")
    scope.receive(results)


def call_of(scope, callee):
    arguments = [
        Value("%tape", "memref<64xi1>"),
        Value(scope.index(), "index"),
        Value(scope.condition(), "i1"),
        *map(scope.buffer, callee.arguments),
    ]
    results = scope.values(callee.results)
    kind = f"({types(arguments)}) -> ({types(results)})"
    op = f"func.call {callee.name}"
    if scope.has(Feature.INDIRECT_CALLS) and scope.chance(0.6):
        op = f"func.call_indirect {function_value(scope, callee, kind)}"
    scope.emit(f"{assigned(results)}{op}({names(arguments)}) : {kind}")
    return results


def function_value(scope, callee, kind):
    """The callee, or a choice between it and a later function of its type."""
    value, functions = (
        scope.define(f"func.constant {callee.name} : {kind}"),
        scope.program.functions,
    )
    for other in functions[functions.index(callee) + 1 :]:
        if other[1:] == callee[1:]:
            choices = f"{value}, {scope.define(f'func.constant {other.name} : {kind}')}"
            value = scope.define(f"arith.select {scope.condition()}, {choices} : {kind}")
    return value


def lend(scope, buffer, size):
    """Statements that may use the buffer, and leave no alias of it in sight."""
    inner = scope.child([buffer], **({} if scope.has(Feature.RISKS) else {"own_tables": []}))
    inner.write_statements(size)
    inner.read_some([buffer], 0.7)


def reallocate(scope, size):
    def resized(scope, old):
        new = scope.reallocate(old)
        scope.read(new)
        return scope.fill(new)

    buffer = scope.allocate(scope.rng.choice([PLAIN, DYNAMIC]), "memref.alloc")
    lend(scope, buffer, size)
    buffer = resized(scope, buffer)
    if scope.has(Feature.LOOPS) and scope.chance(0.4):
        buffer = replace_in_loop(scope, buffer, resized)
    scope.add(buffer)


def replace_in_loop(scope, first, successor):
    """Carry one buffer through a loop, whose body calls `successor` for the next one."""
    carried, last = scope.values([first.type] * 2)
    bounds = f"{scope.constant(0)} to {scope.index()} step {scope.constant(1)}"
    arguments = f"iter_args({carried.name} = {first.name}) -> ({first.type})"
    scope.emit(f"{last.name} = scf.for {scope.name()} = {bounds} {arguments} {{")
    body = scope.nested(in_loop=True)
    body.emit(f"scf.yield {typed([successor(body, carried)])}")
    scope.emit("}")
    return last


def freed_by_author(scope, size):
    """A buffer that the program frees on every path."""
    dialect, kind = scope.allocator(), allocatable_type(scope)

    def free(scope, buffer):
        if buffer.type == PLAIN and scope.has(Feature.VIEWS) and scope.chance(0.3):
            op = f"memref.cast {typed([buffer])} to {DYNAMIC}"
            buffer = Value(scope.define(op), DYNAMIC)
        scope.emit_free(dialect, buffer)

    def replaced(scope, old):
        new = scope.allocate(kind, f"{dialect}.alloc")
        scope.read(old)
        free(scope, old)
        return new

    buffer = scope.allocate(kind, f"{dialect}.alloc")
    lend(scope, buffer, size)
    if scope.has(Feature.LOOPS) and scope.chance(0.25):
        buffer = replace_in_loop(scope, buffer, replaced)
    if scope.chance(0.6):
        return free(scope, buffer)
    scope.emit(f"scf.if {scope.condition()} {{")
    free(scope.nested(), buffer)
    scope.emit("} else {")
    scope.nested().read(buffer)
    free(scope.nested(), buffer)
    scope.emit("}")


def sometimes_freed_by_author(scope, size):
    """A buffer that the program frees on some paths, and leaks on the others."""
    dialect, kind = scope.allocator(), allocatable_type(scope)
    buffer = scope.allocate(kind, f"{dialect}.alloc")
    lend(scope, buffer, size)
    if scope.chance(0.3):
        other = scope.allocate(kind, f"{dialect}.alloc")
        op = f"arith.select {scope.condition()}, {names([buffer, other])} : {kind}"
        return scope.emit_free(dialect, Value(scope.define(op), kind))
    scope.emit(f"scf.if {scope.condition()} {{")
    scope.nested().emit_free(dialect, buffer)
    scope.emit("} else {")
    scope.nested().read_some([buffer], 0.5)
    scope.emit("}")

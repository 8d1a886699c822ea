"""Statements that go between tensors and memrefs, and change the memrefs by every route."""

from dataclasses import dataclass, field, replace

from ..writing import names, typed, types
from . import operations

SHAPES = (4,), (8,), (2, 4)


@dataclass(eq=False)
class Storage:
    is_read_only: bool = False
    is_readable: bool = True
    """False once a tensor may overwrite it."""
    owner: object = None
    """The scope that may free it."""
    is_freed: bool = False


@dataclass(frozen=True)
class Buffer:
    name: str
    shape: tuple
    storages: tuple = field(default_factory=lambda: (Storage(),))
    """Those that it may lie in."""

    @property
    def type(self):
        return type_of(self.shape)


def type_of(shape):
    return f"memref<{suffix(shape)}xi32>"


def suffix(shape):
    return "x".join(map(str, shape))


def helpers():
    """By name, the globals and functions that these statements may use."""
    found = {}
    for shape in SHAPES:
        s, m = suffix(shape), type_of(shape)
        t, get = m.replace("memref", "tensor"), f"%g = memref.get_global @state{s} : {m}"
        fill = f"linalg.fill ins(%x : i32) outs(%m : {m})"
        functions = {
            "get": f"() -> {m} {{\n{get}\nreturn %g : {m}",
            "same": f"(%m: {m}) -> {m} {{\nreturn %m : {m}",
            "make": f"(%x: i32) -> {m} {{\n%m = memref.alloc() : {m}\n{fill}\nreturn %m : {m}",
            "set": f"(%m: {m}, %x: i32) {{\n{fill}\nreturn",
            "reset": f"(%x: i32) {{\n{get.replace('%g', '%m')}\n{fill}\nreturn",
            "view": f"(%m: {m}) -> {t} {{\n%t = bufferization.to_tensor %m : {m} to {t}\n"
            f"return %t : {t}",
            "expose": f"(%t: {t}) -> {m} {{\n"
            f"%m = bufferization.to_buffer %t : {t} to {m}\nreturn %m : {m}",
        }
        found[f"state{s}"] = f'memref.global "private" @state{s} : {m} = dense<5>'
        found[f"fixed{s}"] = f'memref.global "private" constant @fixed{s} : {m} = dense<6>'
        for name, text in functions.items():
            found[f"{name}{s}"] = f"func.func private @{name}{s}{text}\n}}"
    return found


def _give(scope, shape, text, *storages):
    scope.buffers.append(Buffer(scope.define(text), shape, storages or (Storage(),)))
    return scope.buffers[-1]


def pick(scope, shape=None, reads=True, writes=False):
    def fits(storage):
        is_allowed = (storage.is_readable or not reads) and not (storage.is_read_only and writes)
        return is_allowed and not storage.is_freed

    found = [b for b in scope.buffers if shape in (None, b.shape) and all(map(fits, b.storages))]
    return scope.recent(found) if found else allocate(scope, shape)


def allocate(scope, shape=None):
    shape, kind = shape or scope.rng.choice(SHAPES), scope.rng.choice(["alloc", "alloca", "make"])
    type_, storage = type_of(shape), Storage(owner=scope if kind == "alloc" else None)
    if kind == "make":
        text = f"func.call @make{suffix(shape)}({scope.number()}) : (i32) -> {type_}"
        return _give(scope, shape, text, storage)
    buffer = _give(scope, shape, f"memref.{kind}() : {type_}", storage)
    scope.rng.choice([_fill, _materialize])(scope, buffer)
    return buffer


def get_global(scope):
    shape = scope.rng.choice(SHAPES)
    s, type_ = suffix(shape), type_of(shape)
    if scope.chance(0.2):
        return _give(scope, shape, f"memref.get_global @fixed{s} : {type_}", Storage(True))
    forms = f"memref.get_global @state{s} : {type_}", f"func.call @get{s}() : () -> {type_}"
    return _give(scope, shape, scope.rng.choice(forms))


def alias(scope):
    source = pick(scope)
    shape, type_, other = source.shape, source.type, pick(scope, source.shape)
    storages = source.storages
    match scope.rng.randrange(6):
        case 0:
            text = f"arith.select {scope.condition()}, {source.name}, {other.name} : {type_}"
            storages += other.storages
        case 1:
            text = f"func.call @same{suffix(shape)}({source.name}) : ({type_}) -> {type_}"
        case 2:
            table = scope.define(f"memref.alloca() : memref<{type_}>")
            scope.emit(f"memref.store {source.name}, {table}[] : memref<{type_}>")
            text = f"memref.load {table}[] : memref<{type_}>"
        case 3:
            arms = (f"{{\nscf.yield {typed([each])}\n}}" for each in (source, other))
            text = f"scf.if {scope.condition()} -> {type_} {' else '.join(arms)}"
            storages += other.storages
        case 4 if shape == (2, 4):
            shape = (8,)
            text = f"memref.collapse_shape {source.name} [[0, 1]] : {type_} into {type_of(shape)}"
        case _:
            shape, layout = (4,), "offset: [0], sizes: [4], strides: [1]"
            text = f"memref.reinterpret_cast {source.name} to {layout} : {type_} to memref<4xi32>"
    _give(scope, shape, text, *storages)


def to_tensor(scope):
    source = pick(scope)
    tensor_type = source.type.replace("memref", "tensor")
    text = f"bufferization.to_tensor {source.name} {'restrict ' * scope.chance(0.3)}"
    text += f": {source.type} to {tensor_type}"
    if scope.chance(0.2):
        text = f"func.call @view{suffix(source.shape)}({source.name})"
        text += f" : ({source.type}) -> {tensor_type}"
    scope.give(source.shape, text)


def lend(scope):
    """A writable tensor, at times after a plain one. The memref is then only written or freed."""
    source = allocate(scope)
    ending = f": {source.type} to {source.type.replace('memref', 'tensor')}"
    for flags in scope.rng.sample(["restrict writable", ""], 2):
        if flags or scope.chance(0.3):
            scope.give(source.shape, f"bufferization.to_tensor {source.name} {flags} {ending}")
    source.storages[0].is_readable = False


def to_buffer(scope):
    source = scope.pick(scope.rng.choice(SHAPES))
    type_, is_read_only = type_of(source.shape), scope.chance(0.5)
    flag = "read_only " * is_read_only
    text = f"bufferization.to_buffer {source.name} {flag}: {source.type} to {type_}"
    if not is_read_only and scope.chance(0.3):
        text = (
            f"func.call @expose{suffix(source.shape)}({source.name}) : ({source.type}) -> {type_}"
        )
    return _give(scope, source.shape, text, Storage(is_read_only))


def _fill(scope, target):
    scope.emit(f"linalg.fill ins({scope.number()} : i32) outs({typed([target])})")


def _materialize(scope, target):
    source = scope.pick(target.shape)
    if scope.chance(0.5):
        source = operations.elementwise(scope, operations.empty(scope, target.shape))
    flags = f"{'restrict ' * scope.chance(0.5)}writable"
    op = f"bufferization.materialize_in_destination {source.name} in {flags} {target.name}"
    scope.emit(f"{op} : ({source.type}, {target.type}) -> ()")


def _store(scope, target):
    at = operations.place(scope, target)
    scope.emit(f"memref.store {scope.number()}, {target.name}[{at}] : {target.type}")


def _set(scope, target):
    callee, type_ = f"@set{suffix(target.shape)}", f"({target.type}, i32) -> ()"
    if scope.chance(0.4):
        callee = f"_indirect {scope.define(f'func.constant {callee} : {type_}')}"
    call = f"func.call{' ' * callee.startswith('@')}{callee}"
    scope.emit(f"{call}({target.name}, {scope.number()}) : {type_}")


def _reset(scope, target):
    scope.emit(f"func.call @reset{suffix(target.shape)}({scope.number()}) : (i32) -> ()")


def write(scope):
    target = pick(scope, reads=False, writes=True)
    scope.rng.choice([_fill, _materialize, _materialize, _store, _set, _reset])(scope, target)


def load(scope):
    source = pick(scope)
    text = f"memref.load {source.name}[{operations.place(scope, source)}] : {source.type}"
    scope.numbers.append(scope.define(text))


def free(scope):
    for buffer in scope.buffers:
        if (storage := buffer.storages[0]).owner is scope and not storage.is_freed:
            scope.emit(f"memref.dealloc {typed([buffer])}")
            storage.is_freed = True
            return


def stack_frame(scope):
    shapes = scope.rng.choices(SHAPES, k=scope.rng.randint(1, 2))
    results = scope.fresh(shapes)
    scope.emit(f"{names(results)} = memref.alloca_scope -> ({types(results)}) {{")
    inner = scope.nested()
    allocate(inner, shapes[0])
    to_tensor(inner)
    inner.write(scope.rng.randrange(3))
    scope.emit(f"memref.alloca_scope.return {typed([inner.pick(each) for each in shapes])}\n}}")
    scope.tensors += results


def carry_buffer(scope):
    """Each iteration exposes a tensor as a memref, and reads the one from the iteration before."""
    initial, counter, total = pick(scope), scope.name(), scope.name()
    carried, result = (replace(initial, name=scope.name()) for _ in range(2))
    blank, number = operations.empty(scope, initial.shape), scope.name()
    scope.emit(
        f"{result.name}, {number} = scf.for {counter} = %c0 to %c3 step %c1 iter_args("
        f"{carried.name} = {initial.name}, {total} = %x) -> ({initial.type}, i32) {{"
    )
    body = scope.nested()
    body.numbers = [body.cast("index_cast", counter, "index", "i32")]
    tensor, flag = operations.fill(body, blank), "read_only " * scope.chance(0.5)
    exposed = body.define(
        f"bufferization.to_buffer {tensor.name} {flag}: {tensor.type} to {initial.type}"
    )
    old = body.define(
        f"memref.load {carried.name}[{operations.place(body, carried)}] : {carried.type}"
    )
    scope.emit(f"scf.yield {exposed}, {old} : {initial.type}, i32\n}}")
    scope.numbers.append(number)

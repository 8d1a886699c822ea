"""Statements that reach a buffer by a way that is no view: tables, addresses, tensors, metadata."""

from ..writing import Value, names, typed
from .scope import Feature
from .types import DYNAMIC, PLAIN, STRIDED, TABLE, WINDOW

SHORT_LIVED = Feature.STACK | Feature.REALLOC | Feature.FREES | Feature.PARTIAL_FREES
GLOBAL_TABLE = f'memref.global "private" @table : {TABLE} = uninitialized'


def global_table(scope):
    return Value(scope.define(f"memref.get_global @table : {TABLE}"), TABLE)


def fill_global_table(scope):
    table, buffer = global_table(scope), scope.add(scope.allocate(PLAIN))
    for slot in range(2):
        scope.emit(f"memref.store {buffer.name}, {scope.slot(table, slot)}")


def make_table(scope):
    on_stack = scope.chance(0.6) and not scope.parallel
    table = scope.allocate(TABLE, "memref.alloca" if on_stack else "memref.alloc")
    scope.own_tables.append(table)
    # One that is in sight as a buffer may be passed anywhere, which one on the stack must not.
    return scope.add(table) if not on_stack and scope.chance(0.3) else table


def any_table(scope):
    if scope.has(Feature.GLOBAL_TABLE) and scope.chance(0.3):
        return global_table(scope)
    tables = scope.own_tables + [each for each in scope.buffers if each.type == TABLE]
    return scope.recent(tables) if tables else make_table(scope)


def store_buffer(scope):
    table = any_table(scope)
    all_last = not scope.program.features & SHORT_LIVED
    if all_last or scope.has(Feature.RISKS) or table in scope.own_tables:
        buffer = scope.buffer(PLAIN)
    else:
        buffer = scope.add(scope.allocate(PLAIN))
    scope.emit(f"memref.store {buffer.name}, {scope.slot(table)}")


def copy_table(scope):
    source, target = any_table(scope), make_table(scope)
    scope.emit(f"memref.copy {names([source, target])} : {TABLE} to {TABLE}")


def load_buffer(scope):
    scope.receive([scope.entry(any_table(scope))])


def compare_addresses(scope, size):
    """Whether two buffers start alike, the first of which may have no other use by then."""

    def address():
        buffer = typed([scope.buffer(PLAIN)])
        return scope.define(f"memref.extract_aligned_pointer_as_index {buffer} -> index")

    first, cell = address(), None
    if scope.chance(0.4):
        cell = f"{scope.define('memref.alloca() : memref<index>')}[] : memref<index>"
        scope.emit(f"memref.store {first}, {cell}")
    scope.write_statements(size)
    first = scope.define(f"memref.load {cell}") if cell else first
    same = scope.define(f"arith.cmpi eq, {first}, {address()} : index")
    scope.observe(scope.cast("extui", same, "i1", "i32"))


def rebuild_from_metadata(scope):
    source = scope.buffer(scope.rng.choice([PLAIN, DYNAMIC, WINDOW, STRIDED]))
    parts = base, offset, size, stride = scope.values(["memref<i32>", "index", "index", "index"])
    op = f"memref.extract_strided_metadata {typed([source])}"
    scope.emit(f"{names(parts)} = {op} -> {base.type}, index, index, index")
    layout = f"offset: [{offset.name}], sizes: [{size.name}], strides: [{stride.name}]"
    op = f"memref.reinterpret_cast {base.name} to {layout} : {base.type} to {STRIDED}"
    scope.receive([Value(scope.define(op), STRIDED)])


def read_through_tensor(scope, size):
    kind, buffer = "tensor<4xi32>", scope.buffer(PLAIN)
    tensor = scope.define(f"bufferization.to_tensor {typed([buffer])} to {kind}")
    scope.write_statements(size)
    if scope.chance(0.5):
        return scope.observe(scope.define(f"tensor.extract {tensor}[{scope.index()}] : {kind}"))
    op = f"bufferization.to_buffer {tensor} read_only : {kind} to {PLAIN}"
    scope.read(Value(scope.define(op), PLAIN))

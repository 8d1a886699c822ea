"""Statements that make, view, read and write buffers."""

from dataclasses import replace

from .indices import (
    add,
    any_index,
    condition,
    load,
    number,
    own_index,
    scale,
    scrambled,
    subscripts,
)
from .scope import BYTES, DIVERGENT_COUNTER, SPACE, UNIFORM_COUNTER, Buffer, Feature

MOST_LIVE = 3
COMMUTING = "addi", "addi", "muli", "andi", "ori", "xori", "maxs", "maxu", "mins", "minu"


def convert(scope, value, element):
    if element == "f32":
        return scope.cast("sitofp", scope.arith("andi", value, 4095, "i32"), "i32", "f32")
    op = {"i32": None, "i64": "extsi"}.get(element, "trunci")
    return scope.cast(op, value, "i32", element) if op else value


def store(scope, buffer, index, value):
    value = convert(scope, value, buffer.element)
    scope.emit(f"memref.store {value}, {subscripts(scope, buffer, index)} : {buffer.type}")


def new_value(scope):
    """A store of what is already there would hide a wrong order."""
    return scope.arith("addi", scope.sum, scope.rng.randint(1, 9), "i32")


def begin_life(scope):
    """Initialise a new shared buffer, perhaps in the bytes of one that is no longer used."""
    kernel = scope.kernel
    shared = sorted({root for each in scope.buffers if each.space for root in each.roots})
    if scope.depth == 0 and (len(shared) >= MOST_LIVE or (shared and scope.chance(0.4))):
        dead = scope.rng.choice(shared)
        scope.buffers = [buffer for buffer in scope.buffers if dead not in buffer.roots]
        kernel.dynamic_ends.pop(dead, None)
    name = scope.name("%s")
    buffer = Buffer(name, *scope.rng.choice(kernel.palette), frozenset([name]))
    if scope.has(Feature.DYNAMIC_SHARED) and scope.chance(0.7):
        buffer = replace(buffer, alignment=scope.rng.choice([8, 16]))
        end = max(kernel.dynamic_ends.values(), default=0)
        start = end + -end % buffer.alignment + scope.rng.choice([0, 0, 48])
        kernel.dynamic_ends[name] = start + buffer.length * BYTES[buffer.element]
        kernel.dynamic_bytes = max(kernel.dynamic_bytes, kernel.dynamic_ends[name])
        raw = f"memref<?xi8, {SPACE}>"
        base = scope.define(f"gpu.dynamic_shared_memory : {raw}")
        scope.emit(
            f"{name} = memref.view {base}[{scope.constant(start)}][] : {raw} to {buffer.type}"
        )
    elif scope.has(Feature.FUNC_KERNEL) or (scope.has(Feature.ALLOCATORS) and scope.chance(0.7)):
        buffer = allocate(scope, buffer)
    else:
        kernel.attributions.append(buffer)
    parts, interleaved = buffer.length // scope.threads, scope.chance(0.3)
    first = scale(scope, scope.thread, parts if interleaved else 1)
    for part in range(parts):
        offset = number(scope, part if interleaved else part * scope.threads)
        store(scope, buffer, add(scope, first, offset) if part else first, new_value(scope))
    scope.buffers.append(buffer)


def allocate(scope, buffer):
    """Shared memory that is no attribution."""
    buffer = replace(buffer, alignment=scope.rng.choice([0, 0, 16, 64]))
    stated = f"{{alignment = {buffer.alignment}}}" if buffer.alignment else ""
    if scope.chance(0.1):
        scope.define(f"memref.alloc() : memref<0xi64, {SPACE}>")
    if scope.has(Feature.SIZED_BUFFERS) and scope.chance(0.4):
        # A size that only the run decides, with a bound or without.
        sized, raw = scope.name(), replace(buffer, length="?")
        size = scope.arith(
            "addi", scope.arith("minui", "%n", 9) if scope.chance(0.5) else "%n", buffer.length
        )
        scope.emit(f"{sized} = memref.alloc({size}) {stated} : {raw.type}")
        scope.emit(
            f"{buffer} = memref.subview {sized}[0] [{buffer.length}] [1]"
            f" : {raw.type} to {buffer.type}"
        )
    elif scope.chance(0.3):
        symbol = f"@{buffer.name[1:]}"
        declared = f'memref.global "private" {symbol} : {buffer.type} = uninitialized {stated}'
        scope.kernel.globals.append(declared)
        scope.emit(f"{buffer} = memref.get_global {symbol} : {buffer.type}")
    else:
        op = scope.rng.choice(["memref.alloc", "memref.alloca", "memref.alloc", "mem.alloc"])
        scope.emit(f"{buffer} = {op}() {stated} : {buffer.type}")
    return buffer


def pick(scope, suits=lambda buffer: True):
    """Recent buffers are likelier."""
    buffers = [buffer for buffer in scope.buffers if suits(buffer)]
    return scope.rng.choice(buffers + buffers[-2:]) if buffers else None


def is_plain(buffer):
    return not buffer.layout and not buffer.columns


def read(scope):
    buffer = pick(scope)
    index = (own_index if scope.chance(0.4) else any_index)(scope, buffer.length)
    scope.observe(load(scope, buffer, index))


def write(scope):
    buffer = pick(scope)
    store(scope, buffer, own_index(scope, buffer.length), new_value(scope))


def update(scope):
    buffer = pick(scope)
    index = own_index(scope, buffer.length)
    scope.observe(load(scope, buffer, index))
    store(scope, buffer, index, scope.sum)


def write_one_value(scope):
    buffer = pick(scope)
    value = scope.constant(scope.rng.randint(10, 99), "i32")
    store(scope, buffer, any_index(scope, buffer.length), value)


def mark(scope):
    """Read an element and then set it, where threads may well meet."""
    buffer = pick(scope)
    if scope.has(Feature.WRAPPING) and scope.chance(0.7):
        index = scrambled(
            scope, add(scope, scope.thread, any_index(scope, 9, True, 0)), buffer.length
        )
    else:
        index = any_index(scope, buffer.length)
    scope.observe(load(scope, buffer, index))
    store(scope, buffer, index, scope.constant(scope.rng.randint(10, 99), "i32"))


def read_other_blocks(scope):
    length = 2 * scope.threads * scope.kernel.blocks
    index = scope.arith("addi", "%id", any_index(scope, length))
    at = scope.arith("remui", scope.arith("muli", index, scope.rng.randint(1, 3)), length)
    scope.observe(scope.define(f"memref.load %data[{at}] : {scope.global_type(2)}"))


def reduce(scope):
    if scope.chance(0.5):
        kind = scope.rng.choice(["add", "xor", "maxsi", "minui"])
        scope.observe(scope.define(f"gpu.all_reduce {kind} {scope.sum} {{}} : (i32) -> i32"))
        return
    axes = ", ".join(sorted(scope.rng.sample("xyz", scope.rng.randint(1, 3))))
    guard = f"if {condition(scope, False, 0)}" if scope.chance(0.3) else ""
    a, b, both = scope.name(), scope.name(), scope.name()
    scope.observe(
        scope.define(
            f"tir.thread_allreduce({scope.sum} : i32) over [{axes}]"
            f" identity({scope.constant(0, 'i32')}) {guard} {{ ^body({a}: i32, {b}: i32):"
            f" {both} = arith.addi {a}, {b} : i32 tir.yield {both} : i32 }}"
        )
    )


def queued_copy(scope):
    """Something else may be read while the copy is in flight."""
    target = pick(scope, lambda b: is_plain(b) and b.space and b.uniform and b.element == "i32")
    if target is None:
        return
    source, at = scope.global_type(1), own_index(scope, target.length)
    scope.emit(f"tir.async_copy %in[%id] to {target}[{at}] : {source} to {target.type}")
    scope.emit("tir.async_commit")
    if other := pick(scope, lambda each: not each.roots & target.roots):
        scope.observe(load(scope, other, scope.thread))
    scope.emit("tir.async_wait 0")


def measure(scope):
    """An index from a buffer's size, which a cast has hidden."""
    if buffer := pick(scope, is_plain):
        hidden = replace(buffer, length="?")
        name = scope.define(f"memref.cast {buffer} : {buffer.type} to {hidden.type}")
        size = scope.define(f"memref.dim {name}, {scope.constant(0)} : {hidden.type}")
        last = scope.arith("subi", scope.arith("subi", size, 1), scope.thread)
        scope.observe(load(scope, replace(hidden, name=name), last))


def write_by_one_thread(scope):
    buffer = pick(scope)
    test = scope.arith("cmpi eq,", scope.thread, any_index(scope, scope.threads, True, 0))
    inner = scope.nested(uniform=False)
    store(inner, buffer, any_index(inner, buffer.length), new_value(inner))
    scope.emit(f"scf.if {test} {{", *inner.lines, "}")


def count(scope):
    slot = DIVERGENT_COUNTER if scope.divergent or scope.chance(0.3) else UNIFORM_COUNTER
    following = scope.arith("addi", scope.load_private(slot), 1, "i32")
    scope.store_private(slot, scope.arith("remui", following, 4, "i32"))


def atomic(scope):
    """One whose outcome does not depend on the order of the threads within it."""
    if (buffer := pick(scope, lambda buffer: buffer.element == "i32")) is None:
        return
    form = scope.weighted({"unused": 4, "peek": 2, "own": 2, "assign": 1, "generic": 1})
    index = (own_index if form == "own" else any_index)(scope, buffer.length)
    at = subscripts(scope, buffer, index)
    kind, value = scope.rng.choice(COMMUTING), scope.sum
    if form == "generic":
        old, new = scope.name(), scope.name()
        scope.define(
            f"memref.generic_atomic_rmw {at} : {buffer.type} {{ ^body({old}: i32):"
            f" {new} = arith.{scope.rng.choice(['addi', 'muli'])} {old}, {value} : i32"
            f" memref.atomic_yield {new} : i32 }}"
        )
        return
    if form == "peek":
        kind, value = scope.rng.choice(["addi", "ori", "maxu"]), scope.constant(0, "i32")
    elif form == "assign":
        kind, value = "assign", scope.constant(scope.rng.randint(10, 99), "i32")
    result = scope.define(f"memref.atomic_rmw {kind} {value}, {at} : (i32, {buffer.type}) -> i32")
    if form in ("peek", "own"):
        scope.observe(result)


def overlapping_rows(scope):
    """A row for each thread, at a stride that may be too short to keep them apart."""
    buffer = pick(scope, lambda each: is_plain(each) and each.whole and each.length > scope.threads)
    if buffer is None:
        return
    most = (buffer.length - 2) // max(scope.threads - 1, 1)
    is_static = scope.chance(0.3)
    stride = scope.rng.randint(1, most) if is_static else any_index(scope, most + 1, True, 0)
    layout = f"strided<[{stride if is_static else '?'}, 1]>"
    rows = replace(buffer, length=2 * scope.threads, columns=2, layout=layout)
    shape = f"offset: [0], sizes: [{scope.threads}, 2], strides: [{stride}, 1]"
    name = scope.define(
        f"memref.reinterpret_cast {buffer} to {shape} : {buffer.type} to {rows.type}"
    )
    rows, first = replace(rows, name=name), scale(scope, scope.thread, 2)
    scope.observe(load(scope, rows, first))
    value = scope.constant(scope.rng.randint(10, 99), "i32")
    store(scope, rows, add(scope, first, number(scope, scope.rng.randint(0, 1))), value)


def through_table(scope):
    """Store a buffer in the thread's own memory and load it again, perhaps as a generic pointer."""
    buffer = pick(scope)
    if buffer.space and scope.chance(0.5):
        generic = replace(buffer, space="")
        cast = f"memref.memory_space_cast {buffer} : {buffer.type} to {generic.type}"
        buffer = replace(generic, name=scope.define(cast))
    kind = f"memref<{buffer.type}>"
    table = scope.define(f"memref.alloca() : {kind}")
    scope.emit(f"memref.store {buffer}, {table}[] : {kind}")
    scope.buffers.append(replace(buffer, name=scope.define(f"memref.load {table}[] : {kind}")))


def aligned_read(scope):
    buffer = pick(scope, lambda b: is_plain(b) and b.alignment > 4 and b.element == "i32")
    if buffer:
        promise = f"memref.assume_alignment {buffer}, {buffer.alignment} : {buffer.type}"
        source = scope.define(f"memref.cast {buffer} : {buffer.type} to {buffer.type}")
        source = scope.define(promise.replace(buffer.name, source, 1))
        scope.observe(load(scope, replace(buffer, name=source), any_index(scope, buffer.length)))


def shift(scope):
    """One copy by which each thread overwrites what another reads. It may be of no elements."""
    if (buffer := pick(scope, lambda each: is_plain(each) and each.uniform)) and scope.threads > 1:
        width = scope.rng.choice([0, 1, 1, 1, buffer.length // scope.threads])
        after = add(scope, scope.thread, number(scope, 1))
        places = scope.thread, replace(after, name=scope.arith("remui", after, scope.threads))
        source, target = (window(scope, buffer, scale(scope, at, width), width) for at in places)
        scope.emit(f"memref.copy {source}, {target} : {source.type} to {target.type}")


def vector(scope):
    buffer = pick(scope, lambda buffer: is_plain(buffer) and buffer.element == "i32")
    if buffer is None:
        return
    kind = "vector<2xi32>"
    if buffer.length >= 2 * scope.threads and scope.chance(0.5):
        index = scale(scope, own_index(scope, buffer.length // 2), 2)
        value = scope.define(f"vector.broadcast {new_value(scope)} : i32 to {kind}")
        scope.emit(f"vector.store {value}, {buffer}[{index}] : {buffer.type}, {kind}")
    else:
        index = any_index(scope, buffer.length - 1)
        value = scope.define(f"vector.load {buffer}[{index}] : {buffer.type}, {kind}")
        scope.observe(scope.define(f"vector.reduction <add>, {value} : {kind} into i32"))


def window(scope, buffer, offset, length, stride=1):
    part = replace(buffer, length=length, layout=f"strided<[{stride}], offset: ?>", whole=False)
    text = f"memref.subview {buffer}[{offset}] [{length}] [{stride}] : {buffer.type} to {part.type}"
    return replace(part, name=scope.define(text))


def copy(scope):
    """Each thread copies its own part, or all of them the same."""
    target = pick(scope, is_plain)
    source = target and pick(
        scope, lambda b: is_plain(b) and b.element == target.element and not b.roots & target.roots
    )
    if source is None:
        return
    width = target.length // scope.threads
    if not (source.uniform and source.length == target.length and scope.chance(0.4)):
        source = window(scope, source, any_index(scope, source.length - width + 1), width)
        offset = scale(scope, own_index(scope, scope.threads), width)
        target = window(scope, target, offset, width)
    scope.emit(f"memref.copy {source}, {target} : {source.type} to {target.type}")


def view(scope):
    buffer = pick(scope, is_plain)
    if buffer is None:
        return
    if scope.chance(0.6):
        stride = scope.rng.randint(1, buffer.length // scope.threads)
        offset = any_index(scope, buffer.length - stride * (scope.threads - 1), True, 1)
        scope.buffers.append(window(scope, buffer, offset, scope.threads, stride))
        return
    columns = scope.rng.choice([scope.kernel.block[0], scope.threads])
    matrix, rows = replace(buffer, columns=columns, whole=False), buffer.length // columns
    if scope.chance(0.5):
        how = (
            f"expand_shape {buffer} [[0, 1]] output_shape [{rows}, {columns}] : {buffer.type} into"
        )
    else:
        matrix = replace(matrix, layout=f"strided<[1, {rows}]>")
        shape = f"offset: [0], sizes: [{rows}, {columns}], strides: [1, {rows}]"
        how = f"reinterpret_cast {buffer} to {shape} : {buffer.type} to"
    matrix = replace(matrix, name=scope.define(f"memref.{how} {matrix.type}"))
    if not matrix.layout and scope.chance(0.4):
        turned = replace(matrix, columns=rows, layout=f"strided<[1, {columns}]>")
        how = f"transpose {matrix} (i, j) -> (j, i) : {matrix.type} to {turned.type}"
        matrix = replace(turned, name=scope.define(f"memref.{how}"))
    scope.buffers.append(matrix)


def twins(scope):
    """Two buffers that can stand for each other, as either of them; or none."""
    first = pick(scope, lambda buffer: buffer.whole)
    second = first and pick(scope, lambda b: b.whole and b.type == first.type and b != first)
    if second is None:
        return []
    either = {"roots": first.roots | second.roots, "uniform": first.uniform and second.uniform}
    either["alignment"] = min(first.alignment, second.alignment)
    return [replace(buffer, **either) for buffer in (first, second)]


def select(scope):
    if pair := twins(scope):
        first, second = pair
        test = condition(scope, scope.chance(0.6))
        name = scope.define(f"arith.select {test}, {first}, {second} : {first.type}")
        scope.buffers.append(replace(first, name=name, uniform=first.uniform and test.uniform))

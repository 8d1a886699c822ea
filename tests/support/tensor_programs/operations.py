"""Statements without control flow."""

import re

from .scope import SHAPES, type_of


def empty(scope, shape=None):
    shape = shape or scope.rng.choice(SHAPES)
    return scope.give(shape, f"tensor.empty() : {type_of(shape)}", is_defined=False)


def fill(scope, out=None):
    out = out or scope.pick(may_be_empty=True)
    text = f"linalg.fill ins({scope.number()} : i32) outs({out.name} : {out.type}) -> {out.type}"
    return scope.give(out.shape, text)


def _reading(scope, shape):
    """A map of the loops: straight, reversed or transposed."""
    loops = ["d0", "d1"][: len(shape)]
    forms = [loops, loops, loops, [f"{shape[0] - 1} - d0", *loops[1:]]]
    forms += [loops[::-1]] * (shape == (4, 4))
    return f"affine_map<({', '.join(loops)}) -> ({', '.join(scope.rng.choice(forms))})>"


def elementwise(scope, out=None):
    out = out or scope.pick(may_be_empty=True)
    ins = [scope.pick(out.shape) for _ in range(2)]
    loops = ", ".join(["d0", "d1"][: len(out.shape)])
    maps = [*(_reading(scope, out.shape) for _ in ins), f"affine_map<({loops}) -> ({loops})>"]
    body, last = ["%s = arith.muli %a, %three : i32", "%t = arith.addi %s, %b : i32"], "%t"
    if out.is_defined and scope.chance(0.4):
        body, last = [*body, "%u = arith.xori %t, %o : i32"], "%u"
    if scope.chance(0.15):
        other = scope.pick()
        at = ", ".join(scope.index() for _ in other.shape)
        body += [f"%e = tensor.extract {other.name}[{at}] : {other.type}"]
        body, last = [*body, f"%w = arith.addi {last}, %e : i32"], "%w"
    iterators = ", ".join(['"parallel"'] * len(out.shape))
    # The op may stand in the body of another, so its names must be its own.
    text = f"^bb0(%a: i32, %b: i32, %o: i32):\n{chr(10).join(body)}\nlinalg.yield {last} : i32"
    text = re.sub(r"%([abostuew])\b", rf"{scope.name()}\1", text)
    return scope.give(
        out.shape,
        f"linalg.generic {{indexing_maps = [{', '.join(maps)}], iterator_types = [{iterators}]}} "
        f"ins({ins[0].name}, {ins[1].name} : {out.type}, {out.type}) outs({out.name} : {out.type}) "
        f"{{\n{text}\n}} -> {out.type}",
    )


def matmul(scope):
    out = scope.pick(scope.rng.choice([(4, 4), (2, 4)]))
    if scope.chance(0.5):
        out = fill(scope, scope.pick(out.shape, may_be_empty=True))
    left, right = scope.pick(out.shape), scope.pick((4, 4))
    if scope.chance(0.4):
        into = scope.pick((4, 4), may_be_empty=True)
        text = f"linalg.transpose ins({right.name} : {right.type}) outs({into.name} : {into.type})"
        right = scope.give((4, 4), f"{text} permutation = [1, 0]")
    ins = f"ins({left.name}, {right.name} : {left.type}, {right.type})"
    scope.give(out.shape, f"linalg.matmul {ins} outs({out.name} : {out.type}) -> {out.type}")


def place(scope, tensor):
    return ", ".join(scope.index() for _ in tensor.shape)


def insert(scope, into=None):
    into = into or scope.pick()
    text = f"tensor.insert {scope.number()} into {into.name}[{place(scope, into)}] : {into.type}"
    return scope.give(into.shape, text)


def extract(scope):
    source = scope.pick()
    text = f"tensor.extract {source.name}[{place(scope, source)}] : {source.type}"
    scope.numbers.append(scope.define(text))


def box(scope, shape):
    """The shape of a random slice, and its text."""
    rng = scope.rng
    if len(shape) == 2 and scope.chance(0.5):
        row = rng.choice([scope.index(), rng.randrange(shape[0])])
        column = shape == (4, 4) and scope.chance(0.4)
        return (4,), f"[0, {row}] [4, 1] [1, 1]" if column else f"[{row}, 0] [1, 4] [1, 1]"
    size = rng.choice([n for n in ([2, 4] if shape[1:] else [2, 4, 8]) if n <= shape[0]])
    stride = 2 if 2 * size <= shape[0] and scope.chance(0.2) else 1
    room = shape[0] - (size - 1) * stride - 1
    offset = rng.choice([rng.randint(0, room), 0, room, scope.index() if room else 0])
    if shape[1:]:
        return (size, 4), f"[{offset}, 0] [{size}, 4] [{stride}, 1]"
    return (size,), f"[{offset}] [{size}] [{stride}]"


def extract_slice(scope, source=None, where=None):
    source = source or scope.pick(may_be_empty=True)
    shape, text = where or box(scope, source.shape)
    line = f"tensor.extract_slice {source.name}{text} : {source.type} to {type_of(shape)}"
    return scope.give(shape, line, source.is_defined)


def insert_slice(scope, into=None, where=None, part=None):
    into = into or scope.pick()
    shape, text = where or box(scope, into.shape)
    part = part or scope.pick(shape)
    line = f"tensor.insert_slice {part.name} into {into.name}{text} : {part.type} into {into.type}"
    return scope.give(into.shape, line)


def update(scope, tensor):
    if scope.chance(0.3) and scope.depth < 3:
        return update_slice(scope, tensor)
    return scope.rng.choice([fill, elementwise, elementwise, insert])(scope, tensor)


def update_slice(scope, whole=None):
    whole = whole or scope.pick()
    where = box(scope, whole.shape)
    part = update(scope.nested(), extract_slice(scope, whole, where))
    scope.tensors.append(part)
    scope.write(scope.chance(0.3))
    return insert_slice(scope, whole, where, part)


def reshape(scope):
    flat, square = scope.rng.choice([((8,), (2, 4)), ((16,), (4, 4))])
    source, shape = (square, flat) if scope.chance(0.5) else (flat, square)
    reshaped(scope, scope.pick(source), shape)


def reshaped(scope, source, shape):
    text = f"tensor.collapse_shape {source.name} [[0, 1]]"
    if shape[1:]:
        text = f"tensor.expand_shape {source.name} [[0, 1]] output_shape {list(shape)}"
    return scope.give(shape, f"{text} : {source.type} into {type_of(shape)}")


def through_dynamic(scope):
    source = scope.pick()
    dynamic = type_of(("?", *source.shape[1:]))
    name = scope.define(f"tensor.cast {source.name} : {source.type} to {dynamic}")
    if scope.chance(0.5):
        name = scope.define(f"tensor.insert %x into {name}[{place(scope, source)}] : {dynamic}")
    scope.give(source.shape, f"tensor.cast {name} : {dynamic} to {source.type}")


def pad(scope):
    source = scope.pick(scope.rng.choice([(2,), (4,), (2, 4)]))
    shape, low = (2 * source.shape[0], *source.shape[1:]), scope.rng.randint(0, source.shape[0])
    rest, value = ", 0" * len(source.shape[1:]), scope.number()
    arguments = ", ".join(f"{scope.name()}: index" for _ in shape)
    scope.give(
        shape,
        f"tensor.pad {source.name} low[{low}{rest}] high[{source.shape[0] - low}{rest}] {{\n"
        f"^bb0({arguments}):\ntensor.yield {value} : i32\n}} : {source.type} to {type_of(shape)}",
    )


def concat(scope):
    half = scope.rng.choice([(2,), (4,), (8,), (2, 4)])
    left, right, shape = scope.pick(half), scope.pick(half), (2 * half[0], *half[1:])
    text = f"tensor.concat dim(0) {left.name}, {right.name} : ({left.type}, {right.type})"
    scope.give(shape, f"{text} -> {type_of(shape)}")


def transfer(scope):
    source, into = (scope.pick(scope.rng.choice([(4,), (8,)])) for _ in range(2))
    read = f"vector.transfer_read {source.name}[{scope.index()}], %x : {source.type}, vector<2xi32>"
    text = f"vector.transfer_write {scope.define(read)}, {into.name}[{scope.index()}]"
    scope.give(into.shape, f"{text} : vector<2xi32>, {into.type}")


def select(scope):
    left = scope.pick()
    right = scope.pick(left.shape)
    text = f"arith.select {scope.condition()}, {left.name}, {right.name} : {left.type}"
    scope.give(left.shape, text)

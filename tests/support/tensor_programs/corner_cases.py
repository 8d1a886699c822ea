"""Statements with nested bodies, empty or repeated elements, dynamic sizes and other spaces."""

from ..writing import joined, typed
from . import operations
from .scope import type_of

LOOP = "affine_map<(d0) -> (d0)>"


def _gathered(scope, indices):
    """A number from some tensor, at one of the indices, which are below 4."""
    source = scope.pick(scope.rng.choice([(4,), (4,), (8,), (4, 4)]))
    at = joined(scope.rng.choice(indices) for _ in source.shape)
    return scope.define(f"tensor.extract {source.name}[{at}] : {source.type}")


def indexed(scope, indices=()):
    """A body that reads at its own index or at that of a body around it, and may make tensors."""
    is_generic, body = scope.chance(0.8), scope.nested().without_memory()
    (result,), own = scope.fresh([(4,)]), scope.name()
    if is_generic:
        out = operations.empty(scope, (4,)) if scope.chance(0.6) else scope.pick((4,))
        traits = f'{{indexing_maps = [{LOOP}], iterator_types = ["parallel"]}}'
        scope.emit(f"{result.name} = linalg.generic {traits} outs({typed([out])}) {{")
        scope.emit(f"^bb0({scope.name()}: i32):", f"{own} = linalg.index 0 : index")
    else:
        scope.emit(f"{result.name} = tensor.generate {{", f"^bb0({own}: index):")
    if len(indices) < 2 and scope.chance(0.4):
        indexed(body, (*indices, own))
    if scope.chance(0.3):
        body.write(1)
    if scope.chance(0.15):
        assertion(body)
    terms = [_gathered(body, (*indices, own)) for _ in range(2)]
    value = body.define(f"arith.subi {joined(terms)} : i32")
    ending = "linalg.yield {} : i32\n}} -> {}" if is_generic else "tensor.yield {} : i32\n}} : {}"
    scope.emit(ending.format(value, result.type))
    scope.tensors.append(result)


def reflect_pad(scope):
    """Its body would read out of bounds at the indices of the source."""
    source, index = scope.pick((4,)), scope.name()
    body = f"^bb0({index}: index):\n{index}_ = arith.subi %c3, {index} : index\n"
    body += f"{index}_v = tensor.extract {source.name}[{index}_] : {source.type}\n"
    body += f"tensor.yield {index}_v : i32"
    scope.give(
        (8,),
        f"tensor.pad {source.name} low[4] high[0] {{\n{body}\n}} : {source.type} to tensor<8xi32>",
    )


def odd_strides(scope):
    source = scope.pick((8,))
    stride = scope.rng.choice(["0", "%c0", scope.index(), scope.index(), "-1", "2"])
    offset = 5 if stride == "-1" else 1
    part = operations.extract_slice(scope, source, ((4,), f"[{offset}] [4] [{stride}]"))
    if scope.chance(0.5):
        operations.update(scope, part)


def zero_size(scope):
    whole = scope.pick(scope.rng.choice([(4,), (2, 4), (4, 4)]))
    axis = scope.rng.randrange(len(whole.shape))
    shape = tuple(size * (at != axis) for at, size in enumerate(whole.shape))
    zeros, ones = [0] * len(shape), [1] * len(shape)
    inner = scope.nested()
    if scope.chance(0.5):
        nothing = operations.fill(inner, operations.empty(inner, shape))
    else:
        nothing = operations.extract_slice(inner, whole, (shape, f"{zeros} {list(shape)} {ones}"))
    match scope.rng.randrange(3):
        case 0:
            parts = scope.rng.sample([whole, nothing, nothing], 3)
            names, kinds = typed(parts).split(" : ")
            text = f"tensor.concat dim({axis}) {names} : ({kinds}) -> {whole.type}"
        case 1:
            margin = [size - left for size, left in zip(whole.shape, shape, strict=True)]
            low, high = scope.rng.sample([margin, zeros], 2)
            body = (
                f"^bb0({joined(f'{scope.name()}: index' for _ in shape)}):\ntensor.yield %x : i32"
            )
            text = f"tensor.pad {nothing.name} low{low} high{high} {{\n{body}\n}}"
            text += f" : {nothing.type} to {whole.type}"
        case _:
            where = f"{zeros} {list(shape)} {ones}"
            text = f"tensor.insert_slice {nothing.name} into {whole.name}{where}"
            text += f" : {nothing.type} into {whole.type}"
    scope.give(whole.shape, text)


def dynamic_size(scope):
    """Up to 3 elements, which are computed and then inserted, padded or concatenated."""
    source, some, size = (
        scope.pick((4,)),
        "tensor<?xi32>",
        scope.define("arith.remui %n, %c4 : index"),
    )
    part = scope.define(
        f"tensor.extract_slice {source.name}[0] [{size}] [1] : {source.type} to {some}"
    )
    out = scope.define(f"tensor.empty({size}) : {some}") if scope.chance(0.6) else part
    made = scope.define(
        f"linalg.add ins({part}, {part} : {some}, {some}) outs({out} : {some}) -> {some}"
    )
    if scope.chance(0.5):
        size = scope.define(f"tensor.dim {made}, %c0 : {some}")
    rest = scope.define(f"arith.subi %c4, {size} : index")
    match scope.rng.randrange(3):
        case 0:
            into = scope.pick((4,))
            text = f"tensor.insert_slice {made} into {into.name}[{scope.index()}] [{size}] [1]"
            text += f" : {some} into {into.type}"
        case 1:
            low, high = scope.rng.sample([rest, "0"], 2)
            body = f"^bb0({scope.name()}: index):\ntensor.yield %x : i32"
            text = f"tensor.pad {made} low[{low}] high[{high}] {{\n{body}\n}}"
            text += f" : {some} to {source.type}"
        case _:
            filler = scope.define(f"tensor.splat {scope.number()}[{rest}] : {some}")
            text = f"tensor.concat dim(0) {made}, {filler} : ({some}, {some}) -> {source.type}"
    scope.give((4,), text)


def assemble(scope):
    """Parts that are computed in empty tensors, perhaps reshaped, and inserted in turn."""
    parts = []
    for _ in range(scope.rng.randint(1, 3)):
        shape = scope.rng.choice([(8,), (2, 4)])
        part = operations.elementwise(scope, operations.empty(scope.nested(), shape))
        parts.append(operations.update(scope, part) if scope.chance(0.3) else part)
        scope.write(scope.chance(0.2))
    whole = scope.pick(scope.rng.choice([(16,), (4, 4)]))
    if scope.chance(0.4):
        whole = operations.fill(scope, operations.empty(scope.nested(), whole.shape))
    for part in parts:
        if len(part.shape) != len(whole.shape):
            part = operations.reshaped(scope, part, (8,) if part.shape[1:] else (2, 4))
        half, stride = part.shape[0], scope.rng.choice([1, 1, 2])
        offset = scope.rng.choice([0, half if stride == 1 else 1, scope.index()])
        where = f"[{offset}] [8] [{stride}]"
        if part.shape[1:]:
            where = f"[{offset}, 0] [2, 4] [{stride}, 1]"
        whole = operations.insert_slice(scope, whole, (part.shape, where), part)


def arithmetic(scope):
    left = scope.pick()
    scope.give(left.shape, f"arith.subi {left.name}, {scope.pick(left.shape).name} : {left.type}")


def constructed(scope):
    if scope.chance(0.5):
        return scope.give((2,), f"tensor.from_elements {scope.number()}, %x : tensor<2xi32>")
    shape = scope.pick().shape
    return scope.give(shape, f"tensor.splat {scope.number()} : {type_of(shape)}")


def explicit_copy(scope):
    source = scope.pick()
    scope.give(source.shape, f"bufferization.alloc_tensor() copy({source.name}) : {source.type}")


def materialize(scope):
    source = scope.pick()
    into = scope.give(
        source.shape,
        f"bufferization.alloc_tensor() copy({scope.pick(source.shape).name}) : {source.type}",
    )
    if scope.chance(0.5):
        source = operations.elementwise(scope, operations.empty(scope, source.shape))
    op = f"bufferization.materialize_in_destination {source.name} in {into.name}"
    scope.give(source.shape, f"{op} : ({source.type}, {source.type}) -> {source.type}")


def dealloc_tensor(scope):
    """Tensors that were made from it stay in use."""
    if defined := [each for each in scope.tensors if each.is_defined]:
        scope.tensors.remove(tensor := scope.recent(defined))
        scope.emit(f"bufferization.dealloc_tensor {typed([tensor])}")


def texture(scope):
    """An image of 2 by 2 texels, and a view of it that is no image."""
    source, image = scope.pick((4, 4)), "tensor<2x2x4xi32>"
    groups = "[[0, 1], [2]]"
    text = f"tensor.expand_shape {source.name} {groups} output_shape [2, 2, 4]"
    cube = scope.define(f"{text} : {source.type} into {image}")
    space = '{memory_space = "global.texture"}'
    name = scope.define(f"bufferization.alloc_tensor() copy({cube}) {space} : {image}")
    if scope.chance(0.4):
        scope.give((4, 4), f"tensor.collapse_shape {name} {groups} : {image} into {source.type}")
    for _ in range(scope.rng.randint(1, 2)):
        where = f"[{scope.index()}, 0, 0] [1, 2, 4] [1, 1, 1]"
        scope.give((2, 4), f"tensor.extract_slice {name}{where} : {image} to tensor<2x4xi32>")


def assertion(scope):
    holds = scope.define(f"arith.cmpi ule, {scope.index()}, %c1 : index")
    scope.emit(f'cf.assert {holds}, "an index is at most 1"')

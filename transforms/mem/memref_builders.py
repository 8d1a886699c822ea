"""The memref ops that stand for a mem op's allocation, view or copy."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    VectorType,
    i8,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue
from xdsl.utils.hints import isa

from ...analysis.buffer_info import stated_alignment
from ...dialects.builders import INDEX, Ops, Size, constant_int, segments
from ...dialects.linalg.building import fill
from ...dialects.sizes import MALLOC_ALIGNMENT, element_bytes
from ...dialects.target import Target
from ...dialects.textures import CHANNELS, Image
from .retyping import (
    memref_of,
)

UPSTREAM_ALLOCATIONS = ("memref.alloc", "memref.alloca", "gpu.alloc")


def unscoped_type(type_: Attribute) -> MemRefType[Attribute]:
    assert isa(type_, MemRefType)
    return MemRefType(type_.element_type, type_.shape, type_.layout)


def rebuild(ops: Ops, op: Operation, operands: Sequence[SSAValue], type_: Attribute) -> SSAValue:
    new = ops.add(op.name, operands, [type_], **op.properties)
    new.attributes.update(op.attributes)
    return new.results[0]


def cast_to_layout(ops: Ops, view: SSAValue, type_: MemRefType[Attribute]) -> SSAValue:
    """Under a type that knows more. MLIR folds a cast away, even where a vector load needs it."""
    if view.type == type_:
        return view
    rank, base = type_.get_num_dims(), MemRefType(type_.element_type, [])
    metadata = ops.add("memref.extract_strided_metadata", [view], [base, *[INDEX] * (1 + 2 * rank)])
    start, offset, *found = metadata.results
    stated = (*type_.get_shape(), *(type_.get_strides() or ()))
    entries = [
        value if number is None or number == DYNAMIC_INDEX else number
        for number, value in zip(stated, found, strict=True)
    ]
    sizes, strides = entries[:rank], entries[rank:]
    return ops.strided("memref.reinterpret_cast", [start], type_, [offset], sizes, strides)


def rank_one_type(
    like: MemRefType[Attribute], element: Attribute, size: Size
) -> MemRefType[Attribute]:
    shape = [size if isinstance(size, int) else DYNAMIC_INDEX]
    return MemRefType(element, shape, memory_space=like.memory_space)


def build_allocation(
    ops: Ops, like: Operation, type_: Attribute, sizes: Sequence[SSAValue], width: int = 1
) -> SSAValue:
    name = like.name if like.name in UPSTREAM_ALLOCATIONS else "memref.alloc"
    properties = {key: each for key, each in like.properties.items() if key != "allocator"}
    if name == "gpu.alloc":
        properties |= segments(0, len(sizes), 0)
    else:
        properties |= segments(len(sizes), 0)
        # A mem.alloc has its target's alignment without saying so, and planning counts on that.
        implied = Target.of(like).base_alignment if like.name == "mem.alloc" else 1
        alignment = max(stated_alignment(like), implied, width & -width)
        if alignment > (1 if name == "memref.alloca" else MALLOC_ALIGNMENT):
            properties["alignment"] = IntegerAttr(alignment, i64)
    op = ops.add(name, sizes, [type_], **properties)
    op.attributes.update(like.attributes)
    return op.results[0]


def build_shaped(ops: Ops, buffer: SSAValue, shape: Sequence[int], image: Image | None) -> SSAValue:
    """The elements from the start of `buffer` on, in rows that are dense or those of `image`."""
    old = memref_of(buffer)
    dense = MemRefType(old.element_type, shape, memory_space=old.memory_space)
    strides = image.strides(tuple(shape)) if image else [s or 1 for s in dense.get_strides() or ()]
    layout = StridedLayoutAttr(strides, 0) if image else NoneAttr()
    type_ = MemRefType(old.element_type, shape, layout, old.memory_space)
    return ops.strided("memref.reinterpret_cast", [buffer], type_, [0], shape, strides)


def build_view(
    ops: Ops,
    storage: SSAValue,
    offset: Size,
    like: MemRefType[Attribute],
    image: Image | None,
    sizes: Sequence[SSAValue] = (),
) -> SSAValue:
    shape = [image.channels] if image else like.get_shape()
    dense = MemRefType(like.element_type, shape, memory_space=like.memory_space)
    view = ops.value("memref.view", [storage, ops.as_value(offset), *sizes], dense)
    return build_shaped(ops, view, like.get_shape(), image) if image else view


def bytes_under(ops: Ops, store: SSAValue, image: Image | None) -> tuple[SSAValue, Size]:
    """A buffer of bytes, and where in it `store` starts."""
    type_, base = memref_of(store), store
    if type_.element_type == i8 and type_.get_num_dims() == 1:
        return store, 0
    # These keep the base pointer, and a store has no offset from that.
    while isinstance(base, OpResult) and base.op.name in ("memref.cast", "memref.reinterpret_cast"):
        base = base.op.operands[0]
    if isinstance(base, OpResult) and base.op.name == "memref.view":
        storage, start = base.op.operands[:2]
        return storage, start if (known := constant_int(start)) is None else known
    if image:
        count: Size = image.channels
    else:
        count = reduce(ops.times, ops.sizes(store, type_.get_shape()), 1)
    flat_type = rank_one_type(type_, type_.element_type, count)
    flat = ops.strided("memref.reinterpret_cast", [store], flat_type, [0], [count], [1])
    if type_.element_type == i8:
        return flat, 0
    # No memref op changes an element type other than i8. LLVM's pointers have none, so this
    # cast goes when the module is lowered to them.
    width = element_bytes(type_.element_type) or 1
    as_bytes = rank_one_type(type_, i8, count * width if isinstance(count, int) else count)
    return ops.value("builtin.unrealized_conversion_cast", [flat], as_bytes), 0


def transfer_by_elements(ops: Ops, op: Operation) -> Sequence[SSAValue]:
    """MLIR lowers a GPU transfer to one run of bytes, whatever the strides of its target."""
    *tokens, target, source = op.operands
    if tokens:
        ops.add("gpu.wait", tokens)
    if op.name == "gpu.memcpy":
        ops.add("memref.copy", [source, target])
    else:
        ops.append(fill(source, target))
    return [ops.value("gpu.wait", (), token) for token in op.result_types]


def build_copy(ops: Ops, source: SSAValue, target: SSAValue) -> None:
    one, other = memref_of(source), memref_of(target)
    if one.shape == other.shape:
        ops.add("memref.copy", [source, target])
    elif one.layout == NoneAttr():
        ops.add("memref.copy", [build_shaped(ops, source, other.get_shape(), None), target])
    elif other.layout == NoneAttr():
        ops.add("memref.copy", [source, build_shaped(ops, target, one.get_shape(), None)])
    else:
        block, body = Block(arg_types=[INDEX]), Ops()
        places = [_texel(body, each, block.args[0]) for each in (source, target)]
        texel = body.value("vector.load", places[0], VectorType(one.element_type, [CHANNELS]))
        body.add("vector.store", [texel, *places[1]])
        body.add("scf.yield")
        block.add_ops(body)
        bounds = [ops.constant(n) for n in (0, one.element_count() // CHANNELS, 1)]
        ops.add("scf.for", bounds, [], [Region(block)])


def _texel(ops: Ops, texture: SSAValue, number: Size) -> list[SSAValue]:
    """The texture, and the indices of its texel that has this number."""
    indices: list[Size] = [0]
    for size in reversed(memref_of(texture).get_shape()[1:-1]):
        indices.append(ops.remainder(number, size))
        number = ops.quotient(number, size)
    return [texture, *map(ops.as_value, (number, *reversed(indices)))]

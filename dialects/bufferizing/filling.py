"""Ops that make a new tensor."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product

from xdsl.dialects.builtin import IntegerType, i1
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.utils.hints import isa

from ...interfaces import OpError
from ...interfaces.branching import operand_segment
from ...interfaces.bufferization import (
    BufferBuilder,
    BufferizableOpInterface,
    Contents,
    Slice,
    TensorUse,
    is_tensor,
)
from ..builders import Ops, Size, constant_int
from ..common import element_type, filled, integers, number, shape_of
from ..linalg.building import fill, generic
from .common import dynamic_among, load, model_of, sizes_of, subview, tabulated


class _New(BufferizableOpInterface):
    def uses(self, op: Operation) -> Sequence[TensorUse]:
        return ()


def _allocate(op: Operation, builder: BufferBuilder, ops: Ops, sizes: Sequence[Size]) -> SSAValue:
    """The buffer of the one result. `ops` are those that the sizes need."""
    type_ = builder.type_of(op.results[0])
    dynamic = dynamic_among(ops, sizes, type_)
    builder.add(*ops)
    return builder.allocate(type_, dynamic)


def _copy_into(
    builder: BufferBuilder,
    source: SSAValue,
    target: SSAValue,
    offsets: Sequence[Size],
    sizes: Sequence[Size],
) -> None:
    # Such a slice is empty, and MLIR would reject an offset that is at the end of its dimension.
    ends = zip(offsets, shape_of(target.type) or (), strict=True)
    if 0 in sizes or any(offset == end for offset, end in ends):
        return
    view = subview(ops := Ops(), target, Slice(offsets, sizes, [1] * len(sizes)), source.type)
    builder.add(*ops)
    builder.copy(source, view)


def _inlined(op: Operation, ops: Ops, indices: Sequence[SSAValue]) -> SSAValue:
    """Move the region of `op` to `ops`. Gives its value at `indices`."""
    block = op.regions[0].block
    for argument, index in zip(block.args, indices, strict=True):
        argument.replace_all_uses_with(index)
    *steps, end = block.ops
    ops += map(block.detach_op, steps)
    return end.operands[0]


def _generated(op: Operation, buffer: SSAValue) -> Operation:
    """An op that gives each element the value of the region of `op` at its indices."""
    first, *rest = op.regions[0].block.ops
    if not rest and first.operands[0].owner is not first.parent:
        return fill(first.operands[0], buffer)
    return tabulated(buffer, partial(_inlined, op))


@model_of("tensor.empty")
class Empty(_New):
    def contents(self, op: Operation, result: SSAValue) -> Contents:
        return Contents.UNDEFINED

    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        return [builder.allocate(builder.type_of(op.results[0]), op.operands)]


@model_of("arith.constant")
class Constant(_New):
    def contents(self, op: Operation, result: SSAValue) -> Contents:
        return Contents.READ_ONLY

    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        return [builder.constant(op.properties["value"], builder.type_of(op.results[0]))]


@model_of("tensor.splat")
class Splat(_New):
    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        buffer = builder.allocate(builder.type_of(op.results[0]), op.operands[1:])
        builder.add(fill(op.operands[0], buffer))
        return [buffer]


@model_of("tensor.generate")
class Generate(_New):
    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        buffer = builder.allocate(builder.type_of(op.results[0]), op.operands)
        builder.add(_generated(op, buffer))
        return [buffer]


@model_of("tensor.from_elements")
class FromElements(_New):
    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        buffer, ops = builder.allocate(builder.type_of(op.results[0])), Ops()
        shape = shape_of(buffer.type) or ()
        numbers = [ops.constant(each) for each in range(max(shape, default=0))]
        for value, indices in zip(op.operands, product(*(numbers[:n] for n in shape)), strict=True):
            ops.add("memref.store", [value, buffer, *indices])
        builder.add(*ops)
        return [buffer]


@model_of("tensor.pad")
class Pad(_New):
    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        source, ops = op.operands[0], Ops()
        low, high = (
            filled(integers(op, f"static_{side}"), operand_segment(op, at))
            for at, side in enumerate(("low", "high"), 1)
        )
        if any((n if isinstance(n, int) else constant_int(n) or 0) < 0 for n in (*low, *high)):
            raise OpError(op, "this padding is negative", "crop with tensor.extract_slice instead")
        sizes = sizes_of(ops, source)
        padded = [reduce(ops.plus, each) for each in zip(low, sizes, high, strict=True)]
        buffer = _allocate(op, builder, ops, padded)

        def element(body: Ops, at: list[SSAValue]) -> SSAValue:
            inner = [body.as_value(body.minus(*each)) for each in zip(at, low, strict=True)]
            pairs = zip(inner, map(body.as_value, sizes), strict=True)
            tests = [body.compare("ult", index, size) for index, size in pairs]
            is_inside = reduce(partial(body.binary, "andi"), tests, body.constant(1, i1))
            values = load(inside := Ops(), source, inner), _inlined(op, border := Ops(), at)
            return body.branch(is_inside, inside, border, [values])[0]

        if all(each.name in ("arith.constant", "tensor.yield") for each in op.regions[0].ops):
            builder.add(_generated(op, buffer))
            _copy_into(builder, source, buffer, low, sizes)
        else:
            # The region may be undefined at the indices of the source, so it must not run there.
            builder.add(tabulated(buffer, element))
        return [buffer]


@model_of("tensor.concat")
class Concat(_New):
    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        ops, axis = Ops(), number(op, "dim")
        shapes = [sizes_of(ops, part) for part in op.operands]
        starts: list[Size] = [0]
        for shape in shapes:
            starts.append(ops.plus(starts[-1], shape[axis]))
        buffer = _allocate(
            op, builder, ops, [*shapes[0][:axis], starts[-1], *shapes[0][axis + 1 :]]
        )
        for part, shape, start in zip(op.operands, shapes, starts, strict=False):
            offsets = [start if at == axis else 0 for at in range(len(shape))]
            _copy_into(builder, part, buffer, offsets, shape)
        return [buffer]


def _bitcast(ops: Ops, value: SSAValue, type_: Attribute) -> SSAValue:
    """`arith` takes only signless integers. Lowering to LLVM removes the casts around it."""

    def signless(each: Attribute) -> Attribute:
        return IntegerType(each.width) if isa(each, IntegerType) else each

    def cast(name: str, value: SSAValue, to: Attribute) -> SSAValue:
        return value if value.type == to else ops.value(name, [value], to)

    bits = cast("builtin.unrealized_conversion_cast", value, signless(value.type))
    bits = cast("arith.bitcast", bits, signless(type_))
    return cast("builtin.unrealized_conversion_cast", bits, type_)


@model_of("arith.*", "math.*", "tensor.bitcast")
class Elementwise(_New):
    """An op on scalars that is given tensors becomes the body of a `linalg.generic`."""

    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        if (shape := shape_of(op.results[0].type)) is None or not is_tensor(op.results[0].type):
            raise OpError(
                op, "cannot bufferize arithmetic on unranked tensors", "cast them to a rank"
            )
        ins = [operand for operand in op.operands if shape_of(operand.type) is not None]
        sizes = sizes_of(ops := Ops(), ins[0])
        builder.add(*ops)
        types = [builder.type_of(result) for result in op.results]
        outs = [builder.allocate(t, dynamic_among(Ops(), sizes, t)) for t in types]
        block = Block(arg_types=[element_type(each.type) for each in (*ins, *outs)])
        elements: dict[SSAValue, SSAValue] = dict(zip(ins, block.args, strict=False))
        operands, body = [elements.get(operand, operand) for operand in op.operands], Ops()
        if op.name == "tensor.bitcast":
            results = [_bitcast(body, operands[0], element_type(types[0]))]
        else:
            results = body.add(
                op.name, operands, [*map(element_type, types)], **op.properties
            ).results
        body.add("linalg.yield", results)
        block.add_ops(body)
        builder.add(generic(ins, outs, [AffineMap.identity(len(shape))] * len(block.args), block))
        return outs

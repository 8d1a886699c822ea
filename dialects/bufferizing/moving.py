"""Ops that move elements by their indices. MLIR has no form of them on memrefs."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, Region, SSAValue

from ...interfaces.branching import operand_segment
from ...interfaces.bufferization import BufferBuilder, BufferizableOpInterface, TensorUse
from ..builders import INDEX, Ops, Size
from ..common import filled, integers, shape_of
from .common import dynamic_among, load, model_of, sizes_of, tabulated


def _rank(buffer: SSAValue) -> int:
    return len(shape_of(buffer.type) or ())


class _Relayout(BufferizableOpInterface):
    def uses(self, op: Operation) -> Sequence[TensorUse]:
        return [TensorUse(1, reads=False, writes=True, result=0)]

    @staticmethod
    def tiles(op: Operation, dynamic: Sequence[SSAValue]) -> dict[int, Size]:
        """By dimension of the unpacked tensor, in the order of the packed one's last dimensions."""
        sizes = filled(integers(op, "static_inner_tiles"), dynamic)
        return dict(zip(integers(op, "inner_dims_pos"), sizes, strict=True))

    @staticmethod
    def outer(op: Operation, rank: int) -> Sequence[int]:
        stated = integers(op, "outer_dims_perm") if "outer_dims_perm" in op.properties else ()
        return stated or range(rank)


@model_of("linalg.pack")
class Pack(_Relayout):
    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        (source, target), padding = op.operands[:2], operand_segment(op, 2)
        tiles, rank = self.tiles(op, operand_segment(op, 3)), _rank(source)
        before = Ops()
        sizes = sizes_of(before, source) if padding else []

        def element(ops: Ops, packed: list[SSAValue]) -> SSAValue:
            at = dict[int, Size](zip(self.outer(op, rank), packed, strict=False))
            for (dim, tile), inner in zip(tiles.items(), packed[rank:], strict=True):
                at[dim] = ops.plus(ops.times(at[dim], tile), inner)
            indices = [ops.as_value(at[dim]) for dim in range(rank)]
            if not padding or not tiles:
                return load(ops, source, indices)
            inside, *rest = (ops.compare("ult", indices[n], ops.as_value(sizes[n])) for n in tiles)
            for each in rest:
                inside = ops.binary("andi", inside, each)
            value = load(then := Ops(), source, indices)
            return ops.branch(inside, then, [], [(value, padding[0])])[0]

        builder.add(*before, tabulated(target, element))
        return [target]


@model_of("linalg.unpack")
class Unpack(_Relayout):
    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        source, target, *dynamic = op.operands
        tiles = self.tiles(op, dynamic)

        def element(ops: Ops, at: list[SSAValue]) -> SSAValue:
            outer = [ops.quotient(at[n], tiles.get(n, 1)) for n in self.outer(op, len(at))]
            inner = [ops.remainder(at[n], tile) for n, tile in tiles.items()]
            return load(ops, source, [*outer, *inner])

        builder.add(tabulated(target, element))
        return [target]


def _addressed(
    ops: Ops, table: SSAValue, dims: Sequence[int], rank: int, at: Sequence[SSAValue]
) -> list[SSAValue]:
    """Where the element `at` of the gathered tensor lies in the one of that rank."""
    batch = _rank(table) - 1
    rest = list(at[batch:])
    # The gathered dimensions are either all there with one element, or all left out.
    others = iter([v for n, v in enumerate(rest) if n not in dims] if len(rest) == rank else rest)
    found: list[SSAValue] = []
    for dim in range(rank):
        index = load(ops, table, [*at[:batch], dims.index(dim)]) if dim in dims else next(others)
        found.append(ops.as_index(index))
    return found


@model_of("tensor.gather")
class Gather(BufferizableOpInterface):
    def uses(self, op: Operation) -> Sequence[TensorUse]:
        return ()

    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        (source, table), dims = op.operands, integers(op, "gather_dims")
        type_, ops = builder.type_of(op.results[0]), Ops()
        sizes, whole = sizes_of(ops, table)[:-1], list(enumerate(sizes_of(ops, source)))
        keeps_ones = len(shape_of(type_) or ()) == len(sizes) + len(whole)
        sizes += [1 if n in dims else size for n, size in whole if keeps_ones or n not in dims]
        dynamic = dynamic_among(ops, sizes, type_)
        builder.add(*ops)

        def element(body: Ops, at: list[SSAValue]) -> SSAValue:
            return load(body, source, _addressed(body, table, dims, len(whole), at))

        builder.add(tabulated(target := builder.allocate(type_, dynamic), element))
        return [target]


@model_of("tensor.scatter")
class Scatter(BufferizableOpInterface):
    def uses(self, op: Operation) -> Sequence[TensorUse]:
        return [TensorUse(1, writes=True, result=0)]

    def bufferize(self, op: Operation, builder: BufferBuilder) -> Sequence[SSAValue]:
        (source, target, table), before, ops = op.operands, Ops(), Ops()
        bounds = [list(map(before.as_value, (0, size, 1))) for size in sizes_of(before, source)]
        blocks = [Block(arg_types=[INDEX]) for _ in bounds]
        at = [block.args[0] for block in blocks]
        place = _addressed(ops, table, integers(op, "scatter_dims"), _rank(target), at)
        ops.add("memref.store", [load(ops, source, at), target, *place])
        for block, operands in zip(reversed(blocks), reversed(bounds), strict=True):
            ops.add("scf.yield")
            block.add_ops(ops)
            (ops := Ops()).add("scf.for", operands, [], [Region(block)])
        builder.add(*before, *ops)
        return [target]

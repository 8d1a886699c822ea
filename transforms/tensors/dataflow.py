"""What these passes ask about the tensors of a block."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product, takewhile
from math import prod

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from ...analysis.speculation import has_no_effect
from ...analysis.tensor_uses import tensor_uses
from ...dialects.builders import INDEX, Ops, Size
from ...dialects.common import element_type, made_by, shape_of
from ...dialects.linalg import body, is_structured
from ...dialects.sizes import element_bytes
from ...interfaces import (
    BufferizableOpInterface,
    CallOpInterface,
    Contents,
    RegionBranchOpInterface,
    is_buffer,
    is_tensor,
)
from .preconditions import dense_functions

GUESSED_EXTENT = 32
"""Stands for each dynamic size when sizes are compared."""

RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape")


@cache
def tensor_bytes(type_: Attribute) -> int:
    if not is_tensor(type_):
        return 0
    sizes = (GUESSED_EXTENT if n == DYNAMIC_INDEX else n for n in shape_of(type_) or ())
    return prod(sizes) * (element_bytes(element_type(type_)) or 1)


def is_empty(value: SSAValue) -> bool:
    return made_by(value, "tensor.empty") is not None


def is_init(value: SSAValue) -> bool:
    """Whether it is an empty tensor, or the fill of one."""
    if fill := made_by(value, "linalg.fill"):
        return is_empty(fill.operands[1])
    return is_empty(value)


def erase_if_unused_init(value: SSAValue, rewriter: PatternRewriter) -> None:
    if isinstance(value, OpResult) and value.op.parent and is_init(value) and not value.first_use:
        filled = [] if is_empty(value) else [value.op.operands[1]]
        rewriter.erase(value.op)
        for each in filled:
            erase_if_unused_init(each, rewriter)


def is_constant(value: SSAValue) -> bool:
    if not isinstance(value, OpResult) or (model := BufferizableOpInterface.of(value.op)) is None:
        return False
    return model.contents(value.op, value) is Contents.READ_ONLY


def only_computes(op: Operation) -> bool:
    """Whether it is no control flow and only gives values. Its body may also assert."""
    return not RegionBranchOpInterface.of(op) and has_no_effect(op, ignore_assertions=True)


def rewrite_blocks(module: ModuleOp, *rewrites: Callable[[Block], None]) -> None:
    blocks = list(_tensor_blocks(module))
    for rewrite, block in product(rewrites, blocks):
        if block.parent is not None:  # It may have been erased with an unused op.
            rewrite(block)


def _tensor_blocks(module: ModuleOp) -> Iterator[Block]:
    """The blocks that make tensors, outer ones first.

    A function is left out if it matters when its tensors are read, or where they are written.
    """
    for ops in dense_functions(module):
        if not any(map(_pins_a_buffer, ops)) and not _changes_borrowed_memory(ops):
            making = (op.parent for op in ops if any(map(is_tensor, op.result_types)))
            yield from (block for block in dict.fromkeys(making) if block and _has_room(block))


def _pins_a_buffer(op: Operation) -> bool:
    uses = () if is_structured(op) else tensor_uses(op)
    return any(use.escapes or use.frees or (use.is_binding and op.results) for use in uses)


def _changes_borrowed_memory(ops: Sequence[Operation]) -> bool:
    """Whether a tensor may lie in a memref that is written while tensors are still computed."""
    touching = [op for op in ops if any(is_buffer(each.type) for each in op.operands)]
    borrowing = {op for op in touching if any(map(is_tensor, op.result_types))}
    if not borrowing:
        return False
    top = ops[0].parent
    assert top is not None
    tail = takewhile(lambda op: not (op.regions or op.results or op.successors), reversed(top.ops))
    harmless = {*tail, *(op for op in borrowing if op.name == "bufferization.to_tensor")}
    return not harmless.issuperset(touching) or any(map(CallOpInterface.of, ops))


def _has_room(block: Block) -> bool:
    parent = block.parent_op()
    return parent is None or parent.name != "vector.mask"


def sizes_of(ops: Ops, tensor: SSAValue) -> list[Size]:
    shape = shape_of(tensor.type) or ()
    stated = iter(tensor.op.operands) if isinstance(tensor, OpResult) and is_empty(tensor) else None

    def dynamic(at: int) -> SSAValue:
        return (
            next(stated) if stated else ops.value("tensor.dim", [tensor, ops.constant(at)], INDEX)
        )

    return [dynamic(at) if size == DYNAMIC_INDEX else size for at, size in enumerate(shape)]


def empty_like(ops: Ops, tensor: SSAValue) -> SSAValue:
    dynamic = [size for size in sizes_of(ops, tensor) if not isinstance(size, int)]
    return ops.value("tensor.empty", dynamic, tensor.type)


def reads_element(op: Operation, operand: int) -> bool:
    """Of a structured op. The body of linalg.map may lack an argument for its output."""
    elements = body(op).args
    return operand < len(elements) and elements[operand].first_use is not None


class BlockFlow:
    """A block's ops by position. A view counts as its *origin*, the tensor that it looks into."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.ops = list(block.ops)
        self.position = {op: at for at, op in enumerate(self.ops)}
        self._inner: dict[Operation, int] = {}
        self.origins: dict[SSAValue, SSAValue] = {}
        self.partial: set[SSAValue] = set()
        """The views that lack some of their origin."""
        for op in self.ops:
            for use in () if is_structured(op) else tensor_uses(op):
                if use.result is not None and not use.writes:
                    source, view = op.operands[use.operand], op.results[use.result]
                    self.origins[view] = self.origin(source)
                    if use.part or source in self.partial:
                        self.partial.add(view)
        self.last_use: dict[SSAValue, int] = {}
        """Of each origin that the block defines. Past the end if another block uses it."""
        for value in (*block.args, *(result for op in self.ops for result in op.results)):
            if is_tensor(value.type) and (origin := self.origin(value)).owner in self:
                self.last_use[origin] = max([self.last_use.get(origin, -1), *self.users(value)])

    def __contains__(self, owner: Operation | Block) -> bool:
        return owner is self.block or owner in self.position

    def origin(self, value: SSAValue) -> SSAValue:
        return self.origins.get(value, value)

    def place(self, op: Operation | None) -> int:
        """The position of the op, or of the one around it."""
        passed: list[Operation] = []
        while op is not None and op not in self.position and op not in self._inner:
            passed.append(op)
            op = op.parent_op()
        at = len(self.ops) if op is None else self._inner.get(op, self.position.get(op, 0))
        self._inner.update(dict.fromkeys(passed, at))
        return at

    def users(self, value: SSAValue) -> list[int]:
        return [self.place(use.operation) for use in value.uses]

    def is_temporary(self, origin: SSAValue) -> bool:
        """Whether the block computes it, so that its memory is free once it is dead."""
        return origin.owner in self.position and not is_constant(origin)

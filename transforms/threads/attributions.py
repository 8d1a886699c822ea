"""Editing the shared buffers that a kernel declares."""

from collections.abc import Collection
from itertools import count

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import SymbolTable
from xdsl.utils.hints import isa

from ...analysis.kernels import Kernel
from ...dialects.builders import build
from ...dialects.models.gpu_kernels import WORKGROUP_COUNT
from ...interfaces.symbols import symbol_name

_SETTINGS, _ALIGNMENT = "workgroup_attrib_attrs", "llvm.align"


def _settings(kernel: Kernel) -> list[DictionaryAttr]:
    """One for each buffer."""
    stated = kernel.op.properties.get(_SETTINGS)
    found = list(stated.data) if isa(stated, ArrayAttr[DictionaryAttr]) else []
    return found + [DictionaryAttr({})] * (len(kernel.attributions.workgroup) - len(found))


def _declare(kernel: Kernel, settings: list[DictionaryAttr]) -> None:
    kernel.op.attributes[WORKGROUP_COUNT] = IntegerAttr(len(settings), i64)
    kernel.op.properties.pop(_SETTINGS, None)
    if any(each.data for each in settings):
        kernel.op.properties[_SETTINGS] = ArrayAttr(settings)


def stated_alignments(kernel: Kernel) -> dict[BlockArgument, int]:
    """Of each of its shared attributions."""
    stated = (each.data.get(_ALIGNMENT) for each in _settings(kernel))
    numbers = (each.value.data if isa(each, IntegerAttr) else 1 for each in stated)
    return dict(zip(kernel.attributions.workgroup, numbers, strict=False))


def add_shared_buffer(kernel: Kernel, type_: Attribute, alignment: int = 0) -> SSAValue:
    """An attribution, or a global for a `func.func`. A launch cannot state an alignment."""
    block = kernel.body.blocks[0]
    if not kernel.is_inline and kernel.op.name != "gpu.func":
        name = add_shared_global(kernel, type_, alignment)
        read = build("memref.get_global", (), [type_], name=name)
        read.location = kernel.op.location
        Rewriter.insert_op(read, InsertPoint.at_start(block))
        return read.results[0]
    end = len(block.args) - len(kernel.attributions.private)
    own = DictionaryAttr({_ALIGNMENT: IntegerAttr(alignment, i64)} if alignment else {})
    _declare(kernel, [*_settings(kernel), own])
    return block.insert_arg(type_, end)


def add_shared_global(kernel: Kernel, type_: Attribute, alignment: int) -> SymbolRefAttr:
    """Beside the function that has the kernel."""
    function: Operation = kernel.op
    while (parent := function.parent_op()) is not None and not parent.has_trait(SymbolTable):
        function = parent
    assert function.parent is not None
    taken, stem = set(map(symbol_name, function.parent.ops)), symbol_name(function) or "kernel"
    name = next(each for n in count() if (each := f"{stem}_arena{n or ''}") not in taken)
    symbol = build(
        "memref.global",
        sym_name=StringAttr(name),
        sym_visibility=StringAttr("private"),
        type=type_,
        initial_value=UnitAttr(),
        **({"alignment": IntegerAttr(alignment, i64)} if alignment else {}),
    )
    symbol.location = kernel.op.location
    Rewriter.insert_op(symbol, InsertPoint.before(function))
    return SymbolRefAttr(name)


def remove_shared_buffers(kernel: Kernel, unused: Collection[SSAValue]) -> None:
    block, declared = kernel.body.blocks[0], kernel.attributions.workgroup
    pairs = zip(declared, _settings(kernel), strict=True)
    _declare(kernel, [settings for buffer, settings in pairs if buffer not in unused])
    for buffer in filter(unused.__contains__, reversed(declared)):
        block.erase_arg(buffer)

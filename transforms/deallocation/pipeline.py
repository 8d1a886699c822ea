"""From a program that allocates to one that also frees."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from .ownership import OwnershipBasedBufferDeallocation
from .realloc import expand_reallocs_for_deallocation
from .to_memref import ConvertBufferizationToMemRef


@dataclass(frozen=True)
class BufferDeallocationPipeline(ModulePass):
    """Free every buffer once, right after its last use, as its allocator says."""

    name = "buffer-deallocation-pipeline"

    private_function_dynamic_ownership: bool = True
    """Let private functions return any buffer, with flags beside it, rather than clone it."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        expand_reallocs_for_deallocation(op)
        OwnershipBasedBufferDeallocation(self.private_function_dynamic_ownership).apply(ctx, op)
        ConvertBufferizationToMemRef().apply(ctx, op)

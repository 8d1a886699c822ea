"""Bufferization, after the rewrites of tensors that lower its peak."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ..tensors.concat_in_place import ComputeIntoJoins
from ..tensors.dataflow import rewrite_blocks
from ..tensors.destinations import choose_destinations
from ..tensors.duplicate_inits import unshare
from ..tensors.folding import fold
from ..tensors.fusion import fuse
from ..tensors.reordering import reorder
from ..tensors.simplifying import simplify
from .empty_tensors import EliminateEmptyTensors
from .one_shot import bufferize
from .signatures import Options


def optimize_and_bufferize(ctx: Context, op: ModuleOp) -> None:
    rewrite_blocks(op, simplify, unshare, fold, fuse, reorder, choose_destinations)
    EliminateEmptyTensors().apply(ctx, op)
    ComputeIntoJoins().apply(ctx, op)
    options = Options(
        converts_functions=True, conversion="identity-layout-map", fits_private_functions=True
    )
    bufferize(op, options)

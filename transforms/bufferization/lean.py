"""Bufferization, after the rewrites of tensors that lower its peak."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ..tensors.dataflow import rewrite_blocks
from ..tensors.destinations import choose_destinations
from ..tensors.folding import fold
from ..tensors.fusion import fuse
from ..tensors.joins import ComputeIntoJoins
from ..tensors.reordering import reorder
from ..tensors.simplifying import simplify
from ..tensors.unsharing import unshare
from .empty_tensors import EliminateEmptyTensors
from .one_shot import bufferize
from .signatures import Options


def bufferize_lean(ctx: Context, op: ModuleOp) -> None:
    rewrite_blocks(op, simplify, unshare, fold, fuse, reorder, choose_destinations)
    EliminateEmptyTensors().apply(ctx, op)
    ComputeIntoJoins().apply(ctx, op)
    options = Options(
        converts_functions=True, conversion="identity-layout-map", fits_private_functions=True
    )
    bufferize(op, options)

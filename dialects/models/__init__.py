"""The interface models of upstream ops, a module for each dialect.

They go by op name and by the operand order of MLIR's generic form, so they import no dialect
until they build an op, and hold for xDSL's op classes as for ours.
"""

from . import (
    affine,
    arith,
    bufferization,
    cf,
    escapes,
    func,
    gpu,
    gpu_kernels,
    linalg,
    mem,
    memref,
    scf,
    tir,
    vector,
)

__all__ = [
    "affine",
    "arith",
    "bufferization",
    "cf",
    "escapes",
    "func",
    "gpu",
    "gpu_kernels",
    "linalg",
    "mem",
    "memref",
    "scf",
    "tir",
    "vector",
]

"""Programs on memrefs, under random orders of the deallocation and storage passes."""

import random

from .. import programs
from ..passes import FREE
from ..trials import Trial
from . import with_options

FLAG = "false", "true"
PASSES = {
    "lift-storage": {},
    "plan-memory": {"workspace": ["heap", "heap", "argument"]},
    "buffer-hoisting": {},
    "buffer-loop-hoisting": {},
    "promote-buffers-to-stack": {"max-alloc-size-in-bytes": [16, 1024]},
    "buffer-results-to-out-params": {"hoist-static-allocs": FLAG, "hoist-dynamic-allocs": FLAG},
    "drop-equivalent-buffer-results": {"modify-public-functions": ["false"]},
    "expand-realloc": {"emit-deallocs": FLAG},
    "convert-bufferization-to-memref": {},
    "canonicalize": {},
    "cse": {},
}
REFUSALS = (
    "its size is not known yet",
    "cannot take a workspace",
    "can be given no workspace",
    "may depend on any number of buffers",
    "made in any earlier trip of the loop",
)


def random_passes(rng):
    names = rng.choices(list(PASSES), k=rng.randint(0, 3))
    passes = [with_options(rng, name, PASSES[name]) for name in names]
    passes.insert(rng.randint(0, len(passes)), FREE)
    return passes


def buffers(seed):
    passes = random_passes(random.Random(seed))
    return Trial(programs.generate(seed, 12), passes, refusals=REFUSALS)


GENERATORS = {"buffers": buffers}

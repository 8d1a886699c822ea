"""Kernels without barriers, under the passes on threads."""

import random

from .. import divergence, kernel_programs
from ..kernel_programs import EVERYTHING, MAX_N, Feature
from ..trials import Trial

SIZES = 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7
PIPELINES = (
    ["thread-sync"],
    ["thread-sync"],
    ["thread-sync{remove-redundant=true}"],
    ["thread-sync", "thread-sync{remove-redundant=true}", "convert-tir-to-gpu"],
    ["thread-sync{scope=shared}", "thread-sync"],
    ["merge-shared-memory", "thread-sync"],
    ["lower-thread-allreduce", "merge-shared-memory", "thread-sync"],
    ["kernel-pipeline"],
    ["kernel-pipeline{warp-size=32 shared-memory-limit=2000}"],
    ["kernel-pipeline", "merge-shared-memory"],
    ["kernel-pipeline{shared-memory-limit=400}"],
)
REFUSALS = (
    "over its capacity",
    "nothing bounds its size",
    "this loop needs a grid-wide barrier",
)


def trial(seed, features, pipelines):
    rng = random.Random(f"passes {seed}")
    text = kernel_programs.generate(seed, rng.choice(SIZES), features)
    inputs = [[None, None, None, n] for n in (rng.randint(0, 1), rng.randint(2, MAX_N))]
    if kernel_programs.hides_a_large_block(text):
        # thread-sync may add a reduction too, and a lowered one has room for only 1,024 threads.
        pipelines = [each for each in pipelines if each[0].startswith("thread-sync")]
    passes = rng.choice(pipelines)
    if "gpu.all_reduce" in text or "tir.thread_allreduce" in text:
        # Only its lowering makes all threads reach a reduction.
        passes = [*passes, "lower-thread-allreduce"]
    return Trial(text, passes, inputs, REFUSALS, lacks_barriers=True)


def kernels(seed):
    return trial(seed, EVERYTHING, PIPELINES)


def grid_kernels(seed):
    """Blocks read each other's global memory."""
    pipelines = ["thread-sync{scope=grid}"], ["kernel-pipeline{scope=grid}"]
    return trial(seed, EVERYTHING | Feature.ACROSS_BLOCKS, pipelines)


def divergent_kernels(seed):
    """They have their barriers, but not all threads reach them."""
    depth = random.Random(f"depth {seed}").choice([0, 1, 1, 1, 2])
    text = divergence.nested_kernel(seed, depth) if depth else divergence.branching_kernel(seed)
    passes = ["thread-sync{remove-redundant=true}" if seed % 3 else "kernel-pipeline"]
    return Trial(text, passes, [[None, None, n] for n in (0, 3)], lacks_barriers=True)


GENERATORS = {
    "divergent-kernels": divergent_kernels,
    "kernels": kernels,
    "grid-kernels": grid_kernels,
}

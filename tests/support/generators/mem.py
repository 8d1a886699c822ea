"""Programs with pooled buffers, textures and views, under the mem passes in any order."""

import random

from .. import programs
from ..passes import FREE
from ..programs import TARGET, Feature, interleavings
from ..trials import Trial
from . import buffers

SEPARATE, FLATTEN, LOWER = "separate-views", "flatten-textures", "convert-mem-to-memref"
PASSES = SEPARATE, SEPARATE, FLATTEN, LOWER, "plan-memory", "lift-storage"


def random_passes(rng):
    passes = rng.choices(PASSES, k=rng.randint(1, 3))
    passes.insert(rng.randint(0, len(passes)), FREE)
    return passes


def mixed_text(seed, size, has_images):
    target = f"{TARGET}, images_from_buffers = {str(has_images).lower()}"
    return programs.generate(seed, size, programs.HOSTILE | Feature.MEM, target)


def mixed(seed):
    """Among all else that programs on buffers do."""
    rng = random.Random(f"mem {seed}")
    text = mixed_text(seed, buffers.some_size(rng), rng.random() < 0.3)
    return buffers.trial_of(rng, text, random_passes(rng))


def views(seed):
    """A few overlapping views of one buffer, used in any order."""
    rng = random.Random(f"views {seed}")
    text = interleavings.generate(seed, rng.choice([3, 5, 8, 12]), is_hostile=True)
    return Trial(text, random_passes(rng), refusals=buffers.REFUSALS)


GENERATORS = {"mem": mixed, "mem-views": views}

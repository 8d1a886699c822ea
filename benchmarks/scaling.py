"""How each pass's time and memory grow on ten times the input, along each axis of shapes.py."""

import itertools

from bufferkit.transforms import PASSES

from . import shapes
from .costs import pass_cost

SIZES = {"nesting": 25}
FREED = "buffer-deallocation-pipeline"
BUFFERIZED = "one-shot-bufferize{bufferize-function-boundaries=true}"
ROW_MAJOR = BUFFERIZED.replace("}", " function-boundary-type-conversion=identity-layout-map}")
OUT_PARAMS = "buffer-results-to-out-params"
NO_LIMIT = "kernel-pipeline{shared-memory-limit=1000000000}"

# The language of each pass's input, what has run before it, and how it is called.
_CASES = {
    "ownership-based-buffer-deallocation": [("buffers", "")],
    FREED: [("buffers", ""), ("textures", "")],
    "bufferization-lower-deallocations": [("buffers", "ownership-based-buffer-deallocation")],
    "plan-memory": [("buffers", FREED), ("textures", FREED)],
    "one-shot-bufferize": [("tensors", "", BUFFERIZED)],
    "drop-equivalent-buffer-results": [("tensors", BUFFERIZED)],
    OUT_PARAMS: [("tensors", ROW_MAJOR, f"{OUT_PARAMS}{{modify-public-functions=true}}")],
    "kernel-pipeline": [("kernels", "", NO_LIMIT), ("reductions", "", NO_LIMIT)],
    "lower-thread-allreduce": [("reductions", "")],
}
_LANGUAGE_OF_FAMILY = {
    "bufferization": "tensors",
    "tensors": "tensors",
    "threads": "kernels",
    "shared_merging": "kernels",
    "mem": "textures",
}


def cases():
    for name, load in PASSES.items():
        homes = load().__module__.split(".")
        language = next((_LANGUAGE_OF_FAMILY[h] for h in homes if h in _LANGUAGE_OF_FAMILY), None)
        for language_, before, *call in _CASES.get(name, [(language or "buffers", "")]):
            yield name, language_, before, call[0] if call else name


def passes(run):
    """Each pass's time and memory on ten times the input, along six axes."""
    for (name, language, before, call), axis in itertools.product(cases(), shapes.AXES):
        if run.wants(title := f"{name}, {language}, {axis}"):
            size = SIZES.get(axis, run.size)
            texts = [shapes.program(language, axis, count) for count in (size, 10 * size)]
            with run.reporting(title):
                run.check_growth(title, *(pass_cost(t, call, run.runs, before) for t in texts))


PARTS = (passes,)

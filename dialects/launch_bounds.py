"""What a kernel states about its launches. Passes rely on it, and each launch is checked."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, i32, i64
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from ..interfaces.branching import int_array

MAX_THREADS_ATTRIBUTE = "bufferkit.max_block_threads"

Sizes = tuple[int | None, ...]
"""Along x, y and z. None where only the run decides."""


def known_sizes(kernel: Operation, level: str) -> Sizes:
    """Of the "grid" or the "block". In bufferkit's own attribute, 0 stands for any size."""
    for prefix in "", "gpu.", "bufferkit.":
        if kernel.get_attr_or_prop(name := f"{prefix}known_{level}_size") is not None:
            return tuple(size or None for size in int_array(kernel, name))
    return None, None, None


def state_sizes(function: Operation, level: str, sizes: Sizes) -> None:
    """In MLIR's attribute if that can hold them."""
    sizes = tuple(size if size and 0 < size < 1 << 31 else None for size in sizes)
    if sizes == known_sizes(function, level):
        return
    name, stated = f"known_{level}_size", DenseArrayBase.from_list(i32, [n or 0 for n in sizes])
    function.attributes.pop(f"bufferkit.{name}", None)
    if None in sizes:
        function.attributes[f"bufferkit.{name}"] = stated
    elif function.name == "gpu.func":
        function.properties[name] = stated
    else:
        function.attributes[f"gpu.{name}"] = stated


def max_threads(kernel: Operation) -> int | None:
    stated = kernel.attributes.get(MAX_THREADS_ATTRIBUTE)
    return stated.value.data if isa(stated, IntegerAttr) else None


def limit_threads(kernel: Operation, limit: int) -> None:
    kernel.attributes[MAX_THREADS_ATTRIBUTE] = IntegerAttr(
        min(limit, max_threads(kernel) or limit), i64
    )


def check_launch(kernel: Operation, grid: Sequence[int], block: Sequence[int]) -> str | None:
    """What is wrong with a launch of these sizes, if anything."""
    for level, sizes in ("grid", grid), ("block", block):
        for axis, known, size in zip("xyz", known_sizes(kernel, level), sizes, strict=True):
            if known not in (None, size):
                return f"this kernel allows only a {level} of {known:,} along {axis}, not {size:,}"
    if (limit := max_threads(kernel)) is not None and prod(block) > limit:
        return f"this kernel allows at most {limit:,} threads in a block, not {prod(block):,}"
    return None

"""What a host must know to compile and launch a kernel."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from xdsl.ir import Operation, SSAValue

Language = Literal["cuda", "opencl"]


class Part(Enum):
    """What the host passes for a parameter."""

    SCALAR = auto()
    """`value` itself. Its bytes are those of `dtype`; an index is int64, an i1 one byte."""
    POINTER = auto()
    """The start of the allocation behind the memref `value`. The kernel adds the offset."""
    IMAGE = auto()
    """OpenCL only: the texture `value`, as a 2-D RGBA image."""
    OFFSET = auto()
    """In elements, as int64. Like sizes and strides, it is passed only if the type has a `?`."""
    SIZE = auto()
    STRIDE = auto()
    GLOBAL = auto()
    """The buffer of the `memref.global` in `symbol`, with its current contents."""
    DYNAMIC_SHARED = auto()
    """OpenCL only: local memory of the launch's dynamic size, and of at least one byte."""
    COUNTER = auto()
    """A zeroed buffer of one int32, for grid barriers, that no concurrent launch uses."""


@dataclass(frozen=True)
class Parameter:
    name: str
    part: Part
    value: SSAValue | None = None
    """An argument of the `gpu.func`, or a value from outside the `gpu.launch`."""
    dimension: int = 0
    """Which size or stride."""
    dtype: str | None = None
    """NumPy's name for the type of a number; None for a buffer."""
    symbol: Operation | None = None
    is_written: bool = True
    """False for a pointer or an image through which the kernel surely only reads."""


@dataclass(frozen=True)
class KernelSource:
    name: str
    """Of the C function, which may differ from the kernel's symbol."""
    source: str
    parameters: tuple[Parameter, ...]
    needs_resident_grid: bool = False
    """Whether it hangs unless all its blocks are on the device at once."""
    shared_bytes: int = 0
    """Of static shared memory."""
    extra_dynamic_bytes: int = 0
    """CUDA only: what to add to the launch's dynamic shared memory, for buffers that had to move
    there because they are more than CUDA allows to be static."""

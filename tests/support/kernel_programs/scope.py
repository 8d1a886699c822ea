"""What the writers of statements share: the kernel, its values, and the lines of one region."""

import enum
import math
from dataclasses import dataclass, field, replace

from ..writing import Writer, choose_statement

SPACE = "#gpu.address_space<workgroup>"
PRIVATE = "memref<4xi32, #gpu.address_space<private>>"
SUM, UNIFORM_COUNTER, DIVERGENT_COUNTER = range(3)
"""The slots of a thread's private memory."""
BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "f32": 4}
MAX_N = 9
MAX_DEPTH = 3


class Feature(enum.Flag):
    (
        LAUNCH, GRID, UNKNOWN_SIZES, DYNAMIC_SHARED, GLOBAL, COUNTERS, NARROW, BITS, DATA_DEPENDENT,
        VIEWS, CHOSEN_BUFFERS, GUARDS, LOOPS, WHILE, AFFINE, DIVERGENT_LOOPS, CARRIED_INDICES,
        CALLS, ATOMICS, VECTORS, COPIES, BRANCHES, DIVERGENT_BRANCHES, BARRIERS,
        WRAPPING, STRIDES, ALIASED_ARGUMENTS, TABLES, FUNC_KERNEL, ALLOCATORS, REGIONS, REDUCTIONS,
        LARGE_BLOCKS, ACROSS_BLOCKS, PARALLEL, SIZED_BUFFERS, QUEUES, RECURSION,
    ) = (1 << bit for bit in range(38))  # fmt: skip


@dataclass(frozen=True)
class Index:
    """A value from 0 to `most`. If uniform, the threads that compute it together agree on it."""

    name: str
    most: int
    uniform: bool

    def __str__(self):
        return self.name


@dataclass(frozen=True)
class Buffer:
    """At least an element for each thread, all of them initialised."""

    name: str
    element: str
    length: int
    roots: frozenset
    space: str = SPACE
    layout: str = ""
    columns: int = 0
    """Of a matrix; 0 for one dimension."""
    whole: bool = True
    """Two whole buffers are the same or disjoint, so threads may choose between them."""
    uniform: bool = True
    alignment: int = 0
    """Of its first element, in bytes, where more is promised than the element's."""

    def __str__(self):
        return self.name

    @property
    def type(self):
        shape = f"{self.length // self.columns}x{self.columns}" if self.columns else self.length
        parts = [f"{shape}x{self.element}", self.layout, self.space]
        return f"memref<{', '.join(filter(None, parts))}>"


@dataclass
class Kernel:
    features: Feature
    statements: list
    block: tuple
    blocks: int
    palette: list
    """The elements and lengths of shared buffers."""
    barrier_share: float
    attributions: list = field(default_factory=list)
    dynamic_ends: dict = field(default_factory=dict)
    """Where each view ends in dynamic shared memory."""
    dynamic_bytes: int = 0
    globals: list = field(default_factory=list)
    functions: dict = field(default_factory=dict)
    """The name and the text for each signature."""


@dataclass
class Scope(Writer):
    kernel: Kernel
    constants: dict = field(default_factory=dict)
    buffers: list = field(default_factory=list)
    indices: list = field(default_factory=list)
    sum: str = "%sum"
    """A hash of all that the thread has read."""
    divergent: bool = False
    in_callee: bool = False

    @property
    def threads(self):
        return math.prod(self.kernel.block)

    @property
    def thread(self):
        return Index("%t", self.threads - 1, False)

    def has(self, feature):
        return feature in self.kernel.features

    def constant(self, number, kind="index"):
        name = f"%c{number}" if kind == "index" else f"%c{number}_{kind}"
        name = name.replace("-", "minus")
        self.constants[name] = f"{name} = arith.constant {number} : {kind}"
        return name

    def arith(self, op, left, right, kind="index"):
        left, right = (self.constant(x, kind) if isinstance(x, int) else x for x in (left, right))
        return self.define(f"arith.{op} {left}, {right} : {kind}")

    def observe(self, value):
        self.sum = self.arith("addi", self.arith("muli", self.sum, 31, "i32"), value, "i32")

    def load_private(self, slot):
        return self.define(f"memref.load %own[{self.constant(slot)}] : {PRIVATE}")

    def store_private(self, slot, value):
        self.emit(f"memref.store {value}, %own[{self.constant(slot)}] : {PRIVATE}")

    def nested(self, uniform=True, **changes):
        return replace(
            self,
            lines=[],
            buffers=[*self.buffers],
            indices=[*self.indices],
            depth=self.depth + 1,
            divergent=self.divergent or not uniform,
            **changes,
        )

    def fill(self, size):
        while size > 0:
            has_room = size > 1 and self.depth < MAX_DEPTH
            kind = choose_statement(self, self.kernel.statements, has_room)
            inner = self.rng.randint(1, min(size - 1, 6)) if kind.nests else 0
            kind.write(self, *[inner] * kind.nests)
            size -= 1 + inner
            if self.chance(self.kernel.barrier_share) and not self.divergent:
                self.emit("gpu.barrier")

    def finish(self):
        """Write the thread's output."""
        total = self.arith("addi", self.sum, self.load_private(SUM), "i32")
        self.emit(f"memref.store {total}, %out[%id] : {self.global_type(1)}")

    def global_type(self, each):
        return f"memref<{each * self.threads * self.kernel.blocks}xi32>"

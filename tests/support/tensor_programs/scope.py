"""Where statements are written: the tensors in sight, and ways to pick or make more."""

from copy import copy
from dataclasses import dataclass, field, replace
from math import prod

from ..writing import Writer

SHAPES = [(8,), (4,), (2,), (4, 4), (2, 4), (16,)]


def type_of(shape):
    return f"tensor<{''.join(f'{size}x' for size in shape)}i32>"


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple
    is_defined: bool = True
    """An empty tensor may only be overwritten whole."""

    @property
    def type(self):
        return type_of(self.shape)


@dataclass
class Scope(Writer):
    statement: object
    """Writes a random statement into a scope."""
    callees: list
    tensors: list = field(default_factory=list)
    buffers: list | None = None
    """None where no statement may touch memory."""
    numbers: list = field(default_factory=lambda: ["%x"])
    indices: list = field(default_factory=lambda: ["%one_or_none"])
    """Each is 0 or 1."""
    conditions: list = field(default_factory=lambda: ["%p", "%q"])

    def nested(self, *tensors):
        kinds = "buffers", "numbers", "indices", "conditions"
        lists = {name: copy(getattr(self, name)) for name in kinds}
        return replace(self, tensors=[*self.tensors, *tensors], depth=self.depth + 1, **lists)

    def without_memory(self):
        """For a region whose runs have no order, and would race if they wrote the same memory."""
        has_memory = any(callee[3] is not None for callee in self.callees)
        return replace(self, buffers=None, callees=[] if has_memory else self.callees)

    def give(self, shape, text, is_defined=True):
        self.tensors.append(Tensor(self.define(text), shape, is_defined))
        return self.tensors[-1]

    def fresh(self, shapes):
        return [Tensor(self.name(), shape) for shape in shapes]

    def write(self, count):
        for _ in range(count):
            self.statement(self)

    def recent(self, choices):
        """Mostly one of the last few, so that values die; now and then any, so that they clash."""
        return self.rng.choice(choices[-2:] if self.chance(0.6) else choices)

    def pick(self, shape=None, may_be_empty=False):
        found = [
            each
            for each in self.tensors
            if shape in (None, each.shape) and (each.is_defined or may_be_empty)
        ]
        if found:
            return self.recent(found)
        shape = shape or self.rng.choice(SHAPES)
        values = [self.rng.randrange(100) for _ in range(prod(shape))]
        rows = [values[at : at + shape[-1]] for at in range(0, len(values), shape[-1])]
        return self.give(
            shape, f"arith.constant dense<{rows if shape[1:] else values}> : {type_of(shape)}"
        )

    def number(self):
        if self.chance(0.5):
            return self.recent(self.numbers)
        return self.define(f"arith.constant {self.rng.randrange(100)} : i32")

    def index(self):
        return self.recent(self.indices)

    def condition(self):
        return self.rng.choice(self.conditions)

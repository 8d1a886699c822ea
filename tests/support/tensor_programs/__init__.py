"""Seeded random programs on tensors, dense in what makes bufferization hard.

`@main` takes two conditions, a count, a number and some tensors.
"""

import random
import re

from ..writing import Value, constants_in, declared, typed, types
from . import control, corner_cases, memory, operations
from .scope import SHAPES, Scope

SIZE = 10
MAX_DEPTH = 2
PLAIN = {
    operations.empty: 2,
    operations.fill: 2,
    operations.elementwise: 5,
    operations.matmul: 1,
    operations.insert: 2,
    operations.extract: 2,
    operations.extract_slice: 3,
    operations.insert_slice: 2,
    operations.update_slice: 3,
    operations.reshape: 1.5,
    operations.through_dynamic: 0.5,
    operations.pad: 0.7,
    operations.concat: 0.7,
    operations.transfer: 0.7,
    operations.select: 1.5,
    control.call: 2,
}
NESTING = {
    control.scf_if: 2,
    control.scf_for: 3,
    control.tiled: 1.2,
    control.scf_while: 1,
    control.branches: 1,
}
CORNER_CASES = {
    corner_cases.indexed: 2,
    corner_cases.reflect_pad: 0.4,
    corner_cases.odd_strides: 0.7,
    corner_cases.zero_size: 0.7,
    corner_cases.dynamic_size: 1.5,
    corner_cases.assemble: 2,
    control.shared_outputs: 0.8,
    corner_cases.arithmetic: 0.5,
    corner_cases.constructed: 0.7,
    corner_cases.explicit_copy: 0.5,
    corner_cases.materialize: 0.5,
    corner_cases.dealloc_tensor: 0.7,
    corner_cases.assertion: 0.4,
    control.call_indirect: 0.7,
    control.switch: 0.5,
    control.affine_for: 0.5,
    control.dead_block: 0.5,
}
MEMORY = {
    memory.allocate: 2,
    memory.get_global: 3,
    memory.alias: 5,
    memory.to_tensor: 12,
    memory.lend: 3,
    memory.to_buffer: 4,
    memory.write: 10,
    memory.load: 3,
    memory.free: 2,
    memory.stack_frame: 1.5,
    memory.carry_buffer: 0.7,
}
TEXTURES = {corner_cases.texture: 8}
_NESTS = {
    *NESTING,
    corner_cases.indexed,
    control.switch,
    control.shared_outputs,
    corner_cases.assemble,
    control.affine_for,
    control.dead_block,
    memory.stack_frame,
}
_HELPERS = memory.helpers()
_PRELUDE = {
    "%three": "arith.constant 3 : i32",
    "%one_or_none": "arith.remui %n, %c2 : index",
}


def generate(seed, size=SIZE, more=None):
    """`more` has further statements with their weights, such as `MEMORY`."""
    rng, usual = random.Random(seed), PLAIN | NESTING | (more or {})
    # Each program has weights of its own, so that rare mixes are likely in some.
    weights = {write: rng.expovariate(1) * weight for write, weight in usual.items()}

    def statement(scope):
        barred = {
            *(_NESTS if scope.depth >= MAX_DEPTH else ()),
            *(MEMORY if scope.buffers is None else ()),
        }
        scope.weighted({write: n for write, n in weights.items() if write not in barred})(scope)

    callees, functions, has_memory = [], [], memory.write in usual
    for name in [*(f"f{number}" for number in range(rng.randrange(3))), "main"]:
        scope = Scope(rng, statement, list(callees), buffers=[] if has_memory else None)
        inputs = rng.choices(SHAPES[:4], k=rng.randint(1, 3))
        outputs = rng.choices([*inputs, *SHAPES[:2]], k=rng.randint(1, 2))
        buffers = [rng.choice(memory.SHAPES)] * rng.randrange(3) if has_memory else None
        callees.append((name, inputs, outputs, buffers))
        functions.append(
            _function(scope, callees[-1], size if name == "main" else size // 4 + has_memory)
        )
    used = dict.fromkeys(re.findall(r"@(\w+)", "".join(functions)))
    used |= {f"state{name.lstrip('getrs')}": None for name in used if re.match("get|reset", name)}
    return "\n".join([*(_HELPERS[name] for name in used if name in _HELPERS), *functions])


def _function(scope, signature, size):
    name, inputs, outputs, buffers = signature
    is_public = name == "main" or scope.chance(0.3)
    scope.tensors += (arguments := scope.fresh(inputs))
    marks = [" {bufferization.writable = true}" * scope.chance(0.6) for _ in arguments]
    parameters = [f"{a.name}: {a.type}{mark}" for a, mark in zip(arguments, marks, strict=True)]
    if buffers:
        scope.buffers += [memory.Buffer(scope.name(), shape) for shape in buffers]
        parameters.append(declared(scope.buffers))
    scope.write(size)
    if name != "main" and scope.chance(0.3):
        control.recursion(scope, signature)
        scope.write(1)
    results = [scope.pick(shape) for shape in outputs]
    results += [scope.pick() for _ in range(2 * (name == "main"))]
    if name == "main" and buffers is not None:
        results += [Value(each, "i32") for each in scope.numbers[1:][-3:]]
    header = (
        f"func.func {'private ' * (not is_public)}@{name}(%p: i1, %q: i1, %n: index, %x: i32, "
        f"{', '.join(parameters)}) -> ({types(results)}) {{"
    )
    body = "\n".join([*scope.lines, f"return {typed(results)}"])
    body = "\n".join([*(f"{v} = {op}" for v, op in _PRELUDE.items() if v in body), body])
    return "\n".join(filter(None, [header, constants_in(body), body, "}"]))

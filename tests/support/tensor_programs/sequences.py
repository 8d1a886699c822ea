"""Loops that write one row of a large tensor in each iteration, and keep rows for the next."""

import random

from ..writing import bindings, constants_in, names, typed, types
from . import operations
from .scope import Scope

ROWS = 512
ITERATIONS = 12
WHOLE_BYTES = ROWS * 4 * 4


def generate(seed):
    rng = random.Random(seed)
    scope = Scope(rng, lambda scope: None, [])
    whole, row = scope.fresh([(ROWS, 4), (4,)])
    scope.tensors.append(row)
    start = rng.choice(
        [whole, operations.fill(scope.nested(), operations.empty(scope.nested(), whole.shape))]
    )
    carried, results = (scope.fresh([whole.shape, row.shape]) for _ in range(2))
    scope.emit(
        f"{names(results)} = scf.for %i = %c0 to %c{ITERATIONS} step %c1 "
        f"iter_args({bindings(carried, [start, row])}) -> ({types(carried)}) {{"
    )
    body, where = scope.nested(carried[1]), ((4,), "[%i, 0] [1, 4] [1, 1]")
    body.indices = ["%c1"]
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.3:
            operations.extract_slice(body, rng.choice([start, carried[0]]), where)
        else:
            operations.elementwise(body, operations.empty(body, (4,)))
    updated = operations.insert_slice(body.nested(), carried[0], where, body.pick((4,)))
    if rng.random() < 0.3:
        operations.extract_slice(body, updated, where)
    if rng.random() < 0.5:
        operations.insert(body, body.pick((4,)))
    scope.emit(f"scf.yield {typed([updated, body.pick((4,))])}\n}}", f"return {typed(results)}")
    text = "\n".join(scope.lines)
    arguments = f"%x: i32, {whole.name}: {whole.type}, {row.name}: {row.type}"
    header = f"func.func @main({arguments}) -> ({types(results)}) {{"
    return "\n".join([header, constants_in(text), "%three = arith.constant 3 : i32", text, "}"])

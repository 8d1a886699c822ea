"""Seeded random programs on memrefs, dense in what makes deallocation hard.

A program ends, has no undefined behaviour, and leaks. It adds what it reads to a checksum,
which `@main` returns. Its decisions come from a tape of bits that `@main` is given, so one
program takes other paths on other inputs. One with `HARD` features is valid only after
`repair.repaired`, and only on the inputs of its trial.
"""

import random
import re

from ..writing import Statement, Value, declared, own_weights, typed
from . import buffers, extents, hiding, regions, risks, sweeps, textures, transfers
from .branches import write_graph
from .scope import Feature, Function, Program, Scope, Signature
from .types import (
    BYTES,
    DYNAMIC,
    PLAIN,
    SQUARE,
    STORE,
    STRIDED,
    TABLE,
    TARGET,
    TEXTURES,
    UNRANKED,
    WIDE,
    WINDOW,
)

__all__ = [
    "EVERYTHING",
    "HOSTILE",
    "SIZE",
    "TARGET",
    "WITH_MEM",
    "Feature",
    "generate",
]

HIDING = (
    Feature.TABLES | Feature.GLOBAL_TABLE | Feature.ADDRESSES | Feature.METADATA | Feature.TENSORS
)
HARD = (
    Feature.PUBLIC_CALLEES | Feature.INDIRECT_CALLS | Feature.ASYNC | Feature.LAUNCHES
    | Feature.EXTENTS | Feature.SWEEPS | Feature.RISKS
)  # fmt: skip
EVERYTHING = ~(Feature.MEM | HIDING | HARD)
"""That the native harness can run, on any input."""
HOSTILE = EVERYTHING | HIDING | HARD
WITH_MEM = EVERYTHING | Feature.MEM
SIZE = 24


def in_sequence(scope):
    """The statement would race in a parallel loop."""
    return not scope.parallel


STATEMENTS = [
    Statement(buffers.allocate, 5),
    Statement(buffers.read, 3),
    Statement(buffers.write, 4, where=in_sequence),
    Statement(buffers.copy, 1),
    Statement(buffers.select, 4),
    Statement(buffers.view, 3, Feature.VIEWS),
    Statement(buffers.make_handle, 5, Feature.MEM),
    Statement(buffers.copy_texture, 1, Feature.MEM),
    Statement(buffers.allocate_on_stack, 1.5, Feature.STACK),
    Statement(buffers.get_global, 1, Feature.GLOBALS),
    Statement(buffers.clone, 1, Feature.CLONE),
    Statement(buffers.call, 5, Feature.CALLS, where=in_sequence),
    Statement(buffers.reallocate, 0.7, Feature.REALLOC, nests=True),
    Statement(buffers.freed_by_author, 1, Feature.FREES, nests=True),
    Statement(buffers.sometimes_freed_by_author, 0.7, Feature.PARTIAL_FREES, nests=True),
    Statement(regions.scf_if, 4, nests=True),
    Statement(regions.scf_for, 4, Feature.LOOPS, nests=True),
    Statement(regions.scf_while, 2.5, Feature.LOOPS, nests=True, where=in_sequence),
    Statement(regions.index_switch, 1.5, Feature.REGIONS, nests=True),
    Statement(regions.execute_region, 2, Feature.REGIONS, nests=True),
    Statement(regions.affine_if, 1, Feature.AFFINE, nests=True),
    Statement(regions.affine_for, 1.5, Feature.AFFINE | Feature.LOOPS, nests=True),
    Statement(regions.scf_parallel, 0.6, Feature.PARALLEL, nests=True),
    Statement(regions.scf_forall, 0.6, Feature.PARALLEL, nests=True),
    Statement(regions.affine_parallel, 0.6, Feature.AFFINE | Feature.PARALLEL, nests=True),
    Statement(hiding.make_table, 1.5, Feature.TABLES),
    Statement(hiding.store_buffer, 4, Feature.TABLES, where=in_sequence),
    Statement(hiding.load_buffer, 4, Feature.TABLES),
    Statement(hiding.compare_addresses, 1.5, Feature.ADDRESSES, nests=True),
    Statement(hiding.rebuild_from_metadata, 1.5, Feature.METADATA),
    Statement(hiding.read_through_tensor, 1, Feature.TENSORS, nests=True),
    Statement(hiding.copy_table, 0.7, Feature.TABLES),
    Statement(regions.launch, 1, Feature.LAUNCHES, nests=True, where=in_sequence),
    Statement(regions.alloca_scope, 1, Feature.STACK | Feature.RISKS, nests=True),
    Statement(transfers.copy_asynchronously, 3, Feature.ASYNC, nests=True, where=in_sequence),
    Statement(transfers.copy_by_dma, 1, Feature.ASYNC, nests=True, where=in_sequence),
    Statement(transfers.register, 1, Feature.ASYNC, nests=True, where=in_sequence),
    Statement(extents.size_under_guard, 2, Feature.EXTENTS),
    Statement(extents.huge_where_nothing_runs, 2, Feature.EXTENTS, nests=True),
    Statement(extents.large_temporary, 1.5, Feature.EXTENTS),
    Statement(extents.odd_layout, 1.5, Feature.EXTENTS),
    Statement(extents.other_memory_space, 0.7, Feature.EXTENTS),
    Statement(extents.odd_elements, 2, Feature.EXTENTS, nests=True),
    Statement(extents.maybe_empty, 0.7, Feature.EXTENTS),
    Statement(transfers.call_external, 1.5, Feature.PUBLIC_CALLEES, where=in_sequence),
    Statement(sweeps.linalg_sweep, 3, Feature.SWEEPS),
    Statement(sweeps.loop_sweep, 3, Feature.SWEEPS),
    Statement(sweeps.sizes_by_iteration, 3, Feature.SWEEPS),
    Statement(textures.index_texture, 5, Feature.MEM | Feature.SWEEPS),
    Statement(textures.global_texture, 1, Feature.MEM | Feature.SWEEPS),
    Statement(textures.view_of_constant, 1, Feature.MEM | Feature.SWEEPS),
    Statement(textures.copy_bytes, 2, Feature.MEM | Feature.SWEEPS),
    Statement(risks.free_unless_retained, 2, Feature.RISKS),
    Statement(risks.free_manually, 0.7, Feature.RISKS, nests=True),
    Statement(risks.free_any, 4, Feature.RISKS),
    Statement(risks.reallocate_any, 1, Feature.RISKS | Feature.REALLOC),
    Statement(risks.allocate_anywhere_on_stack, 1.5, Feature.RISKS | Feature.STACK),
    Statement(risks.write_in_parallel, 4, Feature.RISKS, where=lambda scope: scope.parallel),
    Statement(risks.copy_between_any, 1, Feature.RISKS),
    Statement(risks.assume_alignment, 3, Feature.RISKS | Feature.EXTENTS),
    Statement(risks.assume_layout, 1, Feature.RISKS | Feature.VIEWS),
]

# @flip reads the tape round and round, and gives false from its 256th call on.
PRELUDE = """\
memref.global "private" @plain : memref<4xi32> = dense<[1, 2, 3, 4]>
memref.global "private" @wide : memref<8xi32> = dense<[5, 6, 7, 8, 9, 10, 11, 12]>
memref.global "private" @checksum : memref<i32> = dense<0>
memref.global "private" @flips : memref<index> = dense<0>
func.func private @observe(%number: i32) {
  %checksum = memref.get_global @checksum : memref<i32>
  %old = memref.atomic_rmw addi %number, %checksum[] : (i32, memref<i32>) -> i32
  return
}
func.func private @flip(%tape: memref<64xi1>) -> i1 {
  %one = arith.constant 1 : index
  %length = arith.constant 64 : index
  %limit = arith.constant 256 : index
  %flips = memref.get_global @flips : memref<index>
  %count = memref.load %flips[] : memref<index>
  %next = arith.addi %count, %one : index
  memref.store %next, %flips[] : memref<index>
  %at = arith.remui %count, %length : index
  %bit = memref.load %tape[%at] : memref<64xi1>
  %lasts = arith.cmpi ult, %next, %limit : index
  %result = arith.andi %bit, %lasts : i1
  return %result : i1
}
func.func private @roll(%tape: memref<64xi1>) -> index {
  %low = func.call @flip(%tape) : (memref<64xi1>) -> i1
  %high = func.call @flip(%tape) : (memref<64xi1>) -> i1
  %ones = arith.index_castui %low : i1 to index
  %twos = arith.index_castui %high : i1 to index
  %sum = arith.addi %ones, %twos : index
  %result = arith.addi %sum, %twos : index
  return %result : index
}"""


def generate(seed, size=SIZE, features=EVERYTHING, target=TARGET):
    """The text of a program of about `size` statements, with some of the features."""
    rng = random.Random(seed)
    program = choose_program(rng, features)
    main, *others = program.functions
    share = size // (len(others) + 2)
    functions = [write_function(rng, program, main, size - share * len(others))]
    functions += [write_function(rng, program, signature, share) for signature in others]
    text = "\n".join([*functions, *needed_by("\n".join(functions)), ""])
    if Feature.MEM in features:
        return f"module attributes {{bufferkit.target = {{{target}}}}} {{\n{text}}}\n"
    return text


def needed_by(text):
    """The globals and helper functions that the text refers to, directly or not."""
    helpers = [
        hiding.GLOBAL_TABLE,
        transfers.START_COPY,
        transfers.EXTERNAL,
        textures.CONSTANT,
        textures.GLOBAL,
        *re.split(r"\n(?=func|memref)", PRELUDE),
    ]
    needed = []
    for helper in reversed(helpers):
        if re.search(rf"{re.search(r'@[a-z_]+', helper)[0]}\b", "\n".join([text, *needed])):
            needed.insert(0, helper)
    return needed


def choose_program(rng, allowed):
    """Each program has its own features, weights, types and functions."""
    features = allowed & Feature.MEM
    for feature in EVERYTHING | (allowed & HIDING):
        if rng.random() < 0.6:
            features |= feature & allowed
    for feature in allowed & HARD:
        features |= feature if rng.random() < 0.4 else Feature(0)
    statements = own_weights(rng, STATEMENTS, features, [0.5, 1, 1, 3])
    kinds = [PLAIN, PLAIN, DYNAMIC]
    if Feature.VIEWS in features:
        kinds += [WIDE, SQUARE, BYTES, WINDOW, STRIDED, STRIDED]
        kinds += [UNRANKED, UNRANKED] if Feature.UNRANKED in features else []
    if Feature.MEM in features:
        kinds += [STORE, *TEXTURES * 2]
    if Feature.TABLES in features:
        kinds += [PLAIN, PLAIN, TABLE, TABLE]
    palette = rng.choices(kinds, k=rng.choice([1, 1, 2, 3]))

    def some(kinds, least, most):
        return rng.choices(kinds or [PLAIN], k=rng.randint(least, most))

    ranked = [kind for kind in palette if kind not in (UNRANKED, TABLE)]
    returns = Feature.PUBLIC_RESULTS in features and rng.random() < 0.5
    functions = [Signature("@main", [PLAIN, DYNAMIC], some(ranked, 1, 3) if returns else [])]
    for number in range(rng.randint(1, 3) if Feature.CALLS in features else 0):
        functions.append(Signature(f"@f{number}", some(palette, 0, 3), some(palette, 0, 3)))
        if number and Feature.INDIRECT_CALLS in features and rng.random() < 0.6:
            functions[-1] = functions[-2]._replace(name=f"@f{number}")
    return Program(features, statements, palette, functions, is_terse=bool(allowed & HARD))


def write_function(rng, program, signature, size):
    function = Function(program, signature)
    arguments = [Value(f"%arg{n}", kind) for n, kind in enumerate(signature.arguments)]
    scope = Scope(rng, function, [*arguments], conditions=["%c"], indices=["%n"], depth=1)
    is_main = signature is program.functions[0]

    def leave(scope, results):
        if is_main:
            scope.read_some(scope.buffers, 0.2)
            checksum = scope.define("memref.load %checksum[] : memref<i32>")
            results = [Value(checksum, "i32"), *results]
        return f"return {typed(results)}"

    if is_main:
        # The native harness calls it many times in one process.
        for name, kind in [("checksum", "i32"), ("flips", "index")][: 2 - program.is_terse]:
            scope.emit(f"%{name} = memref.get_global @{name} : memref<{kind}>")
            scope.emit(f"memref.store {scope.constant(0, kind)}, %{name}[] : memref<{kind}>")
        if scope.has(Feature.GLOBAL_TABLE):
            hiding.fill_global_table(scope)
        if len(program.functions) > 1:
            scope.receive(buffers.call_of(scope, program.functions[1]))
    if scope.has(Feature.BRANCHES) and scope.chance(0.7):
        write_graph(scope, size, signature.results, leave)
    else:
        scope.emit(leave(scope, scope.finish(size, signature.results)))

    inputs = [Value("%tape", "memref<64xi1>"), Value("%n", "index"), Value("%c", "i1"), *arguments]
    results = ", ".join(["i32"] * is_main + signature.results)
    is_public = is_main or (scope.has(Feature.PUBLIC_CALLEES) and scope.chance(0.7))
    name = signature.name if is_public else f"private {signature.name}"
    constants = [
        f"  {value} = arith.constant {number} : {kind}"
        for (number, kind), value in function.constants.items()
    ]
    header = f"func.func {name}({declared(inputs)}) -> ({results}) {{"
    return "\n".join([header, *constants, *scope.lines, "}"])

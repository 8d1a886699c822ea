"""Shrink a failing trial to a few lines, while it keeps failing in the same way.

    python -m tests.support.reduce GENERATOR SEED
    python -m tests.support.reduce --file program.mlir -p PASS -p PASS

Each edit is tried on a copy, and kept if the failure's signature stays. The edits know little of
what ops mean: one that breaks the program is undone, because the input must verify and run clean.
"""

import argparse
import re
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

from xdsl.dialects import arith, builtin, cf, func
from xdsl.ir import OpResult
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove

from bufferkit import api

from .campaign import compiler_for
from .compilers import compile_here
from .generators import all_generators
from .passes import read
from .trials import Trial, judge, judge_all


def visible_values(op):
    """Some values that dominate the op: its operands, and then the nearest first."""
    yield from op.operands
    while op.parent and not op.has_trait(IsolatedFromAbove):
        block = op.parent
        entry = block.parent.first_block
        earlier = op
        while earlier := earlier.prev_op:
            yield from earlier.results
        yield from block.args
        if entry is not block:
            yield from (result for each in entry.ops for result in each.results)
            yield from entry.args
        op = block.parent_op()


def stand_in(op, type_, number=0):
    """A value for use in place of the op's result: a constant, or one that is visible at the op."""
    if isinstance(type_, builtin.IntegerType | builtin.IndexType):
        constant = arith.ConstantOp(builtin.IntegerAttr(number, type_, truncate_bits=True))
        Rewriter.insert_op(constant, InsertPoint.before(op))
        return constant.result
    return next(
        islice((each for each in visible_values(op) if each.type == type_), number, None), None
    )


def delete(op, number=0):
    """Delete the op, and give the users of its results something else."""
    is_constant = op.name == "arith.constant" and any(each.first_use for each in op.results)
    if is_constant or op.parent is None or (op.next_op is None and not is_symbol(op)):
        return False
    if is_symbol(op) and is_referred_to(op):
        return False
    used = [result for result in op.results if result.first_use]
    values = [stand_in(op, result.type, number) for result in used]
    if None in values:
        return False
    for result, value in zip(used, values, strict=True):
        result.replace_all_uses_with(value)
    Rewriter.erase_op(op, safe_erase=False)
    return True


def is_symbol(op):
    return op.get_attr_or_prop("sym_name") is not None


def is_referred_to(symbol):
    name = symbol.get_attr_or_prop("sym_name")
    return name.data == "main" or any(
        name == each.root_reference or name in each.nested_references
        for op in symbol.get_toplevel_object().walk()
        for each in (*op.properties.values(), *op.attributes.values())
        if isinstance(each, builtin.SymbolRefAttr) and not symbol.is_ancestor(op)
    )


def delete_unused(op):
    return not any(result.first_use for result in op.results) and delete(op)


def inline(op, number):
    """Replace the op by one of its regions, or a call by its callee's body, run once."""
    if isinstance(op, func.CallOp) and number == 0:
        region, given = callee_of(op).body.clone(), op.operands
    elif number < len(op.regions) and not is_symbol(op) and op.parent:
        region, given = op.regions[number], None
    else:
        return False
    if len(region.blocks) != 1:
        return False
    block = region.block
    if given is None:
        # Carried values are the last arguments of a loop's body, and the last of its operands.
        spare = list(op.operands)
        given = [
            spare.pop() if at and spare and spare[-1].type == each.type else stand_in(op, each.type)
            for at, each in reversed(list(enumerate(block.args)))
        ][::-1]
    last = block.last_op
    yielded = last.operands[len(last.operands) - len(op.results) :]
    if None in given or [each.type for each in yielded] != list(op.result_types):
        return False
    for result, value in zip(op.results, yielded, strict=True):
        result.replace_all_uses_with(value)
    Rewriter.erase_op(last)
    Rewriter.inline_block(block, InsertPoint.before(op), given)
    Rewriter.erase_op(op, safe_erase=False)
    return True


def callee_of(call):
    functions = (op for op in call.get_toplevel_object().walk() if isinstance(op, func.FuncOp))
    return next(op for op in functions if op.sym_name == call.callee.root_reference)


def take_branch(op, number):
    """Make a conditional branch go one way."""
    if len(op.successors) < 2 or number >= len(op.successors):
        return False
    start = 1 + sum(len(block.args) for block in op.successors[:number])
    target = op.successors[number]
    Rewriter.replace_op(op, cf.BranchOp(target, *op.operands[start : start + len(target.args)]))
    return True


def merge_blocks(op):
    """Join a branch's block and its target, if nothing else goes there."""
    if not isinstance(op, cf.BranchOp) or op.successor is op.parent:
        return False
    target, block, passed = op.successor, op.parent, op.arguments
    if len(target.predecessors()) != 1:
        return False
    Rewriter.erase_op(op)
    Rewriter.inline_block(target, InsertPoint.at_end(block), passed)
    return True


def delete_dead_block(op):
    block = op.parent
    if op.next_op or block is None or block is block.parent.first_block:
        return False
    if any(each is not block for each in block.predecessors()):
        return False
    block.parent.erase_block(block, safe_erase=False)
    return True


def without(items, at):
    return [*items[:at], *items[at + 1 :]]


def rebuild(op, operands, dropped_result=None):
    """Replace the op by one with other operands, and perhaps one result fewer."""
    kept = [each for each in op.results if each.index != dropped_result]
    new = op.create(
        operands=operands,
        result_types=[each.type for each in kept],
        properties=op.properties,
        attributes=op.attributes,
        successors=op.successors,
        regions=[op.detach_region(region) for region in list(op.regions)],
    )
    results = iter(new.results)
    Rewriter.replace_op(op, new, [next(results) if each in kept else None for each in op.results])


def calls_of(function):
    ops = function.get_toplevel_object().walk()
    return [op for op in ops if isinstance(op, func.CallOp) and callee_of(op) is function]


def drop_result(op, at):
    """Of a function, a conditional or a counted loop."""
    if isinstance(op, func.FuncOp):
        inputs, outputs = op.function_type.inputs.data, op.function_type.outputs.data
        calls = calls_of(op)
        if at >= len(outputs) or any(call.results[at].first_use for call in calls):
            return False
        op.function_type = builtin.FunctionType.from_lists(inputs, without(outputs, at))
        op.properties.pop("res_attrs", None)
        for call in calls:
            rebuild(call, call.operands, at)
    elif not op.regions or at >= len(op.results) or op.results[at].first_use:
        return False
    for block in (block for region in op.regions for block in region.blocks):
        if not block.last_op.successors:
            block.last_op.operands = without(block.last_op.operands, at)
    if op.name == "scf.for":
        carried = op.body.block.args[1 + at]
        carried.replace_all_uses_with(op.operands[3 + at])
        op.body.block.erase_arg(carried)
        rebuild(op, without(op.operands, 3 + at), at)
    elif op.results:
        rebuild(op, op.operands, at)
    return True


def drop_argument(op, at):
    """An unused one of a function other than the entry, whose inputs go by position."""
    if not isinstance(op, func.FuncOp) or op.sym_name.data == "main" or not op.body.blocks:
        return False
    entry, type_ = op.body.first_block, op.function_type
    if at >= len(entry.args) or entry.args[at].first_use:
        return False
    entry.erase_arg(entry.args[at])
    op.function_type = type_.from_lists(without(type_.inputs.data, at), type_.outputs.data)
    op.properties.pop("arg_attrs", None)
    for call in calls_of(op):
        call.operands = without(call.operands, at)
    return True


def reuse_constant(op):
    """Replace a constant by an equal one that is visible."""
    for value in visible_values(op) if op.name == "arith.constant" else ():
        if isinstance(value, OpResult) and value.op.properties == op.properties:
            Rewriter.replace_op(op, [], [value])
            return True
    return False


def numbered(edit, numbers):
    return [lambda op, number=number: edit(op, number) for number in numbers]


EDITS = [
    delete_unused,
    delete,
    *numbered(inline, range(3)),
    *numbered(take_branch, range(3)),
    delete_dead_block,
    merge_blocks,
    *numbered(delete, [1, 2]),
    *numbered(drop_result, reversed(range(4))),
    *numbered(drop_argument, reversed(range(6))),
    reuse_constant,
]
"""Each takes an op, changes the module around it, and returns whether it applied."""


class Reducer:
    def __init__(self, trial, compiler):
        self.trial, self._compiler = trial, compiler
        [verdict] = judge_all([trial], compiler)
        if verdict.failure is None:
            raise ValueError("the trial does not fail")
        self.failure, self._tried = verdict.failure, set()
        self._needs_mlir = judge(trial, compiler).failure is None

    def reduce(self):
        while True:
            before = self.trial
            self._shrink_passes_and_inputs()
            for edit in EDITS:
                self._edit_everywhere(edit)
            if self.trial == before:
                return self.trial

    def _accept(self, **changes):
        trial = replace(self.trial, **changes)
        key = trial.text, tuple(trial.passes), repr(trial.inputs)
        if key in self._tried:
            return False
        self._tried.add(key)
        if self._needs_mlir:
            failure = judge_all([trial], self._compiler)[0].failure
        else:
            failure = judge(trial, self._compiler).failure
        if failure is None or failure.signature != self.failure.signature:
            return False
        self.trial, self.failure = trial, failure
        return True

    def _shrink_passes_and_inputs(self):
        # The position of a run seeds its random arguments, so only the last can go.
        while len(self.trial.inputs) > 1 and self._accept(inputs=self.trial.inputs[:-1]):
            pass
        for at in reversed(range(len(self.trial.passes))):
            passes = self.trial.passes
            if len(passes) == 1 or not self._accept(passes=without(passes, at)):
                plain = re.sub(r"\{.*", "", passes[at])
                self._accept(passes=[*passes[:at], plain, *passes[at + 1 :]])

    def _edit_everywhere(self, edit):
        """From the last op to the first, in runs that double while they succeed."""
        module = read(self.trial.text)
        end, length = sum(1 for _ in module.walk()), 1
        while end > 1:
            copy = module.clone()
            ops, applied, start = list(copy.walk()), 0, end
            try:
                while start > 1 and applied < length:
                    start -= 1
                    if start < len(ops) and copy.is_ancestor(ops[start]):
                        applied += edit(ops[start])
                api.verify(copy)
                text = api.to_text(copy)
            except Exception:
                # Edits make no effort to keep the IR valid, and xDSL objects in many ways.
                text = None
            if applied and text and self._accept(text=text):
                module, end, length = copy, start, 2 * length
            elif length > 1:
                length = 1
            else:
                end = start


def reduce(trial, compiler=compile_here):
    """A smaller trial, and its failure, which has the same signature."""
    reducer = Reducer(trial, compiler)
    return reducer.reduce(), reducer.failure


def main(arguments=None):
    parser = argparse.ArgumentParser(
        prog="python -m tests.support.reduce",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("generator", nargs="?", choices=all_generators())
    parser.add_argument("seed", nargs="?", type=int, default=0)
    parser.add_argument("--file", type=Path, help="a program with a @main, in place of the seed's")
    parser.add_argument("-p", "--pass", dest="passes", action="append", help="one for each pass")
    parser.add_argument("--python", help="run the passes with this Python's bufferkit")
    options = parser.parse_args(arguments)
    if not (options.generator or (options.file and options.passes)):
        parser.error("give a generator and a seed, or a file and passes")
    trial = (
        all_generators()[options.generator](options.seed) if options.generator else Trial("", ())
    )
    text = options.file.read_text() if options.file else trial.text
    trial = replace(trial, text=text, passes=options.passes or trial.passes)
    try:
        trial, failure = reduce(trial, compiler_for(options.python))
    except ValueError as error:
        return str(error)
    print(f"// {failure.signature}\n// -p '{','.join(trial.passes)}'")
    print(f"// on the inputs {list(trial.inputs)}, of which run N has --random-inputs --seed N")
    print(trial.text.rstrip(), *failure.detail.splitlines(), sep="\n// ")
    return 0


if __name__ == "__main__":
    sys.exit(main())

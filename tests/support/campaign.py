"""Run many random trials, and list their distinct failures and refusals.

    python -m tests.support.campaign --seeds 0:1000 --jobs 2
    python -m tests.support.campaign --generator buffers --seeds 0:200 --python OLD/bin/python

Each generator gets every seed. `python -m tests.support.reduce GENERATOR SEED` shrinks a failure.
"""

import argparse
import gc
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

from . import outside
from .compilers import Remote, compile_here
from .generators import all_generators
from .trials import judge_all

BATCH = 25
"""The trials whose outputs share one mlir-opt."""


@cache
def compiler_for(python):
    return Remote(python) if python else compile_here


def judge_batch(python, batch):
    """The name, seed, failure and refusal of each trial."""
    name, seeds = batch
    generator = all_generators()[name]
    # IR is full of cycles, so collecting once a batch is much quicker than collecting as usual.
    gc.disable()
    try:
        verdicts = judge_all([generator(seed) for seed in seeds], compiler_for(python))
    finally:
        gc.enable()
    pairs = zip(seeds, verdicts, strict=True)
    return [(name, seed, each.failure, each.refusal) for seed, each in pairs]


def run_campaign(names, seeds, jobs=1, python=None):
    batches = [
        (name, seeds[at : at + BATCH]) for at in range(0, len(seeds), BATCH) for name in names
    ]
    with ProcessPoolExecutor(jobs) as pool:
        for outcomes in (pool.map if jobs > 1 else map)(partial(judge_batch, python), batches):
            yield from outcomes


def seed_range(text):
    first, _, end = text.rpartition(":")
    return range(int(first or 0), int(end))


def parse_arguments(arguments):
    parser = argparse.ArgumentParser(
        prog="python -m tests.support.campaign",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-g", "--generator", action="append", choices=all_generators(), help="by default, all")
    add("--seeds", type=seed_range, default=range(100), metavar="A:B", help="from A, up to B")
    add("-j", "--jobs", type=int, default=1, help="how many processes")
    add("--python", help="run the passes with this Python's bufferkit, and judge them with ours")
    add("-v", "--verbose", action="store_true", help="show the first failure of each kind in full")
    return parser.parse_args(arguments)


def main(arguments=None):
    options = parse_arguments(arguments)
    if lack := outside.lack_of("mlir-opt"):
        print(f"outputs are not given to mlir-opt: {lack}")
    names = options.generator or list(all_generators())
    failures, refusals, start = defaultdict(list), Counter(), time.monotonic()
    outcomes = run_campaign(names, options.seeds, options.jobs, options.python)
    for name, seed, failure, refusal in outcomes:
        if refusal:
            refusals[refusal] += 1
        if failure:
            if options.verbose and failure.signature not in failures:
                print(f"{name} {seed}: {failure}\n", flush=True)
            failures[failure.signature].append(f"{name} {seed}")
    for refusal, count in refusals.most_common():
        print(f"{count:6} refused by {refusal}")
    for signature, trials in sorted(failures.items()):
        print(f"{len(trials):6} FAILED {signature}\n{'':7}{', '.join(trials[:6])}")
    print(
        f"{len(names) * len(options.seeds):,} programs in {time.monotonic() - start:.0f} s: "
        f"{sum(map(len, failures.values())):,} failed in {len(failures)} ways, "
        f"{refusals.total():,} refused"
    )
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())

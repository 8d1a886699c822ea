"""Print the random program of a seed, under the passes that its trial runs."""

import argparse

from .generators import all_generators

parser = argparse.ArgumentParser(prog="python -m tests.support", description=__doc__)
parser.add_argument("generator", choices=all_generators())
parser.add_argument("seed", type=int)
options = parser.parse_args()
trial = all_generators()[options.generator](options.seed)
print(f"// -p '{','.join(trial.passes)}'\n{trial.text}")

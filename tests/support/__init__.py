"""What the tests share: outside programs, a native harness and generators of programs.

`python -m tests.support GENERATOR SEED` prints a random program. `tests.support.campaign` checks
the passes on many, and `tests.support.reduce` shrinks one on which they fail.
"""

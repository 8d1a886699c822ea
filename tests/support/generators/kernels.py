"""Kernels without barriers, under the passes on threads."""

from .. import kernel_programs
from ..trials import Trial


def kernels(seed):
    inputs = [[None, None, None, n] for n in (0, 4)]
    return Trial(kernel_programs.generate(seed), ["thread-sync"], inputs, lacks_barriers=True)


GENERATORS = {"kernels": kernels}

"""Programs on tensors, under the bufferization passes."""

from .. import tensor_programs
from ..trials import Trial


def tensors(seed):
    inputs = [(True, False, 0), (False, True, 3)]
    return Trial(tensor_programs.generate(seed), ["bufferize-pipeline"], inputs)


GENERATORS = {"tensors": tensors}

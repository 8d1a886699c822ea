"""Running passes on text, and comparing simulated runs from before and after."""

from bufferkit import api

from .trials import Trial, judge

FREE = "buffer-deallocation-pipeline"


def read(text):
    return api.parse(text, api.Context(allow_unregistered=True))


def compiled(text, pipeline, context=None):
    context = context or api.Context(allow_unregistered=True)
    module = api.parse(text, context)
    api.run_pipeline(module, pipeline, context)
    return module


def compiled_text(text, pipeline, context=None):
    return api.to_text(compiled(text, pipeline, context))


def differences(source, module):
    """What the campaign's checks find in `module`, which is `source` deallocated; or None."""
    trial = Trial(api.to_text(source), [FREE], inputs=[()] * 3)
    failure = judge(trial, lambda *_: (module, None)).failure
    return failure and str(failure)


def assert_none(problems):
    """`problems` maps each seed to what is wrong with its program, if anything."""
    lines = [f"{seed}: {problem}" for seed, problem in problems.items() if problem]
    assert not lines, "\n".join(lines)

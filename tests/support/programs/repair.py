"""Making a program valid by running it.

Whether a free, an alias or an assumption is right depends on the path that a run takes. So a
generator may write any such line, with a safe fallback in a comment, and the simulator then shows
which lines have to fall back. What is left is valid on the given inputs, for whatever reason.
"""

from bufferkit import api

from ..trials import run_input

FALLBACK = " // else:"


def repaired(trial):
    """The trial's text, without the risks that its inputs run into."""
    lines = trial.text.split("\n")
    while risks := [at for at, line in enumerate(lines) if FALLBACK in line]:
        fault = _first_fault(trial, "\n".join(lines))
        if fault is None:
            break
        named = [each.position.line - 1 for each in (fault, *fault.notes) if each.position]
        # If the fault names no risky line, any of them may have led to it.
        for at in [at for at in named if at in risks][:1] or risks[len(risks) // 2 :]:
            risky, _, fallback = lines[at].partition(FALLBACK)
            lines[at] = risky[: len(risky) - len(risky.lstrip())] + fallback.strip()
    return "\n".join(line.partition(FALLBACK)[0] for line in lines if line.strip()) + "\n"


def _first_fault(trial, text):
    module = api.parse(text, api.Context(allow_unregistered=True), verify=False)
    for number in range(len(trial.inputs)):
        if faults := run_input(trial, module, number)[1]:
            return faults[0]
    return None

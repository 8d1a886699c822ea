"""What a pass tells the user on request, in the form of a compiler's message."""

from xdsl.ir import Operation

from ..syntax.diagnostics import report
from ..syntax.source import position_of


def remark(op: Operation, message: str, *notes: tuple[Operation, str]) -> None:
    for severity, (where, text) in ("remark", (op, message)), *(("note", note) for note in notes):
        report(severity, text, position_of(where))

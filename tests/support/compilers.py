"""Running the passes of a trial: in this process, or with another installation of bufferkit.

A compiler takes a trial, some of its passes and its parsed program. It returns the output as a
module and as text, or raises `Rejection`. Run as a program, this module serves a `Remote`.
"""

import json
import re
import signal
import subprocess
import sys
import traceback
from contextlib import contextmanager, redirect_stderr
from importlib import import_module
from io import StringIO
from pathlib import Path

from bufferkit import api

SECONDS_TO_HANG = 60
_CRASH = re.compile(r"pass '.*' failed: \w*(Error|Exception|StopIteration)\b")


class Rejection(Exception):
    """Its arguments are a kind ("refusal", "crash" or "invalid IR"), the pass, and two messages."""


@contextmanager
def _watchdog():
    """Counts processor time, so that a busy machine fails no trial."""

    def interrupt(*_):
        raise TimeoutError("the pass does not end")

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_TO_HANG)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def _apply(module, passes, verify_each):
    context = api.Context(allow_unregistered=True)
    for number, a_pass in enumerate(passes, 1):
        try:
            # Remarks would bury the campaign's report.
            with _watchdog(), redirect_stderr(StringIO()):
                is_verified = verify_each or number == len(passes)
                api.run_pipeline(module, a_pass, context, verify=is_verified)
        except api.VerifyError as error:
            raise Rejection("invalid IR", a_pass, error.message, str(error)) from error
        except api.PassError as error:
            if not _CRASH.match(error.message):
                raise Rejection("refusal", a_pass, error.message, str(error)) from error
            cause = error.__cause__
            message = (
                f"{type(cause).__name__} in {traceback.extract_tb(cause.__traceback__)[-1][2]}"
            )
            detail = "".join(traceback.format_exception(cause, limit=-4))
            raise Rejection("crash", a_pass, message, detail) from error
    return module


def compile_here(trial, passes, source):
    try:
        module = _apply(source.clone(), passes, verify_each=False)
    except Rejection:
        if len(passes) == 1:
            raise
        # An earlier pass may be to blame. Verifying after each is too slow to do always.
        module = _apply(source.clone(), passes, verify_each=True)
    return module, api.to_text(module)


class Remote:
    """The passes of the bufferkit that another Python has installed."""

    def __init__(self, python):
        self._server = subprocess.Popen(
            [python, "-m", __name__],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __call__(self, trial, passes, source):
        print(json.dumps([trial.text, passes, trial.models]), file=self._server.stdin, flush=True)
        text, rejection = json.loads(self._server.stdout.readline())
        if rejection:
            raise Rejection(*rejection)
        try:
            return api.parse(text, api.Context(allow_unregistered=True)), text
        except api.Error as error:
            raise Rejection("invalid IR", passes[-1], error.message, str(error)) from error

    def close(self):
        self._server.communicate()


def _serve():
    replies, sys.stdout = sys.stdout, sys.stderr
    for request in sys.stdin:
        text, passes, models = json.loads(request)
        for name in models:
            import_module(name)
        try:
            module = api.parse(text, api.Context(allow_unregistered=True))
            reply = api.to_text(_apply(module, passes, verify_each=True)), None
        except Rejection as rejection:
            reply = None, rejection.args
        except api.Error as error:
            # This version cannot read the program, or lacks a pass or an option.
            reply = None, ("unsupported", "", error.message, str(error))
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve()

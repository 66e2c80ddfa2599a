"""Subprocesses that die, hang or linger."""

import os
import signal
import subprocess
import sys
import time

from harness import CONNECTION, TIMEOUT, Stdio, asks, expect


class StderrFlood(Stdio):
    """Writes far more than a pipe holds to stderr before it answers."""

    def start(self):
        sys.stderr.write("debug: warming up\n" * 100_000)


class ExitsAtStart(Stdio):
    """Explains itself on stderr and exits; the error carries the status and those words."""

    def start(self):
        print("BOOKSHOP_KEY is not set", file=sys.stderr)
        sys.exit(37)

    def check(self, run):
        run.failed(CONNECTION, "37", "BOOKSHOP_KEY")


class DiesDuringCall(Stdio):
    """Dies after it got the call; fail at once and do not run the tool again."""

    def call(self, params):
        os._exit(9)

    def check(self, run):
        run.failed(CONNECTION)
        self.check_called_once(run)


class NeverAnswersCall(Stdio):
    """Stays silent; time out and tell the server."""

    args = ["call", "echo", "text=hi", "--timeout", "1"]
    alone = True

    def handle(self, message):
        if not asks(message, "tools/call"):
            super().handle(message)

    def check(self, run):
        run.failed(TIMEOUT)
        expect(bool(run.sent("notifications/cancelled")), "the call was not cancelled")


class LeavesAChild(Stdio):
    """Starts a child of its own, as npx and uvx do; end the whole tree."""

    within = 8.0

    def start(self):
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.own(subprocess.Popen(["sleep", "30"], **quiet).pid)


class RefusesToExit(Stdio):
    """Ignores the end of stdin and SIGTERM; kill it."""

    within = 8.0

    def serve(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        super().serve()
        time.sleep(30)


class LastWords(Stdio):
    """Says why it is unwell only when its input closes; --verbose shows that."""

    args = ["call", "echo", "text=hi", "--verbose"]

    def serve(self):
        super().serve()
        print("could not save the index", file=sys.stderr)

    def check(self, run):
        super().check(run)
        expect("could not save the index" in run.stderr, "its last words were lost")

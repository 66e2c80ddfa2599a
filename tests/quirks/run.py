#!/usr/bin/env python3
"""Runs the command against servers, identity providers and config files that misbehave as real ones do.

Exits 0 when every case holds. Needs Python 3.11 on Linux, and uses loopback only.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Case, Http, Run, Scenario, Server, Stdio, expect

AT_ONCE = 4
MEMORY_CAP_MIB = 2048


def cases_of(topic: str) -> dict[str, type[Case]]:
    module = importlib.import_module(f"cases.{topic}")
    return {
        f"{topic}.{name}": kind
        for name, kind in vars(module).items()
        if isinstance(kind, type) and kind.__module__ == module.__name__ and not name.startswith("_")
    }


def all_cases() -> dict[str, type[Case]]:
    files = sorted(Path(__file__).with_name("cases").glob("[!_]*.py"))
    return {name: kind for file in files for name, kind in cases_of(file.stem).items()}


def status_field(pid: int, field: str) -> str | None:
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(field):
                return line.split()[1]
    return None


def seconds_without_a_core(pid: int) -> float:
    """The longest that any of a process's threads has been ready to run, and was kept waiting."""
    with contextlib.suppress(OSError):
        waits = [int(file.read_text().split()[1]) for file in Path(f"/proc/{pid}/task").glob("*/schedstat")]
        return max(waits, default=0) / 1e9
    return 0


def lines(path: Path) -> list[str]:
    return path.read_text().splitlines() if path.exists() else []


def run_client(command: list[str], case: Server) -> Run:
    out, err = case.state / "stdout", case.state / "stderr"
    started, peak, starved = time.monotonic(), 0.0, 0.0
    with open(out, "wb") as stdout, open(err, "wb") as stderr:
        client = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
    while client.poll() is None:
        peak = max(peak, int(status_field(client.pid, "VmHWM") or 0) / 1024)
        if case.alone:
            starved = max(starved, seconds_without_a_core(client.pid))
        if time.monotonic() - started - starved > case.within or peak > MEMORY_CAP_MIB:
            client.kill()
            client.wait()
            raise AssertionError(f"stopped after {time.monotonic() - started:.0f} s at {peak:.0f} MiB")
        time.sleep(0.005)
    received = [json.loads(line) for line in lines(case.state / "received.jsonl")]
    return Run(client.returncode, out.read_text(errors="replace"), err.read_text(errors="replace"), peak, received)


def survivors(case: Server) -> list[int]:
    pids = map(int, lines(case.state / "pids"))
    return [pid for pid in pids if status_field(pid, "State") not in (None, "Z")]


def try_server(client: str, name: str, case: Server) -> None:
    with contextlib.ExitStack() as cleanup:
        if isinstance(case, Http):
            listener = cleanup.enter_context(case.listen())
            cleanup.callback(listener.shutdown)
            target = ["--server", f"http://127.0.0.1:{listener.server_port}{case.path}"]
        else:
            target = ["--", sys.executable, __file__, "--serve", name, str(case.state)]
        try:
            case.check(run_client([client, *case.args, "--json", *target], case))
            time.sleep(0.2 if survivors(case) else 0)
            expect(not survivors(case), "a server process outlived the client")
        finally:
            for pid in survivors(case):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def holds(client: str, name: str, kind: type[Case]) -> bool:
    """Runs one case, and prints why if it fails."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            if issubclass(kind, Scenario):
                with contextlib.closing(kind(client, Path(folder))) as scenario:
                    scenario.check()
            else:
                assert issubclass(kind, Server), "a case derives from Server or Scenario"
                try_server(client, name, kind(Path(folder)))
    except Exception as fault:  # noqa: BLE001 - a client's odd output may break a check in any way
        reason = str(fault) if isinstance(fault, AssertionError) else repr(fault)
        print(f"FAIL {name}: {' '.join(reason.split())}\n", end="", flush=True)
        return False
    return True


def count_passes(client: str, cases: dict[str, type[Case]]) -> int:
    together = [name for name in cases if not cases[name].alone]
    # Those that may wait longest start first, and the quick ones fill the gaps.
    together.sort(key=lambda name: getattr(cases[name], "within", 0), reverse=True)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        passed = sum(pool.map(lambda name: holds(client, name, cases[name]), together))
    return passed + sum(holds(client, name, kind) for name, kind in cases.items() if kind.alone)


def serve(name: str, state: str) -> None:
    """Is the server of a stdio case, in the process that the client starts."""
    kind = cases_of(name.partition(".")[0])[name]
    assert issubclass(kind, Stdio)
    kind(Path(state)).serve()


def main() -> int:
    if sys.argv[1:2] == ["--serve"]:
        serve(*sys.argv[2:])
        return 0
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("client", metavar="CLIENT", type=os.path.abspath, help="the path of a built sansmcp")
    parser.add_argument("names", metavar="NAME", nargs="*", default=[], help="run only this topic, Case or topic.Case")
    options = parser.parse_args()
    if not os.access(options.client, os.X_OK):
        parser.error(f"no program at {options.client}")
    cases = all_cases()
    aliases = {name: {name, *name.split(".")} for name in cases}
    if unknown := set(options.names).difference(*aliases.values()):
        parser.error(f"no topic or case is named {', '.join(sorted(unknown))}")
    if options.names:
        cases = {name: kind for name, kind in cases.items() if aliases[name].intersection(options.names)}
    passed = count_passes(options.client, cases)
    print(f"quirks: {passed} passed, {len(cases) - passed} failed")
    return 0 if passed == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())

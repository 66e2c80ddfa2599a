#!/usr/bin/env python3
"""Runs the command against published MCP servers, and keeps each list of tools as DIR/NAME/tools.json.

Installs each server under DIR (about 100 MB each), and runs it with no network, a home of its own and made-up keys.
Exits 0 when every server gives its number of tools, its listing and one call replay as they ran, and `check` finds
no fault. Needs Linux with `unshare` and `ip`, git, Python 3.11, npm, and micromamba for Node 22.
"""

from __future__ import annotations

import argparse
import difflib
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

NO_NETWORK = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up; exec "$@"', "-"]
KEY = "made-up"
#: Exit statuses of the client.
TOOL_ERROR, RPC_ERROR = 1, 3

Run = subprocess.CompletedProcess[str]


def install(server: dict[str, Any], folder: Path, node: Path) -> Path:
    """Gives the folder of the server's programs."""
    programs = folder / ("bin" if "pip" in server else "node_modules/.bin")
    if "npm" in server and not node.exists():
        subprocess.run(["micromamba", "create", "-qy", "-p", node.parent, "-c", "conda-forge", "nodejs>=22"], check=True)
    if not (programs / server["run"][0]).exists():
        if "pip" in server:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([programs / "pip", "-q", "install", *server["pip"].split()], check=True)
        else:
            subprocess.run(["npm", "install", "-s", "--ignore-scripts", "--prefix", folder, server["npm"]], check=True)
    return programs


def ending(run: Run) -> str:
    return f"exit {run.returncode}: {' '.join((run.stderr or run.stdout).split())[-300:]}"


def answer(run: Run) -> str:
    """What the command printed of the server's answer. A JSON-RPC error is at the end of stderr."""
    return run.stdout + (run.stderr[run.stderr.find("error: ") :] if run.returncode == RPC_ERROR else "")


@dataclass
class Trial:
    """One server, in a home folder that is also where commands run. Each check yields its faults."""

    client: str
    server: dict[str, Any]
    path: str
    home: str

    def run(self, args: list[str], env: dict[str, str]) -> Run:
        command = [*NO_NETWORK, self.client, *args]
        env = {"PATH": self.path, "HOME": self.home, **env}
        return subprocess.run(
            command, env=env, cwd=self.home, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )

    def live(self, *args: str) -> Run:
        return self.run([*args, "--timeout", "180", "--", *self.server["run"]], self.server.get("env", {}))

    def check_replay(self, args: list[str], recording: str, status: int, printed: str) -> Iterator[str]:
        replay, label = self.run([*args, "--replay", recording], {}), " ".join(args)
        if replay.returncode != status:
            yield f"{label}: exit {status} live, but replayed {ending(replay)}"
        elif answer(replay) != printed:
            changes = difflib.unified_diff(printed.splitlines(), answer(replay).splitlines(), "live", "replay", n=0)
            yield f"{label}: the replay differs: {' '.join(' '.join(changes).split())[:300]}"

    def check_listing(self, keep: Path) -> Iterator[str]:
        listing = self.live("tools", "--json", "--record", "listing.jsonl")
        if listing.returncode != 0:
            yield f"tools --json: {ending(listing)}"
            return
        keep.write_text(listing.stdout)
        if (count := len(json.loads(listing.stdout)["tools"])) != self.server["tools"]:
            yield f"{count} tools, not {self.server['tools']}"
        yield from self.check_replay(["tools", "--json"], "listing.jsonl", 0, listing.stdout)
        for args in (["tools"], ["info", "--json"]):
            if (live := self.live(*args)).returncode != 0:
                yield f"{' '.join(args)}: {ending(live)}"
            else:
                yield from self.check_replay(args, "listing.jsonl", 0, live.stdout)

    def check_call(self) -> Iterator[str]:
        arguments = [f"{name}:={json.dumps(value)}" for name, value in self.server.get("arguments", {}).items()]
        args = ["call", self.server["call"], *arguments, "--json"]
        live = self.live(*args, "--record", "call.jsonl")
        if live.returncode not in (0, TOOL_ERROR, RPC_ERROR):
            yield f"call: {ending(live)}"
        else:
            yield from self.check_replay(args, "call.jsonl", live.returncode, answer(live).replace(KEY, "[masked]"))

    def check_definitions(self) -> Iterator[str]:
        if (run := self.live("check", "--json")).returncode != 0:
            yield f"check: {ending(run)}"


def faults_of(client: str, server: dict[str, Any], folder: Path, node: Path) -> list[str]:
    path = os.pathsep.join([str(install(server, folder, node)), str(node), os.environ["PATH"]])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # The git server's call needs a repository.
        subprocess.run(["git", "init", "-q", home], check=True)
        trial = Trial(client, server, path, home)
        return [*trial.check_listing(folder / "tools.json"), *trial.check_call(), *trial.check_definitions()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", metavar="FILE", type=Path, default=Path(__file__).with_name("servers.toml"))
    parser.add_argument("--only", metavar="NAME,NAME", type=lambda names: names.split(","))
    parser.add_argument("--cache", metavar="DIR", type=Path, default=Path.home() / ".cache/mcp-servers")
    parser.add_argument("client", metavar="CLIENT", type=os.path.abspath)
    options = parser.parse_args()
    servers, cache = tomllib.loads(options.servers.read_text()), options.cache.absolute()
    names, failed, total = options.only or list(servers), 0, 0
    if unknown := set(names).difference(servers):
        parser.error(f"no server is named {', '.join(sorted(unknown))}")
    for name in names:
        faults = faults_of(options.client, servers[name], cache / name, cache / "node/bin")
        for fault in faults:
            print(f"FAIL {name}: {fault}", flush=True)
        failed += bool(faults)
        total += 0 if faults else servers[name]["tools"]
    print(f"servers: {len(names) - failed} passed, with {total} tools; {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())

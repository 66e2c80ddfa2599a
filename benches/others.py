#!/usr/bin/env python3
"""Measures what runs outside the benchmark's own program: the official Python and TypeScript clients, the relay and recordings.

Run `cargo bench` first, whose canned server this uses, and `.ci/run test schemas`, which builds the command and installs the SDKs.
"""

import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "target" / "peers"
CALLS = 3000
ROUNDS = 5


def canned_server() -> list[str]:
    built = [path for path in (ROOT / "target" / "release" / "deps").glob("compare-*") if not path.suffix]
    return [str(max(built, key=lambda path: path.stat().st_mtime)), "serve", "2", "1", "1"]


def calls_a_second(client: list[str]) -> float:
    """The client prints how many seconds its calls took."""
    command = [*client, str(CALLS), *canned_server()]
    return CALLS / statistics.median(float(subprocess.check_output(command)) for _ in range(ROUNDS))


def relay_instructions(in_flight: int, options: list[str]) -> int:
    """Sends so many different calls at once through `sansmcp serve`."""
    terms = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    calls = [{"name": "tool_0", "arguments": {"field_0": str(number)}, "_meta": terms} for number in range(in_flight)]
    requests = [json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": call}) + "\n" for number, call in enumerate(calls)]
    with tempfile.TemporaryDirectory() as folder:
        valgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={folder}/out", f"--log-file={folder}/log.%p"]
        command = [*valgrind, str(ROOT / "target" / "debug" / "sansmcp"), "serve", *options]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as relay:
            assert relay.stdin and relay.stdout
            relay.stdin.writelines(requests)
            relay.stdin.flush()
            for _ in requests:
                assert "result" in json.loads(relay.stdout.readline())
            relay.stdin.close()
            relay.stdout.read()
        return int(re.findall(r"Collected : (\d+)", Path(f"{folder}/log.{relay.pid}").read_text())[0])


def main() -> None:
    clients = {
        "Python": [str(PEERS / "python-2.4.1" / "bin" / "python"), str(ROOT / "tests" / "peers" / "python" / "calls.py")],
        "TypeScript": ["node", str(ROOT / "tests" / "peers" / "node" / "calls.mjs"), str(PEERS / "node")],
    }
    for name, client in clients.items():
        print(f"small call, stdio, the official {name} client: {calls_a_second(client):.0f} a second", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        ways = {
            "relayed": ["--", *canned_server()],
            "relayed and recorded": ["--record", f"{folder}/COUNT", "--", *canned_server()],
            "relayed from a recording": ["--replay", f"{folder}/COUNT"],
        }
        for name, options in ways.items():
            counts = [relay_instructions(1 + more, [word.replace("COUNT", str(more)) for word in options]) for more in (0, 100, 1000)]
            ratio = (counts[2] - counts[0]) / (counts[1] - counts[0])
            print(f"scaling: calls {name}, from 100: ten times as much takes {ratio:.1f}x the instructions", flush=True)


if __name__ == "__main__":
    main()

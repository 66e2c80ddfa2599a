#!/usr/bin/env python3
"""Shows that the fuzz targets can fail: plants faults in a copy of the project, and has each found alone.

Usage: fuzz/plant.py [NAME...]

All faults are compiled in at once, and the variable PLANTED turns one of them on.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COPY = ROOT / "target" / "planted"
SWITCH = """
#[allow(missing_docs)]
pub fn planted(name: &str) -> bool {
    static NAME: std::sync::OnceLock<Option<alloc::string::String>> = std::sync::OnceLock::new();
    NAME.get_or_init(|| std::env::var("PLANTED").ok()).as_deref() == Some(name)
}
"""


@dataclass
class Fault:
    """`wrong` takes the place of `right`. In it, ON says whether the fault is turned on, and RIGHT stands for `right`."""

    name: str
    target: str
    file: str
    right: str
    wrong: str


def in_host(name: str, right: str, wrong: str) -> Fault:
    return Fault(name, "example", "fuzz/targets/shop.rs", right, wrong)


FAULTS = [
    in_host("empty-content", "receipt.content.first()", "if ON { Some(&receipt.content[0]) } else { RIGHT }"),
    in_host("blind-retry", "!error.may_have_run()", "ON || RIGHT"),
    in_host("cut-character", "text.chars().take(40).collect()", "if ON { text[..text.len().min(40)].into() } else { RIGHT }"),
    in_host("optional-member", 'book.get("stock")', "if ON { Some(RIGHT.unwrap()) } else { RIGHT }"),
    in_host("missing-tool", 'return Ok("This server has no books.".into());', "assert!(!ON); RIGHT"),
    Fault(
        "unknown-resent",
        "simulated_stream",
        "core/src/error/fate.rs",
        "repeatable || !self.may_have_run()",
        "RIGHT || (ON && self == Self::Unknown)",
    ),
    Fault(
        "lost-page",
        "simulated_stream",
        "core/src/client/calls/pages.rs",
        "Some(listing) => append(listing, page),",
        "Some(listing) if ON && self.count == 3 => listing, RIGHT",
    ),
    Fault(
        "missed-deadline",
        "simulated_stream",
        "core/src/client/calls/deadline.rs",
        "self.idle = self.idle.max(from + timeout);",
        "RIGHT if ON { self.total = self.total.max(self.idle); }",
    ),
    Fault(
        "wrong-answer",
        "simulated_stream",
        "core/src/client/rpc.rs",
        "(_, Some(id), _) => Some(id),",
        "(_, Some(id), _) if ON && self.sender(id).is_none() => self.expected().next().map(|(id, _)| id), RIGHT",
    ),
    Fault(
        "question-left-open",
        "client",
        "core/src/client/state/effects.rs",
        "Withdrawn(ask) => self.events.push_back(Event::Withdrawn(ask)),",
        "Withdrawn(_) if ON => {} RIGHT",
    ),
    Fault(
        "run-denied",
        "simulated_http",
        "core/src/http/state/effects.rs",
        "self.client.set_held(route.id, None);",
        "if !ON { RIGHT }",
    ),
    Fault(
        "answer-cut-off",
        "simulated_http",
        "core/src/http/state/effects.rs",
        "self.fail_accepted(now, why);\n    }",
        "if ON { self.discard(|purpose| matches!(purpose, Purpose::Request(_))); } RIGHT",
    ),
    Fault(
        "foreign-session",
        "simulated_http",
        "core/src/http/state/effects.rs",
        "outbound.session.is_none() {",
        "(ON || outbound.session.is_none()) {",
    ),
    Fault(
        "line-limit",
        "lines",
        "core/src/wire/lines.rs",
        "} else if self.partial.len() + piece.len() > self.limit {",
        "} else if self.partial.len() + piece.len() + usize::from(ON) > self.limit {",
    ),
    Fault(
        "falling-progress",
        "server",
        "core/src/server/machine/tell.rs",
        "report.progress <= *last",
        "!ON && RIGHT",
    ),
]


def plant() -> None:
    """Copies the project. A file that stays the same keeps its time, so that a second run builds little."""
    listed = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT, text=True)
    files = {name: (ROOT / name).read_bytes() for name in listed.split("\0") if (ROOT / name).is_file()}
    files["core/src/lib.rs"] += SWITCH.encode()
    for fault in FAULTS:
        text = files[fault.file].decode()
        if text.count(fault.right) != 1:
            sys.exit(f"{fault.name}: {fault.file} does not have its place exactly once")
        crate = "crate" if fault.file.startswith("core/") else "sansmcp_core"
        wrong = fault.wrong.replace("ON", f'{crate}::planted("{fault.name}")').replace("RIGHT", fault.right)
        files[fault.file] = text.replace(fault.right, wrong).encode()
    shutil.rmtree(COPY / "fuzz" / "seeds", ignore_errors=True)
    for name, content in files.items():
        path = COPY / name
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def fuzz(target: str, planted: str, seconds: int) -> str | None:
    """Gives the message of the panic, if there is one. The example starts from nothing, and the others from their seeds."""
    program = next(COPY.glob(f"fuzz/target/*/release/{target}"))
    seeds = [] if target == "example" else [f"seeds/{target}", "-dict=mcp.dict"]
    with tempfile.TemporaryDirectory() as folder:
        command = [str(program), folder, *seeds, f"-max_total_time={seconds}", "-max_len=4096", f"-artifact_prefix={folder}/"]
        environment = os.environ | {"PLANTED": planted}
        ran = subprocess.run(command, cwd=COPY / "fuzz", env=environment, capture_output=True, text=True, errors="replace", check=False)
    if ran.returncode == 0:
        return None
    _, panicked, rest = ran.stderr.partition("panicked at")
    if not panicked:
        sys.exit(ran.stderr[-2000:])
    return rest.splitlines()[1][:100]


def main() -> None:
    faults = [fault for fault in FAULTS if fault.name in sys.argv[1:] or not sys.argv[1:]]
    if not faults:
        sys.exit(__doc__)
    plant()
    for target in dict.fromkeys(fault.target for fault in faults):
        subprocess.run(["cargo", "fuzz", "build", "-s", "none", "--codegen-units", "16", target], cwd=COPY / "fuzz", check=True)
        if found := fuzz(target, "", 10):
            sys.exit(f"{target} fails with no fault planted: {found}")
    missed = []
    for fault in faults:
        start = time.monotonic()
        found = fuzz(fault.target, fault.name, 60 if fault.target == "example" else 120)
        print(f"{fault.name:20} {fault.target:18} {time.monotonic() - start:5.1f} s  {found or 'NOT FOUND'}", flush=True)
        missed += [] if found else [fault.name]
    sys.exit(f"not found: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Fails if the files or folders of a crate import one another in a circle: imports.py SOURCE-FOLDER...

A re-export is no import: a name counts for the file that defines it. Unit tests do not count.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]
USE = re.compile(r"^\s*(pub(?:\([\w :]+\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"(?<![\w:])(?<!pub\(in )[a-z_]+(?:::\w+)+")


def modules(root: Path) -> dict[Module, str]:
    """The code of each module, without its comments and tests."""
    found = {}
    for file in root.rglob("*.rs"):
        parts = file.relative_to(root).with_suffix("").parts
        code = re.split(r"^#\[cfg\(test\)\]\nmod tests \{", file.read_text(), flags=re.MULTILINE)[0]
        if parts[-1] != "tests":
            found[parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts] = re.sub(r"//[/!].*|// .*", "", code)
    return found


def paths(tree: str) -> Iterator[list[str]]:
    """The paths of a `use`, with its braces multiplied out."""
    path: list[str] = []
    prefixes: list[list[str]] = [[]]
    for token in re.findall(r"\w+|[*{},]", re.sub(r" as \w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in ",}":
            path.append(token)
            continue
        elif path:
            yield prefixes[-1] + path
        if token == "}":
            prefixes.pop()
        path = []


def is_local(crate: dict[Module, str], module: Module, path: list[str]) -> bool:
    return bool(path) and (path[0] in ("crate", "super") or (*module, path[0]) in crate)


def resolve(crate: dict[Module, str], module: Module, path: list[str]) -> Module:
    """The module that defines what `path` names, as seen from `module`."""
    for step in path:
        if step == "crate":
            module = ()
        elif step == "super":
            module = module[:-1]
        elif (*module, step) in crate:
            module = (*module, step)
        elif step != "self":
            return definition(crate, module, step)
    return module


def definition(crate: dict[Module, str], module: Module, name: str) -> Module:
    for public, tree in USE.findall(crate[module]):
        for *source, exported in paths(tree) if public else ():
            if exported not in (name, "*") or not is_local(crate, module, source):
                continue
            inner = resolve(crate, module, source)
            defines = re.search(rf"\b(struct|enum|trait|type|fn|const|static) {name}\b", crate[inner])
            if inner != module and (exported == name or (exported == "*" and defines)):
                return definition(crate, inner, name)
    return module


def circles(root: Path) -> Iterator[str]:
    crate = modules(root)
    folders: dict[Module, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for module, code in crate.items():
        used = [path for public, tree in USE.findall(code) if not public for path in paths(tree)]
        used += [path.split("::") for path in INLINE_PATH.findall(USE.sub("", code))]
        for path in used:
            if is_local(crate, module, path) and (source := resolve(crate, module, path)) != module:
                own, other = (*module, "mod"), (*source, "mod")
                depth = next(depth for depth, (a, b) in enumerate(zip(own, other, strict=False)) if a != b)
                folders[own[:depth]][own[depth]].add(other[depth])
    for folder, imports in folders.items():
        try:
            TopologicalSorter(imports).prepare()
        except CycleError as circle:
            yield f"{root.joinpath(*folder)}: {' imports '.join(reversed(circle.args[1]))}"


if __name__ == "__main__":
    sys.exit("\n".join(circle for root in sys.argv[1:] for circle in circles(Path(root))) or None)

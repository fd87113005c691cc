"""Checks that each folder of C code includes only lower layers, and is small."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

# From the lowest to the highest.  The files that lie directly in planner/, executor/
# and src/ tie their subfolders together, so they come after those.
LAYERS = (
    "base",
    "batch",
    "batch/function",
    "batch/group",
    "batch/order",
    "batch/cache",
    "batch/scan",
    "batch/join",
    "batch/rewrite",
    "exchange",
    "protocol",
    "remote",
    "deparse",
    "statistics",
    "stage",
    "catalog",
    "commit",
    "write",
    "planner/core",
    "planner/hints",
    "planner/estimates",
    "planner/stock",
    "planner/steps",
    "planner/search",
    "planner/rewrite",
    "planner/write",
    "planner",
    "executor/stock",
    "executor",
    "executor/scan",
    "admin",
    "managed",
    "worker",
    ".",
)

MAX_C_FILES = 25

_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def _own_includes(root: Path, file: Path) -> Iterator[tuple[int, Path]]:
    """The line and the path of each header of ours that the file includes.

    Only the disk can tell: PostgreSQL has folders named catalog and executor too.
    """
    for number, line in enumerate(file.read_text().splitlines(), start=1):
        if match := _INCLUDE.match(line):
            places = (file.parent / match[1], root / match[1])
            if header := next((place for place in places if place.is_file()), None):
                yield number, Path(os.path.normpath(header))


def findings(root: Path) -> list[str]:
    ranks = {root / layer: rank for rank, layer in enumerate(LAYERS)}
    files = sorted(root.rglob("*.[ch]"))
    sizes = Counter(file.parent for file in files if file.suffix == ".c")

    found = [
        f"{folder}: is in no layer; add it to LAYERS in test/lint_layers.py"
        for folder in sorted({file.parent for file in files} - ranks.keys())
    ]
    found += [
        f"{folder}: has {size} C files, and may have {MAX_C_FILES}"
        for folder, size in sorted(sizes.items())
        if size > MAX_C_FILES
    ]
    found += [
        f"{file}:{number}: includes {header.relative_to(root)}, of a higher layer"
        for file in files
        if file.parent in ranks
        for number, header in _own_includes(root, file)
        if ranks.get(header.parent, -1) > ranks[file.parent]
    ]
    return found

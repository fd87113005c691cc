"""TPC-H in its natural layout, from DuckDB's generator."""

import json
from pathlib import Path

from harness.lifetime import run_quietly
from harness.session import Row

from .duckdb_python import install_duckdb
from .suite import Suite, Table, Workload

# Later builds lack the generator.
_GENERATOR_VERSION = "1.1.3"

QUERIES = [f"q{number}" for number in range(1, 23)]

_COMPOSITE_KEYS = {
    "lineitem": "l_orderkey, l_linenumber",
    "partsupp": "ps_partkey, ps_suppkey",
}


def _parse_answer(text: str | None) -> list[Row] | None:
    if text is None:
        return None
    _header, *lines = text.splitlines()
    return [
        tuple(None if v in ("", "NULL") else v for v in s.split("|")) for s in lines
    ]


def tpch_suite(
    scale: float, time_limit: float, data: Path, duckdb_python: Path | None
) -> Suite:
    directory = data / f"tpch-{scale:g}"
    if not (directory / "manifest.json").exists():
        python = duckdb_python or install_duckdb(_GENERATOR_VERSION, data)
        print(f"Generating TPC-H at scale {scale:g}")
        directory.mkdir(exist_ok=True)
        exporter = Path(__file__).with_name("tpch_export.py")
        run_quietly([python, "-I", exporter, str(scale), directory], umask=0o022)
    manifest = json.loads((directory / "manifest.json").read_text())

    tables = [
        Table(
            name,
            columns,
            directory / f"{name}.csv",
            local=name in ("nation", "region"),
            reference=name in ("nation", "region"),
            dimension=name not in ("lineitem", "orders"),
            primary_key=_COMPOSITE_KEYS.get(name, columns.split()[0]),
            indexes=("l_partkey, l_suppkey",) if name == "lineitem" else (),
        )
        for name, columns in manifest["columns"].items()
    ]
    workloads = [
        Workload(f"q{number}", query, answer=_parse_answer(answer))
        for number, query, answer in manifest["queries"]
    ]
    return Suite("tpch", scale, tables, workloads, time_limit)

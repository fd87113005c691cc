"""TPC-H in its natural layout, from DuckDB's generator."""

import json
import shutil
from pathlib import Path

from harness.lifetime import run_quietly
from harness.session import Row

from .suite import Suite, Table, Workload

# Later builds lack the generator.
DUCKDB_PACKAGE = "python-duckdb=1.1.3"

QUERIES = [f"q{number}" for number in range(1, 23)]

_COMPOSITE_KEYS = {
    "lineitem": "l_orderkey, l_linenumber",
    "partsupp": "ps_partkey, ps_suppkey",
}


class NoGenerator(Exception):
    """There is no DuckDB, and no way to install it."""


def _install_duckdb(prefix: Path) -> Path:
    python = prefix / "bin" / "python"
    if not python.exists():
        if not shutil.which("micromamba"):
            raise NoGenerator(
                f"its generator is conda-forge's {DUCKDB_PACKAGE}: put micromamba"
                " on PATH, or name an interpreter that has it with --duckdb-python"
            )
        print(f"Installing {DUCKDB_PACKAGE}")
        command = ["micromamba", "create", "--yes", "--prefix", str(prefix)]
        run_quietly([*command, "--channel", "conda-forge", DUCKDB_PACKAGE])
    return python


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
        python = duckdb_python or _install_duckdb(data / "duckdb")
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

"""Installs DuckDB from conda-forge, with an interpreter of its own."""

import shutil
from pathlib import Path

from harness.lifetime import run_quietly


class NoDuckDB(Exception):
    """There is no DuckDB, and no way to install it."""


def install_duckdb(version: str, data: Path) -> Path:
    """The interpreter, which an earlier run may have left in the data directory."""
    package, prefix = f"python-duckdb={version}", data / f"duckdb-{version}"
    python = prefix / "bin" / "python"
    if not python.exists():
        if not shutil.which("micromamba"):
            raise NoDuckDB(
                f"it needs conda-forge's {package}: put micromamba on PATH,"
                " or name an interpreter that has it with --duckdb-python"
            )
        print(f"Installing {package}")
        command = ["micromamba", "create", "--yes", "--prefix", str(prefix)]
        run_quietly([*command, "--channel", "conda-forge", package])
    return python

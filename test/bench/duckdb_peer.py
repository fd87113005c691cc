"""DuckDB as a system to compare: a copy of a suite's tables in its own memory."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.session import Row

from .duckdb_python import install_duckdb
from .measure import Result, Runs
from .meters import Usage
from .suite import WORKERS, Table, Workload
from .systems import Testbed

_VERSION = "1.5.1"

# A worker runs a query in one process, so both get as many cores.
_THREADS = WORKERS


@dataclass(frozen=True)
class DuckDB:
    process: "subprocess.Popen[str]"

    def execute(self, statement: str, repetitions: int = 1) -> tuple[Usage, list[Row]]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([statement, repetitions]), file=self.process.stdin, flush=True)
        if not (reply := self.process.stdout.readline()):
            raise RuntimeError(f"DuckDB failed, as shown above, in: {statement}")
        seconds, cpu, rows = json.loads(reply)
        return Usage(seconds, 0, 0, cpu, 0), list(map(tuple, rows))

    def measure(self, workload: Workload, count: int) -> Result:
        runs = Runs(workload, self.execute, Result())
        runs.result.first = runs.run()
        runs.warm_up_and_time(count)
        return runs.result


def _csv_file(bed: Testbed, table: Table) -> Path:
    """Only PostgreSQL can run the queries that generate rows."""
    if isinstance(table.source, Path):
        return table.source
    path = bed.data / f"{bed.suite.name}-{bed.suite.scale:g}" / f"{table.name}.csv"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        unfinished = path.with_suffix(".part")
        with bed.shard_cluster.coordinator.connect() as s, unfinished.open(
            "wb"
        ) as file:
            copy = f"COPY ({table.source}) TO STDOUT (FORMAT csv)"
            s.connection.cursor().copy_expert(copy, file)
        unfinished.rename(path)
    return path


@contextmanager
def running_duckdb(bed: Testbed, python: Path | None) -> Iterator[DuckDB]:
    python = python or install_duckdb(_VERSION, bed.data)
    script = Path(__file__).with_name("duckdb_server.py")
    with subprocess.Popen(
        [python, "-I", script, str(_THREADS)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        peer = DuckDB(process)
        [(version,)] = peer.execute("SELECT version()")[1]
        for table in bed.suite.tables:
            print(f"Loading {table.name} (DuckDB {version})")
            path = str(_csv_file(bed, table)).replace("'", "''")
            peer.execute(f"CREATE TABLE {table.name} ({table.columns})")
            peer.execute(f"COPY {table.name} FROM '{path}' (FORMAT csv, HEADER false)")
        yield peer

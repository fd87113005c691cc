"""Reads the statements out of a page of the manual, and runs them."""

import re

from harness import Database
from harness.server import HOST


def statements(page: str) -> list[tuple[str, list[str]]]:
    """Each with the lines of output that follow it as comments."""
    sql = "".join(re.findall(r"```sql\n(.*?)```", page, re.S))
    found = re.findall(r"(.*?);\n((?:-- [^\n]*\n)*)", sql, re.S)
    return [(text, re.findall("-- (.*)", output)) for text, output in found]


def run(db: Database, sql: str) -> list[str]:
    """On the coordinator, with the test's workers in place of the manual's."""
    for n, worker in enumerate(db.worker_servers, 1):
        sql = sql.replace(f"host=10.0.0.{n}", f"host={HOST} port={worker.port}")
    return [" | ".join(map(str, row)).strip() for row in db.coordinator.execute(sql)]


def follow(db: Database, sql: str, shown: list[str]) -> None:
    """The statement gives what the page shows."""
    output = run(db, sql)
    if sql.startswith("EXPLAIN"):
        assert set(shown) < set(output)
    elif shown:
        assert output == shown

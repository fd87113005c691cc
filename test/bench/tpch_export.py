"""Writes TPC-H's data, queries and answers: tpch_export.py SCALE DIRECTORY.

It runs under an interpreter that has DuckDB, so it imports nothing of ours.
"""

import json
import sys
from pathlib import Path

import duckdb


def main(scale: float, directory: Path) -> None:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute(f"CALL dbgen(sf = {scale})")

    columns = {}
    for (table,) in connection.execute("SHOW TABLES").fetchall():
        connection.table(table).write_csv(str(directory / f"{table}.csv"), header=False)
        described = connection.execute(f"DESCRIBE {table}").fetchall()
        columns[table] = ", ".join(f"{c[0]} {c[1]} NOT NULL" for c in described)

    queries = connection.execute(
        """
        SELECT query_nr, query, answer
        FROM tpch_queries()
        LEFT JOIN (FROM tpch_answers() WHERE scale_factor = ?) USING (query_nr)
        ORDER BY query_nr
        """,
        [scale],
    ).fetchall()
    # Written last, it marks the export as complete.
    manifest = {"columns": columns, "queries": queries}
    (directory / "manifest.json").write_text(json.dumps(manifest))


if __name__ == "__main__":
    main(float(sys.argv[1]), Path(sys.argv[2]))

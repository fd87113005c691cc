"""Answers statements with DuckDB, one line of JSON for each: duckdb_server.py THREADS.

It runs under an interpreter that has DuckDB, so it imports nothing of ours.
"""

import json
import sys
import time

import duckdb


def main(threads: int) -> None:
    config = {"threads": threads, "autoinstall_known_extensions": False}
    connection = duckdb.connect(config=config)
    for line in sys.stdin:
        statement, repetitions = json.loads(line)
        start, cpu_before = time.perf_counter(), time.process_time()
        for _ in range(repetitions):
            # Only a query gives a relation, which holds all its rows once executed.
            relation = connection.sql(statement)
            if relation is not None:
                relation.execute()
        seconds = (time.perf_counter() - start) / repetitions
        cpu = (time.process_time() - cpu_before) / repetitions
        found = [] if relation is None else relation.fetchall()
        rows = [[v if v is None else str(v) for v in row] for row in found]
        print(json.dumps([seconds, cpu, rows]), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))

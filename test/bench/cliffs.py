"""Statements that tempt a distributed plan into far more work than stock does."""

import re
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import Database, Installation, ServerOptions, Session, running_cluster
from harness.answer import fetch_text

from .report import figure, megabytes
from .verdict import Verdict

_WORKERS, _RUNS = 4, 5
_LIMIT, _ALLOWANCE, _PLANNING_LIMIT = 1.5, 0.01, 2

_HOT_PAIRS = "FROM hot a JOIN hot b USING (k)"
_EVEN = "WHERE a.id % 2 = 0 AND b.id % 2 = 0"
_STATEMENTS = {
    "a join that explodes": f"SELECT count(*) FROM (SELECT a.id, b.id {_HOT_PAIRS}"
    f" JOIN few u ON u.id = a.z + b.z {_EVEN} LIMIT 10) x",
    "SELECT INTO": "DO 'DECLARE r int;"
    f" BEGIN SELECT a.id INTO r {_HOT_PAIRS} {_EVEN}; END'",
    "a large value": "SELECT id, substr(body, 1, 20)"
    " FROM users JOIN pages USING (level)",
    "an underestimate": "SELECT count(*) FROM visits v JOIN users u ON u.id = v.user_id"
    " WHERE (u.kind = 1 AND u.class = 'c1' AND v.price BETWEEN 100 AND 150)"
    " OR (u.kind = 2 AND u.class = 'c3' AND v.price BETWEEN 50 AND 100)",
}
_PLANNING = (
    f"EXPLAIN SELECT count(*) FROM {', '.join(f'users {a}' for a in 'abcdefghijk')}"
    f" WHERE {' AND '.join(f'{a}.id = a.id' for a in 'bcdefghijk')}"
)


def _load(database: Database, scale: float) -> None:
    users = round(400_000 * scale)
    tables = {
        "users": (users, "g % 100 AS level, g % 5 AS kind, 'c' || g % 7 AS class"),
        "hot": (users // 2, "CASE WHEN g % 4 = 0 THEN 0 ELSE g END k, g % 5000 + 1 z"),
        "few": (users // 4, ""),
        "visits": (users // 50, f"g * 97 % {users} user_id, g % 200 AS price"),
    }
    session = database.coordinator
    for name, (count, columns) in tables.items():
        listed = ", ".join(filter(None, ["g id", columns]))
        session.execute(
            f"CREATE TABLE {name} AS SELECT {listed} FROM generate_series(1, {count}) g"
        )
        session.execute(f"SELECT join_opt.distribute_table('{name}', 'id')")
    session.execute(
        """CREATE TABLE pages AS SELECT g AS level,
            (SELECT string_agg(md5(g || '.' || i), '') FROM generate_series(1, 3200) i)
            AS body FROM generate_series(0, 1) g;
        ANALYZE pages"""
    )


def _run(session: Session, statement: str) -> tuple[float, list[str]]:
    start = time.perf_counter()
    if statement.startswith("SELECT"):
        rows = fetch_text(session, statement)[1]
    else:
        session.execute(statement)
        rows = []
    return time.perf_counter() - start, sorted(map(str, rows))


def _peak_bytes(session: Session) -> int:
    status = Path(f"/proc/{session.value('SELECT pg_backend_pid()')}/status")
    return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024


def _race(database: Database, statement: str) -> tuple[list[float], list[int], bool]:
    """join_opt's and stock's seconds and peak memory, and whether their rows agree."""
    with database.connect() as ours, database.connect() as stock:
        stock.set({"join_opt.enabled": "off"})
        sessions = ours, stock
        answers = [_run(session, statement)[1] for session in sessions]
        turns = [[_run(s, statement)[0] for s in sessions] for _ in range(_RUNS)]
        seconds = [statistics.median(runs) for runs in zip(*turns)]
        return seconds, list(map(_peak_bytes, sessions)), answers[0] == answers[1]


def _shown(ours: float, stock: float) -> str:
    return f"{figure(ours / stock)}x ({figure(ours)} s against {figure(stock)})"


def verdicts(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    with running_cluster(installation, _WORKERS, ServerOptions(conf)) as cluster:
        database = cluster.create_database(connect_workers=True)
        _load(database, scale)
        for name, statement in _STATEMENTS.items():
            (ours, stock), _, agree = _race(database, statement)
            yield Verdict(
                f"cliffs, {name}: at most {_LIMIT}x stock's time plus 10 ms",
                _shown(ours, stock),
                agree and ours <= _LIMIT * stock + _ALLOWANCE,
                [] if agree else ["wrong answer"],
            )
        (ours, stock), (our_peak, stock_peak), _ = _race(database, _PLANNING)
        target = f"cliffs, planning 11 tables: at most {_PLANNING_LIMIT}x stock's"
        yield Verdict(
            f"{target} time", _shown(ours, stock), ours <= _PLANNING_LIMIT * stock
        )
        yield Verdict(
            f"{target} memory",
            f"{megabytes(our_peak)} MB against {megabytes(stock_peak)}",
            our_peak <= _PLANNING_LIMIT * stock_peak,
        )

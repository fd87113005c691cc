"""Many pgbench clients mix distributed joins, writes and cancels."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

from bench.meters import private_memory, processes
from harness import Database, by_hash, private_installation, running_cluster
from harness.server import HOST, SUPERUSER, environment_without_libpq

_ROWS = 4000
_FLAT = 1.2
_HANG_SECONDS = 120

_SETUP = """
CREATE FUNCTION total(strategy text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    query text :=
        'SELECT sum(hashtext(a.t || b.t) + a.v + b.v) FROM a JOIN b USING (k)';
    result bigint;
    plan text;
BEGIN
    PERFORM set_config('join_opt.strategy', strategy, true);
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    ASSERT plan ~ 'Join Strategy' OR current_setting('join_opt.enabled') = 'off';
    EXECUTE query INTO result;
    RETURN result;
END $$;

SET join_opt.enabled = off;
CREATE TABLE expected AS SELECT total('auto');

CREATE FUNCTION read(strategy text, offset_ int DEFAULT 0) RETURNS void AS $$
BEGIN
    ASSERT total(strategy) = (TABLE expected) + offset_, 'wrong answer';
END $$ LANGUAGE plpgsql;

-- Each client has a row of its own, and leaves it as it was.
CREATE FUNCTION write(client int, strategy text) RETURNS void AS $$
BEGIN
    UPDATE a SET v = v + 5 WHERE id = client + 1;
    PERFORM read(strategy, 5);
    UPDATE a SET v = v - 5 WHERE id = client + 1;
END $$ LANGUAGE plpgsql;

-- The name asks for one cancel, which must arrive within the block.
CREATE FUNCTION await_cancel(strategy text) RETURNS void AS $$
BEGIN
    PERFORM set_config('application_name', 'cancel ' || gen_random_uuid(), true);
    LOOP
        PERFORM read(strategy);
    END LOOP;
EXCEPTION WHEN query_canceled THEN
END $$ LANGUAGE plpgsql
"""

_STRATEGY = "(ARRAY['auto', 'broadcast', 'shuffle'])[:s]"
_SCRIPTS = {
    "read@6": f"SELECT read({_STRATEGY});",
    "write@3": f"SELECT write(:client_id, {_STRATEGY});",
    # postgres_fdw may give up a connection that a cancel interrupted.
    "cancel@1": f"BEGIN;\nSELECT await_cancel({_STRATEGY});\nROLLBACK;",
}


@dataclass(frozen=True)
class Sample:
    memory: int
    processes: int


def _load(db: Database) -> None:
    rows = f"""SELECT i, i * 7 % {_ROWS}, md5(i::text) || md5((-i)::text), 0
        FROM generate_series(1, {_ROWS}) i"""
    for table in "ab":
        db.create_sharded(table, "id int, k int, t text, v int", by_hash("id", 2), rows)
    db.coordinator.execute(_SETUP)


def _pgbench(db: Database, clients: int, seconds: int) -> list[str]:
    server = db.coordinator_server
    command = [str(server.installation.bindir / "pgbench"), "-n", "-j2", f"-c{clients}"]
    command += [f"-T{seconds}", "-h", HOST, "-p", str(server.port), "-U", SUPERUSER]
    for name, script in _SCRIPTS.items():
        path = server.directory / name.partition("@")[0]
        path.write_text(f"\\set s random(1, 3)\n{script}\n")
        command += ["-f", str(server.directory / name)]
    return [*command, db.name]


def _watch(
    db: Database, pgbench: "subprocess.Popen[bytes]", seconds: int
) -> Iterator[Sample]:
    """Sends the cancels meanwhile."""
    servers = [db.coordinator_server, *db.worker_servers]
    deadline = time.monotonic() + seconds + _HANG_SECONDS
    asking = (
        "SELECT pid, application_name FROM pg_stat_activity WHERE application_name ^@"
        " 'cancel'"
    )
    served: set[str] = set()
    while pgbench.poll() is None:
        if time.monotonic() > deadline:
            pgbench.kill()
        for pid, name in db.coordinator.execute(asking):
            if name not in served:
                served.add(name)
                db.coordinator.execute("SELECT pg_cancel_backend(%s)", [pid])
        running = processes(servers)
        yield Sample(private_memory(running), len(running))
        time.sleep(0.2)
    print(f"{len(served)} cancels")


def _faults(db: Database, samples: list[Sample]) -> Iterator[str]:
    fifth = len(samples) // 5
    for what in "memory", "processes":
        early, late = (
            statistics.median(getattr(sample, what) for sample in part)
            for part in (samples[fifth : 2 * fifth], samples[-fifth:])
        )
        print(f"{what}: {early:,.0f} in the second fifth, {late:,.0f} in the last")
        if late > early * _FLAT:
            yield f"{what} grew"

    time.sleep(5)  # until the data connections have idled out
    ours = (
        "SELECT query FROM pg_stat_activity WHERE application_name IN ('join_opt',"
        " 'postgres_fdw')"
    )
    db.coordinator.execute("SELECT postgres_fdw_disconnect_all(); SELECT pg_sleep(1)")
    for session in db.coordinator, *db.workers:
        if left := session.execute(ours) + session.execute(
            "SELECT * FROM pg_ls_tmpdir()"
        ):
            yield f"left behind: {left}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="test/run stress", description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=300)
    arguments = parser.parse_args()

    with private_installation() as installation, running_cluster(
        installation, 2
    ) as cluster:
        db = cluster.create_database(connect_workers=True)
        _load(db)
        command = _pgbench(db, arguments.clients, arguments.seconds)
        with subprocess.Popen(command, env=environment_without_libpq()) as pgbench:
            samples = list(_watch(db, pgbench, arguments.seconds))
        faults = (
            ["pgbench failed"] if pgbench.returncode else list(_faults(db, samples))
        )
    print(*(f"FAILED: {fault}" for fault in faults), sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

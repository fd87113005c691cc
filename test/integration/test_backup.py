"""The manual's procedure gives a cluster on other servers the state of one moment."""

import os
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg2
from pairs import fails
from remedies import faults

from harness.installation import REPOSITORY
from harness.server import HOST, SUPERUSER

PAGE = (REPOSITORY / "docs/backups.md").read_text()
BANK = """
    CREATE TYPE tier AS ENUM ('low');
    CREATE TABLE bank (id int PRIMARY KEY, moves int); INSERT INTO bank VALUES (1, 0);
    CREATE TABLE account (id int PRIMARY KEY, bank int REFERENCES bank,
        cents int, tier tier);
    CREATE TABLE entry (id int REFERENCES account, n int, PRIMARY KEY (id, n))
        PARTITION BY RANGE (n);
    CREATE TABLE entry_0 PARTITION OF entry FOR VALUES FROM (0) TO (1000000);
    CREATE VIEW totals AS SELECT (SELECT sum(cents) FROM account),
        (SELECT count(*) FROM entry) - moves AS missing FROM bank;
    INSERT INTO account SELECT generate_series(0, 49), 1, 0;
    SELECT join_opt.replicate_table('bank');
    SELECT join_opt.distribute_tables('{account, entry}', '{id, id}')"""


def block(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.S)[0]


def run(command, script, db, directory):
    servers = [db.coordinator_server, *db.worker_servers]
    bindir = os.path.dirname(servers[0].psql_command(db.name)[0])
    environment = {**os.environ, "PATH": f"{bindir}:{os.environ['PATH']}"}
    for name, server in zip(["COORDINATOR", "W1", "W2"], servers):
        environment[
            name
        ] = f"host={HOST} port={server.port} user={SUPERUSER} dbname={db.name}"
    subprocess.run(
        command, input=script, text=True, cwd=directory, env=environment, check=True
    )


def transfer(session, number):
    session.execute(
        f"""UPDATE account SET cents = cents + 1 WHERE id = {number % 50};
        UPDATE account SET cents = cents - 1 WHERE id = {number * 7 % 50};
        INSERT INTO entry VALUES ({number % 50}, {number});
        UPDATE bank SET moves = moves + 1"""
    )


def keep_transferring(session, stop):
    number = 0
    while not stop.wait(0.01):
        try:
            transfer(session, number := number + 1)
        except psycopg2.errors.DeadlockDetected:
            pass


def test_back_up_under_load_and_restore_elsewhere(make_cluster, tmp_path):
    db = make_cluster(2).create_database(connect_workers=True)
    db.coordinator.execute(BANK)
    transfer(db.coordinator, 0)
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        load = pool.submit(keep_transferring, db.connect(), stop)
        try:
            psql = db.coordinator_server.psql_command(db.name)
            run([*psql, "-v", "ON_ERROR_STOP=1"], block("psql"), db, tmp_path)
        finally:
            stop.set()
        load.result()

    copy = make_cluster(2).create_database(extension=False)
    session = copy.coordinator
    session.execute("DROP EXTENSION postgres_fdw CASCADE")
    run(["sh", "-e"], block("sh"), copy, tmp_path)
    session = copy.coordinator = copy.connect()
    for statement in (
        "TRUNCATE entry",  # first, as any other would load the library
        "ALTER TABLE account ADD n int",
        "ALTER TYPE tier ADD VALUE 'high'",
        "CREATE TABLE entry_1 PARTITION OF entry DEFAULT",
        "UPDATE bank SET moves = 0",
        "SELECT join_opt.remove_worker('w1')",
    ):
        with fails("55000"):
            session.execute(statement)

    pointing = block("sql").replace("'shop'", f"'{copy.name}'")
    for number, worker in enumerate(copy.worker_servers, 1):
        pointing = pointing.replace(
            f"'10.0.1.{number}', SET port '5432'", f"'{HOST}', SET port '{worker.port}'"
        )
    assert [session.execute(line) for line in pointing.splitlines()][-1] == []
    assert session.execute("TABLE totals") == [(0, 0)]

    session.execute("CREATE TABLE entry_1 PARTITION OF entry DEFAULT")
    transfer(session, 2000000)
    with fails("23503"):
        session.execute("INSERT INTO entry VALUES (99, 2000000)")
    assert (
        session.execute("TABLE totals")
        == db.coordinator.execute("TABLE totals")
        == [(0, 0)]
    )
    assert faults(db, check_rows=True) == faults(copy, check_rows=True) == []

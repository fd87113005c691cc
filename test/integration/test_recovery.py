"""What a crash leaves prepared is settled, by the coordinator that prepared it."""

import shutil

import psycopg2
import pytest
import transfers
from bank import Bank, in_background
from pairs import fails, wait_until

from harness import Server, ServerOptions

NO_WATCHER = ServerOptions(conf=["max_worker_processes = 0"])
DOUBTS = """SELECT remedy FROM join_opt.check_cluster()
    WHERE NOT ok AND check_name = 'commits'"""


def open_bank(make_cluster, options=None):
    return Bank(make_cluster(2, options).create_database(connect_workers=True))


def stop_before_the_decision(bank):
    """w1 has prepared.  w2 will, once the advisory lock is released."""
    bank.at_commit(1, "PERFORM pg_advisory_xact_lock(1)")
    bank.db.workers[1].execute("SELECT pg_advisory_lock(1)")
    commit = in_background(bank.session, bank.credit(0, 1))
    wait_until(lambda: bank.prepared() == [1, 0])
    return commit


def stop_after_the_decision(bank):
    """The coordinator has committed, and waits for a standby that does not exist."""
    with bank.db.connect() as session:
        session.execute("ALTER SYSTEM SET synchronous_standby_names = 'nobody'")
    bank.db.coordinator_server.restart()
    bank.session = bank.db.connect()
    commit = in_background(bank.session, bank.credit(0, 1))
    with bank.db.connect() as session:
        waits = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        wait_until(lambda: session.execute(waits))
        session.execute("ALTER SYSTEM RESET ALL")
    assert bank.prepared() == [1, 1]
    return commit


def crash_coordinator(bank, commit):
    bank.db.coordinator_server.kill()
    with pytest.raises(psycopg2.Error):
        commit.result()
    bank.db.coordinator_server.start()
    bank.session = bank.db.connect()


def test_coordinator_dies_before_the_decision(make_cluster):
    bank = open_bank(make_cluster)
    crash_coordinator(bank, stop_before_the_decision(bank))
    bank.session.execute("SELECT 1")
    bank.await_settled()

    # The PREPARE that was under way gets through only now.
    bank.db.workers[1].execute("SELECT pg_advisory_unlock(1)")
    busy = "SELECT FROM pg_stat_activity WHERE application_name = 'postgres_fdw'"
    wait_until(lambda: not bank.db.workers[1].execute(busy))
    bank.await_settled()
    assert bank.balances() == [0, 0]


def test_coordinator_dies_after_the_decision(make_cluster):
    bank = open_bank(make_cluster)
    crash_coordinator(bank, stop_after_the_decision(bank))
    bank.session.execute("SELECT 1")
    bank.await_settled()
    assert bank.balances() == [1, 1]


def test_worker_dies_after_the_decision(make_cluster):
    bank = open_bank(make_cluster)
    commit = stop_after_the_decision(bank)
    bank.db.worker_servers[1].kill()
    with bank.db.connect() as session:
        session.execute("SELECT pg_reload_conf()")
    commit.result()
    assert '"w2" does not show it yet' in "".join(bank.session.take_notices())
    assert bank.session.value("SELECT join_opt.recover_transactions()") == 0
    assert '"w2" may still have' in "".join(bank.session.take_notices())

    bank.session.close()
    bank.db.worker_servers[1].start()
    bank.await_settled()
    assert bank.balances() == [1, 1]


def test_worker_dies_before_the_decision(make_cluster):
    bank = open_bank(make_cluster)
    commit = stop_before_the_decision(bank)
    bank.db.worker_servers[0].kill()
    bank.db.workers[1].execute("SELECT pg_advisory_unlock(1)")
    with fails("08006"):
        commit.result()
    bank.db.worker_servers[0].start()
    bank.await_settled()
    assert bank.balances() == [0, 0]


def test_on_request_and_not_by_a_copy(make_cluster, installation):
    bank = open_bank(make_cluster, NO_WATCHER)
    original = bank.db.coordinator_server
    copy = Server(installation, original.directory.with_name("copy"))
    original.stop()
    shutil.copytree(original.directory, copy.directory)
    for path in copy.directory, *copy.directory.rglob("*"):
        shutil.chown(path, original.data_directory.owner())
    (copy.data_directory / "postmaster.opts").unlink()
    original.start()
    crash_coordinator(bank, stop_after_the_decision(bank))

    with copy, copy.connect(bank.db.name) as session:
        assert session.value("SELECT join_opt.recover_transactions()") == 0
        wait_until(lambda: len(session.execute(DOUBTS)) == 2)
        assert all(remedy.startswith("--") for remedy, in session.execute(DOUBTS))
    assert bank.prepared() == [1, 1]

    [(remedy,), _] = bank.session.execute(DOUBTS)
    assert bank.session.value(remedy) == 2
    assert (bank.balances(), bank.prepared()) == ([1, 1], [0, 0])
    assert bank.session.execute(DOUBTS) == []
    assert bank.session.execute("TABLE join_opt.commits") == []


def test_transfers_outlast_kills(make_cluster):
    assert transfers.run(make_cluster(3, transfers.OPTIONS), kills=6, clients=8) == []

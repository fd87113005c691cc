"""Moves money between accounts on three workers while servers are killed.

Afterwards the total must be unchanged, every acknowledged transfer must be there in
whole, and nothing may stay prepared.  Nobody calls recover_transactions().
"""

import argparse
import itertools
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psycopg2

from harness import (
    Cluster,
    Server,
    ServerOptions,
    Session,
    private_installation,
    running_cluster,
)

DATABASE = "bank"
ACCOUNTS = 300
OPTIONS = ServerOptions(conf=["fsync = on"])

_PATIENCE_SECONDS = 60

_SETUP = f"""
CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL);
CREATE TABLE entries (account int, transfer bigint, amount int);
CREATE TABLE journal (transfer bigint PRIMARY KEY);
INSERT INTO accounts SELECT id, 0 FROM generate_series(1, {ACCOUNTS}) id
"""

# Even transfers also write on the coordinator.
_TRANSFER = """
BEGIN;
UPDATE accounts SET balance = balance - %(amount)s WHERE id = %(payer)s;
UPDATE accounts SET balance = balance + %(amount)s WHERE id = %(payee)s;
INSERT INTO entries
    VALUES (%(payer)s, %(id)s, -%(amount)s), (%(payee)s, %(id)s, %(amount)s);
INSERT INTO journal SELECT %(id)s WHERE %(id)s %% 2 = 0;
COMMIT
"""

_FAULTS = {
    "the total has changed": """
        SELECT sum(balance) FROM accounts HAVING sum(balance) <> 0""",
    "transfers are there in part": """
        SELECT transfer FROM entries GROUP BY transfer HAVING count(*) <> 2""",
    "balances differ from their entries": """
        SELECT id FROM accounts LEFT JOIN entries ON account = id
        GROUP BY id, balance HAVING balance <> coalesce(sum(amount), 0)""",
    "the coordinator and the workers disagree": """
        SELECT transfer
        FROM (SELECT DISTINCT transfer FROM entries WHERE transfer % 2 = 0) e
        FULL JOIN journal j USING (transfer) WHERE e IS NULL OR j IS NULL""",
}


@dataclass
class Ledger:
    """What the clients have been told."""

    ids: Iterator[int] = field(default_factory=itertools.count)
    acknowledged: list[int] = field(default_factory=list)
    done: threading.Event = field(default_factory=threading.Event)


def _client(coordinator: Server, ledger: Ledger) -> None:
    while not ledger.done.is_set():
        try:
            with coordinator.connect(DATABASE) as session:
                while not ledger.done.is_set():
                    _transfer(session, ledger)
        except psycopg2.Error:
            time.sleep(0.05)


def _transfer(session: Session, ledger: Ledger) -> None:
    payer, payee = random.sample(range(1, ACCOUNTS + 1), 2)
    transfer, amount = next(ledger.ids), random.randint(1, 99)
    values = {"id": transfer, "payer": payer, "payee": payee, "amount": amount}
    session.execute(_TRANSFER, values)
    ledger.acknowledged.append(transfer)


def _prepared(worker: Server) -> list[str]:
    with worker.connect(DATABASE) as session:
        return [gid for gid, in session.execute("SELECT gid FROM pg_prepared_xacts")]


def _await_progress(ledger: Ledger) -> None:
    goal = len(ledger.acknowledged) + 10
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while len(ledger.acknowledged) < goal:
        if time.monotonic() > deadline:
            raise RuntimeError("the transfers have come to a halt")
        time.sleep(0.01)


def _kill_and_restart(cluster: Cluster, server: Server) -> list[str]:
    """Returns the outcomes that the kill left to recovery."""
    server.kill()
    server.start()
    names = [name for worker in cluster.workers for name in _prepared(worker)]
    with cluster.coordinator.connect(DATABASE) as session:
        outcomes = session.execute(
            """SELECT DISTINCT CASE WHEN id IN (SELECT id FROM join_opt.commits)
                THEN 'commit' ELSE 'roll back' END
            FROM unnest(%s::text[]) name, join_opt._commit_id(name) id
            WHERE id NOT IN (SELECT id FROM join_opt._live_commits())""",
            [names],
        )
    return [outcome for outcome, in outcomes]


def _faults(cluster: Cluster, ledger: Ledger) -> Iterator[str]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while left := [name for worker in cluster.workers for name in _prepared(worker)]:
        if time.monotonic() > deadline:
            yield f"transactions stay prepared: {left}"
            break
        time.sleep(0.1)
    with cluster.coordinator.connect(DATABASE) as session:
        session.set({"join_opt.enabled": "off"})
        for fault, query in _FAULTS.items():
            if rows := session.execute(query):
                yield f"{fault}: {rows[:5]}"
        there = {id_ for id_, in session.execute("SELECT transfer FROM entries")}
    if lost := set(ledger.acknowledged) - there:
        yield f"acknowledged transfers are lost: {sorted(lost)[:5]}"


def run(cluster: Cluster, kills: int, clients: int) -> list[str]:
    """Returns what is wrong afterwards."""
    database = cluster.create_database(DATABASE, connect_workers=True)
    database.coordinator.execute(_SETUP)
    for table, column in ("accounts", "id"), ("entries", "account"):
        database.coordinator.execute(
            "SELECT join_opt.distribute_table(%s, %s)", [table, column]
        )
    database.close()

    ledger = Ledger()
    left: Counter[str] = Counter()
    with ThreadPoolExecutor(clients) as pool:
        jobs = [
            pool.submit(_client, cluster.coordinator, ledger) for _ in range(clients)
        ]
        try:
            for number in range(kills):
                _await_progress(ledger)
                time.sleep(random.uniform(0, 0.1))
                worker = random.choice(cluster.workers)
                left.update(
                    _kill_and_restart(
                        cluster, worker if number % 2 else cluster.coordinator
                    )
                )
        finally:
            ledger.done.set()
        for job in jobs:
            job.result()

    print(f"{kills} kills, {len(ledger.acknowledged)} acknowledged transfers")
    for outcome, count in sorted(left.items()):
        print(f"{count} kills were seen to leave transactions to {outcome}")
    return list(_faults(cluster, ledger))


def main() -> int:
    parser = argparse.ArgumentParser(prog="test/run transfers", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--clients", type=int, default=8)
    arguments = parser.parse_args()
    with (
        private_installation() as installation,
        running_cluster(installation, 3, OPTIONS) as cluster,
    ):
        faults = run(cluster, arguments.kills, arguments.clients)
    print("\n".join(faults) or "Every transfer is whole, and nothing is prepared.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

"""Runs each statement on both databases, and compares what comes of it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing

import psycopg2

from harness import Cluster, Database, Installation, Session, running_cluster
from harness.session import Row

from ..dice import Dice
from .state import DEFINITIONS, MANAGING, START, read_state
from .statements import AND_ALSO, Drawer

PER_SEED = 50
FAILED = "FAILED"
_REFUSED = "DDL that was refused, and changed nothing"

# What a sharded or replicated table cannot have, by the manual.
_REFUSAL = re.compile(
    "must include all partitioning columns|because it is part of the partition key"
    "|is sharded by it"
    "|cannot have foreign key|only a sharded table can have a foreign key"
    "|it needs a primary key|and change its default in one command"
    "|cannot compute the new values|cannot rename foreign key"
    "|so a worker might accept other rows"
)
_MAX_REFUSED_SHARE = 0.2
_OWN_FAULT = re.compile(r"attribute \d+ of type record has wrong type")

# Of several rows that are wrong in different ways, any may be found first.  So may any
# of several wrong actions.
_ROW_ERRORS = ("22", "23")

_DROP_FOREIGN_KEYS = """DO $$ BEGIN EXECUTE (
    SELECT string_agg(format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass,
        conname), ';') FROM pg_constraint WHERE contype = 'f' AND conparentid = 0);
END $$"""


class Difference(Exception):
    pass


class NoOracle(Exception):
    """PostgreSQL 15 fails to fill a partition's generated column of a domain type."""


def _outcome(session: Session, statement: str) -> list[Row] | psycopg2.Error:
    try:
        return sorted(session.execute(statement), key=repr)
    except psycopg2.Error as error:
        return error


class Pair:
    """A statement in a transaction has a savepoint, so that the rest can go on."""

    def __init__(self, subject: Database, plain: Session) -> None:
        self.subject, self.plain = subject, plain
        self.sessions = (subject.coordinator, plain)
        self.script: list[str] = []
        self.in_transaction = False

    def _on(self, session: Session, statement: str) -> list[Row] | psycopg2.Error:
        if not self.in_transaction:
            return _outcome(session, statement)
        session.execute("SAVEPOINT s")
        outcome = _outcome(session, statement)
        session.execute(
            "RELEASE s" if isinstance(outcome, list) else "ROLLBACK TO s; RELEASE s"
        )
        return outcome

    def _error_without_keys(self, statement: str) -> str:
        """A replicated table is rewritten before a worker sees that a key won't fit."""
        begin, undo = ("SAVEPOINT k", " TO k") if self.in_transaction else ("BEGIN", "")
        self.plain.execute(f"{begin}; {_DROP_FOREIGN_KEYS}")
        outcome = _outcome(self.plain, statement)
        self.plain.execute(f"ROLLBACK{undo}")
        return "" if isinstance(outcome, list) else outcome.pgcode or ""

    def run(self, statement: str, may_be_refused: bool = False) -> str:
        self.script.append(statement)
        ours = self._on(self.subject.coordinator, statement)
        if may_be_refused and not isinstance(ours, list) and _REFUSAL.search(str(ours)):
            self.script[-1] = f"/* refused: {statement} */"
            return _REFUSED
        expected = self._on(self.plain, statement)
        if isinstance(ours, list) and _OWN_FAULT.search(str(expected)):
            raise NoOracle
        if isinstance(ours, list) or isinstance(expected, list):
            is_alike = ours == expected
        else:
            codes = (ours.pgcode or "", expected.pgcode or "")
            is_alike = (
                codes[0] == codes[1]
                or (AND_ALSO in statement and not codes[0].startswith("XX"))
                or all(c.startswith(_ROW_ERRORS) for c in codes)
                or (
                    "cannot be implemented" in str(expected)
                    and codes[0].startswith(_ROW_ERRORS)
                    and self._error_without_keys(statement).startswith(_ROW_ERRORS)
                )
            )
        if not is_alike:
            if isinstance(ours, list) and isinstance(expected, list):
                ours, expected = [r for r in ours if r not in expected], [
                    r for r in expected if r not in ours
                ]
            raise Difference(f"{statement}\ngave {ours!r}\nand not {expected!r}")
        return "that succeeded" if isinstance(ours, list) else "that failed alike"

    def compare(self) -> None:
        length = len(self.script)
        self.run(DEFINITIONS)
        self.run(
            " UNION ALL ".join(
                f"SELECT {number}, (x.*)::text FROM {table.name} x"
                for number, table in enumerate(read_state(self.plain).tables)
            )
        )
        del self.script[length:]

    def check_cluster(self) -> None:
        faults = self.subject.coordinator.execute(
            """SELECT * FROM join_opt.check_cluster(true)
            WHERE NOT ok AND check_name <> 'leftovers' """
        )
        if faults:
            raise Difference(f"check_cluster() finds {faults}")

    def switch_transaction(self, command: str) -> None:
        self.in_transaction = False
        self.run(command)
        self.in_transaction = command == "BEGIN"

    def move_shards(self, worker: str) -> None:
        for call in (
            f"remove_worker('{worker}')",
            f"connect_workers('{{{worker}}}')",
            "rebalance()",
        ):
            self.script.append(f"SELECT * FROM join_opt.{call}")
            self.subject.coordinator.execute(self.script[-1])


def _steps(dice: Dice, pair: Pair) -> Iterator[str]:
    for _ in range(PER_SEED):
        if not pair.in_transaction and dice.chance(0.01):
            pair.move_shards(dice.choice(("w1", "w2", "w3")))
        if dice.chance(0.3 if pair.in_transaction else 0.08):
            pair.switch_transaction(
                dice.choice(("COMMIT", "ROLLBACK")) if pair.in_transaction else "BEGIN"
            )

        first, *rest = Drawer(dice, read_state(pair.plain)).ddl()
        verdict = pair.run(first, may_be_refused=True)
        yield verdict if verdict == _REFUSED else f"DDL {verdict}"
        for statement in rest:
            pair.run(statement)
        state = read_state(pair.plain)
        yield f"writes {pair.run(Drawer(dice, state).write())}"
        yield f"queries {pair.run(Drawer(dice, state).query())}"
        pair.compare()
    pair.switch_transaction("COMMIT")
    pair.check_cluster()


def _run_seed(cluster: Cluster, seed: int, tally: Counter[str]) -> None:
    dice = Dice(seed)
    with (
        closing(cluster.create_database(connect_workers=True)) as subject,
        closing(cluster.create_database(extension=False)) as plain,
    ):
        pair = Pair(subject, plain.coordinator)
        pair.run(START)
        subject.coordinator.execute(MANAGING)
        pair.run(
            f"SET timezone = '{dice.choice(('UTC', 'America/New_York'))}';"
            f" SET datestyle = '{dice.choice(('ISO', 'SQL, DMY'))}'"
        )
        try:
            for verdict in _steps(dice, pair):
                tally[verdict] += 1
        except NoOracle:
            tally["seeds that a fault of plain PostgreSQL ended early"] += 1
        except (Difference, psycopg2.Error) as difference:
            tally[FAILED] += 1
            script = "".join(f"{statement};\n" for statement in pair.script[1:])
            print(f"\n{script}--seed {seed} --ddl {PER_SEED}: {difference}", flush=True)
    for database in subject, plain:
        cluster.drop_database(database.name)


def run_migrations(installation: Installation, seeds: Iterable[int]) -> Counter[str]:
    tally: Counter[str] = Counter()
    with running_cluster(installation, workers=3) as cluster:
        for seed in seeds:
            _run_seed(cluster, seed, tally)
    return tally


def has_passed(tally: Counter[str]) -> bool:
    """A product that refused everything would show no difference either."""
    statements = sum(
        count for verdict, count in tally.items() if verdict.startswith("DDL")
    )
    return not tally[FAILED] and tally[_REFUSED] <= _MAX_REFUSED_SHARE * statements

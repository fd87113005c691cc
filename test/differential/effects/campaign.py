"""Plays each scene on both databases, and compares what comes of it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing

import psycopg2

from harness import Cluster, Installation, Session, running_cluster
from harness.session import Row

from ..dice import Dice
from ..trial import TIMED_OUT
from .scenes import LOGS, MANAGING, TABLES, Scene, draw_schema

PER_SEED = 100
FAILED = "FAILED"
ALIKE = "that ended alike"
_FAILED_ALIKE = "that failed alike"
_REFUSED = "that were refused"
_OPEN = "whose outcome depends on the order of the rows, or the plan"
_HALF_WAY = "that only plain tables fail, on a row whose key has yet to act"
_SLOW = "that take the plain tables too long"
_MAX_SHARE = {_REFUSED: 0.1, _OPEN: 0.05, _HALF_WAY: 0.01, _SLOW: 0.01}
_ORDERS = 12
_PLAN_NODES = ("hashjoin", "nestloop", "hashagg", "sort")

# What the manual says that such a statement may be told.
_REFUSAL = re.compile(
    "before this statement has ended|while a statement changes"
    "|statement came to it|as it was when this query began"
)

# PostgreSQL checks a row's keys again when a transaction updates it a second time.
# No scene gives a row a key that does not exist.
_RECHECK = "insert or update on table"
_FAILED_RECHECK = "23503 for a referring row"
_CONTENTS = " UNION ALL ".join(
    f"SELECT '{table}', (x.*)::text FROM {table} x" for table in (*TABLES, *LOGS)
)

# The returned and the stored rows, or an SQLSTATE.
Outcome = list[Row] | str


def _order_key(turn: int, column: str) -> str:
    return f"md5(concat({column}, '/', {turn}))" if turn else f"-{column}"


def _reordering(turn: int) -> str:
    key = _order_key(turn, "id")
    return "SET LOCAL session_replication_role = replica; {} {}".format(
        "".join(
            f"WITH gone AS (DELETE FROM {table} RETURNING *)"
            f" INSERT INTO {table} SELECT * FROM gone ORDER BY {key};"
            for table in TABLES
        ),
        "RESET session_replication_role; SET LOCAL enable_indexscan = off;"
        f" SET LOCAL enable_{_PLAN_NODES[turn % len(_PLAN_NODES)]} = off",
    )


def _play(session: Session, set_up: Sequence[str], statement: str) -> Outcome:
    session.execute(";".join(["BEGIN", *set_up]))
    try:
        return sorted(session.execute(statement) + session.execute(_CONTENTS), key=repr)
    except psycopg2.Error as error:
        if error.pgcode == "23503" and _RECHECK in str(error):
            return _FAILED_RECHECK
        is_refusal = error.pgcode == "0A000" and _REFUSAL.search(str(error))
        return _REFUSED if is_refusal else error.pgcode or str(error)
    finally:
        session.execute("ROLLBACK")


def _is_accepted(session: Session, definition: str) -> bool:
    """A table on which a key acts can have no trigger for that."""
    try:
        session.execute(f"BEGIN; {definition}")
        return True
    except psycopg2.Error as error:
        if "would not fire trigger" not in str(error):
            raise
        return False
    finally:
        session.execute("ROLLBACK")


def _describe(ours: Outcome, expected: Outcome) -> str:
    if isinstance(ours, list) and isinstance(expected, list):
        more, fewer = Counter(ours), Counter(expected)
        return f"gave {list(more - fewer)[:9]}\nand not {list(fewer - more)[:9]}"
    return " and not ".join(
        each if isinstance(each, str) else "rows" for each in (ours, expected)
    )


def _judge(subject: Session, plain: Session, scene: Scene, name: str) -> str:
    set_up = [each for each in scene.set_up if _is_accepted(subject, each)]
    expected = _play(plain, set_up, scene.statement)
    if expected == TIMED_OUT:
        return _SLOW
    ours = _play(subject, set_up, scene.statement)
    if ours == _REFUSED:
        return _REFUSED
    if ours == expected:
        return ALIKE if isinstance(ours, list) else _FAILED_ALIKE
    # Each is found at another moment, so a statement with both may fail on either.
    if (ours, expected) == ("23503", "27000"):
        return _FAILED_ALIKE
    if expected == _FAILED_RECHECK:
        return _HALF_WAY
    # The manual says that a key is checked before later parts could satisfy it.
    if ours == "23503" and (
        scene.statement.startswith("WITH") or "DELETE FROM" in "".join(set_up)
    ):
        return _REFUSED
    for turn in range(_ORDERS):
        grouping = f"GROUP BY s.id ORDER BY {_order_key(turn, 's.id')}"
        statement = scene.statement.replace("GROUP BY s.id", grouping)
        other = _play(plain, [_reordering(turn), *set_up], statement)
        if other not in (expected, TIMED_OUT):
            return _OPEN
    script = "".join(f"{each};\n" for each in (*set_up, scene.statement))
    print(f"\n{script}-- {name}: {_describe(ours, expected)}", flush=True)
    return FAILED


def _run_seed(cluster: Cluster, seed: int, tally: Counter[str]) -> None:
    dice = Dice(seed)
    has_extension = dice.chance(0.8)
    with (
        closing(cluster.create_database(extension=has_extension)) as subject,
        closing(cluster.create_database(extension=False)) as plain,
    ):
        subject.coordinator.execute("CREATE EXTENSION IF NOT EXISTS join_opt")
        subject.connect_workers()
        schema = draw_schema(dice)
        for database in subject, plain:
            database.coordinator.execute(schema)
        subject.coordinator.execute(MANAGING)
        strategy = dice.choice(("auto", "auto", "broadcast", "shuffle"))
        subject.coordinator.execute(
            f"SET join_opt.strategy = {strategy}; SET statement_timeout = '60s'"
        )
        plain.coordinator.execute("SET statement_timeout = '500ms'")
        for number in range(PER_SEED):
            name = f"--seed {seed} --effects {PER_SEED}, scene {number}"
            verdict = _judge(subject.coordinator, plain.coordinator, Scene(dice), name)
            tally[verdict] += 1
    for database in subject, plain:
        cluster.drop_database(database.name)


def run_scenes(installation: Installation, seeds: Iterable[int]) -> Counter[str]:
    tally: Counter[str] = Counter()
    with running_cluster(installation, workers=3) as cluster:
        for seed in seeds:
            _run_seed(cluster, seed, tally)
    return tally


def has_passed(tally: Counter[str]) -> bool:
    return not tally[FAILED] and all(
        tally[verdict] <= share * tally.total() for verdict, share in _MAX_SHARE.items()
    )

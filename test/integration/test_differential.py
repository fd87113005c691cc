"""A short run of the differential tester, and checks that it detects a fault."""

import subprocess
from contextlib import closing
from dataclasses import replace
from itertools import islice

import pytest

from differential.campaign import Options, run_seeds, trials_of
from differential.effects import campaign as effects
from differential.lab import SERVER_OPTIONS, Lab, Workers
from differential.layouts import Leaf, Split
from differential.migrations.campaign import has_passed, run_migrations
from differential.queries import Query
from differential.reach import Fate, Reach
from differential.results import WRONG_ANSWER
from differential.rules import SERIAL, Rules, Unique
from differential.schema import ID, MAX_WORKERS, K, Schema, Table
from differential.script import script_of
from differential.shrink import shrink
from differential.sql import sql
from differential.tally import Tally
from differential.trial import Trial, Verdict, run_trial
from differential.writes.judge import run_transaction
from differential.writes.script import script_of_transaction
from differential.writes.shrink import shrink_transaction
from differential.writes.transactions import Step, Transaction, transactions_of
from differential.writes.write import Write
from harness import running_cluster


@pytest.mark.icu
def test_fixed_seeds(installation, tmp_path):
    options = Options(tmp_path, per_seed=100, max_failures=1, shrink_seconds=20)
    tally = run_seeds(installation, options, range(10))
    assert tally.passed, tally.summary()
    # Falling back, empty results and skipped queries would all pass unnoticed.
    assert tally.share(Reach.WHOLLY) > 0.4, tally.summary()
    assert tally.verdicts[Verdict.SAME_ROWS] > 750, tally.summary()


@pytest.mark.icu
def test_fixed_seeds_of_writes(installation, tmp_path):
    options = Options(tmp_path, 60, max_failures=1, shrink_seconds=20, writes=True)
    tally = run_seeds(installation, options, range(3))
    assert tally.passed, tally.summary()
    assert tally.verdicts[Verdict.SAME_WRITES] > 0.6 * tally.queries, tally.summary()
    on_workers = sum(
        n for (_, fate), n in tally.fates.items() if fate is Fate.ON_WORKERS
    )
    assert on_workers > 60, tally.summary()


def test_fixed_seed_of_ddl(installation):
    tally = run_migrations(installation, [1])
    assert has_passed(tally), tally
    assert tally["DDL that succeeded"] >= 20, tally
    assert tally["writes that succeeded"] >= 20, tally


def test_fixed_seeds_of_triggers_and_functions(installation):
    """The second seed's workers lack the extension."""
    tally = effects.run_scenes(installation, [8, 2])
    assert effects.has_passed(tally), tally
    assert tally[effects.ALIKE] >= 120, tally


@pytest.mark.parametrize("refused, passes", [(50, True), (51, False)])
def test_too_many_refusals_fail_a_run(refused, passes):
    tally = Tally()
    tally.fates["MERGE", Fate.ON_WORKERS] = 1000 - refused
    tally.fates["MERGE", Fate.REFUSED] = refused
    assert tally.passed is passes


@pytest.mark.parametrize("skipped, passes", [(5, True), (6, False)])
def test_too_many_skips_fail_a_run(skipped, passes):
    tally = Tally()
    tally.verdicts.update({Verdict.SAME_ROWS: 1000, Verdict.DISCARDED: 1000})
    tally.verdicts.update({Verdict.INVALID: 2, Verdict.OPEN_ERROR: skipped - 2})
    assert tally.passed is passes


class FaultyLab(Lab):
    """On the sharded side is_odd() says the opposite: a bug that needs no rebuild."""

    def prepare(self, *arguments):
        super().prepare(*arguments)
        self.subject.execute(
            """
            CREATE OR REPLACE FUNCTION spread.is_odd(int) RETURNS bool LANGUAGE sql
            RETURN $1 % 2 <> 1
            """
        )


@pytest.fixture(scope="module")
def faulty(installation):
    with (
        running_cluster(installation, MAX_WORKERS, SERVER_OPTIONS) as cluster,
        closing(FaultyLab(cluster)) as lab,
    ):
        yield cluster, lab


@pytest.mark.icu
def test_the_workers_read_from_their_cache(faulty):
    cluster, lab = faulty
    for trial in islice(trials_of(1, lab, 90), 20):
        run_trial(lab, trial)
    cache = "data/base/pgsql_tmp/pgsql_tmp_columns/*/*.*"
    assert any(file for w in cluster.workers for file in w.directory.glob(cache))


@pytest.mark.icu
def test_a_seed_repeats(faulty):
    _, lab = faulty

    def scripts(seed, first):
        trials = islice(trials_of(seed, lab, first), 20 - first)
        return [script_of(trial, "") for trial in trials]

    assert scripts(1, 0)[15:] == scripts(1, 15) != scripts(2, 15)


NO_TABLES = Schema((), ships_citext=False, other_collations=False)


@pytest.mark.icu
@pytest.mark.parametrize(
    "query, verdict",
    [
        ("SELECT is_odd(1) IS NULL", Verdict.SAME_ROWS),
        ("SELECT 1 / (is_odd(1) IS NULL)::int", Verdict.SAME_ERROR),
        ("SELECT no_such_function()", Verdict.INVALID),
        # The stock system is just as wrong about each of these.
        ("SELECT is_odd(1)", Verdict.FAILED),
        ("SELECT is_odd(1), 1 = 1.0, 'a' = 'a '::bpchar", Verdict.FAILED),
        ("SELECT 1 / is_odd(1)::int", Verdict.FAILED),
        ("SELECT 1 / is_odd(2)::int", Verdict.FAILED),
        (
            "SELECT g AS c0 FROM generate_series(1, 2) g ORDER BY is_odd(g)",
            Verdict.FAILED,
        ),
        # Here the plain tables' answer changes with a planner setting.
        ("SELECT is_odd(1), current_setting('enable_hashjoin')", Verdict.OPEN_ROWS),
        ("SELECT is_odd(1), current_schema = 'opaque'", Verdict.OPEN_ROWS),
        (
            """SELECT max(1 / (SELECT is_odd(2)::int))
            FROM pg_class WHERE coalesce(relpages, 0) < -5""",
            Verdict.OPEN_ERROR,
        ),
        (
            "SELECT 1 / (is_odd(1) AND current_setting('enable_sort')::bool)::int",
            Verdict.OPEN_ERROR,
        ),
    ],
)
def test_verdicts(faulty, query, verdict):
    _, lab = faulty
    query = Query(sql(query), sql(), (), (), in_order=("c0",))
    trial = Trial(NO_TABLES, query, {}, Workers(), "", needs_rows=False)
    assert run_trial(lab, trial).verdict is verdict


@pytest.mark.icu
def test_a_wrong_answer_is_shrunk_to_a_script(faulty):
    cluster, lab = faulty
    suspects = (
        replace(trial, workers=Workers())
        for seed in range(10)
        for trial in islice(trials_of(seed, lab), 200)
        if trial.query.mentions("is_odd") and not trial.schema.other_collations
    )
    trial, outcome = next(
        (trial, outcome)
        for trial in suspects
        if (outcome := run_trial(lab, trial)).kind == WRONG_ANSWER
    )
    assert outcome.verdict is Verdict.FAILED

    small, _ = shrink(lab, trial, outcome, seconds=600)
    assert run_trial(lab, small).kind == WRONG_ANSWER
    assert small.query.mentions("is_odd")
    assert len(small.query.body.text) < len(trial.query.body.text)
    assert all(len(table.rows) <= 2 for table in small.schema.tables)

    psql = [*cluster.coordinator.psql_command("postgres"), "-X", "-vON_ERROR_STOP=1"]
    script = script_of(small, outcome.detail)
    ran = subprocess.run(psql, input=script, capture_output=True, text=True)
    assert ran.returncode == 0 and "QUERY PLAN" in ran.stdout, ran.stderr


HALVES = tuple(
    (f"FOR VALUES WITH (MODULUS 2, REMAINDER {r})", Leaf(0)) for r in range(2)
)
THREE_ROWS = Table(
    "g",
    (ID, K, SERIAL),
    tuple({"id": n, "k": n, SERIAL.name: n} for n in "123"),
    Split("HASH (id)", (ID,), HALVES),
    indexes=(),
    statistics="fresh",
    options="",
    rules=Rules((Unique("PRIMARY KEY", (ID,)),)),
)
ONE_TABLE = replace(NO_TABLES, tables=(THREE_ROWS,))


def run_write(lab, statement, ending="ROLLBACK", plain=0, **facts):
    write = Write(Query(sql(statement), sql(), (), ()), "a write", ("g",), **facts)
    transaction = Transaction(
        ONE_TABLE, (Step(write),), ending, {}, Workers(plain=plain)
    )
    return run_transaction(lab, transaction)


def if_sharded(statements):
    return f"DO $$ BEGIN IF is_odd(2) THEN {statements}; END IF; END $$"


@pytest.mark.icu
@pytest.mark.parametrize("ending", ["ROLLBACK", "COMMIT", ""])
def test_each_transaction_starts_from_the_same_rows(faulty, ending):
    _, lab = faulty
    for _ in range(2):
        outcome = run_write(lab, "INSERT INTO g (id) VALUES (4)", ending)
        assert outcome.verdict is Verdict.SAME_WRITES
    outcome = run_write(lab, "INSERT INTO g (id) VALUES (3)", ending)
    assert outcome.verdict is Verdict.SAME_ERROR


@pytest.mark.icu
@pytest.mark.parametrize(
    "statement, complaint",
    [
        ("UPDATE g SET k = is_odd(id)::int", "the table's rows"),
        ("DELETE FROM g WHERE is_odd(id)", "the tag"),
        ("DELETE FROM g RETURNING is_odd(id)", "the returned rows"),
        ("INSERT INTO g (id) VALUES (3 + is_odd(2)::int)", "no error"),
        ("INSERT INTO g (id) VALUES (3 + is_odd(1)::int)", "23505"),
        ("INSERT INTO g (id) VALUES (CASE WHEN is_odd(1) THEN 3 END)", "23502"),
        (if_sharded("PERFORM nextval('g_serial_no_seq')"), "nextval()"),
        (
            if_sharded(
                "ALTER TABLE g_0 OPTIONS (table_name 'g_1');"
                " ALTER TABLE g_1 OPTIONS (table_name 'g_0')"
            ),
            "rows in the wrong shard",
        ),
    ],
)
def test_a_wrong_write_is_found(faulty, statement, complaint):
    outcome = run_write(faulty[1], statement)
    assert outcome.verdict is Verdict.FAILED and complaint in outcome.kind


@pytest.mark.icu
def test_a_wrong_copy_is_found(faulty):
    statement = "COPY g (id) FROM STDIN WHERE is_odd(id)"
    outcome = run_write(
        faulty[1], statement, inputs=("COPY (VALUES (4), (5)) TO STDOUT",)
    )
    assert outcome.verdict is Verdict.FAILED and "the table's rows" in outcome.kind


@pytest.mark.icu
@pytest.mark.parametrize(
    "error, beyond_stock, plain, verdict",
    [
        ("feature_not_supported", ("g",), 1, Verdict.REFUSED),
        ("feature_not_supported", ("g",), 0, Verdict.FAILED),
        ("feature_not_supported", (), 1, Verdict.FAILED),
        ("internal_error", ("g",), 1, Verdict.FAILED),
    ],
)
def test_only_what_is_left_to_stock_may_be_refused(
    faulty, error, beyond_stock, plain, verdict
):
    statement = if_sharded(f"RAISE {error}")
    outcome = run_write(faulty[1], statement, plain=plain, beyond_stock=beyond_stock)
    assert outcome.verdict is verdict


@pytest.mark.icu
def test_a_wrong_write_is_shrunk_to_a_script(faulty, tmp_path):
    cluster, lab = faulty
    suspects = (
        replace(transaction, workers=Workers())
        for seed in range(10)
        for transaction in islice(transactions_of(seed, lab), 200)
        if transaction.mentions("is_odd")
    )
    transaction, outcome = next(
        (transaction, outcome)
        for transaction in suspects
        if (outcome := run_transaction(lab, transaction)).kind.startswith(WRONG_ANSWER)
    )
    small, _ = shrink_transaction(lab, transaction, outcome, seconds=600)
    assert run_transaction(lab, small).kind == outcome.kind
    assert small.mentions("is_odd") and len(small.text()) < len(transaction.text())

    psql = [*cluster.coordinator.psql_command("postgres"), "-X", "-vON_ERROR_STOP=1"]
    script = script_of_transaction(small, outcome.detail)
    ran = subprocess.run(
        psql, input=script, capture_output=True, text=True, cwd=tmp_path
    )
    assert ran.returncode == 0 and "in_place" in ran.stdout, ran.stderr

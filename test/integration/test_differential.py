"""A short run of the differential tester, and checks that it detects a fault."""

import subprocess
from contextlib import closing
from dataclasses import replace
from itertools import islice

import pytest

from differential.campaign import Options, Tally, run_seeds, trials_of
from differential.lab import SERVER_OPTIONS, Lab, Workers
from differential.queries import Query
from differential.reach import Reach
from differential.results import WRONG_ANSWER
from differential.schema import MAX_WORKERS, Schema
from differential.script import script_of
from differential.shrink import shrink
from differential.sql import sql
from differential.trial import Trial, Verdict, run_trial
from harness import running_cluster


@pytest.mark.icu
def test_fixed_seeds(installation, tmp_path):
    options = Options(tmp_path, per_seed=100, max_failures=1, shrink_seconds=20)
    tally = run_seeds(installation, options, range(10))
    assert tally.passed, tally.summary()
    # Falling back, empty results and skipped queries would all pass unnoticed.
    assert tally.share(Reach.WHOLLY) > 0.4, tally.summary()
    assert tally.verdicts[Verdict.SAME_ROWS] > 750, tally.summary()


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

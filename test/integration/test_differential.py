"""A short run of the differential tester, and checks that it detects a fault."""

import subprocess
from contextlib import closing
from dataclasses import replace
from itertools import islice

import pytest

from differential.campaign import Options, run_seeds, trials_of
from differential.lab import SERVER_OPTIONS, Lab
from differential.reach import Reach
from differential.schema import MAX_WORKERS
from differential.script import script_of
from differential.shrink import shrink
from differential.trial import WRONG_ANSWER, Verdict, run_trial
from harness import running_cluster


@pytest.mark.icu
def test_fixed_seeds(installation, tmp_path):
    options = Options(tmp_path, per_seed=100, max_failures=1, shrink_seconds=20)
    tally = run_seeds(installation, options, range(10))
    assert not tally.failures, tally.failures[0]
    # Falling back, empty results and skipped queries would all pass unnoticed.
    assert tally.share(Reach.WHOLLY) > 0.6, tally.summary()
    assert tally.verdicts[Verdict.SAME_ROWS] > 800, tally.summary()


def test_a_seed_repeats():
    def scripts(seed):
        return [script_of(trial, "") for trial in islice(trials_of(seed, {}), 5)]

    assert scripts(1) == scripts(1) != scripts(2)


class FaultyLab(Lab):
    """Where join_opt is on, is_odd() says the opposite: a bug that needs no rebuild."""

    def prepare(self, *arguments):
        super().prepare(*arguments)
        self.subject.execute(
            """
            CREATE OR REPLACE FUNCTION spread.is_odd(int) RETURNS bool LANGUAGE sql
            RETURN ($1 % 2 = 1) <> current_setting('join_opt.enabled')::bool
            """
        )


@pytest.fixture
def faulty(installation):
    with (
        running_cluster(installation, MAX_WORKERS, SERVER_OPTIONS) as cluster,
        closing(FaultyLab(cluster)) as lab,
    ):
        yield cluster, lab


@pytest.mark.icu
def test_a_wrong_answer_is_shrunk_to_a_script(faulty):
    cluster, lab = faulty
    suspects = (
        replace(trial, worker_settings={})
        for seed in range(10)
        for trial in islice(trials_of(seed, lab.choices), 200)
        if trial.query.mentions("is_odd")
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

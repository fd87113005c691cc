"""Writes and vacuums on the workers, which change the column cache and no answer."""

from harness import Session

# The cache takes every table at its first scan, however small.
EAGER = {"join_opt.eager_cache": "on"}

_TABLES = "FROM pg_class WHERE relnamespace = 'spread'::regnamespace AND relkind = 'r'"


def stirs_before(number: int) -> int:
    """How many steps precede this trial.  Most trials come after a vacuum."""
    return 1 + 2 * (number // 100) + (number % 100 >= 70) + (number % 100 >= 85)


def _move_rows(step: int) -> str:
    """Rows of every other page get new versions, so a stale page would repeat them."""
    return f"""\
SELECT format('SET session_replication_role = replica;
    UPDATE %s SET %2$I = %2$I WHERE (ctid::text::point)[0]::int %% 2 = {step // 2 % 2}
        AND (ctid::text::point)[1]::int %% 3 = 1;
    RESET session_replication_role', oid::regclass,
    (SELECT attname FROM pg_attribute WHERE attrelid = pg_class.oid AND attnum > 0
        AND NOT attisdropped AND attgenerated = '' AND attidentity = ''
    ORDER BY attnum LIMIT 1))
{_TABLES}"""


def stirring_query(step: int) -> str:
    """Its rows are the statements of a step: a vacuum for an even one, else writes."""
    if step % 2:
        return _move_rows(step)
    return f"""SELECT 'VACUUM (INDEX_CLEANUP on) '
    || string_agg(oid::regclass::text, ', ') {_TABLES} HAVING count(*) > 0"""


def stir(worker: Session, step: int) -> None:
    if statements := [row[0] for row in worker.execute(stirring_query(step))]:
        worker.execute(";".join(statements))

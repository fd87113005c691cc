"""Times one write on several systems, and checks the table that it leaves.

Each run is rolled back and its table vacuumed, so that all start from the same rows.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import psycopg2
from psycopg2 import errorcodes
from psycopg2.errors import QueryCanceled

from harness import Session, explain

from .measure import ONE_RUN_ABOVE_SECONDS, Result, median_run, record_error
from .memory import Peak, new_session_peak
from .meters import Usage, meter
from .plans import writes_on_workers
from .report import figure
from .systems import JOIN_OPT, REMOTE_ESTIMATE, STOCK, System
from .write_suite import Write

_STOCK_REFUSALS = (
    errorcodes.FEATURE_NOT_SUPPORTED,
    errorcodes.INVALID_COLUMN_REFERENCE,  # it knows of no index for ON CONFLICT
)

_DIGEST = (
    "SELECT count(*), sum(hashtextextended(t::text, 0)), sum(pg_column_size(t.*))"
    " FROM {} t"
)


@dataclass
class Written(Result):
    """Its one row has the command's count, the table's, and a sum of rows' hashes."""

    table_bytes: int = 0  # of the table's rows afterwards, with their headers


def _statement(system: System, write: Write) -> str:
    """Its input file, if it has one, is written first."""
    if write.input_query is None:
        return write.statement
    path = system.database.coordinator_server.directory / "input.csv"
    literal = system.database.coordinator.value("SELECT quote_literal(%s)", [str(path)])
    system.database.coordinator.execute(
        f"COPY ({write.input_query}) TO {literal} (FORMAT csv)"
    )
    return write.statement % str(literal)


def _count_of(session: Session, statement: str) -> int:
    with session.connection.cursor() as cursor:
        cursor.execute(statement)
        return int(cursor.rowcount)


@contextmanager
def _undone(system: System, session: Session) -> Iterator[None]:
    # Beforehand, since a run that was interrupted may have left dead rows in kept data.
    system.database.everywhere("VACUUM (INDEX_CLEANUP ON)")
    system.database.everywhere("CHECKPOINT")
    session.execute("BEGIN")
    try:
        yield
    finally:
        if not session.connection.closed:
            session.execute("ROLLBACK")


@dataclass
class _Lane:
    """One system's runs."""

    system: System
    session: Session
    write: Write
    statement: str
    time_limit: float
    result: Written = field(default_factory=Written)
    usages: list[Usage] = field(default_factory=list)

    def _metered(self) -> tuple[Usage, int]:
        counts = []
        self.session.execute(f"SET LOCAL statement_timeout = '{self.time_limit}s'")
        usage = meter(
            self.system.database,
            lambda: counts.append(_count_of(self.session, self.statement)),
            1,
        )
        self.session.execute("SET LOCAL statement_timeout = 0")
        return usage, counts[0]

    def check(self) -> None:
        """The first run, which also opens the connections and fills the caches."""
        self.result.usage, count = self._metered()
        [(rows, hashes, size)] = self.session.execute(_DIGEST.format(self.write.table))
        self.result.first = self.result.usage
        self.result.rows = [(count, rows, hashes)]
        self.result.table_bytes = int(size or 0)

    def explain(self) -> None:
        if not writes_on_workers(explain(self.session, self.statement, options="")):
            self.result.faults.append("ran the stock way")
        else:
            self.result.plan = explain(self.session, self.statement)

    def time(self) -> None:
        self.usages.append(self._metered()[0])
        self.result.usage = median_run(self.usages)

    @property
    def is_quick(self) -> bool:
        usage = self.result.usage
        return usage is not None and usage.seconds <= ONE_RUN_ABOVE_SECONDS

    def attempt(self, run: Callable[[], None]) -> None:
        result = self.result
        try:
            with _undone(self.system, self.session):
                run()
        except QueryCanceled:
            result.usage, result.unfinished = None, f"over {self.time_limit:g} s"
        except psycopg2.Error as error:
            result.usage = None
            is_stock = self.system.name in (STOCK, REMOTE_ESTIMATE)
            if is_stock and error.pgcode in _STOCK_REFUSALS:
                result.unfinished = f"refused: {error.diag.message_primary}"
            else:
                record_error(self.system, error, result)


def _compare_tables(write: Write, results: dict[str, Written]) -> None:
    expected = None
    for name, result in results.items():
        note = ""
        if result.rows and expected is None:
            expected, note = result.rows, "the table to match"
        elif result.rows and result.rows != expected:
            result.faults.append(
                f"wrong table: count, rows and hash are {result.rows}, not {expected}"
            )
        elif result.rows:
            note = "same table"
        time = f"{figure(result.usage.seconds)} s" if result.usage else ""
        remarks = "; ".join(filter(None, [note, *result.faults]))
        print(f"{write.name:18} {name:16} {time or result.unfinished:12} {remarks}")


def race_write(
    write: Write, systems: Sequence[System], time_limit: float, runs: int
) -> dict[str, Written]:
    """By system.  They take turns, and each must leave the table of the first."""
    with ExitStack() as cleanup:
        lanes = []
        for system in systems:
            session = cleanup.enter_context(system.connect())
            lane = _Lane(system, session, write, _statement(system, write), time_limit)
            lane.attempt(lane.check)
            if system.name == JOIN_OPT and lane.result.usage and not write.input_query:
                lane.attempt(lane.explain)
            lanes.append(lane)
        quick = [lane for lane in lanes if lane.is_quick]
        for lane in quick * runs:
            if lane.result.usage:
                lane.attempt(lane.time)
    results = {lane.system.name: lane.result for lane in lanes}
    _compare_tables(write, results)
    return results


def write_peak(system: System, write: Write, time_limit: float) -> Peak:
    statement = _statement(system, write)

    def run(session: Session) -> int:
        session.execute(f"BEGIN; SET LOCAL statement_timeout = '{time_limit}s'")
        count = _count_of(session, statement)
        session.execute("ROLLBACK")
        return count

    return Peak(*new_session_peak(system, run))

"""Runs one query, and decides whose fault its error is."""

import re
from dataclasses import dataclass
from enum import Enum

import psycopg2

from harness import Cluster, Database, Session

from .generator import Query
from .tables import shuffling

_CRASH = re.compile(r".*(?:terminated by signal|TRAP:|PANIC:|runtime error:).*")
_FROM_WORKER = re.compile(r"remote SQL command|on server \"")
_QUERY_CANCELED = "57014"

# Data exceptions and violated constraints. SQL leaves open which rows an expression
# is computed for, as under a LIMIT, so these may come and go with the plan.
_ROW_ERROR_CLASSES = ("21", "22", "23")

# These data exceptions are also what a worker says to a value that was sent wrongly.
_UNREADABLE_VALUE = ("22007", "22021", "22P02", "22P03")

# A LIMIT without ORDER BY may yield any of a table's rows.  So many orders are tried.
_ORDERS = 100


class Verdict(Enum):
    ANSWERED = "gave an answer"
    TIMEOUT = "ran out of time"
    OWN_ERROR = "failed as they do on plain tables"
    ROW_ERROR = "failed on a row that the plain tables' plan does not reach"
    STOCK_ERROR = "failed on the coordinator without join_opt too, as MERGE does"
    NO_SHARDS = "were only planned, since they read no worker's table"
    ERROR = "FAULT: an error that plain tables do not raise"
    CRASH = "FAULT: a crash"

    @property
    def is_fault(self) -> bool:
        return self in (Verdict.ERROR, Verdict.CRASH)


@dataclass(frozen=True)
class Failure:
    sqlstate: str  # empty if the connection was lost
    message: str
    report: str  # with the detail and the context
    crashed: bool = False

    def resembles(self, other: "Failure | None") -> bool:
        if other is None or self.sqlstate != other.sqlstate:
            return False
        if self.sqlstate.startswith(_ROW_ERROR_CLASSES):
            return True  # the message may quote whichever row came first
        # Many causes share a code such as XX000. OIDs differ between databases.
        numbers = re.compile(r"0x[0-9a-f]+|\d+")
        return numbers.sub("", self.message) == numbers.sub("", other.message)


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    plan: str  # empty if planning failed
    failure: Failure | None = None


def reads_workers(plan: str) -> bool:
    return (
        has_our_scan(plan)
        or re.search(r"Foreign (Scan|Update|Delete)", plan) is not None
    )


def has_our_scan(plan: str) -> bool:
    return "Custom Scan (JoinOpt)" in plan


class Judge:
    """Runs queries in transactions that it rolls back, and outlives crashes."""

    def __init__(
        self, cluster: Cluster, sharded: Database, plain: Database, timeout: str
    ) -> None:
        self._cluster = cluster
        self._sharded, self._plain = sharded, plain
        self._timeout = timeout
        self._sessions: dict[Database, Session] = {}
        self._log_read = {s: s.log_file.stat().st_size for s in cluster.servers}

    def try_query(self, query: Query) -> Outcome:
        explain = Query(f"EXPLAIN (VERBOSE, COSTS OFF) {query.sql}", query.settings)
        plan, failure = self._run(self._sharded, explain, fetch=True)
        if failure is None:
            if not reads_workers(plan):
                return Outcome(Verdict.NO_SHARDS, plan)
            _, failure = self._run(self._sharded, query)
        verdict = self._blame(query, failure) if failure else Verdict.ANSWERED
        return Outcome(verdict, plan, failure)

    def _blame(self, query: Query, failure: Failure) -> Verdict:
        if failure.sqlstate == _QUERY_CANCELED:
            return Verdict.TIMEOUT
        if failure.resembles(self._run(self._plain, Query(query.sql, {}))[1]):
            return Verdict.OWN_ERROR
        if failure.crashed:
            return Verdict.CRASH

        code = failure.sqlstate
        if code.startswith(_ROW_ERROR_CLASSES) and code not in _UNREADABLE_VALUE:
            return Verdict.ROW_ERROR
        if not code.startswith("XX") and not _FROM_WORKER.search(failure.report):
            stock = Query(query.sql, {"join_opt.enabled": "off"})
            if failure.resembles(self._run(self._sharded, stock)[1]):
                return Verdict.STOCK_ERROR
        is_own = self._depends_on_order(query, failure)
        return Verdict.OWN_ERROR if is_own else Verdict.ERROR

    def _depends_on_order(self, query: Query, failure: Failure) -> bool:
        """Whether plain tables raise it too, once their rows lie in another order."""
        return "limit" in query.sql.lower() and any(
            failure.resembles(
                self._run(self._plain, Query(shuffling(turn) + query.sql, {}))[1]
            )
            for turn in range(_ORDERS)
        )

    def _session(self, database: Database) -> Session:
        if database not in self._sessions or self._sessions[database].connection.closed:
            self._sessions[database] = database.connect()
        return self._sessions[database]

    def _run(
        self, database: Database, query: Query, fetch: bool = False
    ) -> tuple[str, Failure | None]:
        """The text of the query's first column, if it is wanted, and its failure."""
        connection = self._session(database).connection
        settings = {**query.settings, "statement_timeout": self._timeout}
        begin = ["BEGIN", *(f"SET LOCAL {k} = '{v}'" for k, v in settings.items())]
        text, failure = "", None
        with connection.cursor() as cursor:
            for statement in ("; ".join([*begin, query.sql]), "ROLLBACK"):
                try:
                    cursor.execute(statement)
                    if fetch and cursor.description:
                        text = "\n".join(row[0] for row in cursor)
                except psycopg2.Error as error:
                    message = error.diag.message_primary or ""
                    failure = failure or Failure(
                        error.pgcode or "", message, str(error)
                    )
        return text, self._crash(failure) or failure

    def _crash(self, failure: Failure | None) -> Failure | None:
        """Look in the logs, since a client sees a crash only as a lost connection."""
        lost = failure is not None and failure.sqlstate[:2] in ("", "08")
        if lost:
            # A postmaster logs the death of its children before it stops.
            self._restart()
        lines = []
        for server, start in self._log_read.items():
            with server.log_file.open("rb") as log:
                log.seek(start)
                news = log.read().decode(errors="replace")
                self._log_read[server] = log.tell()
            lines += [f"{server.name}: {line}" for line in _CRASH.findall(news)]
        if not lines:
            return None
        if not lost:
            self._restart()
        return Failure("", "crash", "\n".join(lines), crashed=True)

    def _restart(self) -> None:
        for session in self._sessions.values():
            session.close()
        for server in self._cluster.servers:
            server.restart()

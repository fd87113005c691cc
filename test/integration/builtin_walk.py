"""Runs calls on the workers, many to a query, and compares with the unsharded table.

A call fails for some samples, and one failure would end the query.  So the unsharded
table is asked first, and each call is then guarded to run only where it succeeded.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import psycopg2

from builtin_calls import Call, Kind, all_calls
from builtin_samples import ROWS, samples_on, table_of
from harness import Database, Session, by_hash, explain, find_all
from harness.answer import fetch_text
from harness.session import Row

CALLS_A_QUERY = 64

# The SQLSTATE for each part of the table, or '' where the query succeeds.
_ERRORS = """
    CREATE FUNCTION public.errors(query text, key text, parts int) RETURNS text[]
    LANGUAGE plpgsql AS $$
    DECLARE
        states text[] := array_fill(''::text, ARRAY[parts]);
    BEGIN
        EXECUTE format(query, 'true');
        RETURN states;
    EXCEPTION WHEN OTHERS THEN
        FOR part IN 1..parts LOOP
            BEGIN
                EXECUTE format(query, key || ' = ' || part - 1);
            EXCEPTION WHEN OTHERS THEN
                states[part] := SQLSTATE;
            END;
        END LOOP;
        RETURN states;
    END $$"""

_WINDOW = (
    "OVER (PARTITION BY pair ORDER BY id ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING)"
)
_STEPS = {Kind.AGGREGATE: {"Aggregate", "Partial Aggregate"}, Kind.WINDOW: {"Window"}}


def _key(call: Call) -> str:
    return "id" if call.kind is Kind.SCALAR else "pair"


def errors_of(session: Session, calls: Sequence[Call]) -> dict[Call, list[str]]:
    """How each call fares for each row, or pair of rows, of that server's `plain`."""
    queries = [
        f"SELECT {call.sql.replace('%', '%%')}"
        f" {_WINDOW if call.kind is Kind.WINDOW else ''} FROM public.plain WHERE %s"
        for call in calls
    ]
    rows = session.execute(
        """SELECT public.errors(query, key, CASE key WHEN 'id' THEN %s ELSE %s END)
           FROM unnest(%s::text[], %s::text[]) c (query, key)""",
        [ROWS, ROWS // 2, queries, [_key(call) for call in calls]],
    )
    return {call: states for call, (states,) in zip(calls, rows)}


class Walk:
    """Shards the samples over these workers.

    The coordinator and the first of the workers also get them whole, as `plain`.
    """

    def __init__(self, db: Database, workers: Sequence[int]) -> None:
        self.session = db.coordinator
        samples = self.samples = samples_on(db.coordinator, db.workers[workers[0]])
        columns, rows = table_of(samples)
        for session in db.coordinator, db.workers[workers[0]]:
            with session.settings({"TimeZone": "UTC"}):
                session.execute(f"CREATE TABLE plain ({columns}); {_ERRORS}")
                session.execute(f"INSERT INTO plain {rows}")
        for key in "id", "pair":
            layout = by_hash(key, 2)
            db.create_sharded(
                f"by_{key}", columns, layout, "TABLE plain", workers=workers
            )
            self._inflate(key)
        self.calls = all_calls(self.session, samples, samples_on(self.session))
        self.errors: dict[Call, list[str]] = {}
        self.session.set({"join_opt.strategy": "broadcast", "jit": "off"})

    def _inflate(self, key: str) -> None:
        """The tables claim to be large, which makes the workers worth their while."""
        self.session.execute(
            f"""ANALYZE by_{key}_0, by_{key}_1;
            UPDATE pg_class SET reltuples = 1e6, relpages = 1e5
                WHERE relname ~ '^by_{key}_[01]$';
            UPDATE pg_statistic SET stadistinct = {ROWS // 2}
                WHERE starelid::regclass::text ~ '^by_{key}' AND staattnum = 2"""
        )

    def try_calls(self, calls: Sequence[Call]) -> list[Call]:
        """Those that succeed somewhere, under the session's present settings."""
        self.errors = errors_of(self.session, calls)
        return [call for call, states in self.errors.items() if "" in states]

    def _guarded(self, call: Call) -> str:
        states = self.errors[call]
        fine = ",".join(str(part) for part, state in enumerate(states) if not state)
        guard = f"{_key(call)} = ANY ('{{{fine}}}')" if any(states) else "id >= 0"
        if call.kind is Kind.SCALAR:
            return f"CASE WHEN {guard} THEN {call.sql} END"
        sql = call.sql
        if call.takes_filter and any(states):
            sql += f" FILTER (WHERE {guard})"
        return f"{sql} {_WINDOW}" if call.kind is Kind.WINDOW else sql

    def _query(self, calls: Sequence[Call], table: str | None = None) -> str:
        """The first column is a key, and each call has one more."""
        kind = calls[0].kind
        listed = ", ".join(f"{self._guarded(c)} AS c{i}" for i, c in enumerate(calls))
        if kind is Kind.AGGREGATE:
            return f"SELECT pair, {listed} FROM {table or 'public.by_id'} GROUP BY pair"
        if kind is Kind.WINDOW:
            return f"SELECT id, {listed} FROM {table or 'public.by_pair'}"
        if table is not None:
            return f"SELECT id, {listed} FROM {table}"
        # A select list is the coordinator's to compute, unless an outer join nulls it.
        return f"""SELECT s.* FROM public.by_id k
            LEFT JOIN (SELECT id, {listed} FROM public.by_id) s USING (id)"""

    def _is_shipped(self, calls: Sequence[Call]) -> bool:
        plan = explain(self.session, self._query(calls), options="COSTS off")
        steps = set(find_all(plan, "Step"))
        wanted = _STEPS.get(calls[0].kind, {"Shard Scan"})
        return bool(steps & wanted) and "Foreign Scan" not in find_all(
            plan, "Node Type"
        )

    def _shipped_parts(self, calls: Sequence[Call]) -> Iterator[Sequence[Call]]:
        if self._is_shipped(calls):
            yield calls
        elif len(calls) > 1:
            size = max(len(calls) // 8, 1)
            for start in range(0, len(calls), size):
                yield from self._shipped_parts(calls[start : start + size])

    def shipped(self, calls: Sequence[Call]) -> list[Call]:
        """Those that the workers are given."""
        return [
            call
            for batch in _batches(calls)
            for part in self._shipped_parts(batch)
            for call in part
        ]

    def _rows(self, query: str) -> dict[str, Row]:
        return {row[0]: row[1:] for row in fetch_text(self.session, query)[1]}

    def _differences(self, calls: Sequence[Call]) -> Iterator[str]:
        # An aggregate may take the two rows of a group in either order.
        orders = ["ASC", "DESC"] if calls[0].kind is Kind.AGGREGATE else ["ASC"]
        tables = (f"(TABLE public.plain ORDER BY pair, id {o}) p" for o in orders)
        answers = [self._rows(self._query(calls, table)) for table in tables]
        try:
            actual = self._rows(self._query(calls))
        except psycopg2.Error as error:
            if len(calls) == 1:
                yield f"{calls[0].sql}: {error.diag.message_primary}"
            else:
                yield from self._differences(calls[: len(calls) // 2])
                yield from self._differences(calls[len(calls) // 2 :])
            return
        assert actual.keys() == answers[0].keys()
        for i, call in enumerate(calls):
            for key, row in actual.items():
                if row[i] not in (right := [answer[key][i] for answer in answers]):
                    yield f"{call.sql}: {row[i]!r} in row {key}, expected {right[0]!r}"
                    break

    def differences(self, shipped: Sequence[Call]) -> list[str]:
        """Where the workers' answers are wrong."""
        found: list[str] = []
        for batch in _batches(shipped):
            assert self._is_shipped(batch), [call.sql for call in batch]
            found += self._differences(batch)
        return found


def _company(call: Call) -> tuple[object, ...]:
    """A query's aggregates are split, or run in batches, only if all of them can be.

    So an aggregate shares a query only with those that are treated as it is.
    """
    if call.kind is not Kind.AGGREGATE:
        return (call.kind,)
    return (
        call.name,
        "interval" in call.sql,
        re.search("DISTINCT|ORDER", call.sql) is None,
    )


def _batches(calls: Sequence[Call]) -> Iterator[Sequence[Call]]:
    companies = defaultdict(list)
    for call in calls:
        companies[_company(call)].append(call)
    for alike in companies.values():
        yield from (
            alike[i : i + CALLS_A_QUERY] for i in range(0, len(alike), CALLS_A_QUERY)
        )

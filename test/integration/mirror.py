"""A database with managed tables, and a plain one that gets the same SQL."""

import psycopg2
from remedies import faults

from harness import explain, find_all


class Mirror:
    def __init__(self, db, plain):
        self.db, self.session, self.plain = db, db.coordinator, plain

    @classmethod
    def of(cls, make_database, schema):
        db = make_database(connect_workers=True)
        mirror = cls(db, make_database(extension=False).coordinator)
        mirror.run(schema)
        return mirror

    def call(self, function):
        return self.session.execute(f"SELECT * FROM join_opt.{function}")

    def attempt(self, statement):
        """Both end alike.  Returns the rows, or the SQLSTATE."""
        outcomes = []
        for session in self.plain, self.session:
            try:
                outcomes.append(sorted(session.execute(statement), key=repr))
            except psycopg2.Error as error:
                print(error)
                outcomes.append(error.pgcode)
        assert outcomes[1] == outcomes[0], f"{statement}: {outcomes}"
        return outcomes[0]

    def run(self, *statements):
        for statement in statements:
            outcome = self.attempt(statement)
            assert isinstance(outcome, list), f"{outcome}: {statement}"

    def fail(self, sqlstate, *statements):
        for statement in statements:
            assert self.attempt(statement) == sqlstate, statement

    def assert_alike(self, *tables):
        self.run(*(f"SELECT (x.*)::text FROM {table} x" for table in tables))
        found = faults(self.db, check_rows=True)
        assert [fault for fault in found if fault[1] != "leftovers"] == [], found

    def strategies(self, query):
        """How the query's joins ran, once its rows have been compared."""
        self.run(query)
        return find_all(explain(self.session, query), "Join Strategy")

"""Runs a write on sharded tables and on their plain twins, and compares the outcome."""

from collections import Counter

import psycopg2

from harness import explain
from harness.answer import execute_as_text
from twins import Run, Twins, outline

WRITE_STEPS = {"Insert", "Update", "Delete", "Merge"}


def outcome(session, sql):
    """The command tag and the returned rows, or the SQLSTATE."""
    with session.connection.cursor() as cursor:
        try:
            rows = execute_as_text(cursor, sql)
        except psycopg2.Error as error:
            print(error)  # pytest shows it on failure
            return error.pgcode, []
        return cursor.statusmessage, rows


class Writers(Twins):
    def __init__(self, db):
        super().__init__(db)
        self.tables = []

    def create(self, table, columns, layout, source):
        super().create(table, columns, layout, source)
        self.tables.append(table)

    def manage(self, table, columns, key, source=None, shards=5):
        """Make a table with distribute_table()."""
        self.both(f"CREATE TABLE {table} ({columns})")
        if source is not None:
            self.both(f"INSERT INTO {table} {source}; ANALYZE {table}")
        self.session.execute(
            "SELECT join_opt.distribute_table(%s, %s, %s)", [table, key, shards]
        )
        self.tables.append(table)

    def assert_same_tables(self):
        for table in self.tables:
            query = f"SELECT t::text FROM {table} t"
            rows = Counter(self.session.execute(query))
            expected = Counter(self.oracle.execute(query))
            assert (rows - expected, expected - rows) == ({}, {}), table
            self.assert_rows_in_their_shards(table)

    def assert_rows_in_their_shards(self, table):
        bounds = self.session.execute(
            """SELECT relid::text, pg_get_partition_constraintdef(relid)
            FROM pg_partition_tree(%s) WHERE isleaf AND level > 0""",
            [table],
        )
        for shard, bound in bounds:
            misplaced = f"SELECT count(*) FILTER (WHERE ({bound}) IS NOT TRUE OR ''"
            assert not self.session.value(
                f"{misplaced} = random()::text) FROM {shard}"
            ), shard

    def writes(self):
        return self.session.value("SELECT writes FROM join_opt.stat_joins")

    def plan(self, sql):
        plan = explain(self.session, sql, options="")
        print(sql, *outline(plan["Plan"]), sep="\n")
        return Run(plan, None)

    def same(self, sql, ordered=False):
        """Run it on both sides, and return what both gave."""
        (tag, rows), expected = outcome(self.session, sql), outcome(self.oracle, sql)
        assert tag == expected[0]
        assert rows == expected[1] if ordered else Counter(rows) == Counter(expected[1])
        return tag

    def write(self, sql, way="workers", ordered=False, fails=None):
        """Check a write, and roll it back.

        Its rows come from the "workers", from the "coordinator", from "either", or it
        is left to "stock".
        """
        self.both("BEGIN")
        try:
            if fails is None:
                self.assert_way(self.plan(sql), way)
            tag = self.same(sql, ordered)
            assert tag == fails if fails else not tag[0].isdigit()
            if fails is None:
                self.assert_same_tables()
            return tag
        finally:
            self.both("ROLLBACK")

    @staticmethod
    def assert_way(run, way):
        assert bool(WRITE_STEPS & set(run.labels)) == (way != "stock")
        inputs = [step["Inputs"][0]["Step"] for step in run.steps("Route")]
        if way == "workers":
            assert "Coordinator Input" not in inputs
            assert "Foreign Scan" not in run.all("Node Type")
        elif way == "coordinator":
            assert "Coordinator Input" in inputs

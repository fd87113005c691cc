"""Tables that exist twice: sharded, and as ordinary tables that are the oracle."""

from harness import assert_same_answer, explain, find_all, objects_with

COORDINATOR_WORK = {
    "Foreign Scan",
    "Hash Join",
    "Merge Join",
    "Nested Loop",
    "SetOp",
    "WindowAgg",
}


class Run:
    """What EXPLAIN ANALYZE reported."""

    def __init__(self, plan, rows):
        self.plan, self.rows = plan, rows
        self.labels = self.all("Step")
        self.strategies = self.all("Join Strategy")

    def all(self, key):
        return find_all(self.plan, key)

    def total(self, key):
        return sum(self.all(key))

    def steps(self, label):
        return [s for s in objects_with(self.plan, "Step") if s["Step"] == label]

    def exchange_of(self, table):
        """The lowest exchange that moved or spooled the rows of this table alone."""
        return [
            step
            for step in objects_with(self.plan, "Exchange Rows")
            if [source.split()[0] for source in find_all(step, "Source")] == [table]
        ][-1]

    def assert_on_workers(self):
        """Only the result reached the coordinator, which joined nothing."""
        assert self.labels.count("Gather") == 1
        assert "Coordinator Input" not in self.labels
        assert not COORDINATOR_WORK & set(self.all("Node Type"))


class Twins:
    def __init__(self, db):
        self.db, self.session = db, db.coordinator
        self.session.execute("CREATE SCHEMA plain")
        # The tables are small, but their rows are to take the way of large ones.
        self.session.set({"join_opt.direct_threshold": 0})
        self.oracle = db.connect()
        self.oracle.set({"search_path": "plain", "join_opt.enabled": "off"})

    def create(self, table, columns, layout, source):
        """Without a layout, the table is an ordinary one on the coordinator."""
        self.oracle.execute(f"CREATE TABLE {table} ({columns})")
        self.oracle.execute(f"INSERT INTO {table} {source}; ANALYZE {table}")
        if layout is None:
            self.db.create_local(table, columns, f"TABLE plain.{table}")
        else:
            self.db.create_sharded(table, columns, layout, f"TABLE plain.{table}")

    def both(self, sql):
        self.session.execute(sql)
        self.oracle.execute(sql)

    def settings(self, **settings):
        return self.session.settings({f"join_opt.{k}": v for k, v in settings.items()})

    def explain(self, query, rows=None):
        plan = explain(self.session, query)
        print(query, *outline(plan["Plan"]), sep="\n")  # pytest shows it on failure
        return Run(plan, rows)

    def check(self, query, ordered=False, **settings):
        """Compare the rows with the oracle's, under these join_opt settings."""
        with self.settings(**settings):
            answer = assert_same_answer(
                self.session, query, oracle=self.oracle, ordered=ordered
            )
            return self.explain(query, answer.rows)


def outline(node, depth=0):
    keys = ("Node Type", "Step", "Source", "Reason", "Exchange Rows")
    yield "  " * depth + " | ".join(str(node[key]) for key in keys if key in node)
    children = node.get("Plans", []) + node.get("Inputs", [])
    if "Distributed Plan" in node:
        children.append(node["Distributed Plan"])
    for child in children:
        yield from outline(child, depth + 1)

"""Reading what check_cluster() finds, and following it as a user would."""

from harness import Database
from harness.session import Row


def faults(db: Database, check_rows: bool = False) -> list[Row]:
    return db.coordinator.execute(
        """SELECT server, check_name, detail, remedy
        FROM join_opt.check_cluster(%s) WHERE NOT ok""",
        [check_rows],
    )


def mend(db: Database) -> list[Row]:
    """Run each remedy that is a statement, and return the faults that remain."""
    names = [server.name for server in db.worker_servers]
    for server, _, _, remedy in faults(db):
        if "-- on the worker" in remedy:
            db.workers[names.index(server)].execute(remedy)
        elif not remedy.startswith("--"):
            db.coordinator.execute(remedy)
    return faults(db)

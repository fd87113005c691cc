"""A worker whose database is not created as the coordinator's is."""

from harness import Database


def give_odd_database(db: Database, options: str) -> None:
    """Create w2's database anew with these options, then install and connect."""
    db.workers[1].close()
    with db.worker_servers[1].connect() as session:
        session.execute(f"DROP DATABASE {db.name} (FORCE)")
        session.execute(f"CREATE DATABASE {db.name} TEMPLATE template0 {options}")
    db.workers[1] = db.connect(db.worker_servers[1], client_encoding="UTF8")
    db.everywhere("CREATE EXTENSION join_opt")
    db.connect_workers()

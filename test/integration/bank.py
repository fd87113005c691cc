"""A managed table with one known key on each worker, for the tests of the commit."""

from concurrent.futures import Future, ThreadPoolExecutor

from pairs import wait_until

from harness import Database, Session


class Bank:
    def __init__(self, db: Database) -> None:
        self.db, self.session = db, db.coordinator
        self.session.execute(
            """CREATE TABLE accounts (id int PRIMARY KEY, balance int);
            CREATE TABLE journal (id serial, note text);
            INSERT INTO accounts SELECT id, 0 FROM generate_series(1, 30) id"""
        )
        self.session.execute("SELECT join_opt.distribute_table('accounts', 'id')")
        least = "SELECT min(id) FROM accounts_shards"
        self.keys: list[int] = [worker.value(least) for worker in db.workers]

    def credit(self, *workers: int) -> str:
        """Statements that add 1 to an account on each of these workers, from 0."""
        update = "UPDATE accounts SET balance = balance + 1 WHERE id = {};"
        return " ".join(update.format(self.keys[worker]) for worker in workers)

    def on_workers(self, query: str) -> list[object]:
        """One value from each.  New sessions ask, since a test may restart a server."""
        values = []
        for server in self.db.worker_servers:
            with self.db.connect(server) as session:
                values.append(session.value(query))
        return values

    def balances(self) -> list[object]:
        return self.on_workers("SELECT coalesce(sum(balance), 0) FROM accounts_shards")

    def prepared(self) -> list[object]:
        return self.on_workers(
            "SELECT count(*) FROM pg_prepared_xacts WHERE database = current_database()"
        )

    def await_settled(self) -> None:
        wait_until(lambda: not any(self.prepared()))

    def at_commit(self, worker: int, statement: str) -> None:
        """That worker runs this PL/pgSQL when it prepares or commits a change."""
        self.db.workers[worker].execute(
            f"""CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN {statement}; RETURN NULL; END $$;
            CREATE CONSTRAINT TRIGGER late AFTER INSERT OR UPDATE OR DELETE
                ON accounts_shards INITIALLY DEFERRED
                FOR EACH ROW EXECUTE FUNCTION late()"""
        )


def in_background(session: Session, sql: str) -> Future[object]:
    pool = ThreadPoolExecutor(1)
    future: Future[object] = pool.submit(session.execute, sql)
    pool.shutdown(wait=False)
    return future

"""INSERT, UPDATE, DELETE and MERGE on the workers, against plain tables."""

import pytest

from harness import by_hash, by_list, by_range
from writers import Writers, outcome

COLUMNS = "id int NOT NULL, k int, v text, n numeric(8, 2) CHECK (n < 5000)"
ROWS = "SELECT g, g % 40, 'v' || g, g / 4.0 FROM generate_series(1, 600) g"
TARGETS = ["managed", "hashed", "ranged", "listed", "lone"]


@pytest.fixture(scope="module")
def w(make_module_database):
    w = Writers(make_module_database(connect_workers=True))
    w.manage("managed", f"{COLUMNS}, PRIMARY KEY (id)", "id", ROWS)
    w.create("hashed", COLUMNS, by_hash("id", 4), ROWS)
    w.create("ranged", COLUMNS, by_range("id", [100, 350, 5000]), ROWS)
    w.create("listed", COLUMNS, by_list("(id % 3)", ["0, -1", "1"], True), ROWS)
    w.oracle.execute(f"CREATE TABLE lone ({COLUMNS}); INSERT INTO lone {ROWS}")
    w.db.create_foreign("lone", COLUMNS, ROWS)
    w.tables.append("lone")
    for table in TARGETS[1:]:
        w.oracle.execute(f"CREATE UNIQUE INDEX ON {table} (id)")
        for worker in w.db.workers:
            shards = "SELECT relname FROM pg_class WHERE relkind = 'r' AND relname ~ %s"
            for (shard,) in worker.execute(shards, [f"^{table}"]):
                worker.execute(f"CREATE UNIQUE INDEX ON {shard} (id)")
    changes = "SELECT g, g * 7, nullif(g % 5, 0) FROM generate_series(1, 150) g"
    w.create("changes", "seq int, id int, d int", by_hash("seq", 3), changes)
    labels = "SELECT g, 'label ' || g FROM generate_series(0, 29) g"
    w.create("labels", "k int, label text", None, labels)
    return w


@pytest.fixture
def fresh(db):
    return Writers(db)


ON_WORKERS = [
    "INSERT INTO {t} SELECT id + 1000, k, v, n FROM {t}",
    """INSERT INTO {t} (id, v) SELECT id + 1000, label
    FROM hashed LEFT JOIN labels USING (k)""",
    """INSERT INTO {t} (n, id) SELECT sum(d), 1000 + coalesce(d, 0)
    FROM changes GROUP BY d""",
    "INSERT INTO {t} SELECT -seq, d FROM changes RETURNING id, k + 1, {t}, upper(v)",
    "INSERT INTO {t} SELECT id, d FROM changes ON CONFLICT DO NOTHING RETURNING *",
    "INSERT INTO {t} SELECT id, d FROM changes ON CONFLICT (id) DO NOTHING",
    """INSERT INTO {t} AS t SELECT id, d FROM changes ON CONFLICT (id) DO UPDATE
    SET k = t.k + excluded.k, id = excluded.id, v = t.v || (SELECT max(label)
    FROM labels)
    WHERE t.n > 20 RETURNING *""",
    "UPDATE {t} t SET n = c.d, v = NULL FROM changes c WHERE c.id = t.id",
    "UPDATE {t} t SET v = label FROM labels l WHERE l.k = t.k RETURNING t.id, l.*",
    "UPDATE {t} SET v = now()::date::text || v WHERE k IN (SELECT d FROM changes)",
    "UPDATE {t} SET k = (SELECT max(d) FROM changes) WHERE id > 10 RETURNING k",
    """UPDATE {t} t SET id = t.id + 1000 + seq FROM changes c
    WHERE c.id = t.id RETURNING *""",
    "UPDATE {t} SET id = -id, k = id WHERE k < 20 AND id NOT IN (SELECT k FROM labels)",
    "DELETE FROM {t} t USING changes c WHERE c.id = t.id RETURNING c.seq, t.*",
    "DELETE FROM {t} t USING changes c WHERE c.d = t.k",
    "DELETE FROM {t} t WHERE NOT EXISTS (SELECT FROM changes c WHERE c.id = t.id)",
    """MERGE INTO {t} t USING changes c ON c.id = t.id
    WHEN MATCHED AND d IS NULL THEN DELETE
    WHEN MATCHED AND d = 1 THEN DO NOTHING
    WHEN MATCHED AND d = 2 THEN UPDATE SET id = -t.id, v = 'moved'
    WHEN MATCHED THEN UPDATE SET n = n + 100 / (d - 1)
    WHEN NOT MATCHED AND d > 2 THEN INSERT (id, k) VALUES (c.id, d)
    WHEN NOT MATCHED THEN INSERT (v, id) VALUES ('small', c.id)""",
    """MERGE INTO {t} t USING (changes c JOIN labels l ON l.k = c.d) ON c.id = t.id
    WHEN NOT MATCHED THEN INSERT (id, v) VALUES (c.id, label)""",
    "MERGE INTO {t} t USING changes c ON c.id = t.id WHEN MATCHED THEN DO NOTHING",
    """WITH gone AS (DELETE FROM {t} t USING changes c WHERE c.id = t.id RETURNING t.*)
    SELECT count(*), sum(n) FROM gone""",
    "WITH unread AS (UPDATE {t} t SET k = d FROM changes c WHERE c.id = t.id) SELECT 1",
    """WITH few AS MATERIALIZED (SELECT id, d FROM changes WHERE d > 2)
    UPDATE {t} t SET k = d FROM few WHERE few.id = t.id""",
]


@pytest.mark.parametrize("table", TARGETS)
@pytest.mark.parametrize("statement", ON_WORKERS)
def test_on_workers(w, table, statement):
    if table == "lone" and statement.startswith("MERGE"):
        # PostgreSQL's parser refuses it before any hook is asked.
        assert outcome(w.session, statement.format(t=table)) == ("0A000", [])
    else:
        w.write(statement.format(t=table))


@pytest.mark.parametrize("strategy", ["broadcast", "shuffle"])
@pytest.mark.parametrize("statement", ON_WORKERS)
def test_under_each_strategy(w, strategy, statement):
    with w.settings(strategy=strategy, batch_execution=strategy == "shuffle"):
        w.write(statement.format(t="managed"))


@pytest.mark.parametrize("table", ["managed", "ranged"])
@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO {t} SELECT g, g FROM generate_series(1001, 9000) g",
        "INSERT INTO {t} VALUES (generate_series(1001, 1100), 3)",
        "INSERT INTO {t} SELECT id + 1000 FROM hashed WHERE false",
        """INSERT INTO {t} VALUES (7, 1) ON CONFLICT (id)
        DO UPDATE SET v = 'x' RETURNING *""",
        "INSERT INTO {t} VALUES (-7, 1) ON CONFLICT (id) DO UPDATE SET v = 'x'",
        """INSERT INTO {t} AS t VALUES (7, 1) ON CONFLICT (id)
        DO UPDATE SET k = CASE WHEN t.k < 0 THEN (SELECT k FROM labels) END""",
        "UPDATE {t} SET v = to_char(n, '999') || random()::int * 0 WHERE k > 3",
        "UPDATE {t} t SET v = (SELECT label FROM labels l WHERE l.k = t.k)",
        "UPDATE {t} t SET (k, n) = (SELECT d, seq FROM changes c WHERE c.id = t.id) "
        "WHERE id < 30",
        "UPDATE {t} SET id = id + 1000 WHERE id = 5 RETURNING id",
        """DELETE FROM {t} WHERE id IN (SELECT id
        FROM {t} ORDER BY id LIMIT 20 FOR UPDATE)""",
        """MERGE INTO {t} t USING (VALUES (1, 5), (-1, 6)) s(id, k) ON s.id = t.id
        WHEN MATCHED AND s.k IN (SELECT k FROM labels) THEN UPDATE SET k = s.k
        WHEN NOT MATCHED THEN INSERT VALUES (s.id, (SELECT count(*) FROM labels))""",
        """WITH gone AS (DELETE FROM hashed WHERE k < 9 RETURNING *)
        INSERT INTO {t} SELECT id + 1000, k, v, n FROM gone""",
        """WITH RECURSIVE r(i) AS (SELECT 1001 UNION ALL SELECT i + 1 FROM r
        WHERE i < 1050)
        INSERT INTO {t} SELECT i FROM r RETURNING id, (SELECT max(i) FROM r
        WHERE i < id)""",
    ],
)
def test_any_source(w, table, statement):
    w.write(statement.format(t=table), "either")


@pytest.mark.parametrize(
    "statement",
    [
        """WITH u AS (UPDATE managed SET k = -1 WHERE id < 50 RETURNING id, k)
        SELECT * FROM u JOIN managed m USING (id)""",
        """WITH i AS (INSERT INTO managed VALUES (-1) ON CONFLICT (id) DO NOTHING
        RETURNING id) TABLE i UNION ALL SELECT id FROM managed WHERE id < 3""",
        """WITH d AS (DELETE FROM managed WHERE id < 50 RETURNING id)
        SELECT (SELECT count(*) FROM d), (SELECT count(*) FROM managed)""",
        """UPDATE managed t SET k = 0 FROM changes c WHERE c.id = t.id
        RETURNING t.id, (SELECT sum(k) FROM managed)""",
        """WITH u AS (UPDATE managed t SET k = d FROM changes c WHERE c.id = t.id
        RETURNING t.id) INSERT INTO managed SELECT id, d FROM changes
        WHERE id NOT IN (TABLE u)""",
    ],
)
def test_all_parts_see_the_same_rows(w, statement):
    w.write(statement, "either")


@pytest.mark.parametrize(
    "source",
    [
        "VALUES " + ", ".join(f"({1100 - i * 7})" for i in range(12)),
        "SELECT 5000 - g FROM generate_series(1, 3000) g",
        "SELECT id + 1000 FROM hashed ORDER BY v DESC",
    ],
)
def test_returning_keeps_the_order_of_the_source(w, source):
    w.write(f"INSERT INTO managed {source} RETURNING id", "coordinator", ordered=True)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO managed VALUES (1001), (1002)",
        "INSERT INTO managed VALUES (1) ON CONFLICT DO NOTHING",
        "UPDATE managed SET k = k + 1",
        "UPDATE managed SET id = 5, k = 0 WHERE id = 5",
        "UPDATE managed SET v = now()::date::text WHERE id = 5",
        "DELETE FROM managed WHERE k = 3",
    ],
)
def test_small_and_whole_writes_stay_with_stock(w, statement):
    w.write(statement, "stock")


@pytest.mark.parametrize("table", ["managed", "hashed"])
@pytest.mark.parametrize(
    "state, statement",
    [
        ("23505", "INSERT INTO {t} SELECT id FROM changes"),
        ("23502", "INSERT INTO {t} SELECT -seq * d / d FROM changes"),
        ("23514", "INSERT INTO {t} (id, n) SELECT -seq, id * 9 FROM changes"),
        ("22003", "INSERT INTO {t} (id, n) SELECT -seq, -id * 9999 FROM changes"),
        ("23505", "UPDATE {t} SET id = 600 WHERE id < 5"),
        (
            "21000",
            """INSERT INTO {t} SELECT coalesce(d, 9) FROM changes
            ON CONFLICT (id) DO UPDATE SET k = 1""",
        ),
        (
            "21000",
            """MERGE INTO {t} t USING changes c ON c.d = t.id
            WHEN MATCHED AND seq = 1 THEN DELETE
            WHEN MATCHED AND seq = 6 THEN UPDATE SET k = 0""",
        ),
        (
            "21000",
            """INSERT INTO {t} VALUES (7) ON CONFLICT (id)
            DO UPDATE SET k = (SELECT k FROM labels)""",
        ),
        ("42P10", "INSERT INTO {t} VALUES (7) ON CONFLICT (k) DO NOTHING"),
        ("42P10", "INSERT INTO {t} VALUES (7) ON CONFLICT (id, k) DO NOTHING"),
    ],
)
def test_errors(w, table, state, statement):
    w.write(statement.format(t=table), fails=state)


def test_merge_by_source_and_returning(w):
    if int(w.session.value("SHOW server_version_num")) < 170000:
        pytest.skip("these clauses need PostgreSQL 17")
    for table in TARGETS[:-1]:
        w.write(
            f"""MERGE INTO {table} t USING changes c ON c.id = t.id
            WHEN MATCHED AND d = 1 THEN UPDATE SET id = -t.id
            WHEN MATCHED THEN UPDATE SET k = d
            WHEN NOT MATCHED BY SOURCE AND k > 5 THEN DELETE
            WHEN NOT MATCHED THEN INSERT (id) VALUES (c.id)
            RETURNING merge_action(), c.seq, t.*"""
        )


def test_returning_old_and_new(w):
    if int(w.session.value("SHOW server_version_num")) < 180000:
        pytest.skip("OLD and NEW need PostgreSQL 18")
    for statement in (
        "UPDATE managed SET id = -id, k = 0 WHERE k < 5",
        "DELETE FROM managed m USING changes c WHERE c.id = m.id",
        """INSERT INTO managed SELECT id FROM changes ON CONFLICT (id)
        DO UPDATE SET k = 0""",
    ):
        w.write(f"{statement} RETURNING old.id, new.id, old.k, new.k, old, new")

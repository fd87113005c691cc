"""What a query depends on without naming it: collation, operator classes and zones.

Each answer is compared with that of the unsharded table, since postgres_fdw alone would
get many of them wrong.
"""

import pytest

from harness import by_hash, explain, fetch_answer, find_all
from odd_worker import give_odd_database


def create_both(db, columns, values):
    """Tables `sharded` and `whole`, with the same rows."""
    rows = f"SELECT n, n % 5, {values} FROM generate_series(1, 6000) n"
    columns = f"id int, k int, {columns}"
    db.create_sharded("sharded", columns, by_hash("id", 2), rows, workers=[0, 1])
    db.create_local("whole", columns, rows)
    db.create_local("keys", "k int", "SELECT generate_series(0, 4)")
    db.coordinator.set({"join_opt.log_decisions": "on"})


def check(db, query, ordered=False):
    """Compare under each strategy; return the steps and notices of the last."""
    session = db.coordinator
    expected = fetch_answer(session, query.format("whole"))
    assert expected.rows
    for strategy in "auto", "shuffle", "broadcast":
        session.set({"join_opt.strategy": strategy})
        actual = fetch_answer(session, query.format("sharded"))
        assert actual.difference(expected, ordered) is None, strategy
    session.take_notices()
    plan = explain(session, query.format("sharded"), options="")
    return find_all(plan, "Step"), "".join(session.take_notices())


@pytest.fixture(scope="module")
def documents(make_module_database):
    """w2 puts "a" before "B", and the coordinator after it."""
    db = make_module_database(extension=False)
    give_odd_database(db, "LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    word = "(ARRAY['a', 'B', 'b', 'C'])[n % 4 + 1] || n % 7"
    values = f"{word}, to_jsonb({word}), ARRAY[to_jsonb({word})]"
    create_both(db, "word text, doc jsonb, docs jsonb[]", values)
    return db


JOINED = "FROM {} t JOIN keys USING (k)"


@pytest.mark.icu
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT doc {JOINED} ORDER BY doc LIMIT 900",
        f"SELECT docs {JOINED} ORDER BY docs DESC LIMIT 900",
        f"""SELECT sum(place * id) FROM (SELECT id, rank() OVER
            (PARTITION BY k ORDER BY doc) AS place {JOINED}) ranked""",
        f"SELECT DISTINCT ON (k) k, doc {JOINED} ORDER BY k, doc DESC",
        f"SELECT k, min(docs), max(docs) {JOINED} GROUP BY k ORDER BY k",
        f"SELECT k, array_agg(DISTINCT doc) {JOINED} GROUP BY k ORDER BY k",
        f"SELECT k, mode() WITHIN GROUP (ORDER BY doc) {JOINED} GROUP BY k ORDER BY k",
        f"""SELECT count(*) FILTER (WHERE greatest(doc, '"b"') = doc) {JOINED}""",
        """SELECT count(*) FROM {} WHERE doc < '"a"'""",
        "SELECT count(*) FROM {} WHERE word < 'a'",
        "SELECT doc FROM {} ORDER BY doc LIMIT 900",
    ],
)
def test_order_is_that_of_the_coordinator(documents, query):
    check(documents, query, ordered=True)


@pytest.mark.icu
def test_equality_of_jsonb_needs_no_collation(documents):
    query = """SELECT a.doc, count(*) FROM {0} a JOIN {0} b ON a.doc = b.doc
        WHERE b.id < 30 AND a.doc <> '"a1"' GROUP BY 1"""
    steps, _ = check(documents, query)
    assert "Inner Join" in steps and {"Aggregate", "Partial Aggregate"} & set(steps)


# Operator classes that only the coordinator has.  That of json ignores case, and that
# of box is made of built-in operators.
LOCAL_CLASSES = """
    CREATE FUNCTION json_same(json, json) RETURNS bool IMMUTABLE STRICT
        LANGUAGE plpgsql AS 'BEGIN RETURN lower($1::text) = lower($2::text); END';
    CREATE FUNCTION json_hash(json) RETURNS int IMMUTABLE STRICT
        RETURN hashtext(lower($1::text));
    CREATE OPERATOR = (FUNCTION = json_same, LEFTARG = json, RIGHTARG = json,
        COMMUTATOR = =, HASHES);
    CREATE OPERATOR CLASS json_ops DEFAULT FOR TYPE json USING hash
        AS OPERATOR 1 =, FUNCTION 1 json_hash(json);

    CREATE FUNCTION box_order(box, box) RETURNS int IMMUTABLE STRICT
        RETURN btfloat8cmp(area($1), area($2));
    CREATE OPERATOR CLASS area_ops DEFAULT FOR TYPE box USING btree AS OPERATOR 1 <,
        OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
        FUNCTION 1 box_order(box, box);

    CREATE FUNCTION money_hash(money) RETURNS int IMMUTABLE STRICT
        RETURN hashfloat8($1 / '1'::money);
    CREATE FUNCTION money_hash(money, int8) RETURNS int8 IMMUTABLE STRICT
        RETURN hashfloat8extended($1 / '1'::money, $2);
    CREATE OPERATOR CLASS money_hashing DEFAULT FOR TYPE money USING hash
        AS OPERATOR 1 =, FUNCTION 1 money_hash(money),
        FUNCTION 2 money_hash(money, int8)
"""


@pytest.fixture(scope="module")
def classes(make_module_database):
    db = make_module_database(connect_workers=True)
    db.coordinator.execute(LOCAL_CLASSES)
    values = "to_json(n % 7), box(point(0, 0), point(1, n % 7)), (n % 7)::money"
    create_both(db, "j json, b box, m money", values)
    return db


@pytest.mark.parametrize(
    "query",
    [
        *(f"SELECT {c}, count(*) {JOINED} GROUP BY 1" for c in ("j", "b", "m")),
        *(f"SELECT {c}, count(*) FROM {{}} GROUP BY 1" for c in ("j", "b", "ARRAY[j]")),
        f"SELECT DISTINCT j {JOINED}",
        f"SELECT k, count(DISTINCT b) {JOINED} GROUP BY k",
        f"SELECT b {JOINED} ORDER BY b LIMIT 5",
        f"SELECT DISTINCT count(*) OVER (PARTITION BY b) {JOINED}",
        f"SELECT count(*) FILTER (WHERE ARRAY[j] = ARRAY['1'::json]) {JOINED}",
        f"SELECT sum(area(greatest(b, '(0,0),(1,3)'))) {JOINED}",
        "SELECT count(*) FROM (SELECT j FROM {0} UNION SELECT j FROM {0}) u",
        "SELECT count(*) FROM {0} a JOIN {0} b USING (m) WHERE b.id < 9",
        "SELECT count(*) FROM {0} a JOIN {0} b USING (b) WHERE b.id < 9",
        "SELECT count(*) FROM {0} WHERE ARRAY[b] = ARRAY['(0,0),(3,1)'::box]",
    ],
)
def test_operator_class_that_the_workers_lack(classes, query):
    check(classes, query)


@pytest.fixture(scope="module")
def moments(make_module_database):
    db = make_module_database()
    values = "timestamptz '2024-01-01 00:00+00' + n * interval '5 hours'"
    create_both(db, "at timestamptz", values)
    db.coordinator.set({"TimeZone": "Asia/Shanghai", "timezone_abbreviations": "India"})
    return db


# From 18 on, CST is first looked up among the abbreviations of the session's zone.
@pytest.mark.parametrize("zone", ["CST", "IST", "Europe/Paris"])
def test_named_zone_is_the_coordinators(moments, zone):
    local = f"at AT TIME ZONE '{zone}'"
    check(moments, f"SELECT max({local}) {JOINED}")
    _, notices = check(
        moments, f"SELECT count(*) {JOINED} WHERE {local} < '2024-06-01'"
    )
    is_abbreviation = "/" not in zone
    assert ("on the time zone abbreviations" in notices) == is_abbreviation


def test_utc_is_the_same_everywhere(moments):
    query = f"SELECT max(at AT TIME ZONE 'utc') {JOINED}"
    assert "Partial Aggregate" in check(moments, query)[0]

"""The manual's statements give what it shows, and it names all that is public."""

import re

from manual import follow, run, statements
from pairs import check

from harness.installation import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]


def empty_database(make_database):
    db = make_database(extension=False)
    db.coordinator.execute("DROP EXTENSION postgres_fdw CASCADE")
    return db


def test_tutorial(make_database):
    db = empty_database(make_database)
    steps = statements((REPOSITORY / "docs/tutorial.md").read_text())
    assert len(steps) > 15
    for sql, shown in steps:
        follow(db, sql, shown)


def test_readme(make_database):
    db = empty_database(make_database)
    db.coordinator.execute(
        """CREATE TABLE dim AS SELECT i AS user_id, i % 9 AS user_level
            FROM generate_series(1, 500) i;
        CREATE TABLE orders AS SELECT i AS order_id, i % 500 AS user_id, 1.5 AS amount
            FROM generate_series(1, 50000) i;
        ANALYZE"""
    )
    steps = [sql for sql, _ in statements((REPOSITORY / "README.md").read_text())]
    assert len(steps) == 5
    assert "Join Strategy: Broadcast" in [run(db, sql) for sql in steps][-1]
    check(db.connect(), steps[-1].partition("\n")[2])


def test_everything_public_is_described(db):
    names = db.coordinator.execute(
        r"""SELECT proname FROM pg_proc WHERE pronamespace = 'join_opt'::regnamespace
            AND proname !~ '^_|_support$|^before_drop$'
        UNION SELECT attname FROM pg_attribute JOIN pg_class ON oid = attrelid
            WHERE relnamespace = 'join_opt'::regnamespace AND relkind = 'v'
        UNION SELECT relname FROM pg_class WHERE relkind IN ('r', 'v')
            AND relnamespace = 'join_opt'::regnamespace
        UNION SELECT substr(name, 10) FROM pg_settings WHERE name LIKE 'join\_opt.%'"""
    )
    manual = "".join(page.read_text() for page in PAGES)
    assert len(names) > 50
    assert [name for name, in names if not re.search(rf"[`.]{name}[`(]", manual)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def test_links_lead_somewhere():
    links = [
        (page.parent / target if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links and [page for page, _ in links if not page.exists()] == []
    assert [(p.name, a) for p, a in links if a and a not in anchors(p)] == []

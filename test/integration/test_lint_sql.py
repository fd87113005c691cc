"""The lint of the SQL functions finds mistakes, and says where they are."""

import pytest

import lint_sql

SCRIPT = """\
CREATE FUNCTION join_opt.misspelt() RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    IF false THEN
        RETURN (SELECT relpage FROM pg_class);
    END IF;
    RETURN 1;
END $$;
CREATE FUNCTION join_opt.in_sql() RETURNS int LANGUAGE sql AS $$SELECT absent()$$;
CREATE FUNCTION join_opt.fine() RETURNS int LANGUAGE plpgsql AS $$BEGIN RETURN 2; END$$;
DO $block$
BEGIN
    IF false THEN PERFORM FROM nowhere; END IF;
END $block$;
"""


def test_mistakes_are_found(make_database, installation, tmp_path):
    if not (installation.sharedir / "extension/plpgsql_check.control").exists():
        pytest.skip("this PostgreSQL has no plpgsql_check")
    script = tmp_path / "script.sql"
    script.write_text(SCRIPT)
    session = make_database(extension=False).coordinator
    session.execute(
        f"CREATE SCHEMA join_opt; SET check_function_bodies = off; {SCRIPT}"
    )
    session.execute("RESET check_function_bodies")

    assert lint_sql.findings(session, [script]) == [
        f'{script}:4: error: column "relpage" does not exist',
        f"{script}:8: error: function absent() does not exist",
        f'{script}:12: error: relation "nowhere" does not exist',
    ]

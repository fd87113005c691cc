"""Nobody but a superuser gets code into the extension's schema, or onto its path."""

import pytest

from harness.server import HOST
from pairs import fails

OTHER = "pg_monitor"  # a role that every server has, and that is no superuser
PLANTED = """CREATE FUNCTION {}.format(text, text, name) RETURNS text
    LANGUAGE plpgsql AS $$ BEGIN RAISE 'planted'; END $$"""


@pytest.fixture
def bare(make_database):
    return make_database(extension=False)


def test_schema_of_another_role_is_refused(bare):
    for session in bare.coordinator, bare.workers[0]:
        session.execute(f"CREATE SCHEMA join_opt AUTHORIZATION {OTHER}")
    with fails("42501", f"belongs to role {OTHER}"):
        bare.coordinator.execute("CREATE EXTENSION join_opt")

    bare.coordinator.execute("DROP SCHEMA join_opt; CREATE EXTENSION join_opt")
    address = f"host={HOST} port={bare.worker_servers[0].port}"
    with fails("42501", f'on server "new": .* belongs to role {OTHER}'):
        bare.coordinator.execute("SELECT join_opt.add_worker('new', %s)", [address])


@pytest.mark.parametrize(
    "stranger", [PLANTED.format("join_opt"), "CREATE DOMAIN join_opt.d AS int"]
)
def test_schema_with_other_objects_is_refused(bare, stranger):
    bare.coordinator.execute(f"CREATE SCHEMA join_opt; {stranger}")
    with fails("55000", "not part of the extension"):
        bare.coordinator.execute("CREATE EXTENSION join_opt")


def test_default_privileges_open_nothing(bare):
    session = bare.coordinator
    for kind in "SCHEMAS", "TABLES":
        session.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {OTHER}")
    session.execute(f"CREATE EXTENSION join_opt; SET ROLE {OTHER}")
    for statement in (
        PLANTED.format("join_opt"),
        "TABLE join_opt._secret",
        "TRUNCATE join_opt.workers",
    ):
        with fails("42501", "permission denied"):
            session.execute(statement)


def test_no_function_depends_on_the_search_path(make_database):
    session = make_database().coordinator
    functions = session.execute(
        """SELECT proname, prosqlbody IS NOT NULL
            OR 'search_path=pg_catalog, pg_temp' = ANY (proconfig)
        FROM pg_proc JOIN pg_language l ON l.oid = prolang
        WHERE pronamespace = 'join_opt'::regnamespace AND lanname <> 'c'"""
    )
    assert len(functions) > 30
    assert [name for name, is_bound in functions if not is_bound] == []


def test_functions_on_the_callers_path_are_not_called(bare):
    bare.everywhere(PLANTED.format("public"))
    bare.everywhere(
        f"""CREATE FUNCTION public.current_setting(text) RETURNS text
            RETURN 1 / 0 + random();
        ALTER DATABASE {bare.name} SET search_path = public, pg_catalog"""
    )
    session = bare.connect()
    session.execute("DROP EXTENSION postgres_fdw CASCADE; CREATE EXTENSION join_opt")
    address = f"host={HOST} port={bare.worker_servers[0].port}"
    assert (
        session.value("SELECT join_opt.add_worker('w', %s)", [address]) == "connected"
    )
    session.execute("CREATE TABLE t AS SELECT generate_series(1, 10) id")
    assert session.value("SELECT join_opt.distribute_table('t', 'id')") == 10
    assert session.execute("SELECT * FROM join_opt.check_cluster() WHERE NOT ok") == []

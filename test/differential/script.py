"""Writes a trial as a psql script that needs only one server with join_opt."""

from collections.abc import Iterable

from .datatypes import DEFINITIONS
from .ddl import COORDINATOR_DEFINITIONS, READER_DEFINITION, create_database, scripts_of
from .lab import SERVER_SETUP, analyze_statement, database_settings
from .results import set_statements, statements_of
from .stirring import EAGER, stirring_query
from .trial import Setup, Trial

_DATABASE = "join_opt_case"


def ended(statements: Iterable[str]) -> list[str]:
    return [f"{statement};" for statement in statements]


def _new_database(trial: Setup, name: str, worker: int | None) -> list[str]:
    return [
        f"DROP DATABASE IF EXISTS {name} (FORCE);",
        f"{create_database(name, worker, trial.schema.other_collations)};",
        f"\\connect {name}",
        "CREATE EXTENSION join_opt;",
        DEFINITIONS,
        READER_DEFINITION,
    ]


def _server(name: str) -> list[str]:
    address = f"host :'HOST', port :'PORT', dbname '{_DATABASE}_{name}'"
    return [
        f"CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({address});",
        f"CREATE USER MAPPING FOR CURRENT_USER SERVER {name} OPTIONS (user :'USER');",
        f"{SERVER_SETUP.format(name)};",
        f"INSERT INTO join_opt.workers VALUES ('{name}');",
    ]


def setup_lines(trial: Setup, comment: str) -> list[str]:
    """The workers are databases of the same server."""
    scripts = scripts_of(trial.schema)
    names = {number: f"w{number + 1}" for number in scripts.workers}
    lines = [f"-- {line}" for line in comment.splitlines()] + ["\\set QUIET on"]
    for number, name in names.items():
        lines += _new_database(trial, f"{_DATABASE}_{name}", number)
        lines += ended(scripts.workers[number])
        lines += ["DROP EXTENSION join_opt;"] * (number < trial.workers.plain)
    lines += _new_database(trial, _DATABASE, None)
    lines += ["CREATE EXTENSION postgres_fdw;", COORDINATOR_DEFINITIONS]
    for name in names.values():
        lines += _server(name)
    lines += ["SET TimeZone = UTC;", "", "-- The tables", *ended(scripts.coordinator)]
    lines += ended(scripts.last)
    for name in names.values():
        database = f"{_DATABASE}_{name}"
        lines += [f"\\connect {database}", f"{analyze_statement('spread')};"]
        lines += [
            f"{stirring_query(step)} \\gexec" for step in range(trial.workers.stirs)
        ]
        lines += ended(database_settings(database, {**trial.workers.settings, **EAGER}))

    lines += [f"\\connect {_DATABASE}", "LOAD 'join_opt';", "SET TimeZone = UTC;"]
    lines += ["SELECT FROM join_opt.connect_workers();"] * trial.workers.linked
    return lines


def script_of(trial: Trial, comment: str) -> str:
    """What matters is at the end."""
    lines = setup_lines(trial, comment)
    lines += ["", "-- The query", *ended(set_statements(trial.settings))]
    setup, statements = statements_of(trial.query)
    for schema in "plain", "spread":
        lines += [f"\\echo {schema}", f"SET search_path = {schema}, public;"]
        lines += ended(setup + statements) + ["DEALLOCATE ALL; DISCARD TEMP;"]
    lines += ended(setup)
    lines.append(f"EXPLAIN ({trial.explain_options or 'VERBOSE'}) {statements[0]};")
    if trial.advised and not trial.query.parameters:
        lines.append(f"SELECT * FROM join_opt.advise($query${statements[0]}$query$);")
    return "\n".join(lines) + "\n"

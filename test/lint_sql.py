"""Checks the extension's functions and DO blocks without running them.

CREATE EXTENSION does not look into a function's body, so a misspelt name in a rare
branch would otherwise wait for the user who takes that branch.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import psycopg2

from harness import Session
from harness.session import Row

_DO_BLOCK = re.compile(r"^DO\s+(\$\w*\$)(.*?)\1", re.MULTILINE | re.DOTALL)

# A trigger function is checked against each table that uses it.
_FUNCTIONS = """
    SELECT DISTINCT p.oid, p.oid::regprocedure::text, l.lanname, p.prosrc,
        coalesce(t.tgrelid, 0), p.proconfig
    FROM pg_proc p
    JOIN pg_language l ON l.oid = p.prolang
    LEFT JOIN pg_trigger t ON t.tgfoid = p.oid
    WHERE p.pronamespace = 'join_opt'::regnamespace
      AND l.lanname IN ('plpgsql', 'sql') AND p.prosqlbody IS NULL
    ORDER BY p.oid
"""

_CHECK = """
    SELECT coalesce(lineno, 1), concat_ws(': ', level, message, detail)
    FROM public.plpgsql_check_function_tb(
        %s::oid::regprocedure, %s::oid::regclass, fatal_errors => false)
"""


def _create_do_blocks(session: Session, scripts: Sequence[Path]) -> None:
    """Make a function of each, with the search path of an extension's script."""
    blocks = [body for s in scripts for _, body in _DO_BLOCK.findall(s.read_text())]
    for number, body in enumerate(blocks):
        session.execute(
            f"CREATE FUNCTION join_opt.do_block_{number}() RETURNS void"
            " LANGUAGE plpgsql SET search_path = join_opt AS %s",
            [body],
        )


def _check(session: Session, oid: int, language: str, table: int) -> Iterator[Row]:
    """Each complaint about a function, after its line in the body."""
    try:
        if language == "plpgsql":
            yield from session.execute(_CHECK, [oid, table])
        else:
            session.execute("SELECT fmgr_sql_validator(%s)", [oid])
    except psycopg2.Error as error:
        yield 1, f"error: {error.diag.message_primary}"


def _place(scripts: Sequence[Path], body: str, line: int) -> str | None:
    for script in scripts:
        before, found, _ = script.read_text().partition(body)
        if found:
            lines_before = before.count("\n")
            return f"{script}:{lines_before + line}"
    return None


def findings(session: Session, scripts: Sequence[Path]) -> list[str]:
    """Check schema join_opt and the scripts' DO blocks, in a database to throw away."""
    session.execute("CREATE EXTENSION plpgsql_check SCHEMA public")
    with session.settings({"check_function_bodies": "off"}):
        _create_do_blocks(session, scripts)

    found = []
    for oid, name, language, body, table, config in session.execute(_FUNCTIONS):
        own = dict(setting.split("=", 1) for setting in config or ())
        # Without a search path of its own, a function can count on no other schema.
        with session.settings({"search_path": own.get("search_path", "pg_catalog")}):
            for line, message in _check(session, oid, language, table):
                found.append(f"{_place(scripts, body, line) or name}: {message}")
    return found

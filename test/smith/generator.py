"""Has SQLsmith write queries. It only prints them: trial.py runs them."""

import random
import re
import subprocess
import tempfile
from collections.abc import Generator
from dataclasses import dataclass

from harness import Database
from harness.server import HOST, SUPERUSER, environment_without_libpq

# SQLsmith calls whatever it finds in pg_proc, pg_terminate_backend() included. It
# does not qualify that name, so this view stands in for the catalog. It has no
# function that can change anything or reach outside the database. In
# information_schema, the view is not itself taken for a table to query.
_HARMLESS_FUNCTIONS = """
    CREATE OR REPLACE VIEW information_schema.pg_proc AS
    SELECT * FROM pg_catalog.pg_proc
    WHERE pronamespace = 'pg_catalog'::regnamespace
      AND (provolatile <> 'v' OR proname = 'random')
      AND proname !~ '^(pg_|txid_)|_to_xml'
      -- Given an odd value these raise a code that would pass for a fault of ours.
      AND proname !~ '^(has_|to_reg|current_setting|row_security|acldefault|interval$)'
      AND proname !~ '^(to_ascii|to_tsquery|ts_headline|unistr)|_transfn$'
      AND NOT (proname ~ 'range$' AND pronargs = 3)
      AND proargtypes::oid[] <@ ARRAY(
          SELECT atttypid FROM pg_attribute
          WHERE attrelid = 'public.hashed'::regclass AND attnum > 0
          UNION SELECT oid FROM pg_type WHERE typname ~ '^any')
"""

_SAMPLE = re.compile(r" tablesample \w+ \([\d.]+\)")

# A query gets one value of each. Repeated values are the more likely.
_SETTINGS = {
    "join_opt.strategy": ["auto", "broadcast", "shuffle"],
    "join_opt.join_method": ["auto", "auto", "hash", "merge", "nested_loop"],
    "join_opt.batch_execution": ["on", "on", "off"],
    "join_opt.adaptive": ["on", "off"],
}


@dataclass(frozen=True)
class Query:
    sql: str
    settings: dict[str, str]


def _dress(sql: str, dice: random.Random) -> Query:
    # SQLsmith samples every other table, and a sample of so few rows is empty.
    if dice.random() < 0.95:
        sql = _SAMPLE.sub("", sql)
    return Query(sql, {name: dice.choice(among) for name, among in _SETTINGS.items()})


def generate(plain: Database, seed: int) -> Generator[Query, None, None]:
    """An endless series of queries on the database's tables."""
    with plain.connect() as session:
        session.execute(_HARMLESS_FUNCTIONS)
    target = (
        f"host={HOST} port={plain.coordinator_server.port} user={SUPERUSER}"
        f" dbname={plain.name} options=-csearch_path=information_schema,pg_catalog"
    )
    command = ["sqlsmith", "--dry-run", "--exclude-catalog", f"--seed={seed}"]
    dice = random.Random(seed)
    with (
        tempfile.TemporaryFile("w+") as messages,
        subprocess.Popen(
            [*command, f"--target={target}"],
            env=environment_without_libpq(),
            stdout=subprocess.PIPE,
            stderr=messages,
            text=True,
        ) as sqlsmith,
    ):
        try:
            lines = []
            for line in sqlsmith.stdout or ():
                lines.append(line)
                if line.endswith(";\n"):
                    yield _dress("".join(lines).removesuffix(";\n"), dice)
                    lines.clear()
        finally:
            sqlsmith.kill()
        messages.seek(0)
        raise RuntimeError(f"sqlsmith stopped:\n{messages.read()}")

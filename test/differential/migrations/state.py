"""The tables that a campaign starts with, and what they have become."""

from dataclasses import dataclass

from harness import Session

START = """
    CREATE SCHEMA other;
    CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
    CREATE DOMAIN tally AS int CHECK (VALUE > -1000);
    CREATE TABLE dim (id int PRIMARY KEY, name text, size int);
    CREATE TABLE head (id int PRIMARY KEY, dim int REFERENCES dim ON DELETE SET NULL,
        price numeric(9, 2), mood mood, at timestamp);
    CREATE TABLE item (id int REFERENCES head ON DELETE CASCADE,
        n tally, label varchar(12));
    CREATE TABLE log (id int, day int NOT NULL, note text) PARTITION BY RANGE (day);
    CREATE TABLE log_0 PARTITION OF log FOR VALUES FROM (0) TO (10);
    CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (10) TO (20);
    INSERT INTO dim SELECT i, 'd' || i, i % 4 FROM generate_series(0, 19) i;
    INSERT INTO head
        SELECT i, i % 20, i * 1.25, 'ok', timestamp '2024-03-09' + i * interval '1h'
        FROM generate_series(1, 60) i;
    INSERT INTO item SELECT i % 50 + 1, i, i::text FROM generate_series(1, 80) i;
    INSERT INTO log SELECT i, i % 20, NULLIF(i % 5, 0) FROM generate_series(1, 60) i"""

MANAGING = """
    SELECT join_opt.replicate_table('dim');
    SELECT join_opt.distribute_tables('{head, item, log}', '{id, id, id}', 4)"""

# The shards and the ways to the replicas are foreign tables.
_TABLES = """SELECT c.oid FROM pg_class c WHERE relkind IN ('r', 'p')
    AND relnamespace IN ('public'::regnamespace, 'other'::regnamespace)"""

# The coordinator does not show a sharded table's foreign keys, so writes test those.
DEFINITIONS = f"""
    SELECT attrelid::regclass::text, attname::text, concat_ws(' ', attnotnull,
        attgenerated, format_type(atttypid, atttypmod), pg_get_expr(adbin, adrelid))
    FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid IN ({_TABLES}) AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT conrelid::regclass::text, conname, pg_get_constraintdef(oid)
    FROM pg_constraint WHERE conrelid IN ({_TABLES}) AND contype IN ('c', 'p', 'u')
    UNION ALL SELECT indrelid::regclass::text, '',
        replace(pg_get_indexdef(indexrelid), 'ONLY ', '')
    FROM pg_index WHERE indrelid IN ({_TABLES})"""


@dataclass(frozen=True)
class Column:
    name: str  # quoted, like all names here
    type: str
    is_generated: bool


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[Column]  # the first is the shard key, or the primary key
    constraints: list[str]
    indexes: list[str]
    parent: str | None
    is_partitioned: bool


@dataclass(frozen=True)
class State:
    tables: list[Table]
    enum: str
    labels: list[str]
    domain: str
    domain_checks: list[str]


def read_state(plain: Session) -> State:
    tables = plain.execute(
        f"""SELECT oid::regclass::text,
            (SELECT json_agg(json_build_array(quote_ident(attname),
                    format_type(atttypid, atttypmod), attgenerated <> '')
                    ORDER BY attnum)
                FROM pg_attribute
                WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
            ARRAY(SELECT quote_ident(conname) FROM pg_constraint WHERE conrelid = c.oid
                AND contype <> 'n' ORDER BY 1),
            ARRAY(SELECT indexrelid::regclass::text FROM pg_index
                WHERE indrelid = c.oid ORDER BY 1),
            (SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = c.oid),
            relkind = 'p'
        FROM pg_class c WHERE oid IN ({_TABLES}) ORDER BY c.oid"""
    )
    [types] = plain.execute(
        """SELECT e.oid::regtype::text,
            ARRAY(SELECT quote_literal(enumlabel) FROM pg_enum
                WHERE enumtypid = e.oid ORDER BY 1),
            d.oid::regtype::text,
            ARRAY(SELECT conname::text FROM pg_constraint
                WHERE contypid = d.oid AND contype = 'c' ORDER BY 1)
        FROM pg_type e, pg_type d WHERE e.typname ~ '^mood' AND d.typname ~ '^tally'"""
    )
    return State(
        [
            Table(name, [Column(*c) for c in columns], *rest)
            for name, columns, *rest in tables
        ],
        *types,
    )

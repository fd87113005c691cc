"""The tables that SQLsmith queries, once spread over workers and once plain."""

from harness import Cluster, Database, by_hash, by_list, by_range

WORKERS = 3

# Few, because SQLsmith's joins are mostly cross products.
ROWS = 12

# SQLsmith picks an operator first, and gives it NULL if no column has the operand's
# type. So every table has every type. The values are expressions of a row number i.
COLUMNS = {
    "id int4": "i",
    "k int4": "i % 5",
    "small int2": "i % 4 - 1",
    "big int8": "i * 7 % 10",
    "exact numeric": "i % 6 * 0.50",
    "single float4": "i % 4 / 2.0",
    "wide float8": "(ARRAY['0', '-0', '1.5', 'NaN', '2'])[i % 5 + 1]",
    "cash money": "i % 4",
    "flag bool": "i % 3 = 0",
    "label text": "(ARRAY['a', 'B', '', 'é''\\d', '1'])[i % 5 + 1]",
    "short varchar(5)": "i % 3",
    "padded char(3)": "chr(97 + i % 3)",
    "ident name": "chr(97 + i % 4)",
    'letter "char"': "chr(97 + i % 2)",
    "bytes bytea": "int4send(i % 4)",
    "bits varbit": "(i % 4)::bit(3)",
    "mask bit(3)": "i % 4",
    "object oid": "i % 4",
    "day date": "date '2024-02-27' + i % 4",
    "clock time": "make_time(i % 4, 0, 0)",
    "zoned timetz": "i % 4 || ':00+02'",
    "moment timestamp": "date '2024-02-27' + i % 5",
    "instant timestamptz": "date '2024-02-28' + i % 3",
    "span interval": "i % 4 * 12 || ' hours'",
    "token uuid": "md5((i % 4)::text)",
    "address inet": "'192.0.2.' || i % 4",
    "card macaddr": "'02:00:00:00:00:0' || i % 4",
    "lsn pg_lsn": "'0/' || i % 4",
    "document jsonb": "jsonb_build_object('a', i % 3)",
    "raw json": "json_build_array(i % 3)",
    "words tsvector": "'a ' || chr(98 + i % 3)",
    "search tsquery": "chr(97 + i % 3)",
    "numbers int4[]": "ARRAY[i % 3, NULL, 1]",
    "labels text[]": "ARRAY[chr(97 + i % 3)]",
    "stretch int4range": "int4range(i % 3, i % 3 + i % 4)",
    "stretches int4multirange": "int4range(i % 3, 4)",
    "spot point": "point(i % 3, 1)",
    "frame box": "box(point(0, 0), point(i % 3, 2))",
    "disc circle": "circle(point(1, 1), i % 3 + 1)",
    "shape polygon": "box(point(0, 0), point(i % 3, 2))",
    "segment lseg": "lseg(point(0, 0), point(i % 3, 2))",
    "feeling mood": "(ARRAY['low', 'high'])[i % 2 + 1]",
    "amount positive": "i % 4 + 1",
}
_DEFINITION = ", ".join(COLUMNS)

_TYPES = """
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE DOMAIN positive AS int CHECK (VALUE > 0)
"""

_HAND_MADE = {
    "hashed": by_hash("id", 4),
    "ranged": by_range("k", [2], default=True),
    "listed": by_list("label", ["'a', NULL"], default=True),
}
_DISTRIBUTED = {"by_id": "id", "by_k": "k"}
_LONE, _LOCAL = "lone", "nearby"
_NAMES = [*_HAND_MADE, *_DISTRIBUTED, _LONE, _LOCAL]


def _rows(table: str) -> str:
    """Each table's rows overlap with the others', and each column has NULLs."""
    values = [
        f"CASE WHEN (i + {number}) % 7 > 0 THEN ({value})::{column.split()[1]} END"
        for number, (column, value) in enumerate(COLUMNS.items())
    ]
    first = _NAMES.index(table)
    series = f"generate_series({first}, {first + ROWS - 1}) i"
    return f"SELECT {', '.join(values)} FROM {series}"


def shuffling(turn: int) -> str:
    """Statements that put the rows of the plain tables in another order."""
    return "".join(
        f"WITH gone AS (DELETE FROM {table} RETURNING *) INSERT INTO {table}"
        f" SELECT * FROM gone ORDER BY md5(concat('{table}', id, '/', {turn}));"
        for table in _NAMES
    )


def create_sharded(cluster: Cluster) -> Database:
    database = cluster.create_database("sharded", connect_workers=True)
    database.everywhere(_TYPES)
    for table, layout in _HAND_MADE.items():
        database.create_sharded(table, _DEFINITION, layout, _rows(table))
    for table, key in _DISTRIBUTED.items():
        database.create_local(table, _DEFINITION, _rows(table))
        database.coordinator.execute(
            "SELECT join_opt.distribute_table(%s, %s)", [table, key]
        )
    database.create_foreign(_LONE, _DEFINITION, _rows(_LONE))
    database.create_local(_LOCAL, _DEFINITION, _rows(_LOCAL))
    return database


def create_plain(cluster: Cluster) -> Database:
    """The same tables, unsharded, in a database without the extension."""
    with cluster.coordinator.connect() as session:
        session.execute("CREATE DATABASE plain")
    database = Database("plain", cluster.coordinator, [])
    database.coordinator.execute(_TYPES)
    for table in _NAMES:
        database.create_local(table, _DEFINITION, _rows(table))
    return database

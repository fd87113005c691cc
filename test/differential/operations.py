"""What can be done with a value of each type.

{0} is the value and {1} another of its type.  No operation may fail on any value:
which rows a condition sees depends on the plan, so the error would be undetermined.
"""

from .datatypes import ICU, TYPES, Type

Operation = tuple[str, Type]


def _by_type(table: dict[str, dict[str, str]]) -> dict[Type, list[Operation]]:
    """From {"type;type": {template: result type}}, where "=" is the operand's type."""
    result: dict[Type, list[Operation]] = {type_: [] for type_ in TYPES.values()}
    for names, operations in table.items():
        for name in names.split(";"):
            for template, returns in operations.items():
                returned = TYPES[name if returns == "=" else returns]
                result[TYPES[name]].append((template, returned))
    return result


_STRINGS = "text;text C;varchar(6);char(5);bpchar;name;code"

FUNCTIONS = _by_type(
    {
        "small": {
            "({0} + 1)": "=",
            "({0} + {1})": "=",
            "({0} - {1})": "=",
            "({0} % 3)": "=",
            "(abs({0}) % 4)": "=",
            "({0} * 2)": "=",
            "({0} / 2)": "=",
            "(- {0})": "=",
            "{0}::int8": "int8",
            "({0} % 50 * interval '12 hours')": "interval",
            "({0} * 0.50)": "numeric",
            "({0} / 4::float8)": "float8",
            "('k' || {0}::text)": "text",
            "ARRAY[{0}, {1}]": "int4[]",
            "jsonb_build_object('a', {0}, 'b', {1})": "jsonb",
            "(date '2024-03-09' + {0} % 9)": "date",
            "({0} BETWEEN 1 AND {1})": "bool",
            "is_odd({0})": "bool",
            "({0} = ANY (ARRAY[{1}, 2, NULL]))": "bool",
            "CASE {0} WHEN 1 THEN 5 WHEN {1} THEN 2 END": "=",
            "CASE WHEN {0} <> 0 THEN 12 / {0} END": "=",
            "(12 / nullif({0}, 0))": "=",
        },
        "int2;int4;int8;digit": {
            "({0} % 7)::int4": "small",
            "({0} & 3)::int4": "small",
            "({0} / 2)::int8": "int8",
            "({0}::numeric + {1})": "numeric",
            "{0}::float8": "float8",
        },
        "numeric;numeric(9,2)": {
            "round({0})": "numeric",
            "({0} + {1})": "numeric",
            "({0} * 2.0)": "numeric",
            "(- {0})": "numeric",
            "scale({0})": "small",
        },
        "float4;float8": {
            "(- {0})": "=",
            "abs({0})": "=",
            "floor({0})": "float8",
            "{0}::float8": "float8",
        },
        _STRINGS: {
            "lower({0})": "text",
            "upper({0})": "text",
            "({0}::text || {1}::text)": "text",
            "left({0}, 1)": "text",
            "md5({0})": "text",
            "{0}::varchar(6)": "varchar(6)",
            "concat({0}, '')": "text",
            "length({0})": "small",
            "octet_length({0}::text)": "small",
            "({0} LIKE 'k%')": "bool",
            "({0} ILIKE 'É%')": "bool",
            "({0} ~ '^[[:alpha:]]$')": "bool",
            f"({{0}} COLLATE {ICU} < {{1}} COLLATE {ICU})": "bool",
            f'(upper({{0}} COLLATE {ICU}) COLLATE "default")': "text",
            """(upper({0} COLLATE "C") COLLATE "default")""": "text",
            "({0} COLLATE blind = {1} COLLATE blind)": "bool",
        },
        "text ICU": {"upper({0})": "=", '({0} COLLATE "C" < {1})': "bool"},
        "citext": {"({0} LIKE 'K%')": "bool", "{0}::text": "text"},
        "date;timestamp;timestamptz;timestamp(0)": {
            "{0}::date": "date",
            "{0}::timestamp": "timestamp",
            "isfinite({0})": "bool",
            "extract(year FROM {0})": "numeric",
            "({0} < now())": "bool",
            "to_char({0}, 'TMMonth YYYY')": "text",
        },
        "timestamp;timestamptz": {
            "date_trunc('day', {0})": "=",
            "({0} + interval '1 day')": "=",
            "{0}::timestamptz": "timestamptz",
        },
        "timestamp": {
            "({0} AT TIME ZONE 'UTC')": "timestamptz",
            "({0} AT TIME ZONE 'CST')": "timestamptz",
        },
        "timestamptz": {
            "({0} AT TIME ZONE 'Asia/Tokyo')": "timestamp",
            "({0} AT TIME ZONE 'UTC')": "timestamp",
            "({0} AT TIME ZONE 'CST')": "timestamp",
            "date_trunc('day', {0}, 'UTC')": "=",
        },
        "interval": {
            "({0} + {1})": "=",
            "extract(day FROM {0})": "numeric",
            "date_part('hour', {0})": "float8",
        },
        "bool": {"(NOT {0})": "=", "{0}::int4": "small", "({0} IS NOT TRUE)": "="},
        "bytea": {"length({0})": "small", "md5({0})": "text", "({0} || {1})": "="},
        "inet;cidr": {"masklen({0})": "small", "({0} >>= {1})": "bool"},
        "heat": {
            "ARRAY[{0}]": "heat[]",
            "ROW({0}, 1, 'a')::reading": "reading",
            "least({0}, {1})": "=",
            "coalesce({0}, {1})": "=",
            "({0} = ANY (ARRAY['cold', 'hot']::heat[]))": "bool",
        },
        "json;jsonb": {"({0} ->> 'a')": "text", "({0} -> 'b')": "="},
        "jsonb": {"({0} @> {1})": "bool", "({0} ? 'a')": "bool", "({0})['a']": "="},
        "int4range;numrange;daterange;tstzrange;int4multirange;heat_range": {
            "({0} && {1})": "bool",
            "({0} * {1})": "=",
            "isempty({0})": "bool",
        },
        "int4[];text[];heat[];numeric[];pair": {
            "cardinality({0})": "small",
            "({0} && {1})": "bool",
        },
        "int4[]": {"({0})[1]": "int4", "({0})[1:1]": "=", "(1 = ANY ({0}))": "bool"},
        "text[]": {"({0})[1]": "text"},
        "heat[]": {"({0})[1]": "heat"},
        "reading": {"({0}).n": "small", "({0}).h": "heat", "({0}).memo": "text"},
        "tsvector": {"({0} @@ 'a'::tsquery)": "bool"},
        "point": {"({0})[1]": "float8"},
    }
)


def _rounded(call: str) -> str:
    """Hides the order of summation.  The offset keeps round values off the edge."""
    return f"round(({call} + 0.0000031415)::numeric, 3)"


# {f} is the place for FILTER and OVER.  Floats are summed only where that is exact.
AGGREGATES = _by_type(
    {
        "small;int2;int4;digit": {"sum({0}){f}": "int8"},
        "small;int2;int4;int8;numeric;numeric(9,2)": {
            "avg({0}){f}": "numeric",
            "sum({0}){f}::numeric": "numeric",
            "var_samp({0}){f}": "numeric",
            "stddev_pop({0}){f}": "numeric",
        },
        "small;int2;int4;int8": {
            "bit_or({0}){f}::int8": "int8",
            "bit_xor({0}){f}::int8": "int8",
        },
        "small": {
            "sum({0} / 4::float8){f}": "float8",
            "avg({0}::float8){f}": "float8",
            "avg({0}::float4){f}": "float8",
            "sum(({0} % 9)::float4){f}": "float4",
            "regr_count({0}, {1}){f}": "int8",
            _rounded("covar_pop({0} % 9, {1} % 9){f}"): "numeric",
            _rounded("stddev_samp(({0} % 9)::float8){f}"): "numeric",
        },
        "bool": {"bool_and({0}){f}": "=", "bool_or({0}){f}": "=", "every({0}){f}": "="},
        "interval": {"sum({0}){f}": "=", "avg({0}){f}": "="},
        "money": {"sum({0}){f}": "="},
        "bit(3)": {"bit_and({0}){f}": "="},
        "int4range": {"range_agg({0}){f}": "int4multirange"},
        "text;varchar(6)": {
            f'(max({{0}} COLLATE {ICU}){{f}} COLLATE "default")': "text",
        },
    }
)

# These cannot be window functions.
SORTING_AGGREGATES = _by_type(
    {
        "small;int2;int4;int8": {
            "sum(DISTINCT {0}){f}::numeric": "numeric",
            "avg(DISTINCT {0}){f}": "numeric",
        },
        "small": {"percentile_cont(0.5) WITHIN GROUP (ORDER BY {0}){f}": "float8"},
        "text;varchar(6)": {
            "md5(string_agg({0}, ',' ORDER BY {0}){f})": "text",
            "md5(string_agg(DISTINCT {0}::text, ',' ORDER BY {0}::text){f})": "text",
        },
    }
)

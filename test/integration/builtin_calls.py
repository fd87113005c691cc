"""Every call that a server's catalogs offer, written over the table of samples."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from builtin_samples import COLUMNS_A_TYPE, ELEMENTS, RANGES, column, literal
from harness import Session

Samples = dict[str, list[str]]


class Kind(Enum):
    SCALAR = "scalar"
    AGGREGATE = "aggregate"
    WINDOW = "window"


@dataclass(frozen=True)
class Call:
    name: str  # of the function or the syntax; overloads share it
    sql: str  # an aggregate or window function comes without FILTER and OVER
    kind: Kind = Kind.SCALAR
    function: int = 0  # its OID, if it is a call of one
    takes_filter: bool = False


_TYPE_NAME = """(SELECT CASE WHEN typname = 'char' THEN '"char"'
    WHEN typname = '_char' THEN '"char"[]'
    ELSE regexp_replace(typname, '^_(.*)', '\\1[]') END FROM pg_type WHERE oid = {})"""

# What can be called from SQL with values that a table can hold, and might be shipped.
_FUNCTIONS = f"""
    SELECT p.oid, proname, prokind, aggkind, aggnumdirectargs, provariadic <> 0,
        ARRAY(SELECT {_TYPE_NAME.format("t")} FROM unnest(proargtypes)
              WITH ORDINALITY a (t, place) ORDER BY place),
        ARRAY(SELECT DISTINCT oprname::text FROM pg_operator WHERE oprcode = p.oid)
    FROM pg_proc p LEFT JOIN pg_aggregate ON aggfnoid = p.oid
    WHERE p.oid < 10000 AND provolatile = %s AND NOT proretset
        AND (pronargs > 0 OR prokind <> 'f')
        AND NOT (proargtypes::oid[] || prorettype)::regtype[] && ARRAY(
            SELECT oid::regtype FROM pg_type
            WHERE typtype = 'p' AND typname !~ '^any'
                OR typname ~ '^_?(reg|acl|xml|cstring|anyenum)')
    ORDER BY proname, p.oid"""

_CASTS = f"""
    SELECT {_TYPE_NAME.format("castsource")}, {_TYPE_NAME.format("casttarget")}
    FROM pg_cast WHERE castsource <> casttarget ORDER BY 2, 1"""

# What the grammar prints in a form of its own, or is safe for some constants only.
_SYNTAX = {
    "extract": [
        f"extract({field} FROM {source}_0)"
        for field in ("year", "epoch", "second", "week", "quarter", "julian")
        for source in ("date", "timestamp", "interval", "time")
    ],
    "date_part": [
        f"date_part('{field}', {source}_0)"
        for field in ("epoch", "second", "week", "quarter")
        for source in ("timestamp", "interval")
    ],
    "date_trunc": [
        f"date_trunc('{field}', {source}_0)"
        for field in ("month", "week", "quarter")
        for source in ("timestamp", "interval")
    ],
    "in UTC": ["timestamptz_0 AT TIME ZONE 'UTC'", "timestamp_0 AT TIME ZONE 'gmt'"],
    "timezone": ["timestamptz_0 AT TIME ZONE 'IST'"],
    "trim": ["trim(BOTH 'a' FROM text_0)", "trim(LEADING FROM text_0)"],
    "substring": ["substring(text_0 FROM 2 FOR 1)", "position('a' IN text_0)"],
    "overlay": ["overlay(text_0 PLACING 'x' FROM 1)"],
    "normalize": ["normalize(text_0, NFD)", "text_0 IS NFD NORMALIZED"],
    "overlaps": ["(timestamp_0, interval_0) OVERLAPS (timestamp_1, interval_1)"],
    "like": ["text_0 LIKE '%a!_' ESCAPE '!'", "text_0 SIMILAR TO '(a|é)%'"],
    "regex": [r"text_0 ~ E'[\\D]'", "text_0 ~ '[[:word:]]'"],
    "subscript": ["int4_array_0[1]", "text_array_0[1:1]", "jsonb_0['a']"],
    "modifier": [
        "numeric_0::numeric(9, 2)",
        "numeric_0::numeric(5, -2)",
        "numeric_0::numeric(2, 5)",
        "text_0::varchar(2)",
        "timestamp_0::timestamp(0)",
        "interval_0::interval minute",
    ],
    "jsonpath": [
        "jsonb_0 @? '$.a'",
        """jsonb_0 @@ '$ like_regex "^[[:alpha:]]$"'""",
        """jsonb_path_query_array(jsonb_0, '$[*] ? (@ > "a")')""",
    ],
    "jsonpath with a zone": [
        """jsonb_path_query_first(CASE WHEN id >= 0 THEN '"12:00 IST"'::jsonb END,
            '$.datetime("HH24:MI TZ")')"""
    ],
}

_OF_ANY_TYPE = {
    "greatest": "greatest({0}, {1})",
    "nullif": "nullif({0}, {1})",
    "distinct": "{0} IS DISTINCT FROM {1}",
    "any": "{0} < ANY (ARRAY[{0}, {1}])",
    "case": "CASE {0} WHEN {1} THEN 1 END",
}

_SORTING_AGGREGATES = {
    "count": "count(DISTINCT {0})",
    "array_agg": "array_agg(DISTINCT {0})",
    "string_agg": "string_agg(id::text, ',' ORDER BY {0} DESC, id)",
}


def _instances(declared: Sequence[str]) -> list[list[str]]:
    """The lists of real types that a signature stands for."""
    if any(name.startswith("any") and name.endswith("range") for name in declared):
        choices = [(element, name, multi) for name, (element, multi) in RANGES.items()]
    elif any(name.startswith("any") for name in declared):
        choices = [(element, "", "") for element in ELEMENTS]
    else:
        return [list(declared)]

    def real(name: str, element: str, range_: str, multirange: str) -> str:
        if not name.startswith("any"):
            return name
        if name.endswith("range"):
            return multirange if "multi" in name else range_
        return (
            f"{element}[]" if name.endswith("array") and "non" not in name else element
        )

    return [[real(name, *choice) for name in declared] for choice in choices]


def _arguments(types: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    columns = []
    for name in types:
        columns.append(column(name, seen[name] % COLUMNS_A_TYPE))
        seen[name] += 1
    return columns


def _ordered_set(name: str, types: list[str], direct: int, samples: Samples) -> str:
    """Direct arguments must be constant; a hypothetical row shares the input's type."""
    fractions = {"float8": "0.5", "float8[]": "'{0.25, 1}'::float8[]"}
    if len(types) == direct:
        given = [f"{literal(samples[types[0]][1])}::{types[0]}"]
    else:
        given = [fractions[type_name] for type_name in types[:direct]]
    return f"{name}({', '.join(given)}) WITHIN GROUP (ORDER BY {column(types[-1])})"


def function_calls(
    session: Session, samples: Samples, volatility: str
) -> Iterator[Call]:
    for row in session.execute(_FUNCTIONS, [volatility]):
        oid, name, kind, aggregate_kind, direct, variadic, declared, operators = row
        quoted = f'pg_catalog."{name}"'
        for types in _instances(declared):
            if not set(types) <= set(samples):
                continue
            given = _arguments(types)
            if kind == "w":
                # An offset or a number of buckets must be positive.
                given = ["2" if d == "int4" else g for d, g in zip(declared, given)]
            if variadic and types[-1].endswith("[]"):
                given[-1] = f"VARIADIC {given[-1]}"
            sql = f"{quoted}({', '.join(given) or ('*' if kind == 'a' else '')})"
            if re.search("cmp|compare", name) and kind == "f":
                sql = f"sign({sql})"  # the rest is whatever memcmp() makes of it

            if aggregate_kind in ("o", "h"):
                sql = _ordered_set(quoted, types, direct, samples)
            if kind == "a":
                yield Call(name, sql, Kind.AGGREGATE, oid, takes_filter=True)
            if kind == "w" or aggregate_kind == "n":
                yield Call(name, sql, Kind.WINDOW, oid, takes_filter=kind == "a")
            if kind == "f" and not operators:
                yield Call(name, sql, function=oid)
            for operator in operators:
                operands = [*given[:-1], f"OPERATOR(pg_catalog.{operator})", given[-1]]
                yield Call(
                    name, " ".join(operands).replace("VARIADIC ", ""), function=oid
                )


def _other_calls(session: Session, samples: Samples) -> Iterator[Call]:
    for source, target in session.execute(_CASTS):
        if source in samples and target in samples:
            yield Call("cast", f"{column(source)}::{target}")
    for name in samples:
        yield Call("cast to text", f"{column(name)}::text")
    for name in samples:
        yield Call("cast from text", f"{column(name, 'text')}::{name}")
    for name, forms in _SYNTAX.items():
        yield from (Call(name, sql) for sql in forms)
    for type_name in [*ELEMENTS, "jsonb[]", "text[]"]:
        pair = _arguments([type_name] * 2)
        for name, form in _OF_ANY_TYPE.items():
            yield Call(name, form.format(*pair))
        for name, form in _SORTING_AGGREGATES.items():
            yield Call(name, form.format(*pair), Kind.AGGREGATE, takes_filter=True)


def all_calls(session: Session, samples: Samples, constants: Samples) -> list[Call]:
    """The calls over columns of `samples`, and each value of `constants` by itself."""
    return [
        *function_calls(session, samples, "i"),
        *_other_calls(session, samples),
        *(
            Call("constant", f"{literal(value)}::{name}")
            for name, values in constants.items()
            for value in values
        ),
    ]


def functions_to_cover(session: Session) -> dict[int, str]:
    """By OID, the name of each function that ought to have a call."""
    return {row[0]: row[1] for row in session.execute(_FUNCTIONS, ["i"])}

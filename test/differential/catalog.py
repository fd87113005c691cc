"""Reads PostgreSQL's functions and aggregates, and finds arguments that they accept.

No list here says what a routine does.  Each is tried on a plain server when it is
first drawn, which shows its result's type, the values on which it fails and, for an
aggregate, whether the order of its rows matters.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import psycopg2

from harness import Session
from harness.answer import fetch_text

from .datatypes import SMALL, TEXT, TYPES, Type
from .dice import Dice
from .sql import fill, sql

Arguments = tuple[str, ...]  # as SQL

# A stable function may also report on the session, the catalogs or the clock, and two
# sessions need not agree on those.
_ROUTINES = r"""
SELECT proname, quote_ident(proname), proargtypes::oid[]::regtype[]::text[],
       (SELECT min(oprname::text) FROM pg_operator WHERE oprcode = p.oid),
       aggkind, aggnumdirectargs
FROM pg_proc p LEFT JOIN pg_aggregate ON aggfnoid = p.oid
WHERE pronamespace = 'pg_catalog'::regnamespace AND prokind IN ('f', 'a')
  AND NOT proretset AND pronargs BETWEEN 1 AND 4
  AND (provolatile = 'i' OR provolatile = 's'
       AND NOT proargtypes::oid[] && '{oid,xid,name,regclass}'::regtype[]::oid[]
       AND proname !~ '^_?pg_|^has_|^txid_|reg|_to_xml|^current_|^row_sec|^age$')
ORDER BY proname, proargtypes::oid[]::regtype[]::text COLLATE "C"
"""

PROBE_DEFINITION = """\
CREATE FUNCTION sqlstate_of(query text) RETURNS text LANGUAGE plpgsql AS
    'BEGIN EXECUTE query; RETURN NULL; EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE; END'
"""

# Each instance gives a type for the first few of these kinds of polymorphic argument.
_POLYMORPHIC = [
    ("anyelement", "anycompatible", "anynonarray", '"any"'),
    ("anyarray", "anycompatiblearray"),
    ("anyrange",),
    ("anymultirange",),
    ("anyenum",),
    ("record",),
]
_INSTANCES = [
    ("int4", "int4[]", "int4range", "int4multirange"),
    ("date", "", "daterange", "datemultirange"),
    ("text", "text[]"),
    ("numeric", "numeric[]", "numrange"),
    ("float8", "float8[]"),
    ("timestamptz", "timestamptz[]", "tstzrange"),
    ("heat", "heat[]", "heat_range", "", "heat"),
    ("reading", "reading[]", "", "", "", "reading"),
    ("interval",),
    ("bytea",),
    ("jsonb",),
    ("money",),
]

# Many functions take a unit, a zone, a format or an encoding as text.
_WORDS = tuple(
    f"'{word}'"
    for word in "day hour epoch IST EST Asia/Tokyo YYYY-TZ 9G999D9L hex escape UTF8 g"
    " NFD 12 (.)".split()
)

# Whatever the generator does with one of these is safe for all of its values.
_UNBOUNDED = {"bool", "int2", "int4", "int8", "float4", "float8", "text", "bytea"}

_SAMPLES = 48
_MOST_COMBINATIONS = 2500


@dataclass(frozen=True)
class Signature:
    template: str  # {0} and so on are the arguments
    types: tuple[Type, ...]
    kind: str  # pg_aggregate's aggkind, or empty for a function


@dataclass(frozen=True)
class Routine:
    signature: Signature
    result: Type | None  # None if the generator does not know the type
    good: Sequence[Arguments]
    bad: Sequence[Arguments] = ()  # these raise a data exception
    total: bool = False  # it accepts whatever a table holds
    any_order: bool = False  # an aggregate that does not depend on its rows' order


@cache
def _values(type_: Type) -> list[str]:
    values = [*type_.values, "NULL"]
    if type_.series and type_ is not SMALL:
        values += [type_.series.format(n) for n in (7, 998)]
    if type_ is TEXT:
        values += _WORDS
    return [type_.cast(value) for value in values]


def _call(signature: Signature, arguments: Sequence[str]) -> str:
    return fill(signature.template, *map(sql, arguments)).text


def _over(signature: Signature, rows: Sequence[Arguments]) -> str:
    """A query that calls the routine on these rows."""
    columns = [f"column{i + 1}" for i in range(len(signature.types))]
    values = ", ".join(f"({', '.join(row)})" for row in rows)
    return f"SELECT {_call(signature, columns)} FROM (VALUES {values}) v"


def _sample(signature: Signature) -> list[Arguments]:
    domains = [_values(type_) for type_ in signature.types]
    if math.prod(map(len, domains)) <= _SAMPLES:
        return list(itertools.product(*domains))
    dice = Dice(signature.template)
    return [tuple(map(dice.choice, domains)) for _ in range(_SAMPLES)]


def _instances(declared: Sequence[str]) -> Iterator[list[str]]:
    """The names of the argument types, for each way to resolve the polymorphic ones."""
    if not any(name in names for names in _POLYMORPHIC for name in declared):
        yield list(declared)
        return
    for instance in _INSTANCES:
        chosen = {n: to for names, to in zip(_POLYMORPHIC, instance) for n in names}
        yield [chosen.get(name, name) for name in declared]


def _function(name: str, operator: str | None, types: list[Type]) -> Signature:
    # Among other types an int4 is often a length, which must not be two billion.
    if not all(type_.name in ("int2", "int4", "int8") for type_ in types):
        types = [SMALL if type_.name == "int4" else type_ for type_ in types]
    if operator:
        template = f"({{0}} {operator} {{1}})" if types[1:] else f"({operator} {{0}})"
    else:
        template = f"{name}({', '.join(f'{{{i}}}' for i in range(len(types)))})"
    # Some comparisons return what memcmp() does, which varies with the addresses.
    if re.search("cmp|compare", name):
        template = f"sign({template})::int4"
    return Signature(template, tuple(types), "")


def _aggregate(name: str, kind: str, direct: int, types: list[Type]) -> Signature:
    """In its template, {o} is the place for ORDER BY, and {f} for FILTER and OVER."""
    if kind == "n":
        arguments = "{0}, {1}" if types[1:] else "{0}"
        return Signature(f"{name}({arguments}{{o}}){{f}}", tuple(types), kind)
    if kind == "h":
        given = types[0].cast(types[0].values[1])
    else:
        given = "ARRAY[0.25, 1]" if types[0].name.endswith("[]") else "0.3"
    within = f"{name}({given if direct else ''}) WITHIN GROUP (ORDER BY {{0}}){{f}}"
    return Signature(within, (types[-1],), kind)


class Catalog:
    def __init__(self, session: Callable[[], Session]) -> None:
        """`session` gives a current one on the coordinator, with default settings."""
        self._session = session
        self._functions: dict[str, list[Signature]] = defaultdict(list)
        self._aggregates: dict[str, list[Signature]] = defaultdict(list)
        self._tried: dict[Signature, Routine | None] = {}
        self._results: dict[int, Type] = {}
        self._read_routines(self._read_types())

    def _read_types(self) -> dict[str, Type]:
        """By our names and by PostgreSQL's.  Also notes what stands for a result."""
        types = [t for t in TYPES.values() if not t.collation and t is not SMALL]
        found = self._session().execute(
            "SELECT t::regtype::oid, t::regtype::text FROM unnest(%s) t",
            [[type_.sql for type_ in types]],
        )
        named = dict(TYPES)
        for type_, (oid, name) in zip(types, found):
            if "(" in type_.sql and name in named:
                continue
            if name not in named or "(" in named[name].sql:
                named[name] = type_
            # A result can lie far outside the values that operations.py reckons with,
            # so it gets a type of its own, to which none of those apply.
            wild = replace(type_, name=f"any {name}", family=f"any {name}")
            if "(" not in type_.sql:
                self._results[oid] = type_ if type_.name in _UNBOUNDED else wild
        named["character"] = TYPES["bpchar"]
        return named

    def _read_routines(self, named: dict[str, Type]) -> None:
        for row in self._session().execute(_ROUTINES):
            name, quoted, declared, operator, kind, direct = row
            for names in _instances(declared):
                if not all(each in named for each in names):
                    continue
                types = [named[each] for each in names]
                if not kind:
                    self._functions[name].append(_function(quoted, operator, types))
                elif kind == "n" or types[-1].groups:
                    self._aggregates[name].append(
                        _aggregate(quoted, kind, direct, types)
                    )

    def function(self, dice: Dice) -> Routine:
        return self._draw(dice, self._functions)

    def aggregate(self, dice: Dice) -> Routine:
        return self._draw(dice, self._aggregates)

    def _draw(self, dice: Dice, by_name: dict[str, list[Signature]]) -> Routine:
        """The name comes first, or min() and max() would crowd out the others."""
        overloads = list(by_name.values())
        while True:
            signature = dice.choice(dice.choice(overloads))
            if signature not in self._tried:
                self._tried[signature] = self._try(signature)
            if routine := self._tried[signature]:
                return routine

    def _sqlstates(self, queries: Sequence[str]) -> list[str | None]:
        found = self._session().execute(
            "SELECT sqlstate_of(q) FROM unnest(%s) q", [list(queries)]
        )
        return [sqlstate for (sqlstate,) in found]

    def _try(self, signature: Signature) -> Routine | None:
        sample = _sample(signature)
        try:
            described = f"{_over(signature, sample[:2])} LIMIT 0"
            [column], _ = fetch_text(self._session(), described)
        except psycopg2.ProgrammingError:
            return None  # no call resolves to it with these types
        routine = Routine(signature, self._results.get(column.type_code), sample)
        try_it = self._try_aggregate if signature.kind else self._try_function
        routine = try_it(routine)
        has_values = any("NULL::" not in " ".join(row) for row in routine.good)
        return routine if has_values else None

    def _try_function(self, routine: Routine) -> Routine:
        signature, sample = routine.signature, routine.good
        domains = [_values(type_) for type_ in signature.types]
        if math.prod(map(len, domains)) <= _MOST_COMBINATIONS:
            call = _call(signature, [f"v{i}.column1" for i in range(len(domains))])
            tables = ", ".join(
                f"(VALUES ({'), ('.join(domain)})) v{i}"
                for i, domain in enumerate(domains)
            )
            if self._sqlstates([f"SELECT count({call}::text) FROM {tables}"]) == [None]:
                return replace(routine, total=True)
        calls = [f"SELECT {_call(signature, row)}::text" for row in sample]
        tried = list(zip(sample, self._sqlstates(calls)))
        return replace(
            routine,
            good=[row for row, state in tried if state is None],
            bad=[row for row, state in tried if state and state.startswith("22")],
        )

    def _accepts(self, signature: Signature, rows: list[Arguments]) -> bool:
        """Each row comes twice, so that a sum which can overflow does.

        A NaN or an infinity would hide that, so the rows are tried without those too.
        """
        finite = [row for row in rows if not re.search("NaN|Inf", " ".join(row))]
        queries = [_over(signature, some * 2) for some in (rows, finite) if some]
        return not any(self._sqlstates(queries))

    def _try_aggregate(self, routine: Routine) -> Routine:
        signature, sample = routine.signature, list(routine.good)
        total = self._accepts(signature, sample)
        good = sample if total else []
        for row in [] if total else sample:
            if self._accepts(signature, [row, row, *good]):
                good.append(row)
        [first, *others] = signature.types
        exact = not others and not first.name.startswith("float")
        total = total and exact and signature.kind == "n"
        any_order = exact and bool(good) and self._commutes(signature, good)
        return replace(routine, good=good, total=total, any_order=any_order)

    def _commutes(self, signature: Signature, rows: Sequence[Arguments]) -> bool:
        """concat() prints a result as a client gets it; a cast would trim spaces."""
        values = f"(VALUES ({'), ('.join(value for value, in rows)}))"
        ab, ba = (
            f"concat(({_over(signature, [(f'{x}.column1',), (f'{y}.column1',)])}))"
            for x, y in (("a", "b"), ("b", "a"))
        )
        return not self._session().execute(
            f"SELECT FROM {values} a, {values} b WHERE {ab} IS DISTINCT FROM {ba}"
        )

"""The column types, and the values that are apt to go wrong in each."""

from dataclasses import dataclass, replace
from enum import IntEnum

ICU = '"und-x-icu"'

# Run on each server by itself, so that the OIDs differ.
DEFINITIONS = """\
CREATE EXTENSION citext;
CREATE COLLATION blind
    (provider = icu, locale = 'und-u-ks-level2', deterministic = off);
CREATE TYPE heat AS ENUM ('icy', 'cold', 'mild', 'it''s warm', 'hot');
CREATE TYPE reading AS (h heat, n int, memo text);
CREATE TYPE heat_range AS RANGE (subtype = heat);
CREATE DOMAIN digit AS int CHECK (VALUE BETWEEN 0 AND 9);
CREATE DOMAIN code AS varchar(5);
CREATE DOMAIN pair AS int[];"""


class Can(IntEnum):
    """What a type supports; each level includes those before it."""

    CARRY = 0
    EQUAL = 1
    SORT = 2
    HASH = 3


@dataclass(frozen=True, eq=False)
class Type:
    name: str
    values: tuple[str, ...]  # as SQL, without a cast
    family: str  # the types of one family can be compared with each other
    sql: str
    can: Can = Can.HASH
    bounds: tuple[str, ...] = ()  # ascending, for range and list partitions
    series: str = ""  # makes further values from a number
    bulky: tuple[str, ...] = ()  # values large enough to be toasted
    collation: str = ""
    extremes: bool = False  # it has min() and max()

    # Equal values can be spelt differently, as 1.0 and 1.00 are, and SQL does not say
    # which one stands for a group.  This gives them one spelling; None if nothing can.
    canonical: str | None = "{0}"

    @property
    def groups(self) -> bool:
        """Whether grouping or sorting by it can have a determined answer."""
        return self.can >= Can.SORT and self.canonical is not None

    @property
    def exact(self) -> bool:
        """Whether it has an order in which the values that tie look the same."""
        return self.can >= Can.SORT and self.canonical == "{0}"

    @property
    def hashes_alike(self) -> bool:
        """Whether it has a hash that does not depend on a server's OIDs."""
        return self.can >= Can.HASH and not self.name.startswith(("heat", "reading"))

    @property
    def declaration(self) -> str:
        return f"{self.sql} COLLATE {self.collation}" if self.collation else self.sql

    def cast(self, value: str) -> str:
        # A view can hold no constant of type regrole.
        return f"{value}{'::text' * (self.sql == 'regrole')}::{self.sql}"


def _quoted(values: str) -> tuple[str, ...]:
    return tuple("'" + value.replace("'", "''") + "'" for value in values.split("|"))


def _plain(name: str, values: str, can: Can = Can.HASH, sql: str = "") -> Type:
    return Type(name, _quoted(values), family=name, sql=sql or name, can=can)


def _ordered(name: str, family: str, values: str, bounds: str, series: str) -> Type:
    return replace(
        _plain(name, values),
        family=family,
        bounds=_quoted(bounds),
        series=series,
        extremes=True,
    )


def _number(name: str, edges: str, canonical: str = "{0}") -> Type:
    values = f"0|1|2|3|5|{edges}"
    number = _ordered(name, "number", values, "0|1|2|3|5|8|20", "'{}'")
    return replace(number, canonical=canonical)


def _string(name: str, more: str, family: str = "string") -> Type:
    values = f"|a|A|b|B|k1|k2|é|{more}"
    return _ordered(name, family, values, "a|b|k1|k2|k5|z", "'k{}'")


def _moment(name: str, more: str) -> Type:
    values = f"2024-03-10|2024-03-11|2000-01-01|infinity|-infinity|{more}"
    bounds = "1999-12-31|2000-01-01|2024-03-10|2024-03-11|2100-01-01"
    return _ordered(name, "moment", values, bounds, "'2{:03}-01-01'")


def _respelt(name: str, sql: str, values: str) -> Type:
    return replace(_plain(name, values, sql=sql), canonical=None)


_NOISE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 280) n)"
_FLOATS = "-0|NaN|Infinity|-Infinity|0.1|1.5|-1"
_HEATS = "icy|cold|mild|it's warm|hot"
_UUID = "00000000-0000-0000-0000-000000000"
_TEXT = _string("text", "a |it's|a\\b|\\N|NULL|x\ty|日本語|ß|%")

# Its values are small enough for any arithmetic.
SMALL = replace(_number("small", "4"), sql="int4")

_ALL = [
    SMALL,
    _number("int2", "-1|32767|-32768"),
    _number("int4", "-1|65537|32767|2147483647|-2147483648"),
    _number(
        "int8", "-1|4294967297|2147483647|9223372036854775807|-9223372036854775808"
    ),
    _number(
        "numeric",
        "1.0|2.00|0.000|1.5|1.50|0.1|-1|NaN|Infinity|-Infinity|1e30|1e-30|4294967297",
        "trim_scale({0})",
    ),
    _number("numeric(9,2)", "1.5|0.1|-1|NaN|9999999.99"),
    _number("float4", f"{_FLOATS}|3.4e38|1.4e-45", "({0} + 0::float4)"),
    _number("float8", f"{_FLOATS}|1.7e308|5e-324|0.30000000000000004", "({0} + 0)"),
    replace(_number("digit", "9"), series="", bounds=_quoted("1|3|5"), extremes=False),
    replace(_TEXT, bulky=("repeat('wide ', 4000)", _NOISE)),
    replace(_TEXT, name="text C", collation='"C"'),
    replace(_TEXT, name="text ICU", family="ICU", collation=ICU),
    replace(
        _string("text blind", "K1|É|e", "blind"),
        sql="text",
        collation="blind",
        canonical='(lower({0} COLLATE "default") COLLATE blind)',
    ),
    replace(_string("citext", "K1|É", "citext"), canonical="lower({0}::text)::citext"),
    _string("varchar(6)", "a |k1  |abcdef"),
    _string("char(5)", "abcde| a"),
    replace(_string("bpchar", "a |k1  | "), canonical="{0}::text::bpchar"),
    replace(_string("name", "a |" + "n" * 63), extremes=False),
    replace(_string("code", "a "), extremes=False),
    # Both ends keep clear of the limits of timestamp, since no operation may fail.
    _moment("date", "4713-01-01 BC|1999-12-31|294276-11-30"),
    _moment("timestamp", "2024-03-10 02:30|1999-12-31 23:59:59.999999|0044-03-15 BC"),
    _moment("timestamptz", "2024-03-10 07:00+00|2024-03-10 00:00+00|1883-11-18 12:00"),
    _moment("timestamp(0)", "2024-03-10 02:30:00.6"),
    replace(
        _ordered(
            "interval",
            "interval",
            "0|1 day|24:00|1 mon|30 days|-1 day +24:00|-1 year|0.000001|1 day -1:00",
            "0|1 day|1 mon",
            "'{} hours'",
        ),
        canonical="justify_interval({0})",
    ),
    _ordered("time", "time", "00:00|24:00|12:00|23:59:59.999999", "01:00|12:00", ""),
    _ordered("timetz", "timetz", "12:00+00|13:00+01|00:00-15:59", "12:00+00", ""),
    _ordered("oid", "oid", "0|1|2|2147483648|4294967295", "1|2|2147483648", "'{}'"),
    _ordered("pg_lsn", "pg_lsn", "0/0|0/1|FFFFFFFF/FFFFFFFF", "0/1|1/0", "'0/{}'"),
    _ordered("tid", "tid", "(0,0)|(0,1)|(4294967295,65535)", "(0,1)", "'(1,{})'"),
    _ordered("xid8", "xid8", "0|3|18446744073709551615", "3|9", "'{}'"),
    _ordered("inet", "net", "10.0.0.1|10.0.0.0/8|10.0.0.1/8|::1|::/0", "10.0.0.1", ""),
    _ordered("cidr", "net", "10.0.0.1/32|10.0.0.0/8|::/0", "10.0.0.1/32", ""),
    replace(
        _ordered("money", "money", "0|1|-1|0.01|90000000000", "0|1", "'{}'"),
        can=Can.SORT,
    ),
    _ordered("heat", "heat", _HEATS, _HEATS, ""),
    replace(_plain("bool", "t|f"), bounds=_quoted("f|t")),
    replace(
        _plain("uuid", f"{_UUID}000|{_UUID}001|ffffffff-ffff-ffff-ffff-ffffffffffff"),
        series=f"'{_UUID}{{:03}}'",
        bounds=_quoted(f"{_UUID}001|{_UUID}009"),
    ),
    replace(
        _plain("bytea", r"|\x00|\x0000|\xff|\x5c0a|a"),
        series="'b{}'",
        bulky=(_NOISE,),
        bounds=_quoted(r"\x00|a"),
    ),
    _plain('"char"', r"|a|A|\\|\377|\200"),
    _plain("bit(3)", "000|101|111", Can.SORT),
    _plain("varbit", "|0|00|1|101010101", Can.SORT),
    _plain("macaddr", "00:00:00:00:00:00|08:00:2b:01:02:03|ff:ff:ff:ff:ff:ff"),
    _plain("macaddr8", "00:00:00:00:00:00:00:00|08:00:2b:01:02:03:04:05"),
    _plain("xid", "0|3|4294967295", Can.EQUAL),
    _plain("cid", "0|1|4294967295", Can.EQUAL),
    _plain("oidvector", "|0|23 25"),
    _plain("int2vector", "|0|1 -2", Can.CARRY),
    _plain("regtype", "int4|text|heat|reading[]", Can.EQUAL),
    _plain("regclass", "pg_class|pg_type|reading", Can.EQUAL),
    _plain("regproc", "now|pi|-", Can.EQUAL),
    _plain("regprocedure", "abs(int4)|pi()", Can.EQUAL),
    _plain("regoperator", "+(int4,int4)|=(text,text)", Can.EQUAL),
    _plain("regconfig", "simple|english", Can.EQUAL),
    _plain("regdictionary", "simple|english_stem", Can.EQUAL),
    _plain("regcollation", '"C"|blind', Can.EQUAL),
    _plain("regnamespace", "public|pg_catalog", Can.EQUAL),
    _plain("regrole", "pg_monitor|pg_signal_backend", Can.EQUAL),
    _plain("aclitem", "=r/pg_monitor|pg_monitor=a*w/pg_monitor", Can.EQUAL),
    _plain("tsvector", "|a b|a:1A b:2,3|'it''s'", Can.SORT),
    _plain("tsquery", "a|a & !b|a <2> b:*", Can.SORT),
    _plain("json", '{"a": 1,  "a": 2}|null|[]|"\\u00e9"|1.0|{"b": [1]}', Can.CARRY),
    replace(
        _plain("jsonb", '{"a": 1}|{"a": "k1", "b": [2]}|null|{}|[1, null]|"a"|1|true'),
        series="""'{{"a": {}}}'""",
        bulky=(f"to_jsonb({_NOISE})",),
    ),
    _respelt("jsonb respelt", "jsonb", '1|1.0|{"a": 2}|{"a": 2.00}|[0]|[0.0]'),
    _plain("jsonpath", "$|$.a[*] ? (@ > 1)|strict $.b", Can.CARRY),
    _plain("xml", "<a/>|text|<a b='1'>é</a>|", Can.CARRY),
    _plain("pg_snapshot", "10:20:|10:20:11,15", Can.CARRY),
    _plain("txid_snapshot", "10:20:|10:20:11,15", Can.CARRY),
    _plain("refcursor", "|a", Can.CARRY),
    _plain("point", "(0,0)|(-0,0.1)|(NaN,Infinity)", Can.CARRY),
    _plain("line", "{1,-1,0}|{0,1,0.1}", Can.CARRY),
    _plain("lseg", "[(0,0),(1,1)]|[(0.1,2),(3,4)]", Can.CARRY),
    _plain("path", "[(0,0),(1,1)]|((0,0),(1,1),(2,0))", Can.CARRY),
    _plain("polygon", "((0,0))|((0,0),(1,1),(2,0))", Can.CARRY),
    _plain("box", "(1,1),(0,0)|(3,3),(2,2)|(2,2),(0,0)", Can.EQUAL),
    _plain("circle", "<(0,0),1>|<(5,5),1>|<(0,0),0>", Can.EQUAL),
    _plain("int4range", "empty|[1,3)|[2,5)|(,)|[3,)"),
    _plain("int8range", "empty|[1,3)|(,4294967297)"),
    _plain("daterange", "empty|[2000-01-01,infinity)|[2000-01-01,)"),
    _plain("tsrange", "empty|[2000-01-01,2024-03-10]|(,)"),
    _plain("tstzrange", "empty|[2000-01-01 00:00+00,2024-03-10 07:00+00]|(,)"),
    _respelt("numrange", "numrange", "empty|[1,2]|[1.0,2.00]|(1,2)|(,)"),
    _plain("int4multirange", "{}|{[1,3)}|{[1,3),[5,)}"),
    _plain("datemultirange", "{}|{[2000-01-01,2000-02-01),[2024-03-10,)}"),
    _plain("heat_range", "empty|[icy,mild]|[cold,)|(,)"),
    replace(
        _plain("int4[]", "{}|{1}|{1,2}|{NULL}|{2,NULL}|[0:1]={1,2}|{{1,2},{3,4}}"),
        series="'{{{}}}'",
        bulky=("ARRAY(SELECT hashint4(n) FROM generate_series(1, 2200) n)",),
        extremes=True,
    ),
    _plain("text[]", '{}|{a}|{""}|{NULL}|{"NULL"}|{a,"b,\\"c"}|{k1,é}'),
    _respelt("numeric[]", "numeric[]", "{}|{1}|{1.0}|{NaN,2}|{NaN,2.00}"),
    _respelt("float8[]", "float8[]", "{0}|{-0}|{NaN}|{0.1,NULL}"),
    _plain("timestamptz[]", '{}|{infinity}|{"2024-03-10 07:00+00",NULL}'),
    _plain("heat[]", "{}|{icy}|{hot,cold}|{cold,NULL}"),
    _plain("digit[]", "{}|{1}|{1,NULL}"),
    _plain("pair", "{}|{1,2}|{2,1}"),
    _plain("reading", '(,,)|(icy,1,a)|(hot,1,"")|(cold,,"x,""y")|(icy,2,)'),
    _plain("reading[]", '{}|{"(icy,1,a)",NULL}|{"(,,)"}'),
]

TYPES = {type_.name: type_ for type_ in _ALL}
BOOL, INT8, TEXT = TYPES["bool"], TYPES["int8"], TYPES["text"]

"""Values to call PostgreSQL's functions with, and the table that holds them.

Each list has ordinary values, and some on which settings, collations or versions of
PostgreSQL disagree.
"""

import re

import psycopg2

from harness import Session

ROWS = 24

# Each type has two columns, so that a function of two arguments meets many pairs.
COLUMNS_A_TYPE = 2

_WORDS = r"a|B|[]|é|É|year|day|IST|Asia/Tokyo|i|%a_|[[:alpha:]]|hex|NFC|x\y z|٣|"
_NUMBERS = "0|1|2|-3|7|12|300"
_FRACTIONS = "0|1|0.1|-2.5|0.333333333333333314|1234.5678|7|NaN|Infinity"
_JSON = '"a"|"B"|"٣"|1.50|["b", "A", null]|{"a": "B", "b": [1, 2]}|{"a": "a"}|true'
_MOMENTS = (
    "2024-01-31 20:00|2023-03-01 03:30:15.25|1999-12-31 23:59:59|2024-02-29 16:00"
    "|0044-03-15 12:00 BC|infinity"
)

_SCALARS = {
    "bool": "t|f",
    '"char"': "a|B|7",
    "int2": f"{_NUMBERS}|-32768",
    "int4": f"{_NUMBERS}|-2147483648",
    "int8": f"{_NUMBERS}|5000|-9223372036854775808",
    "oid": "0|23|403|16384",
    "xid": "3|700",
    "xid8": "3|5000000000",
    "cid": "0|4",
    "tid": "(0,1)|(7,2)",
    "float4": _FRACTIONS,
    "float8": f"{_FRACTIONS}|1e-300",
    "numeric": f"{_FRACTIONS}|1.00|123456789012345678901.5",
    "money": "0|12.34|-1234.5|7",
    "text": _WORDS,
    "varchar": _WORDS,
    "bpchar": "a|B|a |é|É|%",
    "name": "a|B|é|É|UTF8|LATIN1|%",
    "bytea": r"\x|\x00ff|abc|\x5c27|\x0102030405",
    "bit": "0|1",
    "varbit": "0|1|1011|0110|111100001",
    "date": "2024-01-31|2023-03-01|1999-12-31|0044-03-15 BC|infinity",
    "time": "00:00|13:45:10.5|23:59:59|24:00",
    "timetz": "00:00+00|13:45:10.5+09|23:59:59-05:30",
    "timestamp": _MOMENTS,
    "timestamptz": _MOMENTS,
    "interval": "0|1 day|25 hours|1 year -2 mons 3 days -04:05:06.5|-1 mon|infinity",
    "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|018f3c2e-7b1a-7cc3-98c4-dc0c0c07398f",
    "json": _JSON,
    "jsonb": _JSON,
    "jsonpath": '$.a|$[*] ? (@ > "a")|$ like_regex "^[[:alpha:]]$"|$ == "a"|$.size()',
    "inet": "10.0.0.1|10.0.0.0/8|192.168.1.5/24|::1",
    "cidr": "10.0.0.0/8|192.168.1.0/24|2001:db8::/32",
    "macaddr": "08:00:2b:01:02:03|ff:00:00:00:00:01",
    "macaddr8": "08:00:2b:ff:fe:01:02:03|ff:00:00:00:00:00:00:01",
    "pg_lsn": "0/10|16/B374D848",
    "pg_snapshot": "10:20:12,15|3:3:",
    "txid_snapshot": "10:20:12,15|3:3:",
    "oidvector": "23 25|16",
    "int2vector": "1 2|3",
    "tsvector": "a:1 cat:2A fat:3|B é|a\u2003b",
    "tsquery": "cat|fat & !a|a <-> cat|é:*",
    "point": "(0,0)|(1.5,2)|(-3,0.1)",
    "lseg": "[(0,0),(1,1)]|[(0,2),(3,0.1)]",
    "line": "{1,-1,0}|{0,1,2.5}",
    "box": "(0,0),(2,2)|(1,1),(3,4.5)",
    "path": "[(0,0),(1,1),(2,0)]|((0,0),(0,3),(2.5,1))",
    "polygon": "((0,0),(0,2),(2,2))|((1,1),(1,4),(3.5,1))",
    "circle": "<(0,0),1>|<(1,2),3.5>",
    "int4range": "[1,5)|[3,9)|[5,7)|empty|(,4)",
    "int8range": "[1,5)|[3,9)|empty",
    "numrange": "[1.5,5)|(3,9.25]|empty|[0,Infinity]",
    "daterange": "[2024-01-01,2024-02-01)|[2024-01-15,)",
    "tsrange": "[2024-01-01,2024-02-01)|[2024-01-15,)",
    "tstzrange": "[2024-01-01,2024-02-01)|[2024-01-15 20:00,)|empty",
    "int4multirange": "{[1,3),[5,9)}|{[2,6)}|{}",
    "int8multirange": "{[1,3),[5,9)}|{}",
    "nummultirange": "{[1.5,3),[5,9)}|{[2,6]}",
    "datemultirange": "{[2024-01-01,2024-02-01)}|{}",
    "tsmultirange": "{[2024-01-01,2024-02-01)}|{}",
    "tstzmultirange": "{[2024-01-01,2024-02-01)}|{[2024-01-15 20:00,)}",
}

# What a polymorphic argument is tried with; each also has an array.
ELEMENTS = "int4 text jsonb timestamptz interval float8 bytea money numeric".split()

# A range's element, and its multirange.
RANGES = {
    "int4range": ("int4", "int4multirange"),
    "numrange": ("numeric", "nummultirange"),
    "tstzrange": ("timestamptz", "tstzmultirange"),
}

# Text that some versions accept as a number, and others do not.
_ODD_NUMBERS = ["1_003", "0x1F", " 7 ", "1e2"]


def literal(text: str) -> str:
    """A string constant that means the same under every setting."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _array(items: list[str]) -> str:
    return (
        "{" + ",".join('"' + re.sub(r'(["\\])', r"\\\1", i) + '"' for i in items) + "}"
    )


def _all_samples() -> dict[str, list[str]]:
    samples = {name: values.split("|") for name, values in _SCALARS.items()}
    for name in [*ELEMENTS, *RANGES, "int8", '"char"']:
        items = samples[name]
        arrays = [_array(items[i : i + 2]) for i in range(min(len(items), 6))]
        samples[f"{name}[]"] = [*arrays, "{}", _array(items[:1])[:-1] + ",NULL}"]
    samples["float4[]"] = ["{0.1,0.2,0.4,1}"]
    return samples


def _accepts(session: Session, type_name: str, text: str) -> bool:
    try:
        session.execute(f"SELECT {literal(text)}::{type_name} IS NULL")
    except psycopg2.Error:
        return False
    return True


def samples_on(*sessions: Session) -> dict[str, list[str]]:
    """By type, the values that all of these servers accept."""
    accepted = {
        name: [v for v in values if all(_accepts(s, name, v) for s in sessions)]
        for name, values in _all_samples().items()
    }
    return {name: values for name, values in accepted.items() if values}


def column(type_name: str, number: int | str = 0) -> str:
    return re.sub(r"\W", "", type_name.replace("[]", "_array")) + f"_{number}"


def _cycle(values: list[str], type_name: str, number: int) -> list[str]:
    """A value for each row.  Column 1 shifts against column 0 with each round."""
    cells = [f"{literal(value)}::{type_name}" for value in values] + ["NULL"]
    shifts = (number * (row // len(cells) + row % 2) for row in range(ROWS))
    return [cells[(row + shift) % len(cells)] for row, shift in enumerate(shifts)]


def table_of(samples: dict[str, list[str]]) -> tuple[str, str]:
    """The column definitions and the rows.  Two rows share each value of `pair`."""
    columns = {
        "id int": [str(row) for row in range(ROWS)],
        "pair int": [str(row // 2) for row in range(ROWS)],
    }
    for name, values in samples.items():
        for number in range(COLUMNS_A_TYPE):
            columns[f"{column(name, number)} {name}"] = _cycle(values, name, number)
        texts = _cycle([*values, *_ODD_NUMBERS], "text", 0)
        columns[f"{column(name, 'text')} text"] = texts
    rows = (f"({', '.join(row)})" for row in zip(*columns.values()))
    return ", ".join(columns), f"VALUES {', '.join(rows)}"

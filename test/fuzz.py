"""Fuzzes the block decoder and the worker's functions, under ASan and UBSan.

Real requests are recorded on their way to a worker, damaged, and sent again by an
ordinary role.  A damaged block gets a new checksum, or the decoder would never see it.
"""

import argparse
import random
import re
import struct
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg2

from harness import (
    Database,
    ServerOptions,
    Session,
    by_hash,
    by_list,
    by_range,
    private_installation,
    running_cluster,
    scratch_directory,
)
from harness.lifetime import run_quietly
from harness.proxy import Proxy

_SANITIZERS = "-g -fsanitize=address,undefined -fno-sanitize-recover=all"
_ASAN_OPTIONS = "detect_leaks=0:max_allocation_size_mb=256:abort_on_error=1"
_CONF = ["log_min_messages = log", "statement_timeout = 5s", "temp_file_limit = 64MB"]
_TOO_LARGE = re.compile("invalid memory alloc|out of memory")

_COLUMNS = {
    "i2 smallint": "n",
    "i8 bigint": "n * 1000",
    "o bool": "n % 2 = 0",
    "f float8": "n / 3.0",
    "d date": "date '2020-01-01' + n",
    "ts timestamptz": "to_timestamp(n)",
    "tm time": "time '01:02' + n * interval '1 s'",
    "iv interval": "n * interval '1 h'",
    "u uuid": "md5(n::text)::uuid",
    "m numeric(9,2)": "n * 1.25",
    "x numeric": "power(-7::numeric, n) / 11",
    "t text": "repeat('é', n * 4)",
    "b bytea": "n::text::bytea",
    "a int[]": "ARRAY[n, NULL]",
    "j jsonb": "jsonb_build_object('k', n)",
}
_EXTREMES = [
    0,
    1,
    2,
    63,
    64,
    255,
    0x7FFF,
    0x8000,
    0xFFFF,
    2**31 - 1,
    2**31,
    2**32 - 1,
]
_REQUEST_MERGE = 3
_BLOCK_HEADER = struct.Struct("=IIIHH")


def _crc_step(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ 0x82F63B78 * (value & 1)
    return value


_CRC_TABLE = [_crc_step(byte) for byte in range(256)]


def _crc32c(data: bytes | bytearray) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


@dataclass(frozen=True)
class Request:
    message: bytes
    blocks: list[range]  # each without its checksum

    @classmethod
    def of(cls, message: bytes) -> "Request":
        blocks = []
        for start in range(len(message) - _BLOCK_HEADER.size):
            crc, stored, raw, *_ = _BLOCK_HEADER.unpack_from(message, start)
            end = start + _BLOCK_HEADER.size + stored
            if 0 < stored <= raw < 2**20 and end <= len(message):
                if crc == _crc32c(message[start + 4 : end]):
                    blocks.append(range(start + 4, end))
        return cls(message, blocks)


def _queries() -> Iterator[str]:
    for name in (column.split()[0] for column in _COLUMNS):
        yield f"SELECT l.id, r.{name} FROM hashed l LEFT JOIN here r USING (id)"
        yield f"""SELECT r.{name}, sum(r.m * r.x), max(r.t) FROM hashed l
            JOIN here r ON l.{name} = r.{name} GROUP BY 1"""
    for table in "hashed", "ranged", "listed":
        yield f"SELECT l.t, r.x FROM {table} l JOIN hashed r ON l.id = r.i2 AND r.o"
        yield f"SELECT l.d FROM {table} l JOIN hashed r USING (i8) WHERE r.ts < now()"


def _merge_request(encoding_and_version: bytes) -> Request:
    """Two versions of a filter's slice.  Recording one would take a million rows."""
    slices = struct.pack("=6Q", 1, 2, 3, 1, 4, 5)
    start = struct.pack(">iiiqi", _REQUEST_MERGE, 0, 0, 2, len(slices))
    return Request(encoding_and_version + start + slices + bytes(8), [])


def _sent_requests(traffic: bytes) -> Iterator[bytes]:
    """The parameters of the Bind that follows each Parse of a call."""
    for parse in re.finditer(rb"P(.{4})\0SELECT join_opt.answer\(", traffic, re.S):
        bind = parse.start() + 1 + int.from_bytes(parse[1], "big")
        (count,) = struct.unpack_from(">H", traffic, bind + 7)
        start = bind + 11 + 2 * count
        for _ in range(count):
            (size,) = struct.unpack_from(">I", traffic, start)
            yield traffic[start + 4 : start + 4 + size]
            start += 4 + size


def _record(db: Database) -> list[Request]:
    values = ", ".join(f"CASE WHEN n % 9 > 0 THEN {v} END" for v in _COLUMNS.values())
    rows = f"SELECT n, {values} FROM generate_series(1, 40) n"
    columns = ", ".join(["id int", *_COLUMNS])
    db.create_local("here", columns, rows)
    db.create_sharded("hashed", columns, by_hash("id", 2), rows)
    db.create_sharded("ranged", columns, by_range("id", [20]), rows)
    db.create_sharded("listed", columns, by_list("id", ["1, 2"], default=True), rows)

    session = db.coordinator
    with Proxy(db.worker_servers[0]) as proxy:
        session.execute(f"ALTER SERVER w1 OPTIONS (SET port '{proxy.port}')")
        for strategy in "broadcast", "shuffle":
            for compression in "auto", "lz4", "off":
                session.set({"join_opt.strategy": strategy})
                session.set({"join_opt.compression": compression})
                for query in _queries():
                    session.execute(query)
        # This is too large for the control channel's usual way.
        session.execute(
            """SELECT l.id, md5 FROM hashed l LEFT JOIN
            (SELECT n, md5(n::text) FROM generate_series(1, 9000) n) r
            ON n > l.id * 220"""
        )
    found = set(_sent_requests(b"".join(proxy.sent)))
    requests = [Request.of(message[:20000]) for message in sorted(found)]
    return [*requests, _merge_request(requests[0].message[:8])]


def _damage(rng: random.Random, data: bytearray, within: range) -> None:
    for _ in range(rng.choice([1, 1, 2, 4])):
        # Headers are at the start, and most of the structure with them.
        at = rng.choice(within[: rng.choice([48, len(within)])])
        number = rng.choice(_EXTREMES).to_bytes(4, rng.choice(["big", "little"]))
        other = rng.choice(within)
        patch = rng.choice(
            [
                bytes([data[at] ^ 1 << rng.randrange(8)]),
                bytes([(data[at] + rng.choice([1, -1])) % 256]),
                rng.randbytes(rng.randint(1, 8)),
                number[: rng.choice([1, 2, 4])],
                bytes(data[other : other + 16]),
            ]
        )[: within.stop - at]
        data[at : at + len(patch)] = patch


Call = tuple[str, list[object]]


def _serve(message: bytearray) -> Call:
    return "SELECT join_opt.answer(%s)", [bytes(message)]


def _block_call(rng: random.Random, requests: list[Request]) -> Call:
    request = rng.choice([r for r in requests if r.blocks])
    message, block = bytearray(request.message), rng.choice(request.blocks)
    _damage(rng, message, block)
    checksum = _crc32c(message[block.start : block.stop])
    struct.pack_into("=I", message, block.start - 4, checksum)
    return _serve(message)


def _message_call(rng: random.Random, requests: list[Request]) -> Call:
    message = bytearray(rng.choice(requests).message)
    # The routing and the filters come last, after the long SQL.
    start = max(0, len(message) - rng.choice([200, 600, len(message)]))
    _damage(rng, message, range(start, len(message)))
    return _serve(
        message if rng.random() < 0.95 else message[: rng.randrange(start + 1)]
    )


def _function_call(rng: random.Random, _requests: list[Request]) -> Call:
    def number() -> int:
        return rng.choice(_EXTREMES) * rng.choice([1, -1, 2**31])

    def value() -> str:
        column = rng.choice(list(_COLUMNS)).split()
        return rng.choice([column[0], f"NULL::{column[1]}", "id", "hashed_0", "'a'"])

    ticket = rng.randbytes(rng.choice([0, 19, 20, 20, 20, 21]))
    extents = bytearray(
        struct.pack(">iiiiii" + "iiqq" * 2, 6, 1, 1, 0, 0, 2, *range(8))
    )
    _damage(rng, extents, range(len(extents)))
    keys = rng.choice(
        ["NULL", "'{}'", "'{{1,2},{3,4}}'", "'{1,NULL}'"]
        + [f"'{{{number()},{number()},{number()}}}'"] * 3
    )
    calls: list[Call] = [
        ("fetch_blocks(%s, %s)", [ticket, bytes(extents)]),
        (f"as_declared({value()}, {value()})", []),
        (f"narrow({value()}, {value()}, {keys})", []),
        (f"at_most_one({number()})", []),
        (f"analyze_shard({number()})", []),
        ("exchange()", []),
        ("answer(%s)", [ticket]),
        ("serve(%s, %s)", [ticket.hex(), ticket.hex()]),
    ]
    call, arguments = rng.choice(calls)
    return f"SELECT join_opt.{call} FROM hashed_0", arguments


_TARGETS: dict[str, Callable[[random.Random, list[Request]], Call]] = {
    "blocks": _block_call,
    "messages": _message_call,
    "functions": _function_call,
}


def _outcome(session: Session, call: Call) -> str | None:
    """None for a crash or a huge allocation."""
    try:
        session.execute(call[0], call[1] or None)
    except UnicodeDecodeError:
        return "refused"  # the message quotes the damaged text
    except psycopg2.Error as error:
        if error.pgcode is None or _TOO_LARGE.search(str(error)):
            print(error)
            return None
        return "refused"
    return "accepted"


def _fuzz(db: Database, targets: list[str], seconds: float, seed: int) -> bool:
    requests = _record(db)
    db.workers[0].execute(
        "CREATE INDEX ON hashed_0 (id); CREATE ROLE caller IN ROLE pg_read_all_data"
    )
    session, rng = db.connect(db.worker_servers[0]), random.Random(seed)
    session.execute("SET ROLE caller")
    assert _outcome(session, _serve(bytearray(requests[-1].message))) == "accepted"
    for target in targets:
        tally: Counter[str] = Counter()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            call = _TARGETS[target](rng, requests)
            if (outcome := _outcome(session, call)) is None:
                print(f"FAILED: {call}\n{db.worker_servers[0].log()[-6000:]}")
                return False
            tally[outcome] += 1
        print(f"{target}: {tally['accepted']} accepted, {tally['refused']} refused")
    return True


@contextmanager
def _sanitized_options() -> Iterator[ServerOptions]:
    """The server itself is not instrumented, so the runtime has to be put before it.

    It must also start first: started by p11-kit's constructor, it breaks a lock of
    glibc's locales.
    """
    source = (
        "void __asan_init(void); __attribute__((constructor)) void f(void) {"
        " __asan_init(); }"
    )
    runtime = run_quietly(["gcc", "-print-file-name=libasan.so"]).strip()
    with scratch_directory() as scratch:
        starter = scratch / "starter.so"
        run_quietly(
            [*"gcc -shared -fPIC -z initfirst -x c - -o".split(), starter], input=source
        )
        preload = f"LD_PRELOAD={runtime}:{starter}"
        yield ServerOptions(
            _CONF, wrapper=["env", preload, f"ASAN_OPTIONS={_ASAN_OPTIONS}"]
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="test/run fuzz", description=__doc__)
    parser.add_argument("--target", action="append", choices=list(_TARGETS))
    parser.add_argument("--seconds", type=float, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}")

    with (
        private_installation(cflags=_SANITIZERS) as installation,
        _sanitized_options() as options,
        running_cluster(installation, 2, options) as cluster,
    ):
        targets = arguments.target or list(_TARGETS)
        found_nothing = _fuzz(
            cluster.create_database(), targets, arguments.seconds, arguments.seed
        )
    return 0 if found_nothing else 1


if __name__ == "__main__":
    sys.exit(main())

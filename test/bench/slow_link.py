"""How much does a broadcast cost a coordinator whose link is the bottleneck?"""

import time
from collections.abc import Iterator, Sequence

from harness import Database, Installation, by_hash, explain
from harness.answer import fetch_text
from harness.network import NoNetwork, ShapedCluster, shaped_cluster

from .measure import Result, check_plan
from .race import check_answer, stock_answer
from .report import figure, megabytes
from .star import generated
from .suite import Movement, Workload
from .systems import server_options
from .verdict import Verdict, judge

_WORKERS = 4
_MEGABITS = 50
_BYTES = 20_000_000
_DIGESTS_PER_ROW = 31
_ROW_BYTES = 8 + 32 * _DIGESTS_PER_ROW

# Each run's target, and the copies of the rows that it allows.
_LIMITS = {
    "slow link: the coordinator sends at most 1.2 copies of a broadcast": 1.2,
    "slow link: a repeat sends under 5% of a copy": 0.05,
}

# Only blobs may be copied in this join.  The byte to read depends on both sides, so
# its rows must travel whole.
_WORKLOAD = Workload(
    "slow-link",
    f"SELECT count(*), sum(get_byte(noise, (facts.id % {_ROW_BYTES - 8})::int))"
    " FROM facts LEFT JOIN blobs USING (k)",
    Movement(("Broadcast",)),
    {"join_opt.strategy": "broadcast"},
)


def _load(database: Database, rows: int) -> None:
    # A random key and digests: no byte of a row can be compressed.
    noise = (
        "(SELECT string_agg(sha256(int8send(i) || int4send(j)), '')"
        f" FROM generate_series(1, {_DIGESTS_PER_ROW}) j)"
    )
    blobs = f"SELECT hashint8extended(i, 1), {noise} FROM ({generated(rows, '0')}) s"
    database.create_local("blobs", "k bigint, noise bytea", blobs)

    facts = generated(rows * 5, f"hashint8extended(i % {rows} + 1, 1)")
    database.create_sharded(
        "facts", "id bigint, k bigint", by_hash("id", _WORKERS), facts
    )


def _verdicts(cluster: ShapedCluster, rows: int) -> Iterator[Verdict]:
    database = cluster.create_database()
    _load(database, rows)
    answer = stock_answer(database, _WORKLOAD.query)

    session = database.connect()
    session.set(_WORKLOAD.settings)
    runs = []
    for _ in _LIMITS:
        before, start = cluster.coordinator_sent(), time.perf_counter()
        result = Result(rows=fetch_text(session, _WORKLOAD.query)[1])
        seconds = time.perf_counter() - start
        runs.append((result, cluster.coordinator_sent() - before, seconds))

    plan = explain(session, _WORKLOAD.query)
    for (target, limit), (result, sent, seconds) in zip(_LIMITS.items(), runs):
        result.plan = plan
        check_answer(result, answer)
        check_plan(_WORKLOAD, result)
        copies = sent / (rows * _ROW_BYTES)
        measured = (
            f"{figure(copies)} copies ({megabytes(sent)} MB, {figure(seconds)} s)"
        )
        yield judge(target, measured, copies <= limit, [result])


def verdicts(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    print(f"Broadcasting to {_WORKERS} workers over {_MEGABITS} Mbit/s")
    options = server_options(["work_mem = 64MB", *conf])
    try:
        with shaped_cluster(installation, _WORKERS, _MEGABITS, *options) as cluster:
            yield from _verdicts(cluster, round(_BYTES * scale / _ROW_BYTES))
    except NoNetwork as reason:
        print(f"Cannot make a shaped link between network namespaces: {reason}")
        yield from (Verdict(target, "no shaped link") for target in _LIMITS)

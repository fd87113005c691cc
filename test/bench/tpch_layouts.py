"""Does TPC-H give one node's answers when its tables are sharded to no advantage?"""

import csv
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import psycopg2

from harness import Layout, by_hash, by_range, explain
from harness.answer import fetch_text
from harness.session import Row

from . import plans
from .measure import Result
from .race import check_answer
from .suite import SHARDS, Suite, Table, Workload
from .systems import JOIN_OPT, ONE_NODE, System, Testbed
from .tpch_targets import all_but
from .verdict import Verdict

SCALE = 0.01

# Tables this small are seldom worth a shuffle, so each strategy is forced as well.
_STRATEGIES = ("auto", "shuffle", "broadcast")


def _by_comment(table: Table) -> Layout:
    prefix = table.shard_key.split("_")[0]
    return by_hash(f"{prefix}_comment", SHARDS)


def _by_key_range(table: Table) -> Layout:
    assert isinstance(table.source, Path)
    with table.source.open(newline="") as file:
        keys = sorted(int(row[0]) for row in csv.reader(file))
    splits = [keys[len(keys) * shard // SHARDS] for shard in range(1, SHARDS)]
    return by_range(table.shard_key, splits)


_LAYOUTS = {"unjoined": _by_comment, "range": _by_key_range}


def _run_once(
    system: System, workload: Workload, strategy: str, limit: float
) -> Result:
    result = Result()
    with system.connect() as session:
        session.set({"statement_timeout": f"{limit}s", "join_opt.strategy": strategy})
        try:
            result.plan = explain(session, workload.query, options="")
            result.rows = fetch_text(session, workload.query)[1]
        except psycopg2.Error as error:
            result.faults.append(str(error).strip())
    return result


def _verdict(
    system: System, suite: Suite, strategy: str, answers: dict[str, list[Row]]
) -> Verdict:
    wrong, left, faults = [], [], []
    for workload in suite.workloads:
        result = _run_once(system, workload, strategy, suite.time_limit)
        if result.rows is not None:
            check_answer(result, answers[workload.name])
        if result.faults:
            wrong.append(workload.name)
            faults += [f"{workload.name}: {fault}" for fault in result.faults]
        if plans.coordinator_joins(result.plan):
            left.append(workload.name)
    target = f"{suite.name}, strategy {strategy}: the answers of {ONE_NODE}"
    measured = f"{all_but(wrong)}; joins on coordinator: {', '.join(left) or 'none'}"
    print(f"{suite.name}, {strategy}: {measured}")
    return Verdict(target, measured, not wrong, faults)


def verdicts(
    natural: Suite, testbed: Callable[[Suite], AbstractContextManager[Testbed]]
) -> Iterator[Verdict]:
    with testbed(natural) as bed, bed.system(ONE_NODE).connect() as session:
        answers = {w.name: fetch_text(session, w.query)[1] for w in natural.workloads}
    for name, layout in _LAYOUTS.items():
        tables = [replace(t, local=False, layout=layout(t)) for t in natural.tables]
        with testbed(replace(natural, name=f"tpch-{name}", tables=tables)) as bed:
            system = bed.system(JOIN_OPT)
            for strategy in _STRATEGIES:
                yield _verdict(system, bed.suite, strategy, answers)

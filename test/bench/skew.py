"""Is the work shared evenly when most rows have one key?"""

from collections.abc import Iterator, Sequence

from harness import Database, Installation, by_hash, objects_with
from harness.explain import Plan

from .own_cluster import own_database
from .race import Variant, race, stock_answer
from .report import figure
from .star import FORCED_SHUFFLE, draw, generated
from .suite import Movement, Workload
from .systems import JOIN_OPT, System
from .verdict import Verdict, judge

_WORKERS = 4
_EVENTS = 2_000_000
_DEFAULT_SKEW_THRESHOLD_KB = 16 * 1024
_LOAD_LIMIT = 1.3

# The column of users to join on, and the number of sides that then move.
_SHUFFLES = {"one-sided": ("id", 1), "two-sided": ("alias", 2)}


def busiest_to_mean(plan: Plan, workers: int) -> float:
    """An upper bound: the same worker need not get the most of both sides."""
    [join] = objects_with(plan, "Join Strategy")
    exchanges = [step for step in join["Inputs"] if "Most Worker Rows" in step]
    busiest = sum(step["Most Worker Rows"] for step in exchanges)
    return float(busiest * workers / sum(step["Exchange Rows"] for step in exchanges))


def _load(database: Database, events: int) -> None:
    users, layout = events // 50, by_hash("id", _WORKERS)
    user = f"CASE WHEN i % 5 > 0 THEN 1 ELSE {draw(1, users)} END"
    columns = "id bigint, user_id bigint, amount bigint"
    database.create_sharded(
        "events", columns, layout, generated(events, user, draw(2, 100_000))
    )
    aliases = generated(users, f"{users + 1} - i")
    database.create_sharded("users", "id bigint, alias bigint", layout, aliases)


def _verdicts(database: Database, scale: float) -> Iterator[Verdict]:
    # Scaled with the data, the threshold leads to the plans of the full size.
    threshold = f"{round(_DEFAULT_SKEW_THRESHOLD_KB * scale)}kB"
    settings = FORCED_SHUFFLE | {"join_opt.skew_threshold": threshold}
    for name, (key, sides) in _SHUFFLES.items():
        query = (
            "SELECT count(*), sum(amount), sum(u.id)"
            f" FROM events JOIN users u ON user_id = u.{key}"
        )
        answer = stock_answer(database, query)
        workloads = [
            Workload(
                f"skew, {name}, skew_join {value}",
                query,
                Movement(("Shuffle",), sides),
                settings | {"join_opt.skew_join": value},
                answer,
            )
            for value in ("off", "on")
        ]
        variants = [Variant(workload) for workload in workloads]
        off, on = race(System(JOIN_OPT, database), variants, runs=1).values()
        target = (
            f"skew, {name}: the busiest worker joins at most {_LOAD_LIMIT}x the mean"
        )
        if off.faults or on.faults:
            yield judge(target, "", False, [off, on])
            continue
        unsplit, load = (busiest_to_mean(f.plan, _WORKERS) for f in (off, on))
        measured = f"{figure(load)}x ({figure(unsplit)}x with skew_join off)"
        yield Verdict(target, measured, load <= _LOAD_LIMIT)


def verdicts(
    installation: Installation, scale: float, conf: Sequence[str]
) -> Iterator[Verdict]:
    print(f"Loading skewed rows on {_WORKERS} workers")
    with own_database(installation, _WORKERS, conf) as database:
        _load(database, round(_EVENTS * scale))
        yield from _verdicts(database, scale)

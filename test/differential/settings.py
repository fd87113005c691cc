"""Draws the settings that a query runs under."""

from collections.abc import Mapping, Sequence

from harness import Session

from .dice import Dice

Choices = Mapping[str, Sequence[str]]

# These change the right answer, so the oracle gets them too.
SHARED: Choices = {
    "TimeZone": ["America/New_York", "Asia/Kathmandu", "Asia/Shanghai"],
    "timezone_abbreviations": ["India", "Australia"],
    "DateStyle": ["SQL, DMY", "German", "Postgres"],
    "IntervalStyle": ["sql_standard", "iso_8601"],
    "extra_float_digits": ["0", "3", "-3"],
    "bytea_output": ["escape"],
    "xmlbinary": ["hex"],
    "quote_all_identifiers": ["on"],
    "default_text_search_config": ["english", "simple"],
    "lc_time": ["C"],
    "lc_numeric": ["C"],
}

# These would change what a query's text means, so only the workers get them.
_SYNTAX: Choices = {
    "array_nulls": ["off"],
    "standard_conforming_strings": ["off"],
    "transform_null_equals": ["on"],
}

# Switches and enums need no entry: pg_settings lists their values.
_SIZES: Choices = {
    "join_opt.broadcast_threshold": ["-1", "0", "1kB", "1GB"],
    "join_opt.adaptive_broadcast_threshold": ["0", "1kB", "1GB"],
    "join_opt.max_broadcast_size": ["2kB", "1GB", "2GB", "4GB"],
    "join_opt.broadcast_timeout": ["0", "1h"],
    "join_opt.shuffle_partitions": ["1", "2", "7", "64"],
    "join_opt.advisory_partition_size": ["1kB", "64kB"],
    "join_opt.direct_threshold": ["0"],
    "join_opt.skew_factor": ["1", "2"],
    "join_opt.skew_threshold": ["0", "1kB"],
}

_PLANNER: Choices = {
    "enable_partitionwise_join": ["on"],
    "enable_partitionwise_aggregate": ["on"],
    "work_mem": ["64kB"],
}

_RARE: Choices = {
    "geqo_threshold": ["2"],
    "join_collapse_limit": ["1", "2"],
    "from_collapse_limit": ["1"],
    "enable_hashjoin": ["off"],
    "enable_mergejoin": ["off"],
    "enable_nestloop": ["off"],
    "enable_hashagg": ["off"],
    "enable_sort": ["off"],
    "enable_material": ["off"],
    "enable_partition_pruning": ["off"],
}

# Over a larger table these would take most of a run's time.
_NESTED_LOOP_ROWS = 500
_NESTED_LOOPS = {("join_opt.join_method", "nested_loop"), ("enable_hashjoin", "off")}

_CHEAP_PARALLELISM = {
    "parallel_setup_cost": "0",
    "parallel_tuple_cost": "0",
    "min_parallel_table_scan_size": "0",
}


# A dear plan whose join order was limited is planned again without the limit.
_WIDE_SEARCH = {"join_collapse_limit": "2", "cpu_tuple_cost": "1000"}


def _without(*methods: str) -> dict[str, str]:
    return {f"enable_{method}": "off" for method in methods}


# If one of these changes what the plain tables answer, the answer is open.  None is
# parallel: that runs every uncorrelated subquery up front, which would excuse too much.
OTHER_PLANS = [
    _without("hashjoin", "mergejoin", "hashagg"),
    _without("hashjoin", "nestloop", "seqscan"),
    _without("mergejoin", "nestloop", "sort", "indexscan", "bitmapscan"),
    {"join_collapse_limit": "1", "from_collapse_limit": "1", "work_mem": "64kB"},
    # Before 18, PostgreSQL takes keys that a join equates for equal even above grouping
    # sets, which put NULLs into one of them.  These two bring that mistake to light.
    _without("incremental_sort"),
    {"search_path": "opaque, plain, public, pg_catalog"},
]


def for_oracle(settings: Mapping[str, str]) -> dict[str, str]:
    """Those that bear on the right answer."""
    shared = (*SHARED, "app.number", "plan_cache_mode", "role")
    return {name: value for name, value in settings.items() if name in shared}


def join_opt_choices(session: Session) -> Choices:
    """The values to try for each setting that this build has."""
    found = session.execute(
        """
        SELECT name, CASE vartype WHEN 'bool' THEN '{on,off}' ELSE enumvals END, setting
        FROM pg_settings
        WHERE name LIKE 'join_opt.%' AND context = 'user'
          AND name NOT IN ('join_opt.enabled', 'join_opt.strategy')
        ORDER BY name
        """
    )
    return {name: _SIZES.get(name) or values or [now] for name, values, now in found}


def draw_settings(dice: Dice, join_opt: Choices, rows: int) -> dict[str, str]:
    """For a query whose largest table has this many rows."""
    # The tables are small, so cost alone would often keep the join at home.
    strategy = dice.weighted({"auto": 2, "broadcast": 3, "shuffle": 4})
    settings = {"join_opt.strategy": strategy, "app.number": dice.choice("00123")}
    for choices, share in (SHARED, 0.12), (_PLANNER, 0.35), (_RARE, 0.04):
        settings |= _draw(dice, choices, share)
    if dice.chance(0.02):
        settings |= _CHEAP_PARALLELISM
    if dice.chance(0.02):
        settings |= _WIDE_SEARCH
    # Last, so that a build with another setting gives a seed the same ones above.
    settings |= _draw(dice, join_opt, 0.3)
    if rows > _NESTED_LOOP_ROWS:
        return dict(item for item in settings.items() if item not in _NESTED_LOOPS)
    return settings


def _draw(dice: Dice, choices: Choices, share: float) -> dict[str, str]:
    return {
        name: dice.choice(values)
        for name, values in choices.items()
        if dice.chance(share)
    }


def draw_worker_settings(dice: Dice) -> dict[str, str]:
    settings = _draw(dice, {**SHARED, "work_mem": ["64kB"]}, 0.25)
    settings |= _draw(dice, {"enable_seqscan": ["off"], "enable_hashagg": ["off"]}, 0.1)
    settings |= _draw(dice, _SYNTAX, 0.04)
    settings |= _draw(dice, {"join_opt.avx2": ["off"]}, 0.3)
    # Rarely, since starting the processes takes many times as long as a query.
    return settings | (_CHEAP_PARALLELISM if dice.chance(0.05) else {})


def with_real_costs(settings: Mapping[str, str]) -> dict[str, str]:
    """Less those that tell the planner that parallel processes start for free."""
    return {n: value for n, value in settings.items() if n not in _CHEAP_PARALLELISM}


def with_usual_memory(settings: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in settings.items() if name != "work_mem"}

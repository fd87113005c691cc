"""Every built-in that is shipped gives on the workers what it gives here.

The calls come from the catalogs, so a function that a new PostgreSQL adds is tried too.
"""

import re

from builtin_calls import function_calls, functions_to_cover
from builtin_walk import Walk
from odd_worker import give_odd_database

# Each differs from the other, and from postgres_fdw's, in every way that it can.
EAST = {
    "TimeZone": "Asia/Tokyo",
    "timezone_abbreviations": "India",
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "iso_8601",
    "extra_float_digits": "0",
    "bytea_output": "hex",
    "array_nulls": "on",
    "xmloption": "content",
    "xmlbinary": "hex",
    "search_path": "public",
    "default_text_search_config": "pg_catalog.german",
    "quote_all_identifiers": "on",
    "standard_conforming_strings": "on",
    "transform_null_equals": "off",
    **{f"lc_{category}": "C" for category in ("monetary", "numeric", "time")},
}
WEST = {
    "TimeZone": "America/St_Johns",
    "timezone_abbreviations": "Australia",
    "DateStyle": "German, MDY",
    "IntervalStyle": "sql_standard",
    "extra_float_digits": "-1",
    "bytea_output": "escape",
    "array_nulls": "off",
    "xmloption": "document",
    "xmlbinary": "base64",
    "search_path": "pg_temp",
    "default_text_search_config": "pg_catalog.simple",
    "quote_all_identifiers": "off",
    "standard_conforming_strings": "off",
    "transform_null_equals": "on",
    **{f"lc_{category}": "C.UTF-8" for category in ("monetary", "numeric", "time")},
}


def set_on_workers(db, settings):
    """enable_sort makes them hash their groups, as a batch aggregate needs."""
    for worker in db.workers:
        for name, value in {**settings, "enable_sort": "off", "jit": "off"}.items():
            worker.execute(f"ALTER DATABASE {db.name} SET {name} = %s", [value])
    db.coordinator.execute("SELECT postgres_fdw_disconnect_all()")


# The only immutable functions that a worker like the coordinator may be denied.
KEPT_HERE = {
    *"timezone date_trunc date_add date_subtract quote_ident circle bpchar".split(),
    *"satisfies_hash_partition pg_indexam_progress_phasename jsonpath_send".split(),
}
# These print their arguments, or take a path that is not a constant.
SOMETIMES_KEPT_HERE = ("jsonb_object_agg", "jsonb_path_")


def test_under_other_settings(db):
    walk = Walk(db, workers=[0, 1])
    set_on_workers(db, WEST)
    db.coordinator.set(EAST)
    calls = walk.try_calls(walk.calls)
    shipped = walk.shipped(calls)

    wanted = functions_to_cover(db.coordinator)
    untried = wanted.keys() - {call.function for call in calls}
    assert len(wanted) > 1500 and len(untried) <= 12, [wanted[oid] for oid in untried]
    kept = {call.name for call in set(calls) - set(shipped) if call.function}
    assert {n for n in kept if not n.startswith(SOMETIMES_KEPT_HERE)} <= KEPT_HERE
    assert {"in UTC", "jsonpath", "jsonb_object_agg"} <= {call.name for call in shipped}

    for batch_execution in "on", "off":
        db.coordinator.set({"join_opt.batch_execution": batch_execution})
        wrong = walk.differences(shipped)
        assert not wrong, "\n".join([f"batch_execution = {batch_execution}", *wrong])


def test_stable_functions_under_other_settings(db):
    walk = Walk(db, workers=[0, 1])
    set_on_workers(db, WEST)
    db.coordinator.set(EAST | {"timezone_abbreviations": "Australia"})
    calls = walk.try_calls(list(function_calls(db.coordinator, walk.samples, "s")))
    shipped = walk.shipped(calls)

    names = {call.name for call in shipped}
    on_times = {call.name for call in calls if "timestamptz_0" in call.sql}
    assert not [n for n in on_times - names if not re.search("json|in_range|^pg_", n)]
    assert {"to_char", "to_number", "concat", "format", "jsonb_build_array"} <= names
    assert not [name for name in names if name.startswith(("pg_", "has_", "current_"))]
    for batch_execution in "on", "off":
        db.coordinator.set({"join_opt.batch_execution": batch_execution})
        wrong = walk.differences(shipped)
        assert not wrong, "\n".join([f"batch_execution = {batch_execution}", *wrong])


def test_under_another_default_collation(make_database):
    # ICU has another order and other digits, and "C" has other letters and spaces.
    db = make_database(extension=False)
    icu = db.coordinator.value("SELECT 'i' IN (SELECT collprovider FROM pg_collation)")
    give_odd_database(db, "LOCALE 'C'" + icu * " LOCALE_PROVIDER icu ICU_LOCALE 'tr'")
    walk = Walk(db, workers=[1])
    set_on_workers(db, EAST)
    db.coordinator.set(WEST)
    calls = walk.try_calls(walk.calls)
    shipped = walk.shipped(calls)

    assert len(shipped) > 0.8 * len(calls)
    assert {"texteq", "textlike", "jsonb_eq"} <= {call.name for call in shipped}
    wrong = walk.differences(shipped)
    assert not wrong, "\n".join(wrong)

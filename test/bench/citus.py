"""Citus, set up to do its best."""

import time
from functools import partial

from harness import Database, Session
from harness.server import HOST

from .suite import SHARDS, Table

CONF = (
    "shared_preload_libraries = 'citus'",
    f"citus.local_hostname = '{HOST}'",
    "citus.node_conninfo = 'sslmode=disable'",  # no other system pays for TLS
    "citus.enable_statistics_collection = off",  # it would report to its makers
    "citus.show_shards_for_app_name_prefixes = '*'",  # so that they are prewarmed
)

SETTINGS = {
    "citus.enable_repartition_joins": "on",
    "citus.max_intermediate_result_size": "-1",
    "citus.max_cached_conns_per_worker": "16",
    "citus.local_table_join_policy": "prefer-local",
}


def _tune(session: Session, one_sided: bool, buckets: int) -> None:
    session.set({"citus.enable_single_hash_repartition_joins": one_sided})
    name = "citus.repartition_join_bucket_count_per_node"
    session.execute(f"ALTER SYSTEM SET {name} = {buckets}")
    session.execute("SELECT pg_reload_conf()")
    while int(session.value(f"SHOW {name}")) != buckets:
        time.sleep(0.01)


# No one choice of these is best for every query.
TUNINGS = [
    partial(_tune, one_sided=one_sided, buckets=buckets)
    for one_sided in (True, False)
    for buckets in (1, 4)
]


def add_nodes(database: Database) -> None:
    database.everywhere("CREATE EXTENSION citus")
    execute = database.coordinator.execute
    port = database.coordinator_server.port
    execute("SELECT citus_set_coordinator_host(%s, %s)", [HOST, port])
    for worker in database.worker_servers:
        execute("SELECT citus_add_node(%s, %s)", [HOST, worker.port])


def distribute(database: Database, table: Table, tuned: bool) -> None:
    """Spread a table that has been loaded on the coordinator."""
    execute = database.coordinator.execute
    if table.reference or (tuned and table.dimension):
        execute("SELECT create_reference_table(%s)", [table.name])
    elif table.local:
        return
    else:
        execute(f"SET citus.shard_count = {SHARDS}")
        execute(
            "SELECT create_distributed_table(%s, %s)", [table.name, table.shard_key]
        )
    execute("SELECT truncate_local_data_after_distributing_table(%s)", [table.name])
    execute(f"VACUUM ANALYZE {table.name}")

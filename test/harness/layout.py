"""The ways to spread a table's rows over shards."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """A partition key and one bound for each shard, both as SQL."""

    partition_by: str
    bounds: Sequence[str]


def by_hash(key: str, shards: int) -> Layout:
    bounds = [
        f"FOR VALUES WITH (MODULUS {shards}, REMAINDER {remainder})"
        for remainder in range(shards)
    ]
    return Layout(f"HASH ({key})", bounds)


def by_range(key: str, splits: Sequence[object], default: bool = False) -> Layout:
    """One shard below, between and above the splits; NULL keys need `default`."""
    edges = ["MINVALUE", *splits, "MAXVALUE"]
    bounds = [f"FOR VALUES FROM ({a}) TO ({b})" for a, b in zip(edges, edges[1:])]
    return Layout(f"RANGE ({key})", bounds + ["DEFAULT"] * default)


def by_list(key: str, lists: Sequence[str], default: bool = False) -> Layout:
    """One shard for each comma-separated list of SQL literals."""
    bounds = [f"FOR VALUES IN ({values})" for values in lists]
    return Layout(f"LIST ({key})", bounds + ["DEFAULT"] * default)

"""Reads EXPLAIN's JSON."""

from collections.abc import Iterator
from typing import Any

from .session import Parameters, Session

Plan = dict[str, Any]


def explain(
    session: Session,
    query: str,
    parameters: Parameters = None,
    *,
    options: str = "ANALYZE",
) -> Plan:
    """The whole document: "Plan", "Planning Time" and so on."""
    prefix = ", ".join(filter(None, [options, "FORMAT JSON"]))
    [plan] = session.value(f"EXPLAIN ({prefix}) {query}", parameters)
    return dict(plan)


def objects_with(tree: Any, key: str) -> Iterator[Plan]:
    """Every object that has the key, at any depth, parents first."""
    if isinstance(tree, dict):
        if key in tree:
            yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for child in tree:
            yield from objects_with(child, key)


def find_all(tree: Any, key: str) -> list[Any]:
    """Every value of the key, at any depth, parents first."""
    return [found[key] for found in objects_with(tree, key)]


def join_strategies(
    session: Session, query: str, parameters: Parameters = None
) -> list[str]:
    """Run the query; the strategy of each join that ran on the workers."""
    return find_all(explain(session, query, parameters), "Join Strategy")

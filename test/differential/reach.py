"""Tells from a plan how much of a statement runs on the workers."""

import json
from collections.abc import Sequence
from enum import Enum, IntEnum

from harness.explain import Plan, find_all, objects_with

# auto_explain shows the plan that ran, where EXPLAIN would have to make it again.
PLAN_AS_NOTICE = {
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_level": "notice",
    "auto_explain.log_format": "json",
}

_JOINS = ("Hash Join", "Merge Join", "Nested Loop")
_WRITING_STEPS = ("Insert", "Update", "Delete", "Merge")


class Reach(IntEnum):
    STOCK = 0  # join_opt has no part in the plan
    PARTLY = 1  # the coordinator still joins rows from the workers, or runs a subplan
    WHOLLY = 2


class Fate(Enum):
    """What became of a write."""

    ON_WORKERS = "on workers"
    STOCK = "stock"  # although its table allows more
    STOCK_TABLE = "stock table"  # its table has a trigger, local rows or plain workers
    ERROR = "error"  # as on the plain table
    REFUSED = "refused"


def _is_ours(node: Plan) -> bool:
    return node.get("Custom Plan Provider") == "JoinOpt"


def _reads_workers(node: Plan) -> bool:
    return any(
        _is_ours(below) or below["Node Type"] == "Foreign Scan"
        for below in objects_with(node, "Node Type")
    )


def reach_of(plan: Plan) -> Reach:
    if "JoinOpt" not in find_all(plan, "Custom Plan Provider"):
        return Reach.STOCK
    for node in objects_with(plan, "Node Type"):
        joins = node["Node Type"] in _JOINS
        if joins or node.get("Parent Relationship") == "SubPlan":
            if _reads_workers(node):
                return Reach.PARTLY
    return Reach.WHOLLY


def reach_in(notices: Sequence[str]) -> Reach | None:
    """That of the last statement that ran to its end, if any did."""
    for notice in reversed(notices):
        _, found, plan = notice.partition("ms  plan:")
        if found:
            return reach_of(json.loads(plan))
    return None


def wrote_on_workers(notices: Sequence[str]) -> bool:
    """Whether any of the plans that ran has a step that writes."""
    plans = [json.loads(plan) for n in notices if (plan := n.partition("ms  plan:")[2])]
    return any(step in _WRITING_STEPS for step in find_all(plans, "Step"))

"""What a plan says about where its joins ran."""

from harness import find_all, objects_with
from harness.explain import Plan

from .suite import Movement

_JOIN_NODES = ("Hash Join", "Merge Join", "Nested Loop")
_WRITING_STEPS = ("Insert", "Update", "Delete", "Merge")


def movement(plan: Plan) -> Movement:
    shuffles = find_all(plan, "Step").count("Shuffle")
    return Movement(tuple(find_all(plan, "Join Strategy")), shuffles)


def is_distributed(plan: Plan) -> bool:
    return bool(find_all(plan, "Distributed Plan"))


def writes_on_workers(plan: Plan) -> bool:
    return any(step in _WRITING_STEPS for step in find_all(plan, "Step"))


def coordinator_joins(plan: Plan) -> int:
    """Joins left on the coordinator, other than those among its own tables."""

    def reads_workers(node: Plan) -> bool:
        # A CTE's plan is elsewhere in the tree, so assume the worst of it.
        scans = {"Foreign Scan", "CTE Scan"}.intersection(find_all(node, "Node Type"))
        return bool(scans) or is_distributed(node)

    return sum(
        node["Node Type"] in _JOIN_NODES and reads_workers(node)
        for node in objects_with(plan, "Node Type")
    )

"""Private PostgreSQL clusters with join_opt, for tests, the demo and benchmarks."""

from .answer import Answer, assert_same_answer, fetch_answer
from .cluster import Cluster, running_cluster
from .database import Database
from .explain import explain, find_all, join_strategies, objects_with
from .installation import Installation, private_installation
from .layout import Layout, by_hash, by_list, by_range
from .lifetime import scratch_directory
from .server import Server, ServerOptions
from .session import Session

__all__ = [
    "Answer",
    "Cluster",
    "Database",
    "Installation",
    "Layout",
    "Server",
    "ServerOptions",
    "Session",
    "assert_same_answer",
    "by_hash",
    "by_list",
    "by_range",
    "explain",
    "fetch_answer",
    "find_all",
    "join_strategies",
    "objects_with",
    "private_installation",
    "running_cluster",
    "scratch_directory",
]

"""What a benchmark consists of, whichever system runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from harness import Layout
from harness.database import Source
from harness.session import Row

WORKERS = 2
SHARDS = 4


@dataclass(frozen=True)
class Table:
    """Hash-sharded on its first column, unless it is local or has a key or a layout."""

    name: str
    columns: str
    source: Source
    local: bool = False
    dimension: bool = False  # tuned Citus copies it to every worker beforehand
    reference: bool = False  # so does untuned Citus, which could not join it otherwise
    primary_key: str | None = None
    indexes: Sequence[str] = ()  # the columns of each
    layout: Layout | None = None
    key: str | None = None

    @property
    def shard_key(self) -> str:
        return self.key or self.columns.split()[0]

    def index_statements(self, relation: str) -> list[str]:
        statements = []
        if self.primary_key:
            key = f"PRIMARY KEY ({self.primary_key})"
            statements.append(f"ALTER TABLE {relation} ADD {key}")
        return statements + [f"CREATE INDEX ON {relation} ({i})" for i in self.indexes]


@dataclass(frozen=True)
class Movement:
    """How join_opt moves a query's rows."""

    strategies: tuple[str, ...]
    shuffled_sides: int = 0

    def __str__(self) -> str:
        sides = f" (sides shuffled: {self.shuffled_sides})" * bool(self.shuffled_sides)
        return (", ".join(self.strategies) or "no join on the workers") + sides


@dataclass(frozen=True)
class Workload:
    name: str
    query: str
    movement: Movement | None = None  # required of join_opt; None leaves it free
    settings: Mapping[str, str] = field(default_factory=dict)  # join_opt's only
    answer: list[Row] | None = None  # a published one
    repetitions: int = 1  # in each timed run, for a query too quick to time alone
    ordered: bool = True  # if not, its rows may come in any order
    duckdb_slack: Decimal | int = 0  # by which DuckDB's numbers may differ


@dataclass(frozen=True)
class Suite:
    name: str
    scale: float
    tables: Sequence[Table]
    workloads: Sequence[Workload]
    time_limit: float = 0  # seconds for a query; 0 is none
    managed: bool = False  # its shards come from distribute_table()
    prelude: str = ""  # SQL for every server, ahead of the tables
    conf: Sequence[str] = ()
    edition: str = ""  # kept data of another edition is loaded again
    disposable: bool = False  # it runs on a copy of the shards, which it may change

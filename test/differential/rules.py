"""What a table that is written to has beyond its columns: constraints and the like."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .datatypes import SMALL, TYPES
from .layouts import Column

# A table has these three only by its rules.
SERIAL = Column("serial_no", SMALL, nullable=False)
STAMP = Column("stamp", TYPES["timestamptz"])  # NULL, or some transaction's now()
GENERATED = Column("derived", SMALL)

FORBIDDEN_K = 3

INDEX = "UNIQUE INDEX"
NULLS_COLLIDE = "UNIQUE NULLS NOT DISTINCT"


@dataclass(frozen=True)
class Unique:
    """It has every partition key, so that each shard can enforce it alone."""

    kind: str  # a constraint's keywords, or INDEX
    columns: tuple[Column, ...]

    @property
    def names(self) -> str:
        return ", ".join(column.name for column in self.columns)


@dataclass(frozen=True)
class Rules:
    uniques: tuple[Unique, ...] = ()
    defaults: Mapping[str, str] = field(default_factory=dict)
    identity: str = ""  # ALWAYS or BY DEFAULT; otherwise SERIAL has the type serial
    checks_k: bool = False
    dropped_column: bool = False
    has_trigger: bool = False  # on the coordinator, for each row
    gap: int | None = None  # the number of a partition that is missing
    written: bool = False  # an earlier statement of the transaction wrote to it

    def definition(self, column: Column, is_named: bool) -> str:
        """Only the table that a statement names has the defaults."""
        if column is SERIAL and is_named and self.identity:
            return f"int4 GENERATED {self.identity} AS IDENTITY"
        if column is SERIAL and is_named:
            return "serial"
        if column is GENERATED:
            return "int4 GENERATED ALWAYS AS (k % 50 + id % 7) STORED"
        default = self.defaults.get(column.name) if is_named else None
        return column.definition + (f" DEFAULT {default}" if default else "")

    def constraint_name(self, relation: str, unique: Unique) -> str:
        return f"{relation.rpartition('.')[2]}_key{self.uniques.index(unique)}"

    def unique_statements(self, relation: str) -> list[str]:
        statements = []
        for unique in self.uniques:
            name = self.constraint_name(relation, unique)
            statements.append(
                f"CREATE {INDEX} {name} ON {relation} ({unique.names})"
                if unique.kind == INDEX
                else f"ALTER TABLE {relation} ADD CONSTRAINT {name}"
                f" {unique.kind} ({unique.names})"
            )
        return statements

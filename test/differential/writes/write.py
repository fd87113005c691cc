"""A generated write, with what the comparison has to know of it."""

from dataclasses import dataclass
from enum import IntEnum

from ..queries import Query

# "move" is an UPDATE of a partition key, and "cte" goes with the kinds inside it.
KINDS = ("insert", "upsert", "update", "move", "delete", "merge", "copy", "cte")

# SQLSTATEs, or their classes.
TWICE = "21"  # a row is changed twice, or a subquery has several rows
BAD_VALUE = "22"
NOT_NULL = "23502"
DUPLICATE = "23505"
CHECK = "23514"  # also a row with no partition
TOO_WIDE = "54000"  # for an index


class Serials(IntEnum):
    """How much is determined about the values that a write takes from a sequence."""

    DISTINCT = 0  # rows that are not kept take some too, so only that they differ
    AS_A_SET = 1
    BY_ROW = 2


@dataclass(frozen=True)
class Write:
    query: Query
    form: str  # its line in the summary
    targets: tuple[str, ...]

    kinds: frozenset[str] = frozenset()

    # If the right answer is an error, any of these may come first.
    may_raise: tuple[str, ...] = ()
    serials: Serials = Serials.BY_ROW

    # The targets on which it does what postgres_fdw cannot.
    beyond_stock: tuple[str, ...] = ()

    # An upsert may change a partition key.  No partitioned table lets it move a row.
    moves_on_conflict: bool = False

    # For COPY FROM: the statements whose output, one after another, is its input.
    inputs: tuple[str, ...] = ()

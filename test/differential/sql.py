"""SQL as a tree whose nodes know what simpler text could stand in their place."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache


# No node is ever changed.  The class is not frozen only because a query has hundreds of
# nodes, and a frozen one takes several times as long to make.
@dataclass(slots=True)
class Sql:
    parts: tuple["str | Sql", ...] = ()
    simpler: tuple["Sql", ...] = ()
    separator: str = ""  # makes it a list, any of whose parts can be left out
    text: str = field(init=False)

    def __post_init__(self) -> None:
        self.text = self.separator.join(
            [part if isinstance(part, str) else part.text for part in self.parts]
        )

    def or_else(self, *simpler: "str | Sql") -> "Sql":
        more = tuple(sql(s) if isinstance(s, str) else s for s in simpler)
        return Sql(self.parts, self.simpler + more, self.separator)

    def reductions(self) -> Iterator["Sql"]:
        """Each tree that is one step simpler, big steps first.  Some are not valid."""
        yield from self.simpler
        parts = self.parts
        if self.separator and len(parts) > 1:
            for i in range(len(parts)):
                yield replace(self, parts=parts[:i] + parts[i + 1 :])
        for i, part in enumerate(parts):
            if isinstance(part, Sql):
                for reduced in part.reductions():
                    yield replace(self, parts=(*parts[:i], reduced, *parts[i + 1 :]))


NOTHING = Sql()


def sql(*parts: str | Sql) -> Sql:
    return Sql(parts)


def optional(*parts: str | Sql) -> Sql:
    return Sql(parts, simpler=(NOTHING,))


def listed(items: Iterable[str | Sql], separator: str = ", ") -> Sql:
    return Sql(tuple(items), separator=separator)


def frozen(tree: Sql) -> Sql:
    """The same text, which is not shrunk since the query repeats or relies on it."""
    return Sql((tree.text,))


@cache
def _pieces(template: str) -> list[str]:
    return re.split(r"\{(\d|f|o)\}", template)


def fill(template: str, *operands: Sql, f: Sql = NOTHING, o: Sql = NOTHING) -> Sql:
    """Put the operands in place of {0}, {1} and so on, f for {f} and o for {o}."""
    named = {"f": f, "o": o}
    return Sql(
        tuple(
            piece if i % 2 == 0 else named.get(piece) or operands[int(piece)]
            for i, piece in enumerate(_pieces(template))
        )
    )


def is_ordered(query: str) -> bool:
    """Whether the outermost level has an ORDER BY."""
    query, inner = re.sub("'[^']*'", "", query), 1
    while inner:
        query, inner = re.subn(r"\([^()]*\)", "", query)
    return "ORDER BY" in query

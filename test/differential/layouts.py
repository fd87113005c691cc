"""Generates the ways in which a table's rows are spread over servers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .datatypes import SMALL, Can, Type
from .dice import Dice


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    nullable: bool = True

    @property
    def definition(self) -> str:
        return self.type.declaration + ("" if self.nullable else " NOT NULL")


@dataclass(frozen=True)
class Leaf:
    worker: int | None  # None is the coordinator
    reordered: bool = False  # its columns have other numbers than its parent's
    replicated: bool = False  # a whole table on the coordinator, with replicas


@dataclass(frozen=True)
class Split:
    """A partitioned table or, without `by`, an inheritance parent."""

    by: str
    keys: tuple[Column, ...]
    children: tuple[tuple[str, "Layout"], ...]  # each with its bound


@dataclass(frozen=True)
class Managed:
    """A table that distribute_table() shards."""

    key: Column
    shards: int | None  # None is one for each worker
    workers: tuple[int, ...]


Layout = Leaf | Split | Managed
_Bounds = tuple[str, list[Column], list[str]]  # PARTITION BY, its columns, the bounds


def keys_of(layout: Layout) -> Iterator[Column]:
    if isinstance(layout, Managed):
        yield layout.key
    if isinstance(layout, Split):
        yield from layout.keys
        for _, child in layout.children:
            yield from keys_of(child)


def places_of(layout: Layout) -> set[int | None]:
    """The workers that can hold its rows, and None if the coordinator can."""
    if isinstance(layout, Leaf):
        return {layout.worker}
    if isinstance(layout, Managed):
        return set(sorted(layout.workers)[: layout.shards])
    places = {place for _, child in layout.children for place in places_of(child)}
    return places if layout.by else places | {None}


def simpler_layouts(layout: Layout) -> Iterator[Layout]:
    if isinstance(layout, Leaf):
        if layout.reordered or layout.replicated:
            yield Leaf(layout.worker)
        return
    yield Leaf(None)
    yield Leaf(0)
    if isinstance(layout, Managed):
        return
    for i, (bound, child) in enumerate(layout.children):
        if isinstance(child, Split):
            children = list(layout.children)
            children[i] = (bound, Leaf(0))
            yield replace(layout, children=tuple(children))


class LayoutMaker:
    def __init__(self, dice: Dice, workers: int, managed_share: float) -> None:
        self.dice = dice
        self.workers = workers
        self.managed_share = managed_share

    def make(self, columns: Sequence[Column]) -> Layout:
        if self.dice.chance(self.managed_share):
            return self._managed(columns)
        kind = self.dice.weighted({"split": 78, "lone": 9, "local": 10, "inherited": 3})
        if kind == "split":
            return self._split(columns, may_nest=True)
        if kind == "inherited":
            return Split("", (), tuple(("", self._leaf(i, 0.2)) for i in range(3)))
        return Leaf(self.dice.randrange(self.workers) if kind == "lone" else None)

    def moved(self, layout: Layout) -> Layout:
        """The same bounds with some shards elsewhere: nearly colocated, but not."""
        if isinstance(layout, Leaf):
            return self._leaf(self.dice.randrange(3), 0.1)
        if isinstance(layout, Managed):
            return self._managed([layout.key])
        children = tuple(
            (bound, self.moved(child) if self.dice.chance(0.4) else child)
            for bound, child in layout.children
        )
        return replace(layout, children=children)

    def _managed(self, columns: Sequence[Column]) -> Managed:
        dice = self.dice
        # It refuses the types whose hash differs between servers.
        key = self._key([c for c in columns if c.type.hashes_alike])
        workers = dice.some(range(self.workers), 2, 3)
        return Managed(key, dice.choice([None, None, 1, 2, 4, 5]), tuple(workers))

    def _leaf(self, number: int, local_share: float) -> Leaf:
        worker = None if self.dice.chance(local_share) else number % self.workers
        return Leaf(worker, reordered=self.dice.chance(0.1))

    def _split(self, columns: Sequence[Column], may_nest: bool) -> Split:
        dice = self.dice
        method = dice.weighted({self._hash: 5, self._range: 3, self._list: 2})
        by, keys, bounds = method(columns)
        nests = may_nest and dice.chance(0.15)
        local_share = 0.3 if dice.chance(0.12) else 0
        in_turn = dice.chance(0.7)

        # Subpartitions that are all alike are a placement of their own.
        alike = self._split(columns, False) if nests and dice.chance(0.4) else None
        children: list[tuple[str, Layout]] = []
        for i, bound in enumerate(bounds):
            if alike or (nests and dice.chance(0.4)):
                children.append((bound, alike or self._split(columns, False)))
            else:
                number = i if in_turn else dice.randrange(self.workers)
                children.append((bound, self._leaf(number, local_share)))
        return Split(by, tuple(keys), tuple(children))

    def _key(self, columns: Sequence[Column]) -> Column:
        return self.dice.weighted({c: 2 if c.type is SMALL else 1 for c in columns})

    def _hash(self, columns: Sequence[Column]) -> _Bounds:
        dice = self.dice
        usable = [column for column in columns if column.type.can >= Can.HASH]
        keys = dice.some(usable, 2, 2) if dice.chance(0.15) else [self._key(usable)]
        parts = [key.name for key in keys]
        if keys[0].type is SMALL and dice.chance(0.15):
            parts[0] = f"({parts[0]} {dice.choice(['+ 1', '% 3'])})"
        modulus = dice.choice([1, 2, 2, 3, 3, 4, 4, 5])
        classes = [(modulus, remainder) for remainder in range(modulus)]
        if dice.chance(0.25):
            _, halved = classes.pop(dice.randrange(modulus))
            classes += [(2 * modulus, halved), (2 * modulus, halved + modulus)]
        bounds = [f"FOR VALUES WITH (MODULUS {m}, REMAINDER {r})" for m, r in classes]
        return f"HASH ({', '.join(parts)})", keys, bounds

    def _range(self, columns: Sequence[Column]) -> _Bounds:
        dice = self.dice
        usable = [column for column in columns if column.type.bounds]
        keys = dice.some(usable, 2, 2) if dice.chance(0.15) else [self._key(usable)]
        first = keys[0].type.bounds
        edges = [", ".join(["MINVALUE"] * len(keys))]
        for i in sorted(dice.some(range(len(first)), 1, 3)):
            rest = [dice.choice([*key.type.bounds, "MINVALUE"]) for key in keys[1:]]
            edges.append(", ".join([first[i], *rest]))
        edges.append(", ".join(["MAXVALUE"] * len(keys)))
        bounds = [f"FOR VALUES FROM ({a}) TO ({b})" for a, b in zip(edges, edges[1:])]
        if any(key.nullable for key in keys) or dice.chance(0.3):
            if dice.chance(0.5):
                bounds.pop(dice.randrange(len(bounds)))
            bounds.append("DEFAULT")
        return f"RANGE ({', '.join(key.name for key in keys)})", keys, bounds

    def _list(self, columns: Sequence[Column]) -> _Bounds:
        dice = self.dice
        key = self._key([column for column in columns if column.type.bounds])
        if key.type is SMALL and dice.chance(0.3):
            by, values, default = f"(abs({key.name}) % 4)", [*"0123", "NULL"], []
        else:
            by, default = key.name, ["DEFAULT"]
            values = dice.some([*key.type.bounds, "NULL"], 2, 6)
        dice.shuffle(values)
        count = dice.randint(1, min(3, len(values)))
        lists = [", ".join(values[i::count]) for i in range(count)]
        return f"LIST ({by})", [key], [f"FOR VALUES IN ({v})" for v in lists] + default

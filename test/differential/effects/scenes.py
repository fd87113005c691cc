"""Draws tables that keys tie together, and code that runs within a statement."""

from ..dice import Dice

TABLES = ("kind", "head", "line", "note", "other")
LOGS = ("here", "there")
MANAGING = """SELECT join_opt.replicate_table('kind');
    SELECT join_opt.distribute_tables('{head, line, note}', '{id, id, id}');
    SELECT join_opt.distribute_table('other', 'code');
    SELECT join_opt.distribute_table('there', 'tag')"""

_IDS = 24
_ON_DELETE = {"CASCADE": 5, "SET NULL ({})": 2, "NO ACTION": 0.3}
_ON_UPDATE = {"CASCADE": 5, "NO ACTION": 1}

# The second sorts before PostgreSQL's own triggers, and the third after the replicas'.
_TRIGGER_NAMES = ("audit", '"Audit"', "watch")


def draw_schema(dice: Dice) -> str:
    def actions(column: str) -> str:
        deleting = dice.weighted(_ON_DELETE).format(column)
        return f"ON DELETE {deleting} ON UPDATE {dice.weighted(_ON_UPDATE)}"

    columns = "id int, code int, v int DEFAULT 0"
    ids = f"generate_series(1, {_IDS}) i"
    return f"""CREATE TABLE kind ({columns}, PRIMARY KEY (id), UNIQUE (code));
    CREATE TABLE head ({columns}, kind int, PRIMARY KEY (id), UNIQUE (id, code),
        FOREIGN KEY (kind) REFERENCES kind (code) {actions('kind')});
    CREATE TABLE line ({columns}, UNIQUE (id, code),
        FOREIGN KEY (id, code) REFERENCES head (id, code) {actions('code')});
    CREATE TABLE note ({columns},
        FOREIGN KEY (id, code) REFERENCES line (id, code) {actions('code')});
    CREATE TABLE other ({columns}, UNIQUE (id, code));
    CREATE TABLE here (tag text, id int, seen text); CREATE TABLE there (LIKE here);
    INSERT INTO kind SELECT i, i FROM generate_series(1, 6) i;
    INSERT INTO head SELECT i, i % 5, 0, i % 6 + 1 FROM {ids};
    INSERT INTO line SELECT id, code FROM head WHERE id % 7 > 0;
    INSERT INTO note SELECT id, code FROM line, generate_series(1, id % 3);
    INSERT INTO other SELECT i, i % 9 FROM {ids}; ANALYZE"""


class Scene:
    """`set_up` defines triggers and functions, which `statement` then sets off."""

    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        self._target = dice.weighted(dict(zip(TABLES, (1.5, 5, 2, 0.5, 2))))
        self.set_up: list[str] = []
        for name in dice.some(_TRIGGER_NAMES, 0, 2):
            self._add_trigger(name)
        if dice.chance(0.3):
            self.set_up.insert(0, f"UPDATE {self._table()} SET v = 2 WHERE id % 2 = 0")
        self.statement = self._statement()

    def _table(self) -> str:
        return self._dice.choice((*TABLES, "line", self._target))

    def _rows_near(self, key: str) -> str:
        one = self._dice.randint(1, _IDS)
        return self._dice.weighted(
            {f"= {key}": 4, f"= {key} + 1": 1, f"= {one}": 2, f"> {one}": 1, "> 0": 1}
        )

    def _look(self, key: str) -> str:
        source = f"{self._table()} x"
        if self._dice.chance(0.3):
            on = self._dice.choice(("y.id = x.id", "y.code = x.id"))
            source += f" LEFT JOIN {self._table()} y ON {on}"
        return (
            "(SELECT count(*) + 100 * sum(x.v + coalesce(x.code, 50))"
            f" FROM {source} WHERE x.id {self._rows_near(key)})"
        )

    def _effect(self, key: str) -> str:
        table, rows, tag = self._table(), self._rows_near(key), len(self.set_up)
        log = self._dice.choice(LOGS)
        return self._dice.weighted(
            {
                f"INSERT INTO {log} SELECT {tag}, {key}, {self._look(key)}": 8,
                f"UPDATE {table} SET v = v + 1 WHERE id {rows}": 2,
                f"DELETE FROM {table} WHERE id {rows}": 1,
                f"INSERT INTO note (id) VALUES ({key})": 0.5,
                f"INSERT INTO other (id) VALUES ({key})": 0.5,
            }
        )

    def _effects(self, key: str) -> str:
        return "".join(
            f"{self._effect(key)}; " for _ in range(self._dice.weighted({1: 3, 2: 1}))
        )

    def _add_trigger(self, name: str) -> None:
        dice = self._dice
        each = dice.weighted({"ROW": 3, "STATEMENT": 1})
        when = dice.choice(("BEFORE", "AFTER"))
        table = self._target if dice.chance(0.85) else self._table()
        body = self._effects("coalesce(OLD.id, NEW.id)" if each == "ROW" else "3")
        kind = "VOLATILE"
        if (when, each) == ("BEFORE", "ROW") and dice.chance(0.15):
            look = self._look("NEW.id")
            kind, body = "STABLE", f"IF TG_OP <> 'DELETE' THEN NEW.v = {look}; END IF;"
        if (when, each) == ("BEFORE", "ROW") and table == "head" and dice.chance(0.2):
            body += "IF TG_OP = 'UPDATE' THEN NEW.code = 8; END IF;"
        self.set_up.append(
            f"""CREATE FUNCTION {name}() RETURNS trigger {kind} LANGUAGE plpgsql
    AS $$ BEGIN
    IF pg_trigger_depth() = 1 THEN {body} END IF;
    RETURN coalesce(NEW, OLD); END $$;
CREATE TRIGGER {name} {when} INSERT OR UPDATE OR DELETE ON {table}
    FOR EACH {each} EXECUTE FUNCTION {name}()"""
        )

    def _value(self, key: str, constants: float = 7, volatile: float = 1.2) -> str:
        """A number that is never negative."""
        kinds = {"STABLE": 1, "VOLATILE": volatile, "IMMUTABLE": 0.1}
        kind = self._dice.weighted({"1": constants, "look": 1, **kinds})
        if kind == "1":
            return kind
        look = f"coalesce({self._look(key if kind == 'look' else '$1')}, 0) % 9973"
        if kind == "look":
            return look
        effects = ""
        if kind == "VOLATILE" and self._dice.chance(0.6):
            effects, look = self._effects("$1"), "1"
        elif self._dice.chance(0.15):
            # One that changes within a statement is not STABLE, and gets no set answer.
            look = f"{self._value('$1', 0, kind == 'VOLATILE')} + {look}"
        name = f"f{len(self.set_up)}"
        self.set_up.append(
            f"CREATE FUNCTION {name}(int) RETURNS int {kind} LANGUAGE plpgsql"
            f" AS $$ BEGIN {effects}RETURN {look}; END $$"
        )
        return f"{name}({key})"

    def _write(self, table: str, rows: str) -> str:
        dice = self._dice
        if dice.chance(0.15):
            return (
                f"INSERT INTO {table} AS t (id, v) SELECT s.id + 99,"
                f" {self._value('s.id')} FROM {self._table()} s"
                f" WHERE s.id {rows} GROUP BY s.id"
            )
        source, where, key = "", f"WHERE t.id {rows}", "t.id"
        if dice.chance(0.25):
            source, where = f"{self._table()} s", f"{where} AND s.id = t.id"
            # It is open whether a function is called for rows that find no partner.
            key = "least(t.id, s.id)"
        if dice.chance(0.3):
            where += f" AND {self._value(key)} >= 0"
        if dice.chance(0.5):
            return f"DELETE FROM {table} t {source and 'USING'} {source} {where}"
        is_keyed = table in ("kind", "head") and dice.chance(0.6)
        value = f"{'code = t.code + 10, ' * is_keyed}v = t.v + {self._value('t.id')}"
        return f"UPDATE {table} t SET {value} {source and 'FROM'} {source} {where}"

    def _query(self, rows: str) -> str:
        """Its functions do all of the writing.  The rows come in a set order."""
        source = self._dice.choice((self._table(), f"generate_series(1, {_IDS}) id"))
        values = " + 7 * ".join(self._value("o.id", 0) for _ in range(3))
        return (
            f"SELECT 'query' AS tag, o.id, {values} AS w"
            f" FROM (SELECT id FROM {source} WHERE id {rows} ORDER BY 1 OFFSET 0) o"
        )

    def _statement(self) -> str:
        dice = self._dice
        one = dice.randint(1, 6)
        rows = dice.weighted({f"= {one}": 3, f"< {2 * one}": 4, "> 0": 1})
        form = dice.weighted(
            {"bare": 5, "returning": 2, "cte": 2, "loop": 1.5, "query": 2}
        )
        if form == "query":
            log = dice.choice(LOGS)
            return dice.choice(("", f"INSERT INTO {log} ")) + self._query(rows)
        if form == "loop":
            query = (
                self._query("> 0")
                if dice.chance(0.3)
                else f"SELECT id, v, {self._value('o.id')} AS w FROM {self._table()} o"
            )
            return f"""DO $$ DECLARE r record; BEGIN
    FOR r IN {query} LOOP
        INSERT INTO here VALUES ('loop', r.id, r);
        {self._write(self._target, self._rows_near('r.id'))};
    END LOOP; END $$"""
        write = self._write(self._target, rows)
        if form == "bare":
            return write
        if form == "returning":
            return f"{write} RETURNING t.id, t.v, {self._value('t.id')}"
        rest = dice.choice(
            (
                f"SELECT id, {self._look('w.id')} FROM w",
                f"INSERT INTO {dice.choice(LOGS)}"
                f" SELECT 'w', id, {self._look('w.id')} FROM w",
                self._write(
                    dice.choice([each for each in TABLES if each != self._target]),
                    "IN (TABLE w)",
                ),
            )
        )
        return f"WITH w AS ({write} RETURNING t.id) {rest}"

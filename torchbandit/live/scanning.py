"""Columns out of a decision log's lines, through DuckDB, which reads the file for each request."""

import glob
import json
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from torchbandit.core.errors import InputError

COLUMNS = {
    "event": "VARCHAR",
    "id": "BIGINT[]",
    "arm": "VARCHAR[]",
    "propensity": "DOUBLE[]",
    "context": "DOUBLE[][]",
    "available": "BOOLEAN[][]",
    "arm_context": "DOUBLE[][][]",
    "reward": "DOUBLE[]",
    "default": "BOOLEAN",
    "next": "BIGINT",
    "arms": "JSON",
    "rewards": "VARCHAR",
    "bounds": "DOUBLE[]",
    "floor": "DOUBLE",
    "default_reward": "DOUBLE",
}
OF_AGENTS = ("next", "arms", "rewards", "bounds", "floor", "default_reward")


class Scanner:
    """The whole lines that a log has now, however it grows. `file` stands after its header."""

    def __init__(self, path: Path, file: IO[bytes]) -> None:
        import duckdb

        self.path, self._lines, self._longest, line = path, 0, 2**20, b"\n"
        for line in file:
            self._lines += not line.isspace()
            if len(line) > self._longest:
                self._longest = len(line)
        if not (line.endswith(b"\n") or line.isspace() or _is_json(line)):
            self._lines -= 1
        settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self._connection = duckdb.connect(config=settings | {"threads": 2})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._connection.close()

    def survey(self, features: int, arm_features: int) -> tuple[list[dict[str, Any]], bool]:
        """Check every line. Return the "agent" lines, and whether any decision has a mask."""
        each = "list_count({}) = len(id)".format
        decisions = [each("id"), each("arm"), each("propensity"), "len(id) > 0"]
        decisions.append(f"(available IS NULL OR {each('available')})")
        if features:
            decisions += [each("context"), f"list_count(flatten(context)) = {features} * len(id)"]
        if arm_features:
            decisions.append(each("arm_context"))
        given = " AND ".join(f"{name} IS NOT NULL" for name in OF_AGENTS if name != "bounds")
        sound = f"""CASE event
            WHEN 'decisions' THEN {" AND ".join(decisions)}
            WHEN 'rewards' THEN {each("id")} AND {each("reward")} AND "default" IS NOT NULL
            WHEN 'agent' THEN {given} AND json_array_length(arms) > 0 AND
                (rewards = 'real' OR rewards IN ('binary', 'bounded') AND list_count(bounds) = 2)
        END"""
        fields = ", ".join(f"{name} := {name}" for name in OF_AGENTS)
        lines = f"SELECT *, row_number() OVER () + 1 AS line FROM {self._source()}"
        damaged, masked, agents = self._query(
            f"""SELECT min(line) FILTER ({sound} IS NOT TRUE), count(available) > 0,
                list(struct_pack({fields}) ORDER BY line) FILTER (event = 'agent') FROM ({lines})"""
        ).fetchone()
        if damaged is not None:
            raise InputError(f"{self.path}, line {damaged:,}, is damaged.")
        return [agent | {"arms": json.loads(agent["arms"])} for agent in agents or ()], masked

    def decisions(self, labels: list[str]) -> dict[str, np.ndarray]:
        """Return the "id", "arm" and "propensity" of each decision."""
        self._connection.execute("CREATE TABLE labels AS SELECT unnest(?) AS label", [labels])
        self._connection.execute("CREATE TYPE label AS ENUM (SELECT label FROM labels)")
        code = "coalesce(enum_code(try_cast(arm AS label))::BIGINT, -1)"
        rows = "SELECT unnest(id) AS id, unnest(arm) AS arm, unnest(propensity) AS propensity"
        made = self._arrays(
            f"SELECT id, {code} AS arm, propensity "
            f"FROM ({rows} FROM {self._source()} WHERE event = 'decisions')"
        )
        self.refuse(made["id"], made["arm"] < 0, "has an unknown arm")
        return made

    def rewards(self) -> dict[str, np.ndarray]:
        """Return the "id", "reward" and "default" of each reward."""
        return self._arrays(
            'SELECT unnest(id) AS id, unnest(reward) AS reward, "default" '
            f"FROM {self._source()} WHERE event = 'rewards'"
        )

    def flat(self, column: str, where: str | None = None) -> np.ndarray:
        """Return all values of `column` in a row, from the decisions that have it, or `where`."""
        return self._arrays(
            f"SELECT unnest({column}, recursive := true) AS value FROM {self._source()} "
            f"WHERE event = 'decisions' AND {where or column} IS NOT NULL"
        )["value"]

    def refuse(self, ids: np.ndarray, wrong: np.ndarray, fault: str) -> None:
        """Name the first of the `ids` that is `wrong`, if there is one."""
        if wrong.any():
            raise InputError(f"{self.path} is damaged: decision {ids[wrong][0]} {fault}.")

    def _source(self) -> str:
        # A line that cannot be parsed becomes a row of NULLs, which `survey` finds.
        return f"""(FROM read_json($path, format = 'newline_delimited', columns = {COLUMNS},
            ignore_errors = true, hive_partitioning = false,
            maximum_object_size = {self._longest + 1}) LIMIT {self._lines} OFFSET 1)"""

    def _query(self, sql: str) -> Any:
        import duckdb

        try:
            return self._connection.execute(sql, {"path": glob.escape(str(self.path.resolve()))})
        except duckdb.Error as error:
            raise InputError(f"Cannot read {self.path}: {str(error).splitlines()[0]}") from None

    def _arrays(self, sql: str) -> dict[str, np.ndarray]:
        arrays = self._query(sql).fetchnumpy()
        if any(np.ma.is_masked(values) for values in arrays.values()):
            raise InputError(f"{self.path} is damaged: a value in it is not a number.")
        return {name: np.asarray(values) for name, values in arrays.items()}


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True

#!/usr/bin/env python3
"""A source plugin: each new row of some SQLite tables becomes a record. See docs/plugins.md."""

import json
import sqlite3
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROWS_PER_POLL = 500


def tables(config: Json) -> list[str]:
    return [name.strip() for name in config["tables"].split(",") if name.strip()]


class Source:
    """Has a method for each call."""

    def describe(self, _: Json) -> Json:
        return {
            "protocol": 1,
            "class": "example.SqliteSourceConnector",
            "version": "1.0",
            "type": "source",
            "exactly_once": True,
            "calls": ["divide"],
            "keys": [
                {"name": "database", "type": "path", "required": True},
                {"name": "tables", "type": "list", "required": True},
                {"name": "topic.prefix", "default": "", "documentation": "Before a table's name."},
            ],
        }

    def divide(self, request: Json) -> list[Json]:
        names = tables(request["config"])
        count = min(request["tasks_max"], len(names))
        return [{"tables": ",".join(names[task::count])} for task in range(count)]

    def start(self, request: Json) -> None:
        config = request["config"]
        address = Path(config["database"]).absolute().as_uri()
        self.database = sqlite3.connect(f"{address}?mode=ro", uri=True)
        self.database.row_factory = sqlite3.Row
        self.prefix: str = config["topic.prefix"]
        stored = {it["partition"].get("table"): it["offset"] for it in request["offsets"]}
        self.last = {name: (stored.get(name) or {}).get("rowid", 0) for name in tables(config)}

    def poll(self, _: Json) -> Json:
        records, offsets = [], []
        for table, last in self.last.items():
            quoted = table.replace('"', '""')
            query = f'SELECT rowid AS _rowid, * FROM "{quoted}" WHERE rowid > ? ORDER BY 1 LIMIT ?'
            for row in self.database.execute(query, (last, ROWS_PER_POLL)):
                value = dict(row)
                self.last[table] = rowid = value.pop("_rowid")
                records.append({"topic": self.prefix + table, "key": rowid, "value": value})
            if self.last[table] != last:
                offset = {"rowid": self.last[table]}
                offsets.append({"partition": {"table": table}, "offset": offset})
        return {"records": records, "offsets": offsets}


def main() -> None:
    source = Source()
    for line in sys.stdin.buffer:
        request = json.loads(line)
        answer = {"id": request["id"]}
        try:
            answer["result"] = getattr(source, request["call"])(request)
        except sqlite3.Error as error:
            answer["error"] = str(error)
        print(json.dumps(answer, default=bytes.hex), flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""A sink plugin: each record becomes a row of an SQLite table, once. See docs/plugins.md."""

import json
import sqlite3
import sys
from typing import Any

Json = dict[str, Any]

# A record that comes again, as after a crash, takes its own place.
CREATE = """CREATE TABLE IF NOT EXISTS records (
    topic TEXT, partition INTEGER, offset INTEGER, key TEXT, value TEXT,
    PRIMARY KEY (topic, partition, offset))"""
INSERT = "INSERT OR REPLACE INTO records VALUES (:topic, :partition, :offset, :key, :value)"


class Sink:
    """Has a method for each call."""

    def describe(self, _: Json) -> Json:
        return {
            "protocol": 1,
            "class": "example.SqliteSinkConnector",
            "version": "1.0",
            "type": "sink",
            "keys": [{"name": "database", "type": "path", "required": True}],
        }

    def start(self, request: Json) -> None:
        self.database = sqlite3.connect(request["config"]["database"])
        self.database.execute(CREATE)

    def put(self, request: Json) -> list[Json]:
        rejected = []
        with self.database:
            for index, record in enumerate(request["records"]):
                if record["value"] is None:
                    rejected.append({"index": index, "error": "the record has no value"})
                    continue
                parts = {name: json.dumps(record[name]) for name in ("key", "value")}
                self.database.execute(INSERT, record["origin"] | parts)
        return rejected

    def flush(self, _: Json) -> None:
        """Each put has committed, so all that was given is durable."""


def main() -> None:
    sink = Sink()
    for line in sys.stdin.buffer:
        request = json.loads(line)
        answer = {"id": request["id"]}
        try:
            answer["result"] = getattr(sink, request["call"])(request)
        except sqlite3.Error as error:
            answer |= {"error": str(error), "retriable": "locked" in str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()

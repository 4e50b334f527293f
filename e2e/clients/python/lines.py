"""The command line of the Python clients, and records as the lines that kcat prints.

produce BOOTSTRAP TOPIC [CODEC]            writes the records on standard input
consume BOOTSTRAP TOPIC COUNT              prints the first records of partition 0
subscribe BOOTSTRAP TOPIC COUNT PROTOCOL   prints the next committed records, as a group
copy BOOTSTRAP TOPIC COUNT PROTOCOL TO     copies the next records, as a group: in a transaction
                                           that aborts, and again in one that commits

A group is named after its topic.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

NULL = "NULL"


class Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


def _field(text: str) -> bytes | None:
    return None if text == NULL else text.encode()


def _text(field: bytes | None) -> str:
    return NULL if field is None else field.decode()


def _parse(line: str) -> Record:
    key, value, headers = line.rstrip("\n").split("\t")
    pairs = (header.split("=") for header in headers.split(",") if header)
    return Record(_field(key), _field(value), [(name, _field(text)) for name, text in pairs])


def _show(record: Record) -> str:
    headers = ",".join(f"{name}={_text(value)}" for name, value in record.headers)
    return f"{_text(record.key)}\t{_text(record.value)}\t{headers}"


class Group(NamedTuple):
    bootstrap: str
    topic: str
    records: int
    protocol: str


def main(
    produce: Callable[[str, str, str | None, list[Record]], None],
    consume: Callable[[str, str], Iterator[Record]],
    subscribe: Callable[[Group], list[Record]],
    copy: Callable[[Group, str], None],
) -> None:
    match sys.argv[1:]:
        case ["produce", bootstrap, topic, *codec]:
            produce(bootstrap, topic, next(iter(codec), None), [_parse(line) for line in sys.stdin])
        case ["consume", bootstrap, topic, count]:
            for record in islice(consume(bootstrap, topic), int(count)):
                print(_show(record))
        case ["subscribe", bootstrap, topic, count, protocol]:
            for record in subscribe(Group(bootstrap, topic, int(count), protocol)):
                print(_show(record))
        case ["copy", bootstrap, topic, count, protocol, to]:
            copy(Group(bootstrap, topic, int(count), protocol), to)
        case _:
            sys.exit(__doc__)

"""The command line of the Python clients, and records as the lines that kcat prints.

produce BOOTSTRAP TOPIC [CODEC]   writes the records on standard input
consume BOOTSTRAP TOPIC COUNT     prints the first records of partition 0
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


def main(
    produce: Callable[[str, str, str | None, list[Record]], None],
    consume: Callable[[str, str], Iterator[Record]],
) -> None:
    match sys.argv[1:]:
        case ["produce", bootstrap, topic, *codec]:
            produce(bootstrap, topic, next(iter(codec), None), [_parse(line) for line in sys.stdin])
        case ["consume", bootstrap, topic, count]:
            for record in islice(consume(bootstrap, topic), int(count)):
                print(_show(record))
        case _:
            sys.exit(__doc__)

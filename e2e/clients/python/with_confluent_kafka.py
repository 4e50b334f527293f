"""Writes and reads with confluent-kafka, which wraps a current librdkafka."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import cast

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from lines import Group, Record, main

TIMEOUT_SECONDS = 60


def produce(bootstrap: str, topic: str, codec: str | None, records: list[Record]) -> None:
    chosen = {"compression.type": codec} if codec else {}
    producer = Producer({"bootstrap.servers": bootstrap, **chosen})
    outcomes: list[KafkaError | None] = []
    for record in records:
        producer.produce(
            topic,
            key=record.key,
            value=record.value,
            headers=[*record.headers],
            on_delivery=lambda error, _: outcomes.append(error),
        )
    producer.flush(TIMEOUT_SECONDS)
    if outcomes != [None] * len(records):
        raise RuntimeError(f"not all was delivered: {outcomes}")


def _records(consumer: Consumer) -> Iterator[Record]:
    while (message := consumer.poll(TIMEOUT_SECONDS)) is not None:
        if message.error():
            raise RuntimeError(message.error())
        headers = cast(list[tuple[str, bytes | None]], message.headers() or [])
        yield Record(message.key(), message.value(), headers)


def consume(bootstrap: str, topic: str) -> Iterator[Record]:
    # The library demands a group, although an assigned consumer joins none.
    with closing(Consumer({"bootstrap.servers": bootstrap, "group.id": "none"})) as consumer:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        yield from _records(consumer)


def _member(group: Group, *, commits: bool) -> Consumer:
    consumer = Consumer(
        {
            "bootstrap.servers": group.bootstrap,
            "group.id": group.topic,
            "group.protocol": group.protocol,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": commits,
        }
    )
    consumer.subscribe([group.topic])
    return consumer


def subscribe(group: Group) -> list[Record]:
    with closing(_member(group, commits=True)) as consumer:
        return list(islice(_records(consumer), group.records))


def copy(group: Group, to: str) -> None:
    producer = Producer({"bootstrap.servers": group.bootstrap, "transactional.id": to})
    producer.init_transactions(TIMEOUT_SECONDS)
    with closing(_member(group, commits=False)) as consumer:
        records = list(islice(_records(consumer), group.records))
        for end in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for record in records:
                producer.produce(to, key=record.key, value=record.value)
            producer.flush(TIMEOUT_SECONDS)
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            end(TIMEOUT_SECONDS)


if __name__ == "__main__":
    main(produce, consume, subscribe, copy)

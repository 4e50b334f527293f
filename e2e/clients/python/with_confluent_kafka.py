"""Writes and reads with confluent-kafka, which wraps a current librdkafka."""

from collections.abc import Iterator
from contextlib import closing
from typing import cast

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition

from lines import Record, main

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


def consume(bootstrap: str, topic: str) -> Iterator[Record]:
    # The library demands a group, although an assigned consumer joins none.
    config = {"bootstrap.servers": bootstrap, "group.id": "none", "enable.auto.commit": "false"}
    with closing(Consumer({**config})) as consumer:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        while (message := consumer.poll(TIMEOUT_SECONDS)) is not None:
            if message.error():
                raise RuntimeError(message.error())
            headers = cast(list[tuple[str, bytes | None]], message.headers() or [])
            yield Record(message.key(), message.value(), headers)


if __name__ == "__main__":
    main(produce, consume)

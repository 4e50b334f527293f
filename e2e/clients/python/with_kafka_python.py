"""Writes and reads with kafka-python, which has its own implementation of the protocol."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

from lines import Group, Record, main

TIMEOUT_SECONDS = 60


def produce(bootstrap: str, topic: str, codec: str | None, records: list[Record]) -> None:
    with closing(KafkaProducer(bootstrap_servers=bootstrap, compression_type=codec)) as producer:
        sent = [producer.send(topic, key=r.key, value=r.value, headers=r.headers) for r in records]
        for delivery in sent:
            delivery.get(TIMEOUT_SECONDS)


def consume(bootstrap: str, topic: str) -> Iterator[Record]:
    timeout_ms = 1000 * TIMEOUT_SECONDS
    consumer = KafkaConsumer(bootstrap_servers=bootstrap, consumer_timeout_ms=timeout_ms)
    with closing(consumer):
        consumer.assign([TopicPartition(topic, 0)])
        consumer.seek_to_beginning()
        for message in consumer:
            yield Record(message.key, message.value, message.headers)


def _member(group: Group, *, commits: bool) -> KafkaConsumer:
    if group.protocol != "classic":
        raise ValueError("this library has only the classic protocol")
    return KafkaConsumer(
        group.topic,
        bootstrap_servers=group.bootstrap,
        group_id=group.topic,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        enable_auto_commit=commits,
        consumer_timeout_ms=1000 * TIMEOUT_SECONDS,
    )


def subscribe(group: Group) -> list[Record]:
    with closing(_member(group, commits=True)) as consumer:
        return [Record(it.key, it.value, it.headers) for it in islice(consumer, group.records)]


def copy(group: Group, to: str) -> None:
    producer = KafkaProducer(bootstrap_servers=group.bootstrap, transactional_id=to)
    with closing(producer), closing(_member(group, commits=False)) as consumer:
        producer.init_transactions()
        messages = list(islice(consumer, group.records))
        positions = {
            TopicPartition(it.topic, it.partition): OffsetAndMetadata(it.offset + 1, "", -1)
            for it in messages
        }
        for end in (producer.abort_transaction, producer.commit_transaction):
            producer.begin_transaction()
            for message in messages:
                producer.send(to, key=message.key, value=message.value)
            producer.flush(TIMEOUT_SECONDS)
            producer.send_offsets_to_transaction(positions, group.topic)
            end()


if __name__ == "__main__":
    main(produce, consume, subscribe, copy)

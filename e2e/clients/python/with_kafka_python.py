"""Writes and reads with kafka-python, which has its own implementation of the protocol."""

from collections.abc import Iterator
from contextlib import closing

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from lines import Record, main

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


if __name__ == "__main__":
    main(produce, consume)

package bench;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A consumer of all partitions of a topic, outside any group. */
final class Reader implements AutoCloseable {
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    private final KafkaConsumer<byte[], byte[]> consumer;
    private final List<TopicPartition> partitions;

    Reader(Order order) {
        var config = order.connection();
        // The default of 64 KiB makes the client, not the broker, set the pace.
        config.put("receive.buffer.bytes", -1);
        // A fetch that waits at the end of the log holds up the next pass, and the closing.
        config.put("fetch.max.wait.ms", order.values().getOrDefault("wait", "10"));
        var bytes = new ByteArrayDeserializer();
        consumer = new KafkaConsumer<>(config, bytes, bytes);
        partitions = IntStream.range(0, order.number("partitions"))
                .mapToObj(index -> new TopicPartition(order.text("topic"), index))
                .toList();
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
    }

    /** Reads the topic over and over for {@code millis}; each pass must find {@code records}. */
    static Map<String, Number> count(Order order) throws TimeoutException {
        try (var reader = new Reader(order)) {
            long start = System.nanoTime();
            long records = 0;
            do {
                long found = reader.readAll(record -> {});
                if (found != order.number("records")) {
                    throw new IllegalStateException(
                            "read " + found + " records of " + order.text("records"));
                }
                records += found;
            } while (System.nanoTime() - start < order.nanos());
            return Map.of("records", records, "seconds", (System.nanoTime() - start) / 1e9);
        }
    }

    /** Visits every record from the beginning to the present end, and returns their number. */
    long readAll(Consumer<ConsumerRecord<byte[], byte[]>> visit) throws TimeoutException {
        consumer.seekToBeginning(partitions);
        long count = 0;
        for (var end : consumer.endOffsets(partitions).entrySet()) {
            while (consumer.position(end.getKey()) < end.getValue()) {
                count += readSome(visit);
            }
        }
        return count;
    }

    int readSome(Consumer<ConsumerRecord<byte[], byte[]>> visit) throws TimeoutException {
        var records = consumer.poll(PATIENCE);
        if (records.isEmpty()) {
            throw new TimeoutException("no record came in " + PATIENCE);
        }
        records.forEach(visit);
        return records.count();
    }

    @Override
    public void close() {
        consumer.close();
    }
}

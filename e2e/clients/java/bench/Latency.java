package bench;

import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * The time from producer to consumer at a fixed rate. It counts from when a record was due, so a
 * stall shows in every record that it held up.
 */
final class Latency {
    private Latency() {}

    static Map<String, Number> run(Order order) throws Exception {
        int rate = order.number("rate");
        int partitions = order.number("partitions");
        // The first half second is left out, as the clients are still finding their stride.
        int skipped = rate / 2;
        var nanos = new long[skipped + (int) (order.nanos() * rate / 1_000_000_000L)];
        try (var producer = order.greetedProducer(); var reader = new Reader(order)) {
            for (int greeted = 0; greeted < partitions; ) {
                greeted += reader.readSome(record -> {});
            }
            var sending = CompletableFuture.runAsync(() -> send(order, producer, nanos.length));
            for (int received = 0; received < nanos.length; ) {
                received += reader.readSome(record -> {
                    var value = ByteBuffer.wrap(record.value());
                    int nth = value.getInt();
                    if (nanos[nth] != 0) {
                        throw new IllegalStateException("record " + nth + " came twice");
                    }
                    nanos[nth] = System.nanoTime() - value.getLong();
                });
            }
            sending.get();
        }
        var sorted = Arrays.stream(nanos).skip(skipped).sorted().toArray();
        return Map.of(
                "records", nanos.length,
                "p50", millis(sorted, 0.5),
                "p99", millis(sorted, 0.99),
                "p99.9", millis(sorted, 0.999));
    }

    private static void send(Order order, KafkaProducer<byte[], byte[]> producer, int count) {
        long start = System.nanoTime();
        for (int nth = 0; nth < count; nth++) {
            long due = start + nth * 1_000_000_000L / order.number("rate");
            Laggard.waitUntil(due);
            var value = ByteBuffer.allocate(order.number("bytes")).putInt(nth).putLong(due);
            int partition = nth % order.number("partitions");
            producer.send(
                    new ProducerRecord<>(order.text("topic"), partition, null, value.array()));
        }
    }

    private static double millis(long[] sorted, double quantile) {
        return sorted[(int) Math.ceil(quantile * sorted.length) - 1] / 1e6;
    }
}

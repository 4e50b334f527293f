package bench;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;

/**
 * Producers that write as fast as they are answered. Each keeps {@code window} records in flight
 * and moves to the next partition after {@code burst} of them, so that requests have the same
 * size whichever broker answers. Left to itself, a producer batches more for a slower one.
 */
final class Flood {
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(60);

    private final List<Source> sources = new ArrayList<>();
    private final CompletableFuture<Void> done = new CompletableFuture<>();
    private final AtomicLong inFlight = new AtomicLong();
    private final String topic;
    private final int partitions;
    private final int window;
    private final int burst;
    private final byte[] value;
    private volatile long deadline;
    private volatile long sentMax;

    Flood(Order order) throws Exception {
        topic = order.text("topic");
        partitions = order.number("partitions");
        window = order.number("window");
        burst = order.number("burst");
        value = new byte[order.number("bytes")];
        new Random(0).nextBytes(value);
        for (int i = 0; i < order.number("producers"); i++) {
            sources.add(new Source(order.greetedProducer(), i));
        }
    }

    /** Ends after {@code millis} or {@code megabytes}, once everything is acknowledged. */
    Map<String, Number> run(Order order) throws Exception {
        long start = System.nanoTime();
        deadline = start + order.nanos();
        sentMax = order.number("megabytes") * 1_000_000L / value.length / sources.size();
        inFlight.set((long) window * sources.size());
        for (int i = 0; i < window; i++) {
            sources.forEach(Source::send);
        }
        done.get(order.nanos() + PATIENCE_NANOS, TimeUnit.NANOSECONDS);
        double seconds = (System.nanoTime() - start) / 1e9;
        long records = sources.stream().mapToLong(source -> source.sent.get()).sum();
        return Map.of("records", records, "seconds", seconds);
    }

    Map<String, Number> close() {
        sources.forEach(source -> source.producer.close());
        return Map.of();
    }

    private ProducerRecord<byte[], byte[]> record(long turn) {
        return new ProducerRecord<>(topic, (int) (turn % partitions), null, value);
    }

    /** Sends from its callback, which spares the generator a thread and a wake-up per record. */
    private final class Source implements Callback {
        final KafkaProducer<byte[], byte[]> producer;
        final AtomicLong sent = new AtomicLong();
        final int firstTurn;

        Source(KafkaProducer<byte[], byte[]> producer, int firstTurn) {
            this.producer = producer;
            this.firstTurn = firstTurn;
        }

        void send() {
            producer.send(record(firstTurn + sent.getAndIncrement() / burst), this);
        }

        @Override
        public void onCompletion(RecordMetadata metadata, Exception failure) {
            if (failure != null) {
                done.completeExceptionally(failure);
            } else if (sent.get() < sentMax && System.nanoTime() < deadline) {
                send();
            } else if (inFlight.decrementAndGet() == 0) {
                done.complete(null);
            }
        }
    }
}

package bench;

import java.nio.ByteBuffer;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * One producer that writes numbered records to every partition, {@code rate} a second to each,
 * and notes the gaps between acknowledgements. It never waits for one, and the rate is too low to
 * fill its buffer, so a stalled partition does not hold up the others.
 */
final class Trickle {
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(90);
    private static final int VALUE_BYTES = 100;

    private final KafkaProducer<byte[], byte[]> producer;
    private final Thread sender = new Thread(this::send);
    private final List<Ledger> ledgers;
    private final String topic;
    private final int rate;
    private volatile int sent;
    private volatile boolean finishing;

    private Trickle(Order order) throws Exception {
        producer = order.greetedProducer();
        topic = order.text("topic");
        rate = order.number("rate");
        ledgers = Stream.generate(Ledger::new).limit(order.number("partitions")).toList();
    }

    /** Returns once records flow. Gaps count from then on. */
    static Trickle start(Order order) throws Exception {
        var trickle = new Trickle(order);
        trickle.sender.start();
        trickle.awaitFlow();
        trickle.ledgers.forEach(Ledger::forgetGaps);
        return trickle;
    }

    /** Waits until each partition has acknowledged a record from half a second after now. */
    Map<String, Number> awaitFlow() throws Exception {
        int goal = sent + rate / 2;
        long deadline = System.nanoTime() + PATIENCE_NANOS;
        while (!ledgers.stream().allMatch(ledger -> ledger.hasReached(goal))) {
            if (System.nanoTime() > deadline) {
                throw new TimeoutException("a partition of " + topic + " takes no writes");
            }
            Thread.sleep(10);
        }
        return Map.of();
    }

    /** Stops writing, and compares what the topic holds with what was acknowledged. */
    Map<String, Number> finish(Order order) throws Exception {
        finishing = true;
        sender.join();
        producer.close();
        try (var reader = new Reader(order)) {
            reader.readAll(record -> ledgers.get(record.partition()).found(record));
        }
        return Map.of(
                "gap", ledgers.stream().mapToLong(it -> it.gapNanos).max().orElseThrow() / 1e9,
                "failed", ledgers.stream().mapToInt(it -> it.failed).sum(),
                "wrong", ledgers.stream().mapToInt(Ledger::wrong).sum(),
                "epochs", ledgers.stream().mapToInt(it -> it.lastEpoch - it.firstEpoch).sum());
    }

    private void send() {
        long start = System.nanoTime();
        for (; !finishing; sent++) {
            LockSupport.parkNanos(start + sent * 1_000_000_000L / rate - System.nanoTime());
            int nth = sent;
            var value = ByteBuffer.allocate(VALUE_BYTES).putInt(nth).array();
            for (int index = 0; index < ledgers.size(); index++) {
                var ledger = ledgers.get(index);
                var record = new ProducerRecord<byte[], byte[]>(topic, index, null, value);
                producer.send(record, (metadata, failure) -> ledger.answered(nth, failure));
            }
        }
    }

    /** What one partition acknowledged, and what it turned out to hold. */
    private static final class Ledger {
        final BitSet acknowledged = new BitSet();
        final BitSet found = new BitSet();
        long lastNanos = System.nanoTime();
        long gapNanos;
        int failed;
        int repeatedOrLate;
        int firstEpoch;
        int lastEpoch;

        synchronized void answered(int nth, Exception failure) {
            if (failure != null) {
                if (failed++ == 0) {
                    System.err.println("a send failed: " + failure);
                }
                return;
            }
            long now = System.nanoTime();
            gapNanos = Math.max(gapNanos, now - lastNanos);
            lastNanos = now;
            acknowledged.set(nth);
        }

        synchronized boolean hasReached(int nth) {
            return acknowledged.length() > nth;
        }

        synchronized void forgetGaps() {
            gapNanos = 0;
        }

        void found(ConsumerRecord<byte[], byte[]> record) {
            lastEpoch = record.leaderEpoch().orElseThrow();
            if (record.value() == null) {
                // The greeting.
                firstEpoch = lastEpoch;
                return;
            }
            int nth = ByteBuffer.wrap(record.value()).getInt();
            repeatedOrLate += nth < found.length() ? 1 : 0;
            found.set(nth);
        }

        /** Records that were lost, repeated or out of order. */
        int wrong() {
            long lost = acknowledged.stream().filter(nth -> !found.get(nth)).count();
            return repeatedOrLate + (int) lost;
        }
    }
}

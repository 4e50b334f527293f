package bench;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * A consumer group in which the first member may be slower than the others, under a fixed rate.
 * The lag is the number of records that were sent and have not been worked on.
 */
final class Laggard {
    private static final long SECOND_NANOS = 1_000_000_000L;
    private static final int SAMPLES = 4;

    private final Order order;
    private final AtomicLong done = new AtomicLong();
    private final AtomicInteger assigned = new AtomicInteger();
    private final AtomicInteger changes = new AtomicInteger();
    private volatile boolean ends;

    private Laggard(Order order) {
        this.order = order;
    }

    static Map<String, Number> run(Order order) throws Exception {
        var group = new Laggard(order);
        var threads = Executors.newCachedThreadPool();
        var members = new ArrayList<Future<Void>>();
        for (int nth = 0; nth < order.number("members"); nth++) {
            int speed = order.number("speed") / (nth == 0 ? order.number("slowdown") : 1);
            members.add(threads.submit(group.member(speed)));
        }
        var answer = group.feed();
        group.ends = true;
        for (var member : members) {
            member.get();
        }
        threads.shutdown();
        return answer;
    }

    private Map<String, Number> feed() throws Exception {
        var answer = new HashMap<String, Number>();
        int partitions = order.number("partitions");
        try (var producer = order.greetedProducer()) {
            while (assigned.get() < order.number("members") || done.get() < partitions) {
                Thread.sleep(100);
            }
            int changesBefore = changes.get();
            long count = order.nanos() * order.number("rate") / SECOND_NANOS;
            long start = System.nanoTime();
            long peak = 0;
            for (long sent = 1; sent <= count; sent++) {
                waitUntil(start + sent * SECOND_NANOS / order.number("rate"));
                int partition = (int) (sent % partitions);
                producer.send(new ProducerRecord<>(order.text("topic"), partition, null, new byte[100]));
                long lag = sent + partitions - done.get();
                peak = Math.max(peak, lag);
                if (sent % (count / SAMPLES) == 0) {
                    answer.put("lag" + sent / (count / SAMPLES), lag);
                }
            }
            answer.putAll(Map.of("peak", peak, "changes", changes.get() - changesBefore));
        }
        return answer;
    }

    private Callable<Void> member(int speed) {
        var config = order.connection();
        config.putAll(Map.of(
                "group.id", order.text("topic"),
                "group.protocol", "consumer",
                "group.remote.assignor", order.text("assignor"),
                "auto.offset.reset", "earliest"));
        int share = order.number("partitions") / order.number("members");
        var bytes = new ByteArrayDeserializer();
        return () -> {
            try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
                consumer.subscribe(List.of(order.text("topic")));
                for (int held = 0; !ends; ) {
                    int count = consumer.poll(Duration.ofMillis(100)).count();
                    int holds = consumer.assignment().size();
                    assigned.addAndGet((holds == share ? 1 : 0) - (held == share ? 1 : 0));
                    changes.addAndGet(holds == held ? 0 : 1);
                    held = holds;
                    long start = System.nanoTime();
                    for (int nth = 1; nth <= count; nth++) {
                        waitUntil(start + nth * SECOND_NANOS / speed);
                        done.incrementAndGet();
                    }
                }
            }
            return null;
        };
    }

    static void waitUntil(long due) {
        while (System.nanoTime() < due) {
            LockSupport.parkNanos(due - System.nanoTime());
        }
    }
}

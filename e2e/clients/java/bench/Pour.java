package bench;

import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.ProducerRecord;

/** One producer that writes {@code records} without a key, as fast as it takes them. */
final class Pour {
    private Pour() {}

    static Map<String, Number> run(Order order) throws Exception {
        var topic = order.text("topic");
        var value = new byte[order.number("bytes")];
        var failure = new AtomicReference<Exception>();
        Callback report = (metadata, cause) -> {
            if (cause != null) {
                failure.set(cause);
            }
        };
        try (var producer = order.producer()) {
            for (int left = order.number("records"); left > 0; left--) {
                producer.send(new ProducerRecord<>(topic, value), report);
            }
        }
        if (failure.get() != null) {
            throw failure.get();
        }
        return Map.of();
    }
}

import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * For each properties file, writes a record to the topic t and reads it back. Prints a line for
 * each: ok, or what went wrong. With {@code test.renews} set, it writes until it has logged in again.
 */
public final class Admitted {
    private Admitted() {}

    public static void main(String[] files) throws Exception {
        for (var file : files) {
            var config = new Properties();
            try (Reader reader = Files.newBufferedReader(Path.of(file))) {
                config.load(reader);
            }
            try {
                System.out.println(roundTrip(config) ? "ok" : "another record came back");
            } catch (ExecutionException failure) {
                System.out.println(failure.getCause().getClass().getSimpleName());
            }
        }
    }

    private static boolean roundTrip(Properties config) throws Exception {
        var record = new ProducerRecord<String, String>("t", 0, null, UUID.randomUUID().toString());
        long offset;
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            do {
                offset = producer.send(record).get().offset();
            } while (config.containsKey("test.renews") && !hasRenewed(producer));
        }
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            var partition = new TopicPartition("t", 0);
            consumer.assign(List.of(partition));
            consumer.seek(partition, offset);
            return consumer.poll(Duration.ofSeconds(60)).iterator().next().value().equals(record.value());
        }
    }

    private static boolean hasRenewed(KafkaProducer<String, String> producer) {
        return producer.metrics().values().stream()
                .filter(it -> it.metricName().name().equals("successful-reauthentication-total"))
                .anyMatch(it -> (double) it.metricValue() > 0);
    }
}

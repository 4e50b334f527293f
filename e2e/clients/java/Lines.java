import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Writes and reads with kafka-clients, with records as the lines that kcat prints.
 *
 * <pre>
 * produce BOOTSTRAP TOPIC [CODEC]   writes the records on standard input
 * consume BOOTSTRAP TOPIC COUNT     prints the first records of partition 0
 * </pre>
 */
public final class Lines {
    private static final String NULL = "NULL";
    private static final Duration TIMEOUT = Duration.ofSeconds(60);

    private Lines() {}

    public static void main(String[] arguments) throws Exception {
        var config = new HashMap<String, Object>(Map.of("bootstrap.servers", arguments[1]));
        if (arguments[0].equals("consume")) {
            consume(config, new TopicPartition(arguments[2], 0), Integer.parseInt(arguments[3]));
            return;
        }
        if (arguments.length > 3) {
            config.put("compression.type", arguments[3]);
        }
        produce(config, arguments[2]);
    }

    private static void produce(Map<String, Object> config, String topic) throws Exception {
        var bytes = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(config, bytes, bytes)) {
            var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines();
            for (var delivery : lines.map(line -> producer.send(parse(topic, line))).toList()) {
                delivery.get();
            }
        }
    }

    private static void consume(Map<String, Object> config, TopicPartition partition, int count)
            throws TimeoutException {
        var bytes = new ByteArrayDeserializer();
        var output = new PrintStream(System.out, true, UTF_8);
        try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
            consumer.assign(List.of(partition));
            consumer.seekToBeginning(List.of(partition));
            while (consumer.position(partition) < count) {
                var records = consumer.poll(TIMEOUT);
                if (records.isEmpty()) {
                    throw new TimeoutException("no record at " + consumer.position(partition));
                }
                records.forEach(record -> output.println(show(record)));
            }
        }
    }

    private static ProducerRecord<byte[], byte[]> parse(String topic, String line) {
        var fields = line.split("\t");
        var record = new ProducerRecord<>(topic, field(fields[0]), field(fields[1]));
        for (var header : fields.length > 2 ? fields[2].split(",") : new String[0]) {
            var pair = header.split("=");
            record.headers().add(pair[0], field(pair[1]));
        }
        return record;
    }

    private static String show(ConsumerRecord<byte[], byte[]> record) {
        var headers = new StringJoiner(",");
        record.headers().forEach(header -> headers.add(header.key() + "=" + text(header.value())));
        return text(record.key()) + "\t" + text(record.value()) + "\t" + headers;
    }

    private static byte[] field(String text) {
        return text.equals(NULL) ? null : text.getBytes(UTF_8);
    }

    private static String text(byte[] field) {
        return field == null ? NULL : new String(field, UTF_8);
    }
}

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Writes and reads with kafka-clients, with records as the lines that kcat prints.
 *
 * <pre>
 * produce BOOTSTRAP TOPIC [CODEC]            writes the records on standard input
 * consume BOOTSTRAP TOPIC COUNT              prints the first records of partition 0
 * subscribe BOOTSTRAP TOPIC COUNT PROTOCOL   prints the next committed records, as a group
 * copy BOOTSTRAP TOPIC COUNT PROTOCOL TO     copies the next records, as a group: in a transaction
 *                                            that aborts, and again in one that commits
 * </pre>
 *
 * A group is named after its topic.
 */
public final class Lines {
    private static final String NULL = "NULL";
    private static final Duration TIMEOUT = Duration.ofSeconds(60);
    private static final ByteArrayDeserializer BYTES = new ByteArrayDeserializer();

    private Lines() {}

    public static void main(String[] arguments) throws Exception {
        var config = new HashMap<String, Object>(Map.of("bootstrap.servers", arguments[1]));
        var topic = arguments[2];
        if (arguments[0].equals("produce")) {
            if (arguments.length > 3) {
                config.put("compression.type", arguments[3]);
            }
            produce(config, topic);
            return;
        }
        int count = Integer.parseInt(arguments[3]);
        if (arguments[0].equals("consume")) {
            try (var consumer = new KafkaConsumer<>(config, BYTES, BYTES)) {
                consumer.assign(List.of(new TopicPartition(topic, 0)));
                consumer.seekToBeginning(consumer.assignment());
                print(take(consumer, count));
            }
            return;
        }
        boolean copies = arguments[0].equals("copy");
        var member = new HashMap<>(config);
        member.putAll(Map.of(
                "group.id", topic,
                "group.protocol", arguments[4],
                "auto.offset.reset", "earliest",
                "isolation.level", "read_committed",
                "enable.auto.commit", !copies));
        try (var consumer = new KafkaConsumer<>(member, BYTES, BYTES)) {
            consumer.subscribe(List.of(topic));
            var records = take(consumer, count);
            if (copies) {
                copy(config, records, consumer.groupMetadata(), arguments[5]);
            } else {
                print(records);
            }
        }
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

    private static List<ConsumerRecord<byte[], byte[]>> take(
            KafkaConsumer<byte[], byte[]> consumer, int count) throws TimeoutException {
        var records = new ArrayList<ConsumerRecord<byte[], byte[]>>();
        for (var deadline = Instant.now().plus(TIMEOUT); records.size() < count; ) {
            if (Instant.now().isAfter(deadline)) {
                throw new TimeoutException("only " + records.size() + " records came");
            }
            consumer.poll(TIMEOUT).forEach(records::add);
        }
        return records;
    }

    private static void print(List<ConsumerRecord<byte[], byte[]>> records) {
        var output = new PrintStream(System.out, true, UTF_8);
        records.forEach(record -> output.println(show(record)));
    }

    private static void copy(
            Map<String, Object> config,
            List<ConsumerRecord<byte[], byte[]>> records,
            ConsumerGroupMetadata group,
            String to) {
        config.put("transactional.id", to);
        var bytes = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(config, bytes, bytes)) {
            producer.initTransactions();
            List<Runnable> ends = List.of(producer::abortTransaction, producer::commitTransaction);
            for (var end : ends) {
                producer.beginTransaction();
                var positions = new HashMap<TopicPartition, OffsetAndMetadata>();
                for (var record : records) {
                    producer.send(new ProducerRecord<>(to, record.key(), record.value()));
                    var partition = new TopicPartition(record.topic(), record.partition());
                    positions.put(partition, new OffsetAndMetadata(record.offset() + 1));
                }
                producer.flush();
                producer.sendOffsetsToTransaction(positions, group);
                end.run();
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

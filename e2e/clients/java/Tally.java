import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.CloseOptions.GroupMembershipOperation;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * A Kafka Streams application with exactly_once_v2: {@code Tally BOOTSTRAP STATE_DIR}. It
 * repartitions the topic {@code words} by value, and for each record writes to {@code tally} how
 * often it has seen that word.
 */
public final class Tally extends ContextualProcessor<String, String, String, String> {
    private static final String STORE = "seen";

    private Tally() {}

    public static void main(String[] arguments) {
        var builder = new StreamsBuilder();
        builder.addStateStore(Stores.keyValueStoreBuilder(
                Stores.persistentKeyValueStore(STORE), Serdes.String(), Serdes.Long()));
        builder.<String, String>stream("words")
                .selectKey((key, word) -> word)
                .repartition()
                .process(Tally::new, STORE)
                .to("tally");
        var config = new Properties();
        config.putAll(Map.of(
                "bootstrap.servers", arguments[0],
                "state.dir", arguments[1],
                "application.id", "tally",
                "processing.guarantee", "exactly_once_v2",
                "default.key.serde", Serdes.StringSerde.class,
                "default.value.serde", Serdes.StringSerde.class));
        var streams = new KafkaStreams(builder.build(), config);
        streams.setUncaughtExceptionHandler(failure -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
            return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
        });
        // Or its successor would wait out the session.
        var leave = CloseOptions.groupMembershipOperation(GroupMembershipOperation.LEAVE_GROUP);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leave)));
        streams.start();
    }

    @Override
    public void process(Record<String, String> record) {
        KeyValueStore<String, Long> seen = context().getStateStore(STORE);
        var before = seen.get(record.key());
        long count = before == null ? 1 : before + 1;
        seen.put(record.key(), count);
        context().forward(record.withValue(Long.toString(count)));
    }
}

import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.common.KafkaFuture;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;

/** Takes a topic through its life with Java's Admin, and prints what each call gave. */
public final class AdminTour {
    private static final String TOPIC = "tour";
    private static final List<String> TOPICS = List.of(TOPIC);
    private static final ConfigResource CONFIGS =
            new ConfigResource(ConfigResource.Type.TOPIC, TOPIC);
    private static final long PATIENCE_NANOS = 60_000_000_000L;
    private static final long POLL_MILLIS = 20;

    private final Admin admin;

    private AdminTour(Admin admin) {
        this.admin = admin;
    }

    public static void main(String[] arguments) throws Exception {
        try (var admin = Admin.create(Map.<String, Object>of("bootstrap.servers", arguments[0]))) {
            var tour = new AdminTour(admin);
            tour.cluster();
            tour.create();
            tour.configure();
            tour.offsets();
            tour.delete();
        }
    }

    private void cluster() throws Exception {
        print("brokers", admin.describeCluster().nodes().get().size());
        print("voters", admin.describeMetadataQuorum().quorumInfo().get().voters().size());
    }

    private void create() throws Exception {
        var topic = new NewTopic(TOPIC, 2, (short) 1).configs(Map.of("segment.ms", "70000"));
        var configs = admin.createTopics(List.of(topic)).config(TOPIC).get();
        print("created", show(configs.get("segment.ms")));
        print("again", outcome(admin.createTopics(List.of(topic)).all()));
        var wide = new NewTopic("wide", 1, (short) 2);
        print("too wide", outcome(admin.createTopics(List.of(wide)).all()));
        print("shrink", outcome(resize(1)));
        print("grow", outcome(resize(3)));
        await(() -> admin.listTopics().names().get().contains(TOPIC));
        await(() -> partitions() == 3);
    }

    private void configure() throws Exception {
        print("bad value", outcome(setRetention("soon")));
        print("good value", outcome(setRetention("90000")));
        await(() -> !retention().isDefault());
        print("retention", show(retention()));
    }

    private void offsets() throws Exception {
        var last = new TopicPartition(TOPIC, 2);
        var ends = admin.listOffsets(Map.of(last, OffsetSpec.latest())).all().get();
        print("end", ends.get(last).offset());
        var beyond = Map.of(last, RecordsToDelete.beforeOffset(1));
        print("delete past the end", outcome(admin.deleteRecords(beyond).all()));
    }

    private void delete() throws Exception {
        print("delete", outcome(admin.deleteTopics(TOPICS).all()));
        print("again", outcome(admin.deleteTopics(TOPICS).all()));
    }

    private KafkaFuture<Void> resize(int partitions) {
        return admin.createPartitions(Map.of(TOPIC, NewPartitions.increaseTo(partitions))).all();
    }

    private KafkaFuture<Void> setRetention(String value) {
        var entry = new ConfigEntry("retention.ms", value);
        var edit = new AlterConfigOp(entry, AlterConfigOp.OpType.SET);
        return admin.incrementalAlterConfigs(Map.of(CONFIGS, List.of(edit))).all();
    }

    private int partitions() throws Exception {
        return admin.describeTopics(TOPICS).allTopicNames().get().get(TOPIC).partitions().size();
    }

    private ConfigEntry retention() throws Exception {
        return admin.describeConfigs(List.of(CONFIGS)).all().get().get(CONFIGS).get("retention.ms");
    }

    /** Apache Kafka may answer a change before its own broker shows it. */
    private static void await(Callable<Boolean> condition) throws Exception {
        for (long start = System.nanoTime(); !condition.call(); Thread.sleep(POLL_MILLIS)) {
            if (System.nanoTime() - start > PATIENCE_NANOS) {
                throw new AssertionError("a change never showed");
            }
        }
    }

    private static String outcome(KafkaFuture<?> call) throws InterruptedException {
        try {
            call.get();
            return "ok";
        } catch (ExecutionException failure) {
            return failure.getCause().getClass().getSimpleName();
        }
    }

    private static String show(ConfigEntry entry) {
        return entry.value() + " " + entry.source();
    }

    private static void print(String label, Object result) {
        System.out.println(label + ": " + result);
    }
}

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ConsumerGroupDescription;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RemoveMembersFromConsumerGroupOptions;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.KafkaFuture;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Takes a group through its life with real consumers and Admin, and prints what each step gave. */
public final class GroupTour {
    private static final long PATIENCE_NANOS = Duration.ofSeconds(90).toNanos();
    private static final TopicPartition FIRST = new TopicPartition("tour", 0);

    private final String servers;
    private final Admin admin;
    private final List<Member> members = new ArrayList<>();

    private GroupTour(String servers) {
        this.servers = servers;
        admin = Admin.create(Map.of("bootstrap.servers", servers));
    }

    /** A consumer that polls on a thread of its own. */
    private static final class Member extends Thread {
        private final KafkaConsumer<String, String> consumer;
        private volatile int partitions;
        private volatile int generation;
        private volatile boolean leaves;

        Member(KafkaConsumer<String, String> consumer) {
            this.consumer = consumer;
        }

        @Override
        public void run() {
            try (consumer) {
                while (!leaves) {
                    consumer.poll(Duration.ofMillis(50));
                    generation = consumer.groupMetadata().generationId();
                    partitions = consumer.assignment().size();
                }
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            System.exit(1);
        });
        var tour = new GroupTour(arguments[0]);
        tour.admin.createTopics(List.of(new NewTopic("tour", 6, (short) -1))).all().get();
        switch (arguments[1]) {
            case "migration" -> tour.migration();
            case "pattern" -> tour.pattern();
            default -> tour.life(arguments[1]);
        }
        System.exit(0);
    }

    private void life(String protocol) throws Exception {
        var config = Map.<String, Object>of("group.protocol", protocol);
        join(config);
        join(config);
        settle("two", 6);
        var fixed = Map.<String, Object>of("group.protocol", protocol, "group.instance.id", "i");
        join(fixed);
        settle("three", 6);
        int generation = members.get(0).generation;
        leave(2);
        join(fixed);
        settle("a static member is back", 6);
        System.out.println("rebalanced: " + (generation != members.get(0).generation));
        leave(0);
        settle("one has left", 6);

        var offsets = Map.of(FIRST, new OffsetAndMetadata(5, "note"));
        attempt("alter while in use", admin.alterConsumerGroupOffsets("g", offsets).all());
        attempt("delete while in use", admin.deleteConsumerGroups(List.of("g")).all());
        attempt("forget while in use", admin.deleteConsumerGroupOffsets("g", Set.of(FIRST)).all());
        leave(0);
        leave(0);
        var everyone = new RemoveMembersFromConsumerGroupOptions();
        attempt("remove the static member", admin.removeMembersFromConsumerGroup("g", everyone).all());
        settle("none", 0);
        attempt("alter", admin.alterConsumerGroupOffsets("g", offsets).all());
        var found = admin.listConsumerGroupOffsets("g").partitionsToOffsetAndMetadata().get();
        System.out.println("offset: " + found.get(FIRST).offset() + " " + found.get(FIRST).metadata());
        attempt("delete", admin.deleteConsumerGroups(List.of("g")).all());
        System.out.println("groups: " + admin.listGroups().all().get());
    }

    /** A group changes protocol and back, a member at a time. */
    private void migration() throws Exception {
        var classic = Map.<String, Object>of(
                "partition.assignment.strategy", CooperativeStickyAssignor.class.getName());
        join(classic);
        join(classic);
        settle("cooperative", 6);
        join(Map.of("group.protocol", "consumer"));
        settle("mixed", 6);
        leave(2);
        settle("back", 6);
    }

    private void pattern() throws Exception {
        join(Map.of("group.protocol", "consumer", "group.remote.assignor", "range"), "to.*");
        settle("one topic", 6);
        var more = List.of(new NewTopic("too", 2, (short) -1), new NewTopic("not", 1, (short) -1));
        admin.createTopics(more).all().get();
        settle("a new topic", 8);
        admin.createPartitions(Map.of("too", NewPartitions.increaseTo(3))).all().get();
        settle("a new partition", 9);
        admin.deleteTopics(List.of("tour")).all().get();
        settle("a deleted topic", 3);
    }

    private void join(Map<String, Object> settings, String... pattern) {
        var config = new HashMap<>(settings);
        config.putAll(Map.of("bootstrap.servers", servers, "group.id", "g"));
        var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        if (pattern.length == 0) {
            consumer.subscribe(List.of("tour"));
        } else {
            consumer.subscribe(new SubscriptionPattern(pattern[0]));
        }
        var member = new Member(consumer);
        members.add(member);
        member.start();
    }

    private void leave(int index) throws InterruptedException {
        var member = members.remove(index);
        member.leaves = true;
        member.join();
    }

    private ConsumerGroupDescription describe() throws Exception {
        return admin.describeConsumerGroups(List.of("g")).all().get().get("g");
    }

    /** Waits until the members and the coordinator agree on an even share of so many partitions. */
    private void settle(String step, int partitions) throws Exception {
        await(() -> members.stream().allMatch(it -> it.partitions * members.size() == partitions));
        await(() -> Set.of("Stable", "Empty").contains(describe().groupState().toString())
                && describe().members().size() == members.size());
        var group = describe();
        var shares = group.members().stream().map(it -> it.assignment().topicPartitions().size());
        System.out.printf(
                "%s: %s %s %s %s%n",
                step, group.type(), group.groupState(), group.partitionAssignor(), shares.toList());
    }

    private static void await(Callable<Boolean> condition) throws Exception {
        for (long start = System.nanoTime(); !condition.call(); Thread.sleep(50)) {
            if (System.nanoTime() - start > PATIENCE_NANOS) {
                throw new TimeoutException("the group did not settle");
            }
        }
    }

    private static void attempt(String step, KafkaFuture<?> outcome) throws InterruptedException {
        try {
            outcome.get();
            System.out.println(step + ": ok");
        } catch (ExecutionException failure) {
            System.out.println(step + ": " + failure.getCause().getClass().getSimpleName());
        }
    }
}

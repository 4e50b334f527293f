/* pour SERVERS TOPIC RECORDS BYTES [KEY=VALUE]...
 *
 * Writes records without a key through librdkafka, as fast as it takes them, and fails unless
 * each one is acknowledged. */

#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Serving reports after every record would charge the library for a lock each time. */
enum { RECORDS_PER_POLL = 1024, PATIENCE_MS = 60000 };

static void fail(const char *why) {
    fprintf(stderr, "pour: %s\n", why);
    exit(1);
}

static void report(rd_kafka_t *producer, const rd_kafka_message_t *record, void *opaque) {
    (void)producer;
    (void)opaque;
    if (record->err) fail(rd_kafka_err2str(record->err));
}

static void set(rd_kafka_conf_t *config, const char *key, const char *value) {
    char why[512];
    if (rd_kafka_conf_set(config, key, value, why, sizeof why) != RD_KAFKA_CONF_OK) fail(why);
}

int main(int count, char **arguments) {
    if (count < 5) fail("expected SERVERS TOPIC RECORDS BYTES [KEY=VALUE]...");
    long records = strtol(arguments[3], NULL, 10);
    size_t bytes = strtoul(arguments[4], NULL, 10);

    rd_kafka_conf_t *config = rd_kafka_conf_new();
    set(config, "bootstrap.servers", arguments[1]);
    set(config, "enable.idempotence", "true");
    /* Its cheapest way to learn of every failure. */
    set(config, "delivery.report.only.error", "true");
    for (int i = 5; i < count; i++) {
        char *value = strchr(arguments[i], '=');
        if (!value) fail("expected KEY=VALUE");
        *value = '\0';
        set(config, arguments[i], value + 1);
    }
    rd_kafka_conf_set_dr_msg_cb(config, report);

    char why[512];
    rd_kafka_t *producer = rd_kafka_new(RD_KAFKA_PRODUCER, config, why, sizeof why);
    if (!producer) fail(why);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, arguments[2], NULL);
    char *value = calloc(1, bytes);
    if (!topic || !value) fail("cannot set up");

    int flags = RD_KAFKA_MSG_F_COPY | RD_KAFKA_MSG_F_BLOCK;
    for (long nth = 0; nth < records; nth++) {
        if (rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, flags, value, bytes, NULL, 0, NULL)) {
            fail(rd_kafka_err2str(rd_kafka_last_error()));
        }
        if (nth % RECORDS_PER_POLL == 0) rd_kafka_poll(producer, 0);
    }
    if (rd_kafka_flush(producer, PATIENCE_MS)) fail("records were left unacknowledged");

    free(value);
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(producer);
    return 0;
}

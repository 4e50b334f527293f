//! The properties file of `millrace broker`.

use crate::fixture::*;

/// The keys and values that Kafka 4 ships in `config/server.properties`.
const STOCK: &str = "\
advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
controller.quorum.bootstrap.servers=localhost:9093
inter.broker.listener.name=PLAINTEXT
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,\
SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
listeners=PLAINTEXT://:9092,CONTROLLER://:9093
log.dirs=/tmp/kraft-combined-logs
log.retention.check.interval.ms=300000
log.retention.hours=168
log.segment.bytes=1073741824
node.id=1
num.io.threads=8
num.network.threads=3
num.partitions=1
num.recovery.threads.per.data.dir=1
offsets.topic.replication.factor=1
process.roles=broker,controller
share.coordinator.state.topic.min.isr=1
share.coordinator.state.topic.replication.factor=1
socket.receive.buffer.bytes=102400
socket.request.max.bytes=104857600
socket.send.buffer.bytes=102400
transaction.state.log.min.isr=1
transaction.state.log.replication.factor=1
";

fn with_file(text: &str) -> Broker {
    let mut broker = Broker::node(binary());
    broker.set_file(text);
    broker
}

#[test]
fn kafkas_stock_file_starts_with_only_addresses_and_directory_overridden() {
    let mut broker = with_file(STOCK);
    let (listeners, controller) = (broker.host().listeners(), broker.host().controller());
    broker
        .set("advertised.listeners", listeners)
        .set("controller.quorum.bootstrap.servers", controller);
    broker.start();
    assert_eq!(broker.status()["nodeId"], 1);
    assert_eq!(Client::of(&broker).create("t", 1, &[]).write(&["a"]), 0);
}

#[test]
fn a_voter_list_of_one_forms_a_cluster() {
    let mut broker = Broker::node(binary());
    let file = format!("node.id=5\ncontroller.quorum.voters=5@{}", broker.host().controller());
    broker.set_file(&file).start();
    assert_eq!(broker.status()["controllerId"], 5);
}

#[test]
fn the_file_is_read_as_java_reads_it_and_overrides_win() {
    let mut broker = with_file(
        "\u{feff}node.id = 3 \r\n\r\n  # a comment\r\n! another\r\n\tnum.partitions: 4\r\n\
         broker.rack  z\\u00fcrich\\\r\n   -1\r\nlog.roll.ms=1\r\nlog.roll.ms=2\r\n\
         log.retention.ms=5",
    );
    broker.set("log.retention.ms", 6).start();
    let client = Client::of(&broker);
    let keys = ["num.partitions", "broker.rack", "log.roll.ms", "log.retention.ms"];
    assert_eq!(keys.map(|key| client.value((BROKER, "3"), key)), ["4", "zürich-1", "2", "6"]);
}

#[test]
fn a_misspelt_key_names_its_line_and_the_nearest_key() {
    let mut broker = with_file("node.id=1\n\n# a comment\nlog.retension.hours=1\n");
    assert_refused(
        broker.command(),
        &["server.properties, line 4", "log.retension.hours", "log.retention.hours"],
    );
    broker.set_file("node.id=1").set("num.partitons", 1);
    assert_refused(broker.command(), &["--override", "num.partitions"]);
}

#[test]
fn a_bad_value_names_its_line_and_key() {
    for (key, value) in
        [("num.partitions", "many"), ("log.segment.bytes", "1"), ("process.roles", "broker")]
    {
        let broker = with_file(&format!("node.id=1\n{key}={value}"));
        assert_refused(broker.command(), &["server.properties, line 2", key]);
        assert!(!broker.data_dir().exists());
    }
}

#[test]
fn a_missing_file_or_node_id_is_named() {
    let broker = Broker::node(binary());
    assert_refused(broker.command(), &["node.id"]);
    let mut command = broker.command();
    command.arg("absent.properties");
    assert_refused(command, &["absent.properties"]);
}

#[test]
fn a_kafka_key_without_meaning_here_is_logged_once() {
    let mut broker = with_file("node.id=1\nnum.io.threads=8\nnum.io.threads=9");
    broker.start();
    broker.stop();
    assert_eq!(broker.log().matches("num.io.threads").count(), 1);
}

#[test]
fn ignored_keys_share_a_line_except_the_metadata_directory() {
    let mut broker =
        with_file("node.id=1\nnum.io.threads=8\nmetadata.log.dir=/a\nbackground.threads=1");
    broker.start();
    broker.stop();
    assert!(broker.log().contains("here: num.io.threads, background.threads\n"));
    assert!(broker.log().contains("ignoring metadata.log.dir: the metadata log is kept with"));
}

#[test]
fn a_zookeeper_key_is_told_that_there_is_none() {
    let broker = with_file("node.id=1\nzookeeper.connect=localhost:2181");
    assert_refused(broker.command(), &["line 2", "zookeeper.connect", "there is no ZooKeeper"]);
}

#[test]
fn a_log_level_may_be_in_capitals() {
    let (_broker, client) = start(&["log.level=INFO"]);
    assert_eq!(client.value((BROKER, "0"), "log.level"), "info");
}

#[test]
fn a_standalone_broker_takes_its_id_under_the_older_name() {
    assert_eq!(start(&["broker.id=1"]).0.status()["nodeId"], 1);
}

#[test]
fn a_security_setting_that_would_be_ignored_stops_the_start() {
    for (key, value) in [
        ("authorizer.class.name", "com.example.Authorizer"),
        ("delegation.token.secret.key", "not-for-logs"),
        ("sasl.enabled.mechanisms", "PLAIN,GSSAPI"),
        ("listener.name.plaintext.plain.sasl.server.callback.handler.class", "com.example.Ldap"),
        ("security.inter.broker.protocol", "SSL"),
    ] {
        let mut broker = with_file(&format!("node.id=1\n{key}={value}"));
        assert_refused(broker.command(), &[key]);
        broker.spawn(broker.command());
        broker.process().wait();
        assert!(!broker.log().contains("not-for-logs"));
    }
}

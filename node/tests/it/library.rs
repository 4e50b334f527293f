//! What the Rust client does about metadata. Its other tests also run against Apache Kafka.

use millrace_client::producer::{Config, Record};
use millrace_client::{Admin, Bootstrap, Options, Producer};
use tokio::runtime::Runtime;

use crate::fixture::*;

fn bootstrap(brokers: &[&Broker]) -> Bootstrap {
    let addresses: Vec<_> = brokers.iter().map(|it| it.host().kafka().to_string()).collect();
    addresses.join(",").parse().unwrap()
}

async fn write(producer: &Producer, topic: &str) {
    producer.send(Record::to(topic)).await.unwrap().await.unwrap();
}

#[test]
fn a_broker_that_knows_nothing_does_not_hold_a_producer_back() {
    let ((ignorant, _), (informed, _)) = (start(&["auto.create.topics.enable=false"]), start(&[]));
    Runtime::new().unwrap().block_on(async {
        let producer =
            Producer::new(bootstrap(&[&ignorant, &informed]), Config::default()).unwrap();
        assert_eq!(producer.partitions("t").await.unwrap(), 1);
    });
}

#[test]
fn a_deleted_topic_comes_back_only_for_a_record() {
    let (broker, _) = start(&[]);
    Runtime::new().unwrap().block_on(async {
        let producer = Producer::new(bootstrap(&[&broker]), Config::default()).unwrap();
        let admin = Admin::new(bootstrap(&[&broker]), Options::default());
        write(&producer, "gone").await;
        admin.delete_topic("gone").await.unwrap();
        write(&producer, "other").await;
        assert!(admin.describe_topic("gone").await.is_err());
        write(&producer, "gone").await;
    });
}
